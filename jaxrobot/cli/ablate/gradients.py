"""Compare the contact gradients: on one contact, on walking, and by how often Newton fails."""

import dataclasses
import pathlib
from typing import Any

import jax
import numpy as np
import tyro

from jaxrobot.cli import output
from jaxrobot.envs.locomotion import TASKS, Walk
from jaxrobot.errors import InputError, check_choice, check_positive
from jaxrobot.evaluation.timing import WorkClock
from jaxrobot.physics import Status
from jaxrobot.runs import new_run
from jaxrobot.training import gradients, train
from jaxrobot.training.gradients import pictures

_MAX_HORIZON = 100


@dataclasses.dataclass(frozen=True)
class Config:
    study: tyro.conf.Positional[str] = "gradients"
    """What to ablate: gradients, training or planning. Each has its own --help."""
    seed: int = 0
    """Decides the policy that walks, the states and the noise."""
    relaxations: tuple[float, ...] = (0.001, 0.01, 0.1, 1.0)
    """The relaxations to compare."""
    offsets: tuple[float, ...] = (-0.5, 0.5)
    """The offsets δ to compare with none."""
    horizons: tuple[int, ...] = (1, 2, 5, 10, 20)
    """In control steps of 25 ms."""
    walks: int = 256
    """Episodes of 400 steps, whose states are the transitions that are studied."""
    states: int = 128
    """How many of those states each gradient is compared on."""
    samples: int = 1024
    """Rollouts behind each reference gradient."""
    noise: float = 0.05
    """The reference's standard deviation of joint targets, in radians."""
    training_samples: int = 100_000
    """Samples for the policy that walks."""

    def check(self) -> None:
        check_choice("study", self.study, ["gradients"])
        check_positive(
            walks=self.walks,
            states=self.states,
            noise=self.noise,
            training_samples=self.training_samples,
        )
        check_positive(
            relaxations=min(self.relaxations, default=0), horizons=min(self.horizons, default=0)
        )
        if max(self.horizons) > _MAX_HORIZON or self.samples < 128:
            raise InputError(f"horizons must be at most {_MAX_HORIZON}, and samples at least 128.")


def _failures(env: Walk, walks: gradients.Walks) -> dict[str, Any]:
    status = np.asarray(jax.vmap(jax.vmap(env.sim.gradient_status))(*walks))
    bits = {
        "unconverged_steps": Status.NOT_CONVERGED,
        "newton_failures": Status.NEWTON_FAILED,
        "cut_gradients": Status.GRADIENT_CUT,
    }
    return {"transitions": status.size} | {
        name: int(np.count_nonzero(status & bit)) for name, bit in bits.items()
    }


def run(config: Config, out: pathlib.Path | None) -> None:
    env = Walk(TASKS["trot"])
    with new_run(out, "ablate-gradients", config) as folder, WorkClock() as clock:
        with output.progress_bar("ablating", 4, "studies") as progress:
            training = train(env, seed=config.seed, samples=config.training_samples)
            walks = gradients.record_walks(
                env, training.policy, training.params, config.walks, config.seed
            )
            progress(1)
            sweep = gradients.sweep_one_contact(config.relaxations, config.seed)
            folder.write_table("sweep", sweep)
            progress(2)
            arms = config.relaxations, config.offsets
            table = gradients.compare_with_smoothing(
                walks,
                config.horizons,
                *arms,
                config.states,
                config.samples,
                config.noise,
                config.seed,
            )
            folder.write_table("gradients", table)
            progress(3)
            newton, failures = (
                gradients.newton_reliability(env.sim, walks, *arms),
                _failures(env, walks),
            )
        medians = pictures.medians(table)
        longest = [row for row in medians if row["horizon"] == max(config.horizons)]
        print(
            f"Median angle to randomised smoothing over {max(config.horizons)} steps,"
            " at each gradient's best setting:"
        )
        for name in dict.fromkeys(row["gradient"] for row in longest):
            best = min(
                (row for row in longest if row["gradient"] == name), key=lambda row: row["angle"]
            )
            print(f"  {pictures.label(best):34}{best['angle']:5.1f}°")
        print("Gradients cut: {cut_gradients} of {transitions:,} transitions.".format(**failures))
        results = {"command": "ablate", "study": config.study, **failures, **clock.times()}
        sections = [
            pictures.sweep(sweep),
            *pictures.comparison(medians),
            pictures.reliability(newton),
        ]
        output.finish(
            folder,
            "Ablation: contact gradients",
            results,
            sections,
            {"gradients": medians, "newton": newton},
        )
