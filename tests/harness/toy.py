"""A cart on a line, to test the contract apart from any arm."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.policies import harness as h

STEPS = 200


class Obs(NamedTuple):
    """Each step's observation also scripts what the planner and the skills do at that step."""

    steps_left: int = STEPS
    verdict: bool = False
    risk: float = 0.0
    task_epoch: int = 0
    advised: int = 0
    advice_age: int = 0
    refusal: int = 0
    needs: int = 20
    end: int = 0
    progress: float = 0.0
    action: float = 1.0


class Cart:
    rest, summary_names = np.zeros(1, "f4"), ("seen",)

    def vitals(self, obs):
        return h.Vitals(obs.steps_left, obs.verdict, obs.risk, h.Epochs(0, obs.task_epoch))

    def summary(self, obs):
        return jnp.array([obs.progress])


class Planner:
    def init(self):
        return jnp.int32(0)

    def advise(self, params, steps_done, obs, request):
        steps_done += request.is_done
        epochs = request.epochs._replace(scene=request.epochs.scene - obs.advice_age)
        return steps_done, h.Advice(obs.advised, jnp.full(4, steps_done), epochs)


def ground(params, obs, attempt):
    return h.Grounding(jnp.float32(2), obs.needs, obs.refusal)


def step(params, speed, memory, obs):
    return memory, h.Report(jnp.array([speed * obs.action]), obs.progress, obs.end)


DRIVE = h.Motion(np.float32(0), tuple, step)
SKILLS = (
    h.Skill("drive", ground, DRIVE, substitute="crawl", recoveries={h.Reason.MISSED: "reverse"}),
    h.Skill("crawl", ground, DRIVE),
    h.Skill("reverse", ground, DRIVE, kind="recovery", finishes_step=False),
    h.Skill("network", lambda *_: h.Grounding(jnp.float32(3), 5), DRIVE, kind="learned"),
)
HARNESS = h.Harness(Cart(), Planner(), SKILLS)


@jax.jit
@jax.vmap
def roll_out(rules, script):
    """After each step: the memory, the action and its command."""

    def act(memory, obs):
        found = HARNESS.act(h.Params(rules, None, None), memory, obs)
        return found[0], found

    return jax.lax.scan(act, HARNESS.init(jax.random.key(0)), script)[1]
