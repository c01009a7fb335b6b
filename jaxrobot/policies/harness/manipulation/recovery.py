"""Get the hand out of trouble: let go and back off, or go back to the arm's home."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxrobot.envs.tabletop.scene import HOME, MAX_OPENING, Scene
from jaxrobot.policies.harness.contract import Attempt, Grounding, Reason
from jaxrobot.policies.harness.manipulation import moves
from jaxrobot.policies.harness.manipulation.holds import opening_for
from jaxrobot.policies.harness.manipulation.moves import Route
from jaxrobot.policies.harness.manipulation.reach import IDENTITY, Probe, frames
from jaxrobot.policies.harness.manipulation.survey import Knowledge
from jaxrobot.policies.machine import Go, Machine, State


class Withdrawal(NamedTuple):
    release: Any = 0.0
    returns: Any = False
    route: Route = Route(IDENTITY, 0.0)


def ground_retreat(_known: Knowledge, scene: Scene, _attempt: Attempt) -> Grounding:
    is_squeezing = scene.grip < scene.opening - 0.001
    return Grounding(
        Withdrawal(jnp.where(is_squeezing, opening_for(scene.opening), scene.grip)), 20
    )


def ground_keyframe(known: Knowledge, scene: Scene, attempt: Attempt) -> Grounding:
    """The keyframe is the posture in which episodes begin, with every joint far from its limits."""
    home = frames(known.survey.chain, jnp.asarray(HOME))[-1]
    start = Probe(moves.backed_off(scene.hand, known.tuning.standoff), MAX_OPENING, scene.arm)
    route, steps = moves.plan_route(known, known.survey.obstacles(scene), start, home)
    retreat = ground_retreat(known, scene, attempt)
    return Grounding(retreat.parameters._replace(returns=True, route=route), retreat.steps + steps)


WITHDRAW_MACHINE = Machine(
    *moves.leaving(
        lambda has_left: [
            Go("return", lambda c: has_left(c) & c.view.plan.returns),
            Go("done", has_left),
        ]
    ),
    State(
        "return",
        lambda c: moves.travel(c.view.scene.hand, c.view.plan.route, c.view.plan.release),
        [Go("done", lambda c: moves.is_at(c.view, c.view.plan.route.goal, 10))],
    ),
    moves.resting("done"),
)
WITHDRAW = moves.machine_motion(
    WITHDRAW_MACHINE, Withdrawal(), IDENTITY, {"done": Reason.COMPLETED}
)
