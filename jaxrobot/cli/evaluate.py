"""Evaluate a training run's policy, or your own policy on a task."""

import dataclasses
import pathlib
import pkgutil
import sys
from typing import Any

import jax
import tyro

from jaxrobot import envs
from jaxrobot.cli import output, train
from jaxrobot.errors import InputError, check_choice, check_positive
from jaxrobot.physics import ENGINES
from jaxrobot.policies import Network, Policy
from jaxrobot.runs import load_params, new_run, read_config, read_summary


@dataclasses.dataclass(frozen=True)
class Config:
    target: tyro.conf.Positional[str] = ""
    """A training run's folder or, with --policy, a task's name."""
    episodes: int = 1024
    """How many episodes to run."""
    seed: int = 0
    """Decides every episode."""
    engine: str | None = None
    """The physics: hard or mjx. By default, the one that the run was trained on."""
    policy: str | None = None
    """module:name of a policy, or of a (policy, params) pair."""

    def check(self) -> None:
        check_positive(episodes=self.episodes)
        check_choice("engine", self.engine or ENGINES[0], ENGINES)


def _import_policy(name: str) -> tuple[Policy, Any]:
    sys.path.append(".")
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"The policy {name!r} cannot be loaded as module:name: {error}.") from None
    policy, params = found if type(found) is tuple and len(found) == 2 else (found, None)
    if isinstance(policy, type) or not (hasattr(policy, "init") and hasattr(policy, "act")):
        raise InputError(f"{name!r} must be an object with init(key) and act(params, memory, obs).")
    return policy, params


def _training_config(run: pathlib.Path) -> train.Config:
    if not (run / "config.toml").is_file():
        raise InputError(f"{run} is not a run folder. To evaluate on a task by name, add --policy.")
    # A run that stopped after its checkpoint has no summary, and still has a policy.
    if (run / "summary.json").exists() and read_summary(run).get("command") != "train":
        raise InputError(f"{run} is not the folder of a training run.")
    return read_config(run / "config.toml", train.Config)


def _trained_policy(
    run: pathlib.Path, env: envs.Env, hidden: tuple[int, ...]
) -> tuple[Policy, Any]:
    policy, key = Network(env.action_size, hidden), jax.random.key(0)
    return policy, load_params(run, jax.jit(policy.init_params)(key, env.reset(key).obs))


def run(config: Config, out: pathlib.Path | None) -> None:
    if not config.target:
        raise InputError("Give a run folder to evaluate: jaxrobot eval RUN.")
    source = pathlib.Path(config.target)
    if config.policy and not (source / "config.toml").is_file():
        trained = train.Config(task=config.target)
    else:
        trained = _training_config(source)
        config = dataclasses.replace(config, target=str(source.resolve()))
    config = dataclasses.replace(config, engine=config.engine or trained.engine)
    env = dataclasses.replace(trained, engine=str(config.engine)).make_env()
    policy, params = (
        _import_policy(config.policy)
        if config.policy
        else _trained_policy(source, env, trained.hidden)
    )
    with new_run(out, f"eval-{trained.task}", config) as folder:
        result, pictures = output.evaluate_into(
            folder, env, policy, params, config.episodes, config.seed
        )
        print(output.describe(result))
        times = {"compile_seconds": result.compile_seconds, "run_seconds": result.run_seconds}
        results = {"command": "eval", "task": trained.task, **result.summary, **times}
        results |= {"newton_failures": 0, "cut_gradients": 0}  # an evaluation takes no gradients
        output.finish(folder, f"Evaluation: {trained.task}", results, pictures)
