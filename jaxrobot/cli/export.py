"""Write a trained policy as ONNX, or an assembly's successful episodes as a LeRobot dataset."""

import dataclasses
import json
import pathlib
from typing import Any

import jax
import numpy as np
import tyro

from jaxrobot.cli import evaluate, output, stored
from jaxrobot.envs.furniture import Assembly
from jaxrobot.envs.locomotion import Walk
from jaxrobot.errors import InputError, check_positive
from jaxrobot.evaluation import record
from jaxrobot.evaluation.timing import WorkClock
from jaxrobot.policies import Network
from jaxrobot.runs import Table, new_run

_CHECKED_STEPS = 100


@dataclasses.dataclass(frozen=True)
class Config:
    target: tyro.conf.Positional[str] = ""
    """The folder of a training run, or of an evaluation of one_leg."""
    seed: int = 0
    """Decides the episode on which an ONNX model is compared with the policy."""
    episodes: int | None = None
    """The most that a dataset takes. By default, all that succeeded."""
    images: bool = False
    """Add the front and the wrist camera to a dataset."""
    policy: str | None = None
    """module:name again, for an evaluation of your own policy."""

    def check(self) -> None:
        check_positive(episodes=1 if self.episodes is None else self.episodes)


def _difference(model: Any, env: Walk, policy: Network, params: Any, seed: int) -> float:
    """The most by which the model's actions miss the policy's, by ONNX's reference runtime."""
    from onnx.reference import ReferenceEvaluator

    obs, (offset, scale) = (
        record(env, policy, params, _CHECKED_STEPS, seed=seed).obs,
        env.normalisation,
    )
    readings = {"observation": np.asarray(obs / scale + offset, np.float32)}
    (exported,) = np.array(ReferenceEvaluator(model).run(["action"], readings))
    return float(np.abs(jax.vmap(lambda obs: policy.act(params, (), obs)[1])(obs) - exported).max())


def _write_dataset(
    config: Config, out: pathlib.Path | None, subject: stored.Subject, seed: int
) -> None:
    from jaxrobot.cli import demonstrations

    task = subject.config.task
    episodes = demonstrations.successful_episodes(pathlib.Path(config.target), config.episodes)
    with new_run(out, f"export-{task}", config) as folder, WorkClock() as clock:
        info = demonstrations.write(folder, subject, seed, episodes, config.images)
        results = {
            "command": "export",
            "task": task,
            "episodes": len(episodes),
            "frames": info["total_frames"],
        }
        print(
            "Wrote {episodes:,} episodes of {frames:,} frames to".format(**results),
            f"{folder.path / 'dataset'}.",
        )
        rows = [[name, about["dtype"], about["shape"]] for name, about in info["features"].items()]
        sections = [Table("Features", "", rows, ["name", "type", "shape"])]
        output.finish(folder, f"Export: {task}", results | clock.times(), sections)


def run(config: Config, out: pathlib.Path | None) -> None:
    if config.target and not stored.is_run(pathlib.Path(config.target)):
        raise InputError(f"{config.target} is not a run folder.")
    subject, seed = evaluate.reopen(config.target, config.policy)
    config = dataclasses.replace(config, target=stored.absolute(config.target))
    if isinstance(subject.env, Assembly):
        _write_dataset(config, out, subject, seed)
    elif config.images or config.episodes:
        raise InputError("--images and --episodes are for a dataset, which only one_leg gives.")
    else:
        _write_model(config, out, subject)


def _write_model(config: Config, out: pathlib.Path | None, subject: stored.Subject) -> None:
    from jaxrobot.interop import onnx

    trained, env, policy, params = subject[:4]
    if not isinstance(env, Walk) or not isinstance(policy, Network):
        raise InputError(f"Only a walking policy can be exported, and not one for {trained.task}.")
    with new_run(out, f"export-{trained.task}", config) as folder, WorkClock() as clock:
        model, description = onnx.to_onnx(env, policy, params), onnx.describe(env)
        folder.write("policy.onnx", model.SerializeToString())
        folder.write("policy.json", json.dumps(description, indent=1, ensure_ascii=False).encode())
        difference = _difference(model, env, policy, params, config.seed)
        print(f"Wrote {folder.path / 'policy.onnx'}, and policy.json beside it.")
        print(f"Its actions are within {difference:.1e} of the policy's.")
        if not trained.robust:
            print("It needs the trunk's velocity. For sensors alone, train with --robust.")
        layout = description.pop("observation")
        sections = [
            Table("Observation", "", [list(row.values()) for row in layout], list(layout[0])),
            Table("Control", "", list(description.items())),
        ]
        results = {"command": "export", "task": trained.task, "max_action_difference": difference}
        output.finish(folder, f"Export: {trained.task}", results | clock.times(), sections)
