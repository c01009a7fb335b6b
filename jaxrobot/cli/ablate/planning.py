"""Compare the contact gradients by the plans that they find, over a grid of targets."""

import dataclasses
import functools
import itertools
import math
import pathlib

import numpy as np
import tyro

from jaxrobot.cli import output
from jaxrobot.envs.locomotion import load_quadruped
from jaxrobot.envs.locomotion.robot import FEET
from jaxrobot.errors import InputError, check_choice, check_positive
from jaxrobot.evaluation.timing import WorkClock
from jaxrobot.planning import Planner, contact_modes, pictures, study
from jaxrobot.runs import Table, new_run
from jaxrobot.solvers import GRADIENTS


@dataclasses.dataclass(frozen=True)
class Config:
    study: tyro.conf.Positional[str] = "planning"
    """What to ablate."""
    robot: str = "small"
    """small, large, or the file of a quadruped."""
    gradients: tuple[str, ...] = GRADIENTS
    """The gradients to compare."""
    distances: tuple[float, ...] = (0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6)
    """Of the translations, in metres."""
    directions: int = 8
    """Of the translations, evenly spaced from forward."""
    yaws: tuple[float, ...] = tuple(math.pi * k / 6 for k in range(1, 7))
    """In radians, each to the left and to the right."""
    pitches: tuple[float, ...] = (0.4, 0.6, 0.8, 1.0, 1.2)
    """In radians, nose up."""
    knots: int = 40
    """Steps of 25 ms."""
    iterations: int = 25
    """Of DDP."""
    candidates: int = 12
    """Settings that each gradient tries, of which each motion keeps its best. At most 12."""
    repeats: int = 4
    """New first guesses, on which the chosen settings are measured."""
    seed: int = 0
    """Decides the noise of the first guesses."""

    def check(self) -> None:
        check_choice("study", self.study, ["planning"])
        for gradient in self.gradients or [""]:
            check_choice("gradient", gradient, GRADIENTS)
        check_positive(knots=self.knots, iterations=self.iterations, directions=self.directions)
        for distance in self.distances or [0]:
            check_positive(distances=distance)
        if not all(abs(angle) <= math.pi + 1e-3 for angle in (*self.yaws, *self.pitches)):
            raise InputError("yaws and pitches must be within ±π radians.")
        if self.repeats < 2 or not 1 <= self.candidates <= study.CANDIDATES:
            raise InputError(f"repeats must be at least 2, and candidates 1 to {study.CANDIDATES}.")


def _describe(rows: list[dict]) -> str:
    lines = ["Mean cost, and in brackets when tracked at 1 ms:"]
    for motion, group in itertools.groupby(rows, lambda row: row["motion"]):
        costs = ("{gradient} {final_cost:.1f} ({tracked_cost:.1f})".format(**row) for row in group)
        lines.append(f"  {motion:10}{', '.join(costs)}")
    return "\n".join(lines)


def run(config: Config, out: pathlib.Path | None) -> None:
    robot, arms, charts = load_quadruped(config.robot), {}, {}
    grid = study.Grid.of(config.distances, config.directions, config.yaws, config.pitches)
    batches, done = len(config.gradients) * (config.candidates + config.repeats), itertools.count(1)
    with new_run(out, "ablate-planning", config) as folder:
        bar = output.progress_bar("planning", batches, "grids")
        with bar as progress, WorkClock() as clock:
            planner_for = functools.partial(
                Planner, knots=config.knots, iterations=config.iterations
            )
            for gradient in config.gradients:
                planner = planner_for(robot, gradient)
                tried = study.candidates(gradient)[: config.candidates]
                arms[gradient] = arm = study.run_arm(
                    planner, grid, tried, config.repeats, config.seed, lambda: progress(next(done))
                )
                modes = contact_modes(planner.model.sim, robot.feet, arm.example.states)
                charts[f"{gradient}, at a cost of {arm.example.cost:.0f}"] = np.asarray(modes)
        folder.write_table("plans", study.table(grid, arms))
        rows, example = study.means(grid, arms), grid.nearest_to_default()
        print(_describe(rows))
        results = {
            "command": "ablate",
            "study": config.study,
            "targets": len(grid.motion),
            "forward_cost": {k: float(arm.costs[:, example, -1].mean()) for k, arm in arms.items()},
            **clock.times(),
        }
        sections = [
            Table.of("Mean costs", "", rows),
            *pictures.ablation(grid, arms),
            pictures.modes(charts, FEET, f"For {grid.amount[example]:g} m forward."),
        ]
        output.finish(folder, "Ablation: planning", results, sections, {"means": rows})
