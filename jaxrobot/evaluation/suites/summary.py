"""What a suite's table of episodes says: by suite, by task and by skill, and between two arms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxrobot.evaluation.lanes import TROUBLES
from jaxrobot.evaluation.statistics import wilson_interval
from jaxrobot.evaluation.stream import Columns, take
from jaxrobot.evaluation.suites.worlds import Task

COUNTS = ("refusals", "substitutions", "recoveries", "hand_overs", "replans")
_DRAWS = 20_000


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else float("nan")


def rates(table: Columns) -> dict[str, Any]:
    """A contaminated episode counts as a failure."""
    success = table["success"]
    return {
        "episodes": len(success),
        "success_rate": _mean(success),
        "success_interval": wilson_interval(int(success.sum()), len(success)),
        "holds_at_rest": _mean(table["holds_at_rest"][success]),
        "mean_steps": _mean(table["steps"][success]),
    }


def reactions(table: Columns) -> dict[str, Any]:
    idle, success = table["steps_after_progress"], table["success"]
    return {
        **{name: int(table[name].sum()) for name in (*COUNTS, *TROUBLES)},
        "steps_after_progress": _mean(idle),
        "steps_after_progress_in_failures": _mean(idle[~success]),
        "contaminated": int((table["ending"] == "contaminated").sum()),
    }


def by_suite(table: Columns) -> list[dict[str, Any]]:
    names = dict.fromkeys(table["suite"])
    return [{"suite": name, **rates(take(table, table["suite"] == name))} for name in names]


def by_task(table: Columns, tasks: Sequence[Task]) -> list[dict[str, Any]]:
    rows = []
    for task in tasks:
        own = take(table, (table["suite"] == task.suite) & (table["task"] == task.number))
        if len(own["episode"]):
            named = {"suite": task.suite, "task": task.number, "instruction": task.problem.language}
            rows.append(named | rates(own))
    return rows


def by_skill(table: Columns) -> list[dict[str, Any]]:
    """A command that the verdict ends has completed."""
    rows = []
    for name in (column.removeprefix("calls_") for column in table if column.startswith("calls_")):
        calls, completions = table[f"calls_{name}"], table[f"completions_{name}"]
        rows.append(
            {
                "skill": name,
                "calls": int(calls.sum()),
                "completion_rate": completions.sum() / calls.sum() if calls.any() else float("nan"),
                "episode_success_rate": _mean(table["success"][calls > 0]),
            }
        )
    return rows


def cell_bootstrap(cells: np.ndarray, differences: np.ndarray, seed: int) -> tuple[float, float]:
    """A 95% interval of the mean, from resampling whole cells, whose episodes fail together."""
    _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    draws = np.random.default_rng(seed).integers(len(sizes), size=(_DRAWS, len(sizes)))
    means = np.bincount(cell, differences)[draws].sum(1) / sizes[draws].sum(1)
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)
