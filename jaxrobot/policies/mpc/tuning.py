"""What the MPC asks for, and how it searches. All of it is traced, so a search is one batch."""

import pathlib
import tomllib
from typing import Any, NamedTuple

from jaxrobot.policies.mpc.costs import Weights
from jaxrobot.policies.mpc.model import LeggedModel

_MASS, _HEIGHT = 45.4, 0.5  # the large robot's, from which the others are scaled


class Tuning(NamedTuple):
    weights: Weights
    relaxation: Any  # in an update's first iteration
    annealing: Any  # its factor from one iteration to the next
    regularisation: Any
    airtime: Any  # the weight of a foot's height
    pairing: Any  # of the difference in height between diagonal feet
    knees: Any  # of how far a knee sinks below a quarter of the hips' height
    crouch: Any  # the share of its height by which the trunk is lowered
    leash: Any  # m: the goal stays this near, so a robot that is dragged away gives ground
    observer: Any  # the share of an unexplained force that joins the estimate of the pull
    persistence: Any  # the share of that pull that is expected to last another knot
    lead: Any  # the share of a knot by which the model's positions run ahead of the true ones

    def scaled(self, model: LeggedModel) -> "Tuning":
        """For a robot of another size, by dynamic similarity."""
        length = model.robot.height / _HEIGHT
        torque, w = length * model.mass / _MASS, self.weights
        weights = w._replace(
            position=w.position / length**2,
            height=w.height / length**2,
            velocity=w.velocity / length,
            climb=w.climb / length,
            spin=w.spin * length,
            joint_speeds=w.joint_speeds * length,
            torque=w.torque / torque**2,
            slip=w.slip / length,
            fading=w.fading / length,
        )
        return self._replace(
            weights=weights,
            regularisation=self.regularisation / torque**2,
            airtime=self.airtime / length**2,
            pairing=self.pairing / length**2,
            knees=self.knees / length**2,
            leash=self.leash * length,
        )


class Tunings(NamedTuple):
    """The MPC's `params`. The second applies whenever the command is not zero."""

    standing: Tuning
    walking: Tuning


def default_tunings(gradient: str = "cone") -> Tunings:
    """Those of `tunings.toml`."""
    tables = tomllib.loads(pathlib.Path(__file__).with_name("tunings.toml").read_text("utf-8"))
    chosen = tables[gradient], tables["walking"]
    return Tunings(*(Tuning(**x | {"weights": Weights(**x["weights"])}) for x in chosen))
