"""BlackJAX's No-U-Turn sampler, for posteriors that importance sampling cannot follow.

A posterior may hold tables and root searches that JAX cannot trace, so JAX calls back into NumPy,
for all chains at once. Only whitened positions and relative log densities cross, for which single
precision is ample; the posterior itself is always computed in double precision.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from objbayes.errors import AccuracyError
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.diagnostics import r_hat
from objbayes.numerics.symbolic import Program
from objbayes.numerics.transport import Transport
from objbayes.posterior.collapsed import Collapsed
from objbayes.posterior.density import in_blocks
from objbayes.posterior.target import Target

_FEWEST_CHAINS, _MOST_CHAINS, _DRAWS = 64, 128, 200
_WINDOWS = (15, 15, 20, 20, 40, 20, 20)  # of warm-up; the metric is renewed after every other one
_BUDGET = 5e9  # cost times points
_FEWEST_STEPS, _MOST_STEPS = 2000, 15_000
_STEP = 1e-4


def _has_gradient(target: Target) -> bool:
    return target.likelihood.smooth and not isinstance(target, Collapsed)


def _differentiated(target: Target, member: int) -> Callable[[Array, Array], tuple[Array, Array]]:
    """Return f(x (d, C), root): the log posterior, and its slopes along the columns of root."""
    likelihood = target.likelihood
    prior = Program([target.prior.log], likelihood.design.space.u)

    def evaluate(x: Array, root: Array) -> tuple[Array, Array]:
        points = x[:, None] + _STEP * np.hstack([0 * root[:, :1], root])[:, :, None]
        if not _has_gradient(target):
            values = in_blocks(target, member, points.reshape(len(x), -1)).reshape(points[0].shape)
            return values[0], (values[1:] - values[0]).T / _STEP
        values = stack(prior(*points), points[0].shape)[0]
        gradient = likelihood.derivatives(np.full(x.shape[1], member), x.T)[0]
        return in_blocks(target, member, x), gradient @ root + (values[1:] - values[0]).T / _STEP

    return evaluate


def _kernel(callback: Callable[[Array], tuple[Array, Array]]) -> Callable[..., Any]:
    """Return a compiled transition of all chains: (key, positions, step) -> positions, info."""
    import blackjax
    import jax
    import jax.numpy as jnp

    def both(y: Any) -> Any:
        shapes = jax.eval_shape(lambda x: (x[0], x), y)
        return jax.pure_callback(callback, shapes, y, vmap_method="broadcast_all")

    log_density = jax.custom_vjp(lambda y: both(y)[0])
    log_density.defvjp(both, lambda gradient, cotangent: (cotangent * gradient,))

    def transition(key: Any, y: Any, step: Any) -> Any:
        nuts = blackjax.nuts(log_density, step, jnp.ones(len(y)), max_num_doublings=6)
        state, info = nuts.step(key, nuts.init(y))
        return state.position, info.acceptance_rate, info.is_divergent

    def together(seed: Any, y: Any, step: Any) -> Any:
        keys = jax.random.split(jax.random.key(seed), len(y))
        return jax.vmap(transition, (0, 0, None))(keys, y, step)

    return jax.jit(together)


def run_chains(
    target: Target, member: int, cost: float, start: Transport, rng: np.random.Generator
) -> Array:
    """Return draws of shape (d, draws, chains). The chains pool their warm-up.

    Raises an AccuracyError, holding just the cause, if they diverge or do not mix.
    """
    import jax

    d, chains = len(start.centre), _MOST_CHAINS if cost < 200 else _FEWEST_CHAINS
    if target.prior.error or not _has_gradient(target):  # the slopes are costly differences
        cost *= d
    if (most := min(_MOST_STEPS, _BUDGET / chains / cost)) < _FEWEST_STEPS:
        raise AccuracyError("importance sampling fits it badly, and NUTS would take too long")
    evaluate, centre, root = _differentiated(target, member), start.centre, start.root
    x = start(0.7 * rng.standard_normal((d, 8 * chains)))[0]
    values = np.fmax(in_blocks(target, member, x), -np.inf)
    best = np.argsort(-values)[:chains]
    if not np.isfinite(level := values[best[-1]]):
        raise AccuracyError("too few points of positive density were found")
    x, step = x[:, best], 0.5 / d**0.25
    calls, done = 0, 0.0

    @quietly
    def callback(y: Array) -> tuple[Array, Array]:
        nonlocal calls
        calls += 1
        value, gradient = evaluate(centre[:, None] + root @ np.asarray(y, float).T, root)
        gradient = np.nan_to_num(gradient, posinf=0.0, neginf=0.0)
        return np.fmax(value - level, -np.inf).astype(np.float32), gradient.astype(np.float32)

    def advance(count: int, tune: bool) -> tuple[Array, float]:
        nonlocal x, step, done
        y, kept, diverged = np.linalg.solve(root, x - centre[:, None]).T.astype(np.float32), [], 0.0
        for i in range(count):
            result = kernel(np.uint32(rng.integers(2**31)), y, np.float32(step))
            y, accepted, divergent = map(np.asarray, result)
            kept.append(centre[:, None] + root @ y.T)
            diverged += divergent.mean() / count
            if tune:
                step *= np.exp(3 * (np.nan_to_num(accepted).mean() - 0.88) / np.sqrt(1 + i))
            done += 1 / (sum(_WINDOWS) + _DRAWS)
            if calls > most * (0.25 + 0.75 * done):  # at this rate it will not finish
                raise AccuracyError("NUTS needs more steps than its limit")
        x = kept[-1]
        return np.stack(kept, axis=1), diverged

    with jax.enable_x64(False):
        kernel = _kernel(callback)
        for window, count in enumerate(_WINDOWS):
            draws = advance(count, tune=True)[0].reshape(d, -1)
            if window % 2 == 0 and window < len(_WINDOWS) - 1:
                centre = draws.mean(1)
                spread = np.atleast_2d(np.cov(np.linalg.solve(root, draws)))
                share = d / (d + draws.shape[1] / 4)
                spread = (1 - share) * spread + np.diag(share * np.diag(spread) + 1e-12)
                root = root @ np.linalg.cholesky(spread)
        draws, diverged = advance(_DRAWS, tune=False)
    if diverged > 0.002 and not target.likelihood.walled:
        raise AccuracyError(f"{diverged:.1%} of NUTS's transitions diverged")
    if not (mixing := r_hat(draws)) < 1.05:
        raise AccuracyError(f"the chains of NUTS disagree (R-hat {mixing:.2f})")
    return draws
