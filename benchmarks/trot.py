"""The first command, cold and warm, and ten seeds on one core: python benchmarks/trot.py."""

import os
import subprocess
import sys
import tempfile
import time

from step import in_new_process

import jaxrobot as jr


def ten_seeds() -> None:
    env = jr.envs.make("trot")
    for seed in range(100, 110):  # none of these was used in tuning
        run = jr.train(env, seed=seed)
        result = jr.evaluate(env, run.policy, run.params, 1024, seed)
        metrics = ", ".join(f"{name} {value:.3f}" for name, value in result.metrics.items())
        print(f"seed {seed}: {run.run_seconds:.1f} s, upright {result.success_rate:.1%}, {metrics}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JAXROBOT_CACHE_DIR"] = folder
        for cache in ("cold", "warm"):
            began, command = (
                time.perf_counter(),
                [sys.executable, "-m", "jaxrobot", "train", "trot"],
            )
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            print(f"jaxrobot train trot, {cache}: {time.perf_counter() - began:.1f} s", flush=True)
        in_new_process({min(os.sched_getaffinity(0))}, ten_seeds)


if __name__ == "__main__":
    main()
