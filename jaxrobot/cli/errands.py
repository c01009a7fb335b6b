"""What `eval fetch`, `ablate fetch` and `replay` share: their settings, and their rates."""

import dataclasses
import pathlib
from typing import Any, Self

import numpy as np
import tyro

from jaxrobot.cli import stored, train
from jaxrobot.envs.building import load_building
from jaxrobot.envs.fetch import Disturbances, Fetch, Site, built_in, furnish
from jaxrobot.errors import InputError, check_positive
from jaxrobot.evaluation.statistics import wilson_interval
from jaxrobot.evaluation.stream import Columns
from jaxrobot.policies.errand import Checks, ErrandPolicy

TASK = "fetch"
_USUAL = Disturbances()


@dataclasses.dataclass(frozen=True)
class Settings:
    episodes: int = 1024
    """How many errands to run."""
    seed: int = 0
    """Decides every errand."""
    instruction: str | None = None
    """In English or Korean. By default, each errand draws one."""
    graph: pathlib.Path | None = None
    """Your Nav2 GeoJSON or Open-RMF YAML, in place of the built-in building."""
    map: pathlib.Path | None = None
    """Your Nav2 map's YAML. Without it, the walls are those of the graph's file."""
    level: str | None = None
    """Of an Open-RMF building that has several."""
    graph_index: int | None = None
    """The graph_idx of the lanes to use, on an Open-RMF level that has several."""
    tables: tuple[str, ...] = ()
    """Your nodes that get a table: one for deliveries, and then those with cups."""
    pose_noise: float = _USUAL.pose_noise
    """Its standard deviation, in m and in rad."""
    door: float = _USUAL.door
    """The share of errands in which a door on the route closes."""
    moved_cup: float = _USUAL.moved_cup
    """The share in which the cup has been moved by up to 15 cm."""
    dropout: float = _USUAL.dropout
    """The share in which the feedback drops out for up to 2 s."""
    push: float = _USUAL.push
    """The share in which the docked base is pushed by 20 cm."""
    max_steps: int | None = None
    """Ends an errand. By default, it follows the longest route."""

    def check(self) -> None:
        limit = 1 if self.max_steps is None else self.max_steps
        check_positive(episodes=self.episodes, max_steps=limit)
        self._disturbances().check()
        of_graph = self.map or self.level or self.tables or self.graph_index is not None
        if of_graph and self.graph is None:
            raise InputError("--map, --level, --graph-index and --tables need --graph.")

    def resolved(self) -> Self:
        """With paths that work from any folder."""
        files: dict[str, Any] = {"graph": self.graph, "map": self.map}
        return dataclasses.replace(
            self, **{k: path and path.resolve() for k, path in files.items()}
        )

    def _disturbances(self) -> Disturbances:
        return Disturbances(*(getattr(self, name) for name in Disturbances._fields))

    def _site(self) -> Site:
        if self.graph is None:
            return built_in()
        building = load_building(self.graph, self.map, self.level, self.graph_index)
        return furnish(building, self.tables)

    def world(self) -> Fetch:
        return Fetch(self._site(), self.instruction, self._disturbances(), self.max_steps)


@dataclasses.dataclass(frozen=True)
class Config(Settings):
    target: tyro.conf.Positional[str] = TASK
    """fetch."""
    policy: str | None = None
    """module:name of your own policy, or of a (policy, params) pair."""
    without: tuple[str, ...] = ()
    """Checks to switch off, such as confirm."""

    def check(self) -> None:
        super().check()
        Checks().without(*self.without)
        if self.policy and self.without:
            raise InputError(
                "--without switches off checks of the built-in errand, not --policy's."
            )

    def open(self) -> stored.Subject:
        env, config = self.world(), train.Config(task=TASK, seed=self.seed)
        if self.policy:
            return stored.Subject(config, env, *stored.import_policy(self.policy), self.policy)
        policy = ErrandPolicy(env.site, env.instructions)
        return stored.Subject(config, env, policy, Checks().without(*self.without))


def is_right(table: Columns) -> np.ndarray:
    """A feasible errand succeeded, and any other ended with the right reason and no fault."""
    is_refused = (
        (table["reported"] == table["expected"]) & ~table["collision"] & ~table["wrong_cup"]
    )
    return np.where(table["feasible"], table["success"], is_refused)


def rates(table: Columns) -> dict[str, Any]:
    """`success_rate` is a share of the feasible errands, and `right_reason_rate` of the others."""
    feasible, right = table["feasible"], is_right(table)
    successes, count = int(right[feasible].sum()), int(feasible.sum())
    return {
        "episodes": len(feasible),
        "feasible_rate": float(feasible.mean()),
        "success_rate": successes / count if count else np.nan,
        "success_interval": list(wilson_interval(successes, count) if count else (0.0, 1.0)),
        "right_reason_rate": np.nan if feasible.all() else float(right[~feasible].mean()),
        **{
            f"{k}_rate": float(table[k].mean()) for k in ("false_success", "collision", "wrong_cup")
        },
    }
