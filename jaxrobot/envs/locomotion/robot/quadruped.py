"""`Quadruped`: what a task or a controller must know of a robot, and its MuJoCo model."""

import dataclasses
import os
import pathlib
from collections.abc import Sequence

import mujoco
import numpy as np

from jaxrobot.envs.locomotion.robot import scene
from jaxrobot.envs.locomotion.robot.legs import Leg, find_legs, find_stance, posed, stands
from jaxrobot.errors import InputError
from jaxrobot.physics.model import load_spec, refuse

QUADRUPED = pathlib.Path(__file__).parents[1] / "quadruped.xml"
ROBOTS = {"small": QUADRUPED, "large": QUADRUPED.with_name("large.xml")}
FEET = ("FR", "FL", "RR", "RL")
# The small robot, to which all others are scaled.
_HEIGHT, _MASS, _KP, _KD = 0.2875, 12.7, 35.0, 0.5

Values = float | Sequence[float] | None


@dataclasses.dataclass(frozen=True, eq=False)
class Quadruped:
    """Arrays follow `joints`, the driven joints in the order of the file's actuators.

    The trunk is body 1, and its free joint comes first. The feet are in the order of `FEET`.
    """

    spec: mujoco.MjSpec  # on its floor, without actuators
    floor: str
    joints: tuple[str, ...]
    qpos_index: np.ndarray
    qvel_index: np.ndarray
    feet: tuple[str, ...]  # geoms. Each has a site at its tip, named by `tips`
    tip_heights: np.ndarray  # above the floor, when standing
    qpos: np.ndarray  # standing
    height: float  # of the hips, when standing
    kp: np.ndarray
    kd: np.ndarray
    torque_limit: np.ndarray
    damping: np.ndarray  # the joints' own
    inertia: np.ndarray  # the mass matrix, when standing

    @property
    def tips(self) -> list[str]:
        return [f"{foot} tip" for foot in self.feet]

    @property
    def stance(self) -> np.ndarray:
        return self.qpos[self.qpos_index]

    @property
    def size(self) -> float:
        """Its height over the small robot's."""
        return round(self.height / _HEIGHT, 2)

    @property
    def tempo(self) -> float:
        """The root of its size, by which times and speeds scale under the same gravity."""
        return self.size**0.5

    @property
    def softness(self) -> float:
        """How many times as far as the small robot's its servos give under its weight."""
        return _scaled_kp(self.inertia[0, 0], self.height) / float(np.median(self.kp))

    def model(
        self,
        timestep: float | None = None,
        *,
        feet_only: bool = False,
        friction: float | None = None,
        motors: bool = False,
        relief: tuple[np.ndarray, float] | None = None,
    ) -> mujoco.MjModel:
        """The robot on a floor, with position servos or torque `motors`, and a "home" keyframe.

        `feet_only` leaves only the contacts between feet and floor. `relief` is a grid of heights
        from zero, and half the width of the square that it covers.
        """
        spec = self._driven(motors)
        spec.option.timestep = timestep or spec.option.timestep
        if feet_only:
            self._keep_only_feet(spec)
        if friction is not None:
            for geom in spec.geoms:
                geom.friction[0] = friction
            for pair in spec.pairs:
                pair.friction[:2] = friction
        if relief is not None:
            scene.add_relief(spec, self.floor, *relief)
        return spec.compile()

    def substeps(self, period: float, least: int) -> int:
        """Enough physics steps in a period for the servos, whose stiffness is explicit."""
        for count in least * 2 ** np.arange(6):
            timestep, diagonal = period / count, (self.qvel_index,) * 2
            inertia = self.inertia.copy()
            inertia[diagonal] += timestep * (self.kd + self.damping)
            response = np.linalg.inv(inertia)[np.ix_(*diagonal)] * self.kp
            if timestep**2 * np.linalg.eigvals(response).real.max() < 1:
                return int(count)
        raise InputError(f"kp is up to {self.kp.max():g}, which is too stiff to simulate.")

    def save(self, path: pathlib.Path) -> None:
        """Write an .mjz archive with its meshes, servos and stance. It loads as this robot."""
        spec = self._driven(motors=False)
        for name in self.tips:
            spec.delete(spec.site(name))
        spec.encode(os.fspath(path), spec.compile())

    def _driven(self, motors: bool) -> mujoco.MjSpec:
        spec = self.spec.copy()
        integrator = "mjINT_IMPLICITFAST" if self.kd.any() and not motors else "mjINT_EULER"
        spec.option.integrator = getattr(mujoco.mjtIntegrator, integrator)
        spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP)
        # Files for MJX often allow one iteration, with which the soft engines diverge.
        spec.option.iterations = max(spec.option.iterations, 10)
        spec.option.ls_iterations = max(spec.option.ls_iterations, 8)
        self._add_actuators(spec, motors)
        spec.add_key(name="home", qpos=self.qpos, ctrl=0 * self.stance if motors else self.stance)
        return spec

    def _keep_only_feet(self, spec: mujoco.MjSpec) -> None:
        others = {geom.name for geom in spec.geoms} - {self.floor, *self.feet}
        scene.remove_pairs(spec, others)
        for pair in spec.pairs:
            if self.floor not in (pair.geomname1, pair.geomname2):
                spec.delete(pair)
        for geom in spec.geoms:
            geom.contype, geom.conaffinity = geom.name == self.floor, geom.name in self.feet

    def _add_actuators(self, spec: mujoco.MjSpec, motors: bool) -> None:
        blank = mujoco.MjSpec().add_actuator()
        for name, kp, kd, limit in zip(
            self.joints, self.kp, self.kd, self.torque_limit, strict=True
        ):
            actuator = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            for field in ("gear", "dyntype", "ctrlspec", "inheritrange"):  # not the file's defaults
                setattr(actuator, field, getattr(blank, field))
            bounds = [-limit, limit] if limit < np.inf else [0, 0]
            if motors:
                actuator.set_to_motor()
                actuator.ctrlrange = bounds
            else:
                actuator.set_to_position(kp, kd)
                actuator.ctrlrange = spec.joint(name).range
            actuator.forcerange = bounds
            actuator.forcelimited = actuator.ctrllimited = mujoco.mjtLimited.mjLIMITED_AUTO


def _driven_joints(model: mujoco.MjModel) -> np.ndarray:
    if not model.nu:
        return np.arange(1, model.njnt)
    joints = model.actuator_trnid[:, 0]
    is_joint = np.isin(model.actuator_trntype, [0, 1])  # mjTRN_JOINT, mjTRN_JOINTINPARENT
    refuse(model, "actuator", ~is_joint | (joints == 0), "a target that is not a limb's joint")
    refuse(model, "joint", np.bincount(joints) > 1, "several actuators")
    return joints


def _torque_limits(model: mujoco.MjModel, joints: np.ndarray) -> np.ndarray:
    def bound(limited: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        return np.where(limited, np.abs(ranges).min(1), np.inf)

    limits = bound(model.jnt_actfrclimited[joints], model.jnt_actfrcrange[joints])
    if not model.nu:
        return limits
    is_motor = model.actuator_biastype == mujoco.mjtBias.mjBIAS_NONE
    controls = model.actuator_ctrlrange * model.actuator_gainprm[:, :1]
    forces = np.minimum(
        bound(model.actuator_forcelimited, model.actuator_forcerange),
        bound(model.actuator_ctrllimited & is_motor, controls),
    )
    return np.minimum(limits, forces * np.abs(model.actuator_gear[:, 0]))


def _scaled_kp(mass: float, height: float) -> float:
    return _KP * mass * height / (_MASS * _HEIGHT)


def _gains(model: mujoco.MjModel, count: int, height: float) -> np.ndarray:
    """(2, count): a servo's own kp and kd, and for a motor the small robot's, scaled."""
    kp = _scaled_kp(model.body_mass.sum(), height)
    scaled = np.outer([kp, kp * _KD / _KP * np.sqrt(height / _HEIGHT)], np.ones(count)).round(2)
    if not model.nu:
        return scaled
    own = -model.actuator_biasprm[:, 1:3].T * model.actuator_gear[:, 0] ** 2 + 0
    is_servo = (model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE) & (own[0] > 0)
    return np.where(is_servo, own, scaled)


def _override(name: str, given: Values, inferred: np.ndarray, least: float) -> np.ndarray:
    values = np.atleast_1d(np.asarray(inferred if given is None else given, float))
    if values.shape not in ((1,), inferred.shape):
        raise InputError(
            f"{name} has {values.size} values, but the robot drives {len(inferred)} joints."
        )
    if not (np.isfinite(values) & (values >= least)).all():
        raise InputError(f"{name} is {values.tolist()}, but must be finite and at least {least:g}.")
    return np.broadcast_to(values, inferred.shape)


def _in_order(legs: Sequence[Leg], data: mujoco.MjData) -> list[Leg]:
    return sorted(
        legs,
        key=lambda leg: tuple((leg.tip_position(data) - data.subtree_com[0])[:2] * [-1, 1] > 0),
    )


def _depth(model: mujoco.MjModel, data: mujoco.MjData, floor: str, legs: Sequence[Leg]) -> float:
    """How far the lowest foot reaches below the trunk's origin."""
    distances = [
        mujoco.mj_geomDistance(model, data, model.geom(floor).id, leg.foot, 1, None) for leg in legs
    ]
    return -min(distances)


def _inertia(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    mujoco.mj_makeM(model, data)
    mujoco.mj_fullM(model, data, inertia := np.zeros((model.nv, model.nv)))
    return inertia


def _infer(
    spec: mujoco.MjSpec, feet: Sequence[str], stance: Values, kp: Values, kd: Values
) -> Quadruped:
    floor = scene.isolate(spec)
    model = spec.compile()
    refuse(
        model, "joint", np.r_[0, np.diff([*model.jnt_dofadr[1:], model.nv]) > 1], "several freedoms"
    )
    joints, legs = _driven_joints(model), find_legs(model, feet)
    if stance is None:
        angles = find_stance(model, legs)
    else:
        angles = model.qpos0[7:].copy()
        angles[joints - 1] = _override("stance", stance, angles[joints - 1], -np.inf)
        if not stands(model, legs, angles):
            raise InputError("In this `stance`, the feet are not level around the centre of mass.")
    data = posed(model, angles)
    legs, depth = _in_order(legs, data), _depth(model, data, floor.name, legs)
    height = depth + np.mean([leg.chain(data)[0, 2] for leg in legs])
    own_kp, own_kd = _gains(model, len(joints), height)
    robot = Quadruped(
        spec,
        floor.name,
        tuple(model.joint(joint).name for joint in joints),
        model.jnt_qposadr[joints],
        model.jnt_dofadr[joints],
        tuple(model.geom(leg.foot).name for leg in legs),
        np.array([depth + leg.tip_position(data)[2] for leg in legs]),
        np.r_[0, 0, depth, data.qpos[3:]],
        float(height),
        _override("kp", kp, own_kp, 1e-6),
        _override("kd", kd, own_kd, 0),
        _torque_limits(model, joints),
        model.dof_damping[model.jnt_dofadr[joints]],
        _inertia(model, data),
    )
    for name, leg in zip(robot.tips, legs, strict=True):
        body = model.geom_bodyid[leg.foot]
        place = (leg.tip_position(data) - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
        spec.body(model.body(body).name).add_site(name=name, pos=place)
    mujoco.mj_collision(model, data)  # with its trunk at the origin, its feet are below the floor
    on_floor = data.contact.geom[(data.contact.geom == model.geom(floor.name).id).any(1)]
    for leg in legs:
        if leg.foot not in on_floor:
            raise InputError(f"The foot {model.geom(leg.foot).name!r} cannot touch the floor.")
    scene.exclude_overlaps(spec, model, data)
    for element in (*spec.keys, *spec.actuators):
        spec.delete(element)
    return robot


def load_quadruped(
    robot: str | os.PathLike[str] = "small",
    *,
    feet: Sequence[str] = (),
    stance: Values = None,
    kp: Values = None,
    kd: Values = None,
) -> Quadruped:
    """A built-in robot, "small" or "large", or the one in an MJCF or URDF file.

    What is not given is inferred. `feet` names four geoms or bodies. `stance`, `kp` and `kd` have
    one value, or one for each driven joint.
    """
    path = ROBOTS.get(os.fspath(robot), pathlib.Path(robot))
    if not path.is_file():
        raise InputError(
            f"The robot {os.fspath(robot)!r} is not a file, nor one of: {', '.join(ROBOTS)}."
        )
    spec = load_spec(path)
    try:
        return _infer(spec, feet, stance, kp, kd)
    except ValueError as error:  # ours, or MuJoCo's compiler's
        raise InputError(f"{path}: {str(error).strip()}") from None
