"""Lets JAX call, and differentiate once, an expression that only NumPy can evaluate."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from objbayes.numerics.arrays import quietly, stack
from objbayes.numerics.symbolic import Expr, Program, derivative


def as_jax(log: Expr, inputs: Sequence[Expr]) -> Callable[[Any], Any]:
    """Return `log` as a JAX function of one vector, which is -inf where it cannot be computed."""
    program = Program([log, *(derivative(log, x) for x in inputs)], inputs)

    def value_and_gradient(x: Any) -> Any:
        # Floats travel as bytes, because JAX may call back on a thread that lacks 64-bit types.
        @quietly
        def host(raw: Any) -> Any:
            points = np.ascontiguousarray(raw).view(x.dtype)[..., 0].astype(float)
            out = stack(program(*np.moveaxis(points, -1, 0)), points.shape[:-1])
            known = np.isfinite(out).all(0)
            out = np.where(known, out, 0.0)
            out[0] = np.where(known, out[0], -np.inf)
            return np.ascontiguousarray(np.moveaxis(out, 0, -1), x.dtype)[..., None].view(np.uint8)

        shape = jax.ShapeDtypeStruct((len(inputs) + 1, x.dtype.itemsize), np.uint8)  # type: ignore[no-untyped-call]
        raw = jax.lax.bitcast_convert_type(x, np.uint8)
        result = jax.pure_callback(host, shape, raw, vmap_method="expand_dims")
        return jax.lax.bitcast_convert_type(result, x.dtype)

    @jax.custom_jvp
    def function(x: Any) -> Any:
        return value_and_gradient(x)[0]

    @function.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        both = value_and_gradient(primals[0])
        return both[0], jnp.dot(both[1:], tangents[0])

    return function
