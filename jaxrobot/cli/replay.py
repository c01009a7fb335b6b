"""Run one episode of a training run or an evaluation again, as a video."""

import dataclasses
import pathlib

import jax
import numpy as np
import tyro

from jaxrobot.cli import evaluate, output, stored
from jaxrobot.errors import InputError, check_positive
from jaxrobot.evaluation import record, rollout
from jaxrobot.evaluation.timing import WorkClock
from jaxrobot.runs import new_run, read_config, read_toml

_MAX_PIXELS = 4096
_FRAME_SECONDS = 0.05


@dataclasses.dataclass(frozen=True)
class Config:
    target: tyro.conf.Positional[str] = ""
    """The folder of a training run or of an evaluation."""
    episode: int = 0
    """A row of its episodes.parquet."""
    seed: int | None = None
    """By default, the run's own."""
    policy: str | None = None
    """module:name again, for an evaluation of your own policy."""
    width: int = 640
    """In pixels."""
    height: int = 360
    """In pixels."""

    def check(self) -> None:
        check_positive(width=self.width, height=self.height)
        if self.width % 2 or self.height % 2 or max(self.width, self.height) > _MAX_PIXELS:
            raise InputError(f"width and height must be even, and at most {_MAX_PIXELS}.")
        if not 0 <= self.episode < 2**31:
            raise InputError(f"episode is {self.episode}, but must be from 0 to {2**31 - 1}.")


def _open(target: str, policy: str | None) -> tuple[stored.Subject, int]:
    """What the run evaluated, and with which seed."""
    file = pathlib.Path(target, "config.toml")
    if file.is_file() and "target" in read_toml(file):
        config = read_config(file, evaluate.Config)
        if config.policy and not policy:  # a folder from elsewhere must not choose what is imported
            raise InputError(
                f"{target} ran your own code. To run it again, add --policy {config.policy}."
            )
        return dataclasses.replace(config, policy=policy).open(), config.seed
    subject = stored.open_target(target, policy)
    return subject, subject.config.seed


def run(config: Config, out: pathlib.Path | None) -> None:
    import imageio.v2 as imageio

    (trained, env, policy, params), seed = _open(config.target, config.policy)
    if not (hasattr(env, "film") and hasattr(env, "dt") and hasattr(env, "max_steps")):
        raise InputError(f"The task {trained.task!r} cannot be filmed.")
    seed = seed if config.seed is None else config.seed
    config = dataclasses.replace(config, target=stored.absolute(config.target), seed=seed)
    with new_run(out, f"replay-{trained.task}", config) as folder, WorkClock() as clock:
        states = record(env, policy, params, env.max_steps, config.episode, seed)
        steps = 1 + int(np.argmax(jax.vmap(rollout.has_ended)(states)))
        states = jax.tree.map(lambda x: x[:steps], states)
        skip = max(round(_FRAME_SECONDS / env.dt), 1)
        filmed = jax.tree.map(lambda x: x[(steps - 1) % skip :: skip], states)
        with (
            folder.writing("episode.mp4") as path,
            imageio.get_writer(
                path,
                fps=1 / (skip * env.dt),
                macro_block_size=2,
                output_params=["-preset", "veryfast"],
            ) as video,
            output.progress_bar("filming", -(-steps // skip), "frames") as progress,
        ):
            for done, picture in enumerate(env.film(filmed, config.width, config.height), 1):
                video.append_data(picture)
                progress(done)
        last = jax.tree.map(lambda x: x[-1], states)
        success = bool(rollout.succeeds(last))
        print(
            f"Episode {config.episode} {'succeeded' if success else 'failed'} after {steps} steps."
        )
        print(f"Video: {folder.path / 'episode.mp4'}")
        results = {"command": "replay", "task": trained.task, "success": success, "steps": steps}
        results |= {name: float(value) for name, value in last.metrics.items()} | clock.times()
        sections = env.illustrate(states) if hasattr(env, "illustrate") else []
        output.finish(folder, f"Replay: {trained.task}", results, sections)
