"""Open the policy and the environment of a run folder."""

import dataclasses
import pathlib
import pkgutil
import sys
from typing import Any, NamedTuple

import jax

from jaxrobot.cli import train
from jaxrobot.envs import Env
from jaxrobot.errors import InputError
from jaxrobot.policies import Network, Policy
from jaxrobot.runs import load_params, read_config, read_summary


class Subject(NamedTuple):
    config: train.Config
    env: Env
    policy: Policy
    params: Any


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


def is_run(path: pathlib.Path) -> bool:
    return (path / "config.toml").is_file()


def absolute(target: str) -> str:
    """A run's path as a configuration keeps it, or a task's name."""
    return str(pathlib.Path(target).resolve()) if is_run(pathlib.Path(target)) else target


def _training_config(run: pathlib.Path) -> train.Config:
    if not is_run(run):
        raise InputError(f"{run} is not a run folder. To evaluate on a task by name, add --policy.")
    # A run that stopped after its checkpoint has no summary, and still has a policy.
    if (run / "summary.json").exists() and read_summary(run).get("command") != "train":
        raise InputError(f"{run} is not the folder of a training run.")
    return read_config(run / "config.toml", train.Config)


def open_target(
    target: str, policy: str | None = None, engine: str | None = None, disturbed: bool | None = None
) -> Subject:
    """A training run's environment and policy, or a user's `policy` on that or on a named task."""
    if not target:
        raise InputError("Give a run folder: jaxrobot COMMAND RUN.")
    run = pathlib.Path(target)
    config = train.Config(task=target) if policy and not is_run(run) else _training_config(run)
    config = dataclasses.replace(config, engine=engine or config.engine)
    env = config.make_env(run, **({} if disturbed is None else {"disturbed": disturbed}))
    if policy:
        return Subject(config, env, *_import_policy(policy))
    network, key = Network(env.action_size, config.hidden), jax.random.key(0)
    return Subject(
        config,
        env,
        network,
        load_params(run, jax.jit(network.init_params)(key, env.reset(key).obs)),
    )
