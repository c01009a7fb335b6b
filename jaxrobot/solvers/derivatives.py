"""Small tools for writing implicit derivatives."""

from typing import Any

import jax
import jax.numpy as jnp


@jax.custom_jvp
def first_order_only(values: Any) -> Any:
    """The identity. It marks what a derivative rule holds fixed, so it cannot be differentiated."""
    return values


@first_order_only.defjvp
def _refuse(_primals: Any, _tangents: Any) -> Any:
    raise NotImplementedError(
        "Hard contact has first derivatives only. Use a Gauss-Newton Hessian."
    )


@jax.custom_jvp
def variation(x: jax.Array) -> jax.Array:
    """Zero, with the derivative of `x`."""
    return jnp.zeros_like(x)


variation.defjvps(lambda tangent, _result, _x: tangent)
