"""Measure what each check of the errand is worth, by switching it off."""

import dataclasses
import pathlib
from typing import Any

import tyro

from jaxrobot.cli import errands, output
from jaxrobot.cli.ablate.one_leg import labelled_episodes, worth_plot
from jaxrobot.errors import check_choice
from jaxrobot.evaluation import Evaluation, evaluate_each
from jaxrobot.policies.errand import Checks, ErrandPolicy
from jaxrobot.runs import Table, new_run

_PRINTED = ("success", "right_reason", "false_success", "collision", "wrong_cup")
# The later two only matter once something else has gone wrong.
_TOGETHER = (("observe", "hand"), ("observe", "hand", "confirm"))


@dataclasses.dataclass(frozen=True)
class Config(errands.Settings):
    study: tyro.conf.Positional[str] = errands.TASK
    """What to ablate."""
    checks: tuple[str, ...] = Checks._fields
    """Each is switched off alone, and then all of them together."""
    episodes: int = 256
    """For each arm. All arms run the same errands."""
    push: float = 0.2
    """The share of errands in which the docked base is pushed by 20 cm."""

    def check(self) -> None:
        super().check()
        check_choice("study", self.study, [errands.TASK])
        Checks().without(*self.checks or [""])


def _arms(checks: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    arms = {"nothing": (), **{name: (name,) for name in checks}}
    arms |= {", ".join(names): names for names in _TOGETHER if set(names) < set(checks)}
    return arms | ({"all of these": checks} if len(arms) > 2 else {})


def _row(name: str, arm: Evaluation, whole: Evaluation) -> dict[str, Any]:
    rates = errands.rates(arm.table)
    paired = output.compared(errands.is_right(whole.table), errands.is_right(arm.table))
    return {
        "without": name,
        **{f"{key}_rate": rates[f"{key}_rate"] for key in _PRINTED},
        "worth": paired["difference"],
        **{key: paired[key] for key in ("interval", "wins", "losses", "p_value")},
    }


def run(config: Config, out: pathlib.Path | None) -> None:
    env, arms = config.world(), _arms(config.checks)
    policy = ErrandPolicy(env.site, env.instructions)
    params = [Checks().without(*names) for names in arms.values()]
    with new_run(out, "ablate-fetch", config.resolved()) as folder:
        with output.progress_bar("evaluating", len(arms) * config.episodes, "episodes") as progress:
            results = evaluate_each(
                env, policy, params, config.episodes, config.seed, progress=progress
            )
        named = dict(zip(arms, results, strict=True))
        folder.write_table("episodes", labelled_episodes(named))
        rows = [_row(name, arm, results[0]) for name, arm in named.items()]
        print(f"{'Without':24}" + "".join(f"{k.replace('_', ' '):>15}" for k in _PRINTED) + "  p")
        for row in rows:
            shares = "".join(f"{row[f'{key}_rate']:15.1%}" for key in _PRINTED)
            print(f"{row['without']:24}{shares}  {row['p_value']:.2g}")
        summary = {"command": "ablate", "study": config.study, "episodes": config.episodes}
        for name in ("actions_per_second", "compile_seconds", "run_seconds"):
            summary[name] = getattr(results[0], name)
        caption = "A win is an errand that ended rightly only with every check."
        sections = [worth_plot(rows[1:]), Table.of("The arms", caption, rows)]
        output.finish(folder, "Ablation: fetch", summary, sections, {"arms": rows})
