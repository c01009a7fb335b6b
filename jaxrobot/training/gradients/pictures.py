"""The report of the gradient ablation."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxrobot.runs import Section, Table, plot
from jaxrobot.training.gradients import sweep as one_contact

Columns = Mapping[str, np.ndarray]
Row = dict[str, Any]

_COLOURS = {
    "smoothing": "0.6",
    "reference": "0.6",
    "exact": "k",
    "signorini": "C0",
    "cone": "C1",
    "mjx": "C2",
}
_SLOPES = {
    "normal_by_normal": "∂λn/∂bn",
    "friction_by_normal": "∂λt/∂bn",
    "friction_by_sideways": "∂λt/∂bt",
}


def _groups(table: Columns, *keys: str) -> list[tuple[Row, list[int]]]:
    members = collections.defaultdict(list)
    for number, values in enumerate(zip(*(table[key].tolist() for key in keys), strict=True)):
        members[values].append(number)
    return [(dict(zip(keys, values, strict=True)), at) for values, at in members.items()]


def label(arm: Row) -> str:
    parts = [
        f"{name} {arm[key]:g}"
        for name, key in (("c", "relaxation"), ("δ", "offset"))
        if arm.get(key)
    ]
    return ", ".join([arm["gradient"], *parts])


def _style(arm: Row, relaxations: Sequence[float]) -> dict[str, Any]:
    """A larger relaxation is darker."""
    rank = (1 + sorted(set(relaxations)).index(arm["relaxation"])) / len(set(relaxations))
    return {
        "color": _COLOURS[arm["gradient"]],
        "alpha": rank if arm["relaxation"] else 1,
        "label": label(arm),
    }


def sweep(table: Columns) -> Section:
    def draw(figure: Any) -> None:
        grid = figure.subplots(len(_SLOPES), 2, sharex=True, sharey="row")
        for row, (slope, name) in zip(grid, _SLOPES.items(), strict=True):
            for axes, left_out in zip(row, ("cone", "signorini"), strict=True):
                axes.axvspan(-one_contact.SIDEWAYS / one_contact.FRICTION, 0, color="0.94")
                for arm, at in _groups(table, "gradient", "relaxation"):
                    if arm["gradient"] != left_out:
                        axes.plot(
                            table["normal_velocity"][at],
                            table[slope][at],
                            **_style(arm, table["relaxation"].tolist()),
                        )
            row[0].set_ylabel(name)
        for top, bottom in grid[[0, -1]].T:
            top.legend(fontsize=8, frameon=False)
            bottom.set_xlabel("free normal velocity (m/s)")

    caption = (
        "A point mass sticks, slides (shaded) and separates. Smoothing is the mean exact derivative"
        f" under Gaussian noise of {one_contact.NOISE} m/s."
    )
    return plot("One contact through its three modes", draw, caption, height=7)


def medians(table: Columns) -> list[Row]:
    """Over the states, for each gradient and horizon."""
    groups = _groups(table, "gradient", "relaxation", "offset", "horizon")
    return [
        arm | {name: float(np.median(table[name][at])) for name in ("angle", "variance")}
        for arm, at in groups
    ]


def comparison(rows: Sequence[Row]) -> list[Section]:
    table = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    arms = _groups(table, "gradient", "relaxation", "offset")

    def draw(figure: Any) -> None:
        angles, variances = figure.subplots(1, 2)
        for arm, at in (pair for pair in arms if not pair[0]["offset"]):
            style = _style(arm, table["relaxation"].tolist())
            angles.semilogx(table["horizon"][at], table["angle"][at], ".-", **style)
            variances.loglog(table["horizon"][at], table["variance"][at], ".-", **style)
        angles.set(xlabel="horizon (steps of 25 ms)", ylabel="angle to the reference (°)")
        variances.set(
            xlabel="horizon (steps of 25 ms)", ylabel="variance over the reference's square"
        )
        figure.legend(
            *angles.get_legend_handles_labels(),
            loc="outside right upper",
            fontsize=8,
            frameon=False,
        )

    caption = (
        "The gradient of the trunk's final velocity by a constant shift of the joint targets. The"
        " reference smooths the hard simulator; its own line is the angle between its two halves."
        " Medians over states."
    )
    header = [
        "gradient",
        *(f"{horizon} steps" for horizon in dict.fromkeys(table["horizon"].tolist())),
    ]
    cells = [[label(arm), *(f"{angle:.1f}°" for angle in table["angle"][at])] for arm, at in arms]
    return [
        plot("Beside randomised smoothing, while walking", draw, caption, 4.2),
        Table("Median angles, with the offset δ", "", cells, header),
    ]


def reliability(rows: Sequence[Row]) -> Section:
    methods, cells = (
        list(dict.fromkeys(row["method"] for row in rows)),
        collections.defaultdict(list),
    )
    for row in rows:
        cells[row["relaxation"], row["offset"]].append(
            f"{row['failed']:.3%} / {row['spurious']:.3%}"
        )
    caption = (
        "Failed / spurious, as shares of walking transitions."
        " Each column adds a safeguard to the one before."
    )
    return Table(
        "Newton's method",
        caption,
        [[*setting, *shares] for setting, shares in cells.items()],
        ["c", "δ", *methods],
    )
