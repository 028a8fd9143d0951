"""A user's log density for tau or V, written for one value with `math`, NumPy or JAX."""

import inspect
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from objbayes.errors import ImproperPosteriorError, ModelError
from objbayes.hierarchy import algebra
from objbayes.hierarchy.hyperpriors.base import Hyperprior, Point
from objbayes.hierarchy.inputs.units import Units
from objbayes.numerics.arrays import Array, quietly

LEAST_POWER = 1e-3  # a smaller one cannot be told from zero by measuring


@dataclass(eq=False, repr=False)
class UserPrior(Hyperprior):
    """A prior whose `function` is the log density of V's free entries. Its tails are measured."""

    function: Callable[[Array], Array] = field(kw_only=True)

    def check(self, units: Units) -> None:
        k = units.k
        for directions in (*np.eye(k)[:, :, None], np.eye(k)):
            if not self._power(directions, -1.0) > LEAST_POWER:
                raise ImproperPosteriorError(
                    f"The prior has infinite mass near {'tau = 0' if k == 1 else 'singular V'}, "
                    "where the likelihood stays positive, so the posterior is improper whatever "
                    "the data. Use a prior that is integrable there, such as the default."
                )

    def log(self, point: Point) -> Array:
        return np.asarray(super().log(point) + self.function(point.v))

    def growth(self, directions: Array) -> float:
        return self._power(directions, 1.0)

    @quietly
    def _power(self, directions: Array, sign: float) -> float:
        """Measure the power of t in the density as t goes to infinity (+1) or to zero (-1)."""
        k, r = directions.shape
        vectors = np.linalg.qr(directions, mode="complete")[0][..., None]
        # A matrix with unequal eigenvalues can go only as far as rounding leaves it invertible.
        far = np.array([100.0, 120.0] if self.diagonal or r == k else [16.0, 20.0])
        log_values = 0.3 * np.arange(k)[:, None] + np.outer(np.arange(k) < r, sign * far)
        v = algebra.compose(log_values, vectors)
        near, beyond = self.function(v) + self.log_jacobian(log_values)
        if np.isnan(beyond):
            raise ModelError(
                f"The log prior is NaN at a very {'large' if sign > 0 else 'small'} variance. It "
                "must return a number at every one, and -inf where the density is zero."
            )
        return -sign * np.inf if beyond == -np.inf else sign * (beyond - near) / (far[1] - far[0])


def log_density_in_v(
    function: Callable[..., Any], scale: Array, diagonal: bool
) -> Callable[[Array], Array]:
    """Return the log density in the free entries of V (k, k, ...), for outcomes divided by `scale`.

    The function's argument is named `V` or, if V is diagonal, `tau`, and it is a density in that.
    """
    k, name = len(scale), _argument(function, diagonal)
    outer = np.outer(scale, scale)

    def arguments(v: Array) -> Array:
        matrices = np.moveaxis(v.reshape(k, k, -1), 2, 0) * outer
        values = matrices if name == "V" else np.sqrt(matrices.diagonal(0, 1, 2))
        return np.asarray(values.reshape(-1) if k == 1 else values)

    batched = _batched(function, arguments(np.eye(k)[..., None] * np.array([0.7, 1.0, 1.6])))

    @quietly
    def log(v: Array) -> Array:
        value = batched(arguments(v)).reshape(v.shape[2:])
        return value if name == "V" else value - 0.5 * np.log(v.diagonal()).sum(-1)

    return log


def _argument(function: Callable[..., Any], diagonal: bool) -> str:
    allowed = ["tau", "V"] if diagonal else ["V"]
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        parameters = {}.values()
    names = [p.name for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    if len(names) != 1 or names[0] not in allowed:
        raise ModelError(
            f"The log prior takes ({', '.join(names)}). Give it one argument, named "
            f"{' or '.join(allowed)}, which says what it is a density in."
        )
    return names[0]


@quietly
def _batched(function: Callable[..., Any], probes: Array) -> Callable[[Array], Array]:
    """Return the fastest way that works of applying `function` along the first axis."""
    jax = sys.modules.get("jax")

    def one(value: Array) -> float:
        try:
            with jax.enable_x64(True) if jax else nullcontext():
                return float(function(value))
        except (OverflowError, ZeroDivisionError):
            return np.nan
        except Exception as error:
            raise ModelError(
                f"The log prior raised {type(error).__name__}: {error!s:.200} at {value}. It must "
                "return one number, and -inf where the density is zero."
            ) from error

    def looped(values: Array) -> Array:
        return np.array([one(value) for value in values])

    def whole(values: Array) -> Array:
        with jax.enable_x64(True) if jax else nullcontext():
            return np.array(np.broadcast_to(function(values), len(values)), dtype=float)

    expected, candidates = looped(probes), [whole] if probes.ndim == 1 else []
    if jax and isinstance(function(probes[1]), jax.Array):
        compiled = jax.jit(jax.vmap(function))

        def padded(values: Array) -> Array:
            # One shape, so that the function is compiled once.
            filled = np.resize(values, (-(-len(values) // 256), 256, *values.shape[1:]))
            with jax.enable_x64(True):
                return np.concatenate([np.asarray(compiled(x)) for x in filled])[: len(values)]

        candidates.insert(0, padded)
    for candidate in candidates:
        with suppress(Exception):
            if np.allclose(candidate(probes), expected, rtol=1e-9):
                return candidate
    return looped
