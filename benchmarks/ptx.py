"""What ptxas makes of a step's CUDA kernels, with no GPU: python benchmarks/ptx.py MODEL.

With one_leg in place of a model, it takes the kernel of a whole action.
"""

import os
import pathlib
import subprocess
import sys
import tempfile
import time
from unittest import mock

import jax
import numpy as np
from step import load, with_gradient

import jaxrobot as jr


def trace_step(model: pathlib.Path) -> jax.stages.Traced:
    sim = jr.Simulator(load(model))
    states = jax.vmap(sim.init)(np.tile(sim.model.qpos0, (64, 1)))
    return jax.jit(jax.vmap(with_gradient(sim.step))).trace(states, np.zeros((64, sim.model.nu)))


def trace_action() -> jax.stages.Traced:
    with mock.patch("jax.default_backend", lambda: "gpu"):  # which decides the contacts' layout
        env = jr.envs.make("one_leg")
    states = jax.eval_shape(jax.vmap(env.reset), jax.random.split(jax.random.key(0), 64))
    return jax.jit(jax.vmap(env.step)).trace(states, np.zeros((64, env.action_size)))


with tempfile.TemporaryDirectory() as folder:
    os.environ["JAXROBOT_CACHE_DIR"] = folder
    began = time.perf_counter()
    traced = trace_action() if sys.argv[1] == "one_leg" else trace_step(pathlib.Path(sys.argv[1]))
    traced.lower(lowering_platforms=("cuda",))
    print(f"tracing and PTX: {time.perf_counter() - began:.1f} s", flush=True)
    for entry in sorted(pathlib.Path(folder).glob("kernels/*"), key=os.path.getsize):
        source, began = entry.with_suffix(".ptx"), time.perf_counter()
        source.write_bytes(entry.read_bytes()[32:])  # after the checksum
        subprocess.run(["ptxas", "-v", "-arch=sm_90", source], cwd=folder, check=True)
        print(f"assembled in {time.perf_counter() - began:.1f} s", flush=True)
