"""A policy's parameters as Orbax checkpoints, in `checkpoints/<samples>`."""

import pathlib
from typing import Any

from jaxrobot.errors import InputError


def save_params(run: pathlib.Path, samples: int, params: Any) -> None:
    import orbax.checkpoint as ocp

    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(run.resolve() / "checkpoints" / str(samples) / "params", params)


def load_params(run: pathlib.Path, like: Any) -> Any:
    """The latest parameters of a run. They must have the structure and shapes of `like`."""
    import orbax.checkpoint as ocp

    saved = [path for path in run.glob("checkpoints/*/params") if path.parent.name.isdecimal()]
    if not saved:
        raise InputError(f"{run} has no checkpoint. Give the folder of a training run.")
    latest = max(saved, key=lambda path: int(path.parent.name))
    try:
        with ocp.StandardCheckpointer() as checkpointer:
            return checkpointer.restore(latest.resolve(), like)
    except Exception as error:  # Orbax has no type of its own for them
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"The checkpoint {latest} is damaged or of another policy: {cause}"
        ) from None
