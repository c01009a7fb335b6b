"""Measure what each mechanism of one_leg's script v2 is worth, by switching it off."""

import dataclasses
import pathlib
from typing import Any

import numpy as np
import tyro

from jaxrobot.cli import output
from jaxrobot.envs import make
from jaxrobot.envs.furniture.assembly import MAX_STEPS
from jaxrobot.errors import check_choice, check_positive
from jaxrobot.evaluation import Evaluation, evaluate_each
from jaxrobot.evaluation.journal import Journal
from jaxrobot.evaluation.stream import Columns, join
from jaxrobot.policies.assembly import SCRIPTS, Switches
from jaxrobot.runs import Section, Table, new_run, plot


@dataclasses.dataclass(frozen=True)
class Config:
    study: tyro.conf.Positional[str] = "one_leg"
    """What to ablate."""
    mechanisms: tuple[str, ...] = Switches._fields
    """Each is switched off alone, and then all of them together."""
    episodes: int = 256
    """For each arm. All arms run the same episodes."""
    randomness: str = "low"
    """Of the layout: low or medium."""
    max_steps: int = MAX_STEPS
    """Ends an episode."""
    seed: int = 0
    """Decides every episode."""

    def check(self) -> None:
        check_choice("study", self.study, ["one_leg"])
        for name in self.mechanisms or [""]:
            check_choice("mechanism", name, Switches._fields)
        check_positive(episodes=self.episodes, max_steps=self.max_steps)


def _row(name: str, arm: Evaluation, whole: Evaluation) -> dict[str, Any]:
    paired = output.compared(whole.table["success"], arm.table["success"])
    return {
        "without": name,
        "success_rate": arm.success_rate,
        "median_steps": arm.median_steps,
        "worth": paired["difference"],
        **{key: paired[key] for key in ("interval", "wins", "losses", "p_value")},
    }


def labelled_episodes(arms: dict[str, Evaluation]) -> Columns:
    return join(
        [arm.table | {"without": np.full(arm.episodes, name, object)} for name, arm in arms.items()]
    )


def worth_plot(rows: list[dict[str, Any]]) -> Section:
    def draw(figure: Any) -> None:
        axes, places = figure.subplots(), range(len(rows))
        axes.hlines(places, *(100 * np.array([row["interval"] for row in rows]).T))
        axes.plot([100 * row["worth"] for row in rows], places, "o")
        axes.axvline(0, color="0.6", lw=0.8)
        axes.set_yticks(places, [row["without"].replace("_", " ") for row in rows])
        axes.set(xlabel="points of success that are lost without it", ylim=(len(rows), -1))

    return plot(
        "What each mechanism is worth", draw, "With paired 95% intervals.", 1 + 0.22 * len(rows)
    )


def resume(config: Config, out: pathlib.Path) -> None:
    if not output.is_finished(out):
        run(config, out, is_resumed=True)


def run(config: Config, out: pathlib.Path | None, is_resumed: bool = False) -> None:
    env = make("one_leg", randomness=config.randomness, max_steps=config.max_steps)
    arms = {"nothing": (), **{name: (name,) for name in config.mechanisms}}
    if len(arms) > 2:
        arms["all of these"] = config.mechanisms
    params = [Switches().without(*names) for names in arms.values()]
    with new_run(out, "ablate-one_leg", config, is_resumed) as folder:
        journal = Journal(folder)
        with output.progress_bar("evaluating", len(arms) * config.episodes, "episodes") as progress:
            results = evaluate_each(
                env,
                SCRIPTS["v2"](),
                params,
                config.episodes,
                config.seed,
                progress=progress,
                journal=journal,
            )
        named = dict(zip(arms, results, strict=True))
        folder.write_table("episodes", labelled_episodes(named))
        rows = [_row(name, arm, results[0]) for name, arm in named.items()]
        print(f"{'Without':24}success  steps  p")
        for row in rows:
            print(
                "{without:24}{success_rate:7.1%}  {median_steps:5.0f}  {p_value:.2g}".format(**row)
            )
        summary = {"command": "ablate", "study": config.study, "episodes": config.episodes}
        for name in ("actions_per_second", "compile_seconds", "run_seconds"):
            summary[name] = getattr(results[0], name)
        caption = "A win is an episode that only the whole script solved."
        sections = [worth_plot(rows[1:]), Table.of("The arms", caption, rows)]
        output.finish(folder, "Ablation: one_leg", summary, sections, {"arms": rows})
        journal.discard()
