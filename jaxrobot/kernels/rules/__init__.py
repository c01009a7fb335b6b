"""How each JAX primitive unrolls. Importing this package registers the rules."""

from jaxrobot.kernels.rules import (
    arithmetic,
    control,
    elementary,
    indexing,
    linalg,
    random,
    reductions,
    shapes,
)

__all__ = [
    "arithmetic",
    "control",
    "elementary",
    "indexing",
    "linalg",
    "random",
    "reductions",
    "shapes",
]
