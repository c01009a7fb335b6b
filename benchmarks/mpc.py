"""The time of an MPC update that runs all four iterations: alone, and in a batch.

taskset -c 0 python benchmarks/mpc.py [--robot large] [--batches 256 4096]
"""

import argparse
import time

import jax
import numpy as np

from jaxrobot.envs.locomotion import load_quadruped
from jaxrobot.planning import Plant
from jaxrobot.policies import Controller, Mpc

UPDATES, REPEATS = 1000, 7
CHUNK = 8  # problems whose matrices stay in one core's cache


def walk(plant: Plant, controller: Controller) -> tuple[list, np.ndarray]:
    """The memory and the reading before each full update of a walk, and its milliseconds."""
    state, step, problems, times = plant.reset(jax.random.key(0)), jax.jit(plant.step), [], []
    while len(times) < UPDATES:
        memory, reading = controller.memory, jax.device_get(state.obs)
        began = time.perf_counter()
        action, info = controller(*reading)
        elapsed = time.perf_counter() - began
        state = step(state, action)
        assert not state.terminated
        if info["iterations"] == 4:
            problems.append(jax.device_get((memory, reading)))
            times.append(1e3 * elapsed)
    return problems, np.array(times)


def time_batch(mpc: Mpc, problems: list, size: int, chunk: int) -> float:
    """The median milliseconds for each problem. Every one is from another moment of the walk."""
    chosen = [problems[k % len(problems)] for k in range(size)]
    rows = jax.tree.map(lambda *leaves: np.stack(leaves), *chosen)
    batch = jax.device_put(jax.tree.map(lambda x: np.array(np.split(x, size // chunk)), rows))
    act, times = jax.vmap(lambda problem: mpc.act(None, *problem)), []
    update = jax.jit(lambda batch: jax.lax.map(act, batch))
    for _ in range(1 + REPEATS):
        began = time.perf_counter()
        jax.block_until_ready(update(batch))
        times.append(time.perf_counter() - began)
    return 1e3 * float(np.median(times[1:])) / size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", default="large")
    parser.add_argument("--batches", type=int, nargs="*", default=[256])
    options = parser.parse_args()
    robot = load_quadruped(options.robot)
    mpc, began = Mpc(robot), time.perf_counter()
    controller = Controller(mpc)
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}, float32")
    print(f"Compiling: {time.perf_counter() - began:.1f} s")
    problems, times = walk(Plant(robot, 1e3, (0.5, 0, 0)), controller)
    median, slow, slowest = np.quantile(times, [0.5, 0.99, 1])
    print(f"Alone: median {median:.2f} ms, 99th percentile {slow:.2f} ms, slowest {slowest:.2f} ms")
    for size in options.batches:
        for chunk in (size, CHUNK):
            each = time_batch(mpc, problems, size, chunk)
            print(f"In a batch of {size}, {chunk} at a time: {each:.2f} ms for each")


if __name__ == "__main__":
    main()
