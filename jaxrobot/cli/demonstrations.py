"""The part of `export` that turns an evaluation of an assembly into a LeRobot dataset."""

import pathlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxrobot.cli import output, stored
from jaxrobot.envs.furniture import Assembly
from jaxrobot.envs.furniture.pictures import Cameras
from jaxrobot.errors import InputError
from jaxrobot.evaluation import Recording, replay
from jaxrobot.interop.lerobot import Demonstration, write_dataset
from jaxrobot.physics.camera import in_parallel
from jaxrobot.runs import RunFolder, read_table

_IMAGE = 224, 224  # as upstream's
_POSE = ("x", "y", "z", "qx", "qy", "qz", "qw")
_OBSERVED = {
    "observation.state": "robot_state",
    "observation.environment_state": "parts_poses",
    "observation.joint_positions": "joint_positions",
}


def successful_episodes(run: pathlib.Path, most: int | None) -> np.ndarray:
    if not (run / "episodes.parquet").exists():
        raise InputError(f"The run in {run} is not finished. Continue it with --resume.")
    table = read_table(run / "episodes.parquet", ["episode", "success"])
    if not table["success"].any():
        raise InputError(f"No episode of {run} succeeded, so there is nothing to export.")
    return table["episode"][table["success"]][:most]


def _names(env: Assembly) -> dict[str, list[str]]:
    return {
        "observation.state": [*_POSE, "vx", "vy", "vz", "wx", "wy", "wz", "width"],
        "observation.environment_state": [
            f"{p.name}.{x}" for p in env.furniture.parts for x in _POSE
        ],
        "observation.joint_positions": [f"joint{number}" for number in range(1, 8)],
        "action": ["dx", "dy", "dz", *_POSE[3:], "grip"],
    }


def _demonstration(recording: Recording, cameras: Cameras | None) -> Demonstration:
    """A row has an observation, the action that answered it, and the reward for that."""
    obs, rewards, qpos = recording.states
    arrays = {feature: obs[name][:-1] for feature, name in _OBSERVED.items()}
    views = {"front": cameras.front, "wrist": cameras.wrist} if cameras else {}
    return Demonstration(
        arrays | {"action": recording.actions, "next.reward": rewards[1:]},
        {
            f"observation.images.{name}": in_parallel(view, qpos[:-1])
            for name, view in views.items()
        },
    )


def write(
    folder: RunFolder, subject: stored.Subject, seed: int, episodes: np.ndarray, has_images: bool
) -> dict[str, Any]:
    env: Any = subject.env
    cameras = Cameras(env.furniture, _IMAGE, _IMAGE) if has_images else None

    def demonstrations() -> Iterator[Demonstration]:
        recordings = replay(
            env,
            subject.policy,
            subject.params,
            episodes.tolist(),
            seed,
            keep=lambda state: (state.obs, state.reward, state.world.physics.qpos),
        )
        with output.progress_bar("exporting", len(episodes), "episodes") as progress:
            for done, recording in enumerate(recordings, 1):
                if not recording.outcomes["success"][-1]:
                    raise InputError(
                        f"Episode {episodes[done - 1]} does not succeed here. The run is from"
                        " another device, version or policy: evaluate again, and export that."
                    )
                yield _demonstration(recording, cameras)
                progress(done)

    task = " and ".join(f"fit {joint.child} to {joint.parent}" for joint in env.furniture.joints)
    with folder.writing_folder("dataset") as root:
        info = write_dataset(root, demonstrations(), task, round(1 / env.dt), "franka", _names(env))
    folder.write_table("episodes", {"episode_index": np.arange(len(episodes)), "episode": episodes})
    return info
