"""Write a training run's policy as ONNX, with a description for the robot's control loop."""

import dataclasses
import json
import pathlib
from typing import Any

import jax
import numpy as np
import tyro

from jaxrobot.cli import output, stored
from jaxrobot.envs.locomotion import Walk
from jaxrobot.errors import InputError
from jaxrobot.evaluation import record
from jaxrobot.evaluation.timing import WorkClock
from jaxrobot.policies import Network
from jaxrobot.runs import Table, new_run

_CHECKED_STEPS = 100


@dataclasses.dataclass(frozen=True)
class Config:
    target: tyro.conf.Positional[str] = ""
    """A training run's folder."""
    seed: int = 0
    """Decides the episode on which the model is compared with the policy."""

    def check(self) -> None:
        pass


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


def run(config: Config, out: pathlib.Path | None) -> None:
    from jaxrobot.interop import onnx

    trained, env, policy, params = stored.open_target(config.target)
    if not isinstance(env, Walk) or not isinstance(policy, Network):
        raise InputError(f"Only a walking policy can be exported, and not one for {trained.task}.")
    config = dataclasses.replace(config, target=stored.absolute(config.target))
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
