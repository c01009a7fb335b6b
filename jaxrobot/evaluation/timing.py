"""Compile ahead of time, so that compiling and running are timed apart."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax


class Stopwatch:
    seconds = 0.0

    def __enter__(self) -> "Stopwatch":
        self._started = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = time.perf_counter() - self._started


@functools.lru_cache(maxsize=16)
def _jitted(fn: Callable[..., Any], *fixed: Any) -> Any:
    return jax.jit(functools.partial(fn, *fixed))


def compiled_for(fn: Callable[..., Any], *fixed: Any) -> Callable[..., Any]:
    """A function that compiles `fn(*fixed, *args)` for arguments like the ones it is given.

    As with `jax.jit`'s static arguments, hashable ones are taken never to change, and the
    compilation is reused.
    """
    try:
        jitted = _jitted(fn, *fixed)
    except TypeError:
        jitted = _jitted.__wrapped__(fn, *fixed)
    return lambda *args: jitted.lower(*args).compile()


class CompileClock:
    """Adds up JAX's own timings of lowering and compiling, for work with many programs."""

    seconds = 0.0

    def _add(self, event: str, duration_secs: float, **_: Any) -> None:
        if event.endswith(("/jaxpr_to_mlir_module_duration", "/backend_compile_duration")):
            self.seconds += duration_secs

    def __enter__(self) -> "CompileClock":
        jax.monitoring.register_event_duration_secs_listener(self._add)
        return self

    def __exit__(self, *_: object) -> None:
        jax.monitoring.unregister_event_duration_listener(self._add)
