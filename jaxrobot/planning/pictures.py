"""Plans, ablations and MPC runs, as sections of a report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxrobot.planning.modes import MODES
from jaxrobot.planning.study import Arm, Grid
from jaxrobot.planning.trials import DIRECTIONS, Recording
from jaxrobot.policies.mpc import KNOT_SECONDS
from jaxrobot.runs import Section, plot

_MODE_COLOURS = ("0.93", "C0", "C1")
_UNITS = {"translate": "distance (m)", "yaw": "yaw (rad)", "pitch": "pitch (rad)"}


def cost_history(costs: Any) -> Section:
    def draw(figure: Any) -> None:
        axes = figure.subplots()
        axes.plot(costs, marker=".")
        axes.set(xlabel="iteration", ylabel="cost", ylim=(0, None))

    return plot("Cost", draw, "Each is that of a rollout on the hard model.", 2.6)


def modes(charts: Mapping[str, np.ndarray], contacts: Sequence[str], caption: str = "") -> Section:
    """`charts` holds the modes (steps, contacts) under each title."""

    def draw(figure: Any) -> None:
        panels = figure.subplots(len(charts), sharex=True, squeeze=False)[:, 0]
        for axes, (title, chart) in zip(panels, charts.items(), strict=True):
            for mode, (name, colour) in enumerate(zip(MODES, _MODE_COLOURS, strict=True)):
                steps, rows = np.nonzero(np.asarray(chart) == mode)
                axes.barh(rows, KNOT_SECONDS, 0.8, KNOT_SECONDS * steps, color=colour)
                axes.fill([], [], color=colour, label=name)
            axes.set_yticks(range(len(contacts)), contacts)
            axes.set(title=title, xlim=(0, KNOT_SECONDS * len(chart)))
            axes.invert_yaxis()
        panels[-1].set_xlabel("time (s)")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")

    return plot("Contact modes", draw, caption, 0.8 + (0.4 + 0.25 * len(contacts)) * len(charts))


def series(title: str, curves: Mapping[str, Mapping[str, Any]], caption: str = "") -> Section:
    """A panel for each unit, with named curves that have a value for each knot."""

    def draw(figure: Any) -> None:
        panels = figure.subplots(len(curves), sharex=True, squeeze=False)[:, 0]
        for axes, (unit, named) in zip(panels, curves.items(), strict=True):
            for name, values in named.items():
                axes.plot(KNOT_SECONDS * np.arange(len(values)), values, label=name)
            axes.set_ylabel(unit)
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        panels[-1].set_xlabel("time (s)")

    return plot(title, draw, caption, 0.8 + 1.5 * len(curves))


def ablation(grid: Grid, arms: Mapping[str, Arm]) -> list[Section]:
    motions = list(dict.fromkeys(grid.motion.tolist()))

    def panels(title: str, caption: str, curve: Any, xlabel: str = "") -> Section:
        def draw(figure: Any) -> None:
            row = figure.subplots(1, len(motions), squeeze=False)[0]
            for axes, motion in zip(row, motions, strict=True):
                for gradient, arm in arms.items():
                    axes.plot(*curve(arm, grid.motion == motion), label=gradient, marker=".")
                axes.set(title=motion, xlabel=xlabel or _UNITS[motion], ylim=(0, None))
            row[0].set_ylabel("mean cost")
            row[0].legend()

        return plot(title, draw, caption, 3.0)

    def by_amount(costs: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, list[float]]:
        amounts = np.unique(grid.amount[rows])
        return amounts, [costs[:, rows & (grid.amount == amount)].mean() for amount in amounts]

    return [
        panels(
            "Cost against target",
            "Of rollouts on the hard model, over directions and first guesses.",
            lambda arm, rows: by_amount(arm.costs[..., -1], rows),
        ),
        panels(
            "Cost against iteration",
            "Over all targets of a motion.",
            lambda arm, rows: [arm.costs[:, rows].mean((0, 1))],
            "iteration",
        ),
        panels(
            "Cost when tracked at 1 ms",
            "The same plans, under their gains and joint PD.",
            lambda arm, rows: by_amount(arm.tracked, rows),
        ),
    ]


def pulls(table: Mapping[str, np.ndarray], strongest: np.ndarray) -> Section:
    def draw(figure: Any) -> None:
        axes, failed = figure.add_subplot(projection="polar"), ~table["success"]
        axes.set_theta_zero_location("N")
        axes.fill(DIRECTIONS, strongest, alpha=0.3, edgecolor="C0", label="survived (N)")
        axes.plot(table["direction"][failed], table["newtons"][failed], "C3x", label="failed")
        axes.set_xticks(DIRECTIONS, ["forward", "", "left", "", "back", "", "right", ""])
        axes.set_ylim(0, 1.1 * table["newtons"].max())
        figure.legend(loc="outside right upper")

    return plot("The strongest pulls", draw, "Seen from above.", 4.2)


def update_times(recording: Recording) -> Section:
    def draw(figure: Any) -> None:
        axes = figure.subplots()
        axes.hist(recording.milliseconds, 60)
        axes.set(xlabel="milliseconds", ylabel="updates", xlim=(0, None))

    return plot("Time of an update", draw, "Of the Python call, from NumPy to NumPy.", 2.2)
