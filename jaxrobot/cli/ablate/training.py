"""Compare the contact gradients, and PPO, by what they learn on one task."""

import dataclasses
import itertools
import pathlib
from typing import Any, NamedTuple

import numpy as np
import tyro

from jaxrobot.cli import output
from jaxrobot.envs.locomotion import ROBOTS, TASKS, Walk, load_quadruped
from jaxrobot.errors import InputError, check_choice, check_positive
from jaxrobot.evaluation import evaluate
from jaxrobot.evaluation.timing import WorkClock
from jaxrobot.policies import Network
from jaxrobot.runs import Section, Table, new_run, plot
from jaxrobot.solvers import GRADIENTS
from jaxrobot.training import Training, train
from jaxrobot.training.grid import train_grid
from jaxrobot.training.settings import Settings, resolve

_POINTS = 30  # on a curve
_SHOWN = ("success_rate", "tracking_error", "foot_lift", "slip_share")


@dataclasses.dataclass(frozen=True)
class Config:
    study: tyro.conf.Positional[str] = "training"
    """What to ablate."""
    task: str = "gait-free"
    """A locomotion task."""
    robot: str = "small"
    """small, large, or a quadruped's model file."""
    seed: int = 0
    """The first of the seeds."""
    seeds: int = 5
    """How many seeds each setting is trained with."""
    gradients: tuple[str, ...] = GRADIENTS
    """The gradients to compare."""
    relaxations: tuple[float, ...] = (0.01, 0.1, 1.0)
    """The relaxations to compare. The exact gradient has none."""
    samples: int | None = None
    """For each run of BPTT. By default, the task's own."""
    envs: int | None = None
    """Likewise."""
    ppo_samples: int | None = None
    """For each run of PPO, or 0 to leave it out. By default, the task's own."""
    episodes: int = 256
    """Episodes in the evaluation of each run."""

    def check(self) -> None:
        check_choice("study", self.study, ["training"])
        check_choice("task", self.task, TASKS)
        for gradient in self.gradients or [""]:
            check_choice("gradient", gradient, GRADIENTS)
        check_positive(
            seeds=self.seeds, episodes=self.episodes, relaxations=np.min(self.relaxations or 0)
        )
        if (self.ppo_samples or 0) < 0:
            raise InputError(f"ppo_samples is {self.ppo_samples}, but must not be negative.")


class Run(NamedTuple):
    method: str  # a gradient, or "ppo"
    relaxation: float
    seed: int
    training: Training

    @property
    def name(self) -> dict[str, Any]:
        return {"method": self.method, "relaxation": self.relaxation, "seed": self.seed}

    @property
    def label(self) -> str:
        return f"{self.method}, c = {self.relaxation:g}" if self.relaxation else self.method

    def curve(self) -> dict[str, np.ndarray]:
        """The mean cost of ever longer groups of updates, against the samples and seconds."""
        log = self.training.log
        ends = np.unique(
            np.geomspace(max(len(log) / 100, 1), len(log), _POINTS).round().astype(int)
        )
        costs = np.array([group.mean() for group in np.split(self.training.costs, ends[:-1])])
        samples = ends * self.training.settings.samples_per_update
        return {"samples": samples, "seconds": np.cumsum(log[:, -1])[ends - 1], "cost": costs}


def _arms(runs: list[Run]) -> list[list[Run]]:
    return [list(arm) for _, arm in itertools.groupby(runs, lambda run: run.label)]


def _columns(records: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    """A record's scalars repeat down its arrays."""
    blocks = [np.broadcast_arrays(*map(np.atleast_1d, record.values())) for record in records]
    return dict(zip(records[0], map(np.concatenate, zip(*blocks, strict=True)), strict=True))


def _curves(runs: list[Run], axis: str) -> Section:
    def draw(figure: Any) -> None:
        axes, methods = figure.subplots(), list(dict.fromkeys(run.method for run in runs))
        styles = {method: itertools.cycle(["-", "--", ":", "-."]) for method in methods}
        for arm in _arms(runs):
            curves, first = [run.curve() for run in arm], arm[0]
            x, colour = (
                np.mean([curve[axis] for curve in curves], 0),
                f"C{methods.index(first.method)}",
            )
            low, middle, high = np.quantile([curve["cost"] for curve in curves], [0.1, 0.5, 0.9], 0)
            axes.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)
            axes.plot(x, middle, next(styles[first.method]), color=colour, label=first.label)
        axes.set(xscale="log", yscale="log", xlabel=axis, ylabel="cost of a step")
        figure.legend(loc="outside right upper", frameon=False)

    caption = "The median seed, and the middle 80% of seeds. PPO's cost includes its exploration."
    if axis == "seconds":
        caption += " Each run of a batch is charged an equal share of its time."
    return plot(f"Cost against {axis}", draw, caption, 4)


def _train_all(config: Config, env: Walk, policy: Network, settings: Settings) -> list[Run]:
    seeds, runs = range(config.seed, config.seed + config.seeds), []
    for gradient in dict.fromkeys(config.gradients):
        amounts = [0.0] if gradient == "exact" else dict.fromkeys(config.relaxations)
        grid = list(itertools.product(amounts, seeds))
        with output.progress_bar(gradient, len(grid) * settings.samples, "samples") as progress:
            trainings = train_grid(
                Walk(env.task, gradient, robot=env.robot), policy, settings, grid, progress
            )
        runs += [
            Run(gradient, *cell, training) for cell, training in zip(grid, trainings, strict=True)
        ]
    for seed in seeds if config.ppo_samples else ():
        with output.progress_bar(
            f"ppo, seed {seed}", config.ppo_samples or 0, "samples"
        ) as progress:
            runs.append(
                Run(
                    "ppo",
                    0.0,
                    seed,
                    train(env, "ppo", seed, samples=config.ppo_samples, progress=progress),
                )
            )
    return runs


def run(config: Config, out: pathlib.Path | None) -> None:
    env = Walk(TASKS[config.task], robot=load_quadruped(config.robot))
    policy, ppo_samples = Network(env.action_size), config.ppo_samples
    settings = resolve(env, "bptt", samples=config.samples, envs=config.envs)
    config = dataclasses.replace(
        config,
        robot=config.robot if config.robot in ROBOTS else str(pathlib.Path(config.robot).resolve()),
        samples=settings.samples,
        envs=settings.envs,
        ppo_samples=resolve(env, "ppo").samples if ppo_samples is None else ppo_samples,
    )
    with new_run(out, "ablate-training", config) as folder, WorkClock() as clock:
        runs, scores = _train_all(config, env, policy, settings), []
        folder.write_table("curves", _columns([run.name | run.curve() for run in runs]))
        with output.progress_bar("evaluating", len(runs), "runs") as progress:
            for run in runs:
                result = evaluate(env, policy, run.training.params, config.episodes, config.seed)
                scores.append(run.name | {"success_rate": result.success_rate, **result.metrics})
                progress(len(scores))
        folder.write_table("runs", columns := _columns(scores))
        medians = np.median([columns[name].reshape(-1, config.seeds) for name in _SHOWN], -1).T
        rows = [
            [arm[0].label, *row] for arm, row in zip(_arms(runs), medians.tolist(), strict=True)
        ]
        print(f"{'Medians over seeds':22}" + "".join(f"{name:>16}" for name in _SHOWN))
        for label, *values in rows:
            print(f"{label:22}" + "".join(f"{value:16.3f}" for value in values))
        table = Table("Final policies", "Medians over seeds.", rows, ["arm", *_SHOWN])
        results = {"command": "ablate", "study": config.study, "task": config.task, **clock.times()}
        sections = [_curves(runs, "samples"), _curves(runs, "seconds"), table]
        details = {"arms": [dict(zip(table.header, row, strict=True)) for row in rows]}
        output.finish(folder, f"Ablation: training {config.task}", results, sections, details)
