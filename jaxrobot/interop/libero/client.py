"""A process of LIBERO's own Python, and its replies as the scenes that our worlds give too."""

import contextlib
import json
import pathlib
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxrobot.envs.tabletop.scene import Layout, Robot, Scene, poses
from jaxrobot.errors import InputError

WORKER = pathlib.Path(__file__).with_name("worker.py")
ROBOT = Robot(hand="robot0_right_hand", reach=0.097, finger_signs=(1, -1))
TIMEOUT = 300.0  # s for one reply; a first scene compiles robosuite's own kernels


class WorkerError(RuntimeError):
    """The worker died, hung, or raised an exception."""


class Worker:
    """It starts on the first call, and again on the first after a failure."""

    def __init__(self, command: Sequence[str], timeout: float = TIMEOUT) -> None:
        self.command, self.timeout = command, timeout
        self._process: subprocess.Popen[str] | None = None

    def _start(self) -> subprocess.Popen[str]:
        self._output = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        pipe = subprocess.PIPE
        try:
            return subprocess.Popen(
                self.command, stdin=pipe, stdout=pipe, stderr=self._output, text=True
            )
        except OSError as error:
            raise InputError(f"{self.command[0]} cannot be run: {error.strerror}.") from None

    def call(self, method: str, *arguments: Any) -> Any:
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        watchdog = threading.Timer(self.timeout, process.kill)
        watchdog.start()
        try:
            print(json.dumps([method, arguments]), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            if "result" in reply:
                return reply["result"]
            cause = reply["error"]
        except (OSError, ValueError, KeyError, TypeError):
            self._output.seek(0)
            cause = f"the worker died or hung. {self._output.read()[-300:]}".strip()
        finally:
            watchdog.cancel()
        self.close()
        raise WorkerError(cause)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with contextlib.suppress(OSError, ValueError), self._output:
                process.communicate()


def read_scene(layout: Layout, reply: dict[str, Any], steps_left: int) -> Scene:
    arrays = {name: np.array(values, float) for name, values in reply.items()}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise WorkerError("the simulation has diverged")
    scene = layout.observe(
        poses(arrays["xpos"], arrays["xquat"]),
        arrays["qpos"],
        arm_speed=arrays["qvel"],
        arm_mass=arrays["mass"],
        grip=arrays["grip"],
        steps_left=np.int32(steps_left),
        verdict=arrays["verdict"] > 0,
        stopped=np.False_,
    )
    return jax.tree.map(lambda x: np.asarray(x, jax.dtypes.canonicalize_dtype(x.dtype)), scene)
