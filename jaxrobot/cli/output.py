"""What the commands share: progress bars, and the files and lines of an evaluation."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tqdm import tqdm

from jaxrobot.envs import Env
from jaxrobot.evaluation import Evaluation, evaluate, record
from jaxrobot.policies import Policy
from jaxrobot.runs import RunFolder, Section, Table


@contextlib.contextmanager
def progress_bar(activity: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """A callback that takes the amount done. Until its first call, the bar says "compiling"."""
    with tqdm(desc="compiling", total=total, unit=f" {unit}", mininterval=0.5, leave=False) as bar:

        def show(done: int) -> None:
            if not bar.n:
                bar.unpause()
                bar.set_description_str(activity, refresh=False)
            bar.update(min(done, total) - bar.n)

        yield show


def evaluate_into(
    folder: RunFolder, env: Env, policy: Policy, params: Any, episodes: int, seed: int
) -> tuple[Evaluation, list[Section]]:
    """Evaluate, save the episodes' table, and picture the first episode."""
    with progress_bar("evaluating", episodes, "episodes") as progress:
        result = evaluate(env, policy, params, episodes, seed, progress=progress)
    folder.write_table("episodes", result.table)
    if not hasattr(env, "illustrate"):
        return result, []
    return result, env.illustrate(
        record(env, policy, params, int(result.table["steps"][0]), seed=seed)
    )


def finish(
    folder: RunFolder,
    title: str,
    results: Mapping[str, Any],
    sections: Sequence[Section],
    details: Mapping[str, Any] | None = None,
) -> None:
    """Write the summary and the report. The sections already show the summary's `details`."""
    written = folder.write_summary({**results, **(details or {})})
    summary = {name: value for name, value in written.items() if name not in (details or {})}
    folder.write_report(title, [*sections, Table("Summary", "", list(summary.items()))])
    print(f"Report: {folder.path / 'report.html'}")


def describe(result: Evaluation) -> str:
    low, high = result.success_interval
    metrics = ", ".join(f"{name} {value:.3f}" for name, value in result.metrics.items())
    success = f"{result.success_rate:.1%} of {result.episodes:,} episodes ({low:.1%} to {high:.1%})"
    return f"Success: {success}.\n{metrics}".strip()
