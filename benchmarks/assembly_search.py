"""Search v3's parameters by the cross-entropy method: python benchmarks/assembly_search.py.

A generation is one batch, in which every candidate runs the same new episodes at medium randomness.
An episode costs its steps, or 2,000 if the leg is not strictly home within 600.
"""

import dataclasses

import numpy as np
import tyro

import jaxrobot as jr
from jaxrobot.evaluation import Evaluation, evaluate_each
from jaxrobot.policies.assembly import SCRIPTS
from jaxrobot.policies.assembly.v3 import Params

RANGES = Params(
    gain=(4, 10),
    turn_gain=(4, 9),
    speed=(0.2, 0.6),
    turn_speed=(1.2, 2.4),
    grasp_angle=np.radians([40, 60]),
    grasp_shift=(0, 0.015),
    entry_yaw=np.radians([22, 60]),
    entry_speed=(0.03, 0.1),
    detour=(0.2, 1),
    regrasp_shift=(0.003, 0.018),
    press=(0.01, 0.08),
    twist_speed=(1.5, 2.6),
    wrist_range=(2.3, 2.8),
)


@dataclasses.dataclass(frozen=True)
class Settings:
    generations: int = 6
    candidates: int = 32
    episodes: int = 16
    seed: int = 2000
    """Of the first generation. Published figures use seed 0."""


def cost(result: Evaluation) -> float:
    return np.where(result.table["strict_success"], result.table["steps"], 2000).mean()


def main(settings: Settings) -> None:
    env, policy = jr.envs.make("one_leg", randomness="medium", max_steps=600), SCRIPTS["v3"]()
    rng, (low, high) = np.random.default_rng(settings.seed), np.array(RANGES).T
    mean, spread = (low + high) / 2, (high - low) / 3
    for generation in range(settings.generations):
        drawn = np.clip(rng.normal(mean, spread, (settings.candidates, len(mean))), low, high)
        candidates = [Params(*row) for row in drawn.astype(np.float32)]
        results = evaluate_each(
            env, policy, candidates, settings.episodes, settings.seed + generation
        )
        costs = np.array([cost(result) for result in results])
        best = drawn[np.argsort(costs)[: settings.candidates // 4]]
        mean, spread = best.mean(0), (best.std(0) + spread) / 2
        print(
            f"Generation {generation}: median cost {np.median(costs):.0f}, best {costs.min():.0f}"
        )
    print(
        *(f"{name} = {value:.3g}" for name, value in zip(Params._fields, mean, strict=True)),
        sep="\n",
    )


if __name__ == "__main__":
    main(tyro.cli(Settings))
