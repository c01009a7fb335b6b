"""Evaluate a training run's policy, or your own policy on a task."""

import dataclasses
import pathlib

import tyro

from jaxrobot.cli import output, stored
from jaxrobot.errors import check_choice, check_positive
from jaxrobot.physics import ENGINES
from jaxrobot.runs import new_run


@dataclasses.dataclass(frozen=True)
class Config:
    target: tyro.conf.Positional[str] = ""
    """A training run's folder or, with --policy, a task's name."""
    episodes: int = 1024
    """How many episodes to run."""
    seed: int = 0
    """Decides every episode."""
    engine: str | None = None
    """The physics: hard, mjx or mujoco. By default, the one that the run was trained on."""
    disturbed: bool | None = None
    """Whether the robot varies, is pushed and has noisy sensors. By default, as in training."""
    policy: str | None = None
    """module:name of a policy, or of a (policy, params) pair."""

    def check(self) -> None:
        check_positive(episodes=self.episodes)
        check_choice("engine", self.engine or ENGINES[0], ENGINES)

    def open(self) -> stored.Subject:
        return stored.open_target(self.target, self.policy, self.engine, self.disturbed)


def run(config: Config, out: pathlib.Path | None) -> None:
    trained, env, policy, params = config.open()
    config = dataclasses.replace(
        config, target=stored.absolute(config.target), engine=trained.engine
    )
    with new_run(out, f"eval-{trained.task}", config) as folder:
        result, pictures = output.evaluate_into(
            folder, env, policy, params, config.episodes, config.seed
        )
        print(output.describe(result))
        times = {"compile_seconds": result.compile_seconds, "run_seconds": result.run_seconds}
        results = {"command": "eval", "task": trained.task, **result.summary, **times}
        results |= {"newton_failures": 0, "cut_gradients": 0}  # an evaluation takes no gradients
        output.finish(folder, f"Evaluation: {trained.task}", results, pictures)
