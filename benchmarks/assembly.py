"""Actions per second on one_leg beside C MuJoCo, in one run: python benchmarks/assembly.py.

Ours is a whole evaluation of v3, with its policy, controller and log. C MuJoCo runs the model with
capsule threads, and is timed on its steps alone: from each state of v3's episodes in it, twelve
steps in one call. Both are timed by the processor's time, so more cores do not change the ratio.
"""

import dataclasses
import resource
import time

import mujoco
import numpy as np
import tyro

import jaxrobot as jr
from jaxrobot.envs.furniture.interface import CONTROLLER
from jaxrobot.evaluation import replay
from jaxrobot.policies.assembly import SCRIPTS


@dataclasses.dataclass(frozen=True)
class Settings:
    episodes: int = 1024
    mujoco_episodes: int = 8
    policy: str = "v3"
    seed: int = 0


def mujoco_speed(settings: Settings) -> float:
    env, policy = jr.envs.make("one_leg", engine="mujoco"), SCRIPTS[settings.policy]()
    episodes, model = range(settings.mujoco_episodes), env.sim.model
    data, seconds, actions = mujoco.MjData(model), 0.0, 0
    for recording in replay(env, policy, None, episodes, settings.seed, keep=lambda s: s.world):
        physics, controls = recording.states.physics, recording.states.ctrl[1:]
        for qpos, qvel, warm, ctrl in zip(
            physics.qpos, physics.qvel, physics.warm, controls, strict=False
        ):
            data.qpos, data.qvel, data.qacc_warmstart, data.ctrl = (
                qpos,
                qvel,
                warm[: model.nv],
                ctrl,
            )
            started = time.process_time()
            mujoco.mj_step(model, data, CONTROLLER.hold)
            seconds, actions = seconds + time.process_time() - started, actions + 1
    return actions / seconds


def main(settings: Settings) -> None:
    env, policy = jr.envs.make("one_leg"), SCRIPTS[settings.policy]()
    first = jr.evaluate(env, policy, None, 1)
    started = time.process_time()
    result = jr.evaluate(env, policy, None, settings.episodes, settings.seed)
    ours = np.sum(result.table["steps"]) / (time.process_time() - started)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"Compiling: {first.compile_seconds:.0f} s. Peak memory: {megabytes:,.0f} MB.")
    print(
        f"{result.episodes:,} episodes: {result.run_seconds:.0f} s. Success: {result.success_rate}."
    )
    theirs = mujoco_speed(settings)
    print(
        f"Actions per second and core: {ours:,.0f}; C MuJoCo {theirs:,.0f}; {ours / theirs:.1f}×."
    )


if __name__ == "__main__":
    main(tyro.cli(Settings))
