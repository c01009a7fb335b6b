"""Load a MuJoCo model, and refuse by name what cannot be simulated."""

import contextlib
import copy
import os
import pathlib
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import mujoco
import numpy as np

from jaxrobot.errors import InputError, check_choice, check_positive

ModelSource: TypeAlias = str | os.PathLike[str] | mujoco.MjModel | mujoco.MjSpec

# MJX accepts these fields and then ignores them.
_IGNORED_BY_MJX = {
    "actuator_actearly": ("actuator", "actearly"),
    "actuator_armature": ("actuator", "armature"),
    "actuator_damping": ("actuator", "damping"),
    "actuator_dampingpoly": ("actuator", "polynomial damping"),
    "actuator_delay": ("actuator", "a delay"),
    "dof_dampingpoly": ("dof", "polynomial damping"),
    "geom_adhesion": ("geom", "adhesion"),
    "geom_fluid": ("geom", "the ellipsoid fluid model"),
    "geom_surfacevel": ("geom", "a surface velocity"),
    "jnt_stiffnesspoly": ("joint", "polynomial stiffness"),
    "pair_adhesion": ("pair", "adhesion"),
    "tendon_dampingpoly": ("tendon", "polynomial damping"),
    "tendon_stiffnesspoly": ("tendon", "polynomial stiffness"),
}


@contextlib.contextmanager
def _reading(path: str | os.PathLike[str]) -> Iterator[str]:
    if not pathlib.Path(path).is_file():
        raise InputError(f"The model file {path} does not exist.")
    try:
        yield os.fspath(path)
    except ValueError as error:
        raise InputError(f"{path} is not a valid model: {str(error).strip()}") from None


def load_spec(path: str | os.PathLike[str]) -> mujoco.MjSpec:
    """The model in a file, to be edited before it is compiled."""
    with _reading(path) as name:
        given = pathlib.Path(name)
        if given.suffix.islower():
            return mujoco.MjSpec.from_file(name)
        # MuJoCo picks a reader by the suffix, in lower case only.
        known = os.fspath(given.with_suffix(given.suffix.lower() or ".xml"))
        return mujoco.MjSpec.from_file(known, {known: given.read_bytes()})


def load_model(source: ModelSource) -> mujoco.MjModel:
    """A private copy of a model, or the model in an MJCF or URDF file."""
    if isinstance(source, mujoco.MjModel):
        model = copy.copy(source)
    elif isinstance(source, mujoco.MjSpec):
        model = source.compile()
    else:
        with _reading(source) as name:
            model = mujoco.MjModel.from_xml_path(name)
    if not model.nv:
        raise InputError("The model has no joints, so there is nothing to simulate.")
    if model.nplugin:
        raise InputError("The model uses plugins, which are not supported.")
    for field, (kind, feature) in _IGNORED_BY_MJX.items():
        refuse(model, kind, getattr(model, field), feature)
    switched_off = (model.opt.disableactuator >> model.actuator_group.clip(0, 30)) & 1
    refuse(model, "actuator", switched_off, "a disabled group")
    return model


def max_speeds(model: mujoco.MjModel, limits: Mapping[str, float]) -> np.ndarray:
    """(nv,), from limits by the name of a hinge or a slide."""
    is_scalar = model.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE)
    names = [name for joint in np.flatnonzero(is_scalar) if (name := model.joint(joint).name)]
    speeds = np.full(model.nv, np.inf)
    for name, limit in limits.items():
        check_choice("hinge or slide", name, names)
        check_positive(**{f"The speed limit of {name!r}": limit})
        speeds[model.joint(name).dofadr] = limit
    return speeds


def describe(model: mujoco.MjModel, kind: str, index: int) -> str:
    """Such as "geom 'foot'", or "geom 7" for one without a name."""
    if kind == "dof":
        kind, index = "joint", model.dof_jntid[index]
    name = mujoco.mj_id2name(model, getattr(mujoco.mjtObj, f"mjOBJ_{kind.upper()}"), index)
    return f"{kind} {name!r}" if name else f"{kind} {index}"


def refuse(model: mujoco.MjModel, kind: str, values: np.ndarray, feature: str) -> None:
    """Name the first object whose entry of `values` is not zero."""
    if len(found := np.argwhere(values)):
        raise InputError(
            f"The {describe(model, kind, found[0, 0])} has {feature}, which is not supported."
        )


def is_enabled(model: mujoco.MjModel, *flags: str) -> bool:
    """Whether none of these `<flag>` attributes is disabled."""
    bits = (int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag.upper()}")) for flag in flags)
    return not model.opt.disableflags & sum(bits)
