"""Train a policy on a task, evaluate it, and write a report."""

import dataclasses
import pathlib
from typing import Any

import numpy as np
import tyro

from jaxrobot import envs
from jaxrobot.cli import output
from jaxrobot.errors import check_choice, check_positive
from jaxrobot.physics import DEFAULT_RELAXATION, ENGINES
from jaxrobot.policies import Network
from jaxrobot.runs import Section, new_run, plot, save_params
from jaxrobot.solvers import GRADIENTS
from jaxrobot.training import ALGORITHMS, Training, train


@dataclasses.dataclass(frozen=True)
class Config:
    task: tyro.conf.Positional[str] = "trot"
    """The environment's name."""
    algorithm: str = "bptt"
    """How to train: bptt."""
    seed: int = 0
    """Decides the first weights and every episode."""
    samples: int = 100_000
    """Steps of the environment to learn from."""
    horizon: int = 20
    """Steps that a gradient flows back through."""
    learning_rate: float = 3e-3
    """Adam's first rate."""
    hidden: tuple[int, ...] = (64, 64)
    """The widths of the policy's hidden layers."""
    gradient: str = "cone"
    """How derivatives see contact: cone, signorini or exact."""
    relaxation: float = DEFAULT_RELAXATION
    """How far the gradient looks across contact modes."""
    engine: str = "hard"
    """The physics: hard, or mjx for MJX's soft contact."""
    episodes: int = 1024
    """Episodes in the final evaluation."""

    def check(self) -> None:
        check_choice("task", self.task, envs.names())
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        check_choice("gradient", self.gradient, GRADIENTS)
        check_choice("engine", self.engine, ENGINES)
        check_positive(samples=self.samples, horizon=self.horizon, episodes=self.episodes)
        check_positive(learning_rate=self.learning_rate, hidden=min(self.hidden, default=1))

    def make_env(self) -> envs.Env:
        return envs.make(
            self.task, gradient=self.gradient, relaxation=self.relaxation, engine=self.engine
        )


def _learning_curve(training: Training) -> Section:
    costs = training.costs
    samples = np.linspace(0, training.samples, len(costs) + 1)[1:]
    groups = np.array_split(np.arange(len(costs)), min(len(costs), 100))

    def draw(figure: Any) -> None:
        axes = figure.subplots()
        low, middle, high = np.transpose([np.quantile(costs[at], [0.1, 0.5, 0.9]) for at in groups])
        centres = [samples[at].mean() for at in groups]
        axes.fill_between(centres, low, high, alpha=0.25)
        axes.plot(centres, middle)
        axes.set(xlabel="samples", ylabel="cost of a step")

    return plot("Learning curve", draw, "The median window, and the middle 80% of windows.")


def run(config: Config, out: pathlib.Path | None) -> None:
    env = config.make_env()
    with new_run(out, config.task, config) as folder:
        with output.progress_bar("training", config.samples, "samples") as progress:
            training = train(
                env,
                config.algorithm,
                config.seed,
                policy=Network(env.action_size, config.hidden),
                samples=config.samples,
                horizon=config.horizon,
                learning_rate=config.learning_rate,
                progress=progress,
            )
        save_params(folder.path, training.samples, training.params)
        folder.write_table(
            "training", {"update": np.arange(len(training.costs)), "cost": training.costs}
        )
        print(
            f"Trained {config.task} on {training.samples:,} samples"
            f" in {training.run_seconds:.1f} s,"
            f" after {training.compile_seconds:.1f} s of compiling."
        )
        result, pictures = output.evaluate_into(
            folder, env, training.policy, training.params, config.episodes, config.seed
        )
        print(output.describe(result))
        results = {
            "command": "train",
            "task": config.task,
            "samples": training.samples,
            **result.summary,
            **{
                name: count + result.summary.get(name, 0)
                for name, count in training.failures.items()
            },
            "compile_seconds": training.compile_seconds + result.compile_seconds,
            "run_seconds": training.run_seconds,
            "evaluation_seconds": result.run_seconds,
        }
        output.finish(
            folder, f"Training: {config.task}", results, [*pictures, _learning_curve(training)]
        )
