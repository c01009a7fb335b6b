"""What ptxas makes of a step's CUDA kernels, with no GPU: python benchmarks/ptx.py MODEL."""

import os
import pathlib
import subprocess
import sys
import tempfile
import time

import jax
import numpy as np
from step import load, with_gradient

import jaxrobot as jr

with tempfile.TemporaryDirectory() as folder:
    os.environ["JAXROBOT_CACHE_DIR"] = folder
    sim, began = jr.Simulator(load(pathlib.Path(sys.argv[1]))), time.perf_counter()
    states = jax.vmap(sim.init)(np.tile(sim.model.qpos0, (64, 1)))
    traced = jax.jit(jax.vmap(with_gradient(sim.step))).trace(states, np.zeros((64, sim.model.nu)))
    traced.lower(lowering_platforms=("cuda",))
    print(f"tracing and PTX, forward and backward: {time.perf_counter() - began:.1f} s", flush=True)
    for entry in sorted(pathlib.Path(folder).glob("kernels/*"), key=os.path.getsize):
        source, began = entry.with_suffix(".ptx"), time.perf_counter()
        source.write_bytes(entry.read_bytes()[32:])  # after the checksum
        subprocess.run(["ptxas", "-v", "-arch=sm_90", source], cwd=folder, check=True)
        print(f"assembled in {time.perf_counter() - began:.1f} s", flush=True)
