"""Roots, condensed samples and the shared cache, each against a plain computation."""

import threading
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest
from core.twins import SEED
from numpy.testing import assert_allclose
from scipy import integrate, special

import objbayes as ob
from objbayes.models.condensed import gauss_rules
from objbayes.numerics.curves import Curves, Nodes
from objbayes.numerics.memo import Memo
from objbayes.numerics.roots import solve_monotone


@pytest.mark.parametrize(
    "function",
    [np.sinh, np.arcsinh, lambda x: x**3 + x, lambda x: -special.log_ndtr(x) - x, np.negative],
)
def test_roots_of_any_size(function):
    x = np.sinh(np.random.default_rng(SEED).uniform(-6, 6, 200))
    assert_allclose(solve_monotone(function, function(x)), x, rtol=1e-11, atol=1e-13)


def test_a_root_beside_a_region_that_cannot_be_computed():
    found = solve_monotone(lambda x, side: np.log(side * (x - 2)), -9.0, np.array([1.0, -1.0]))
    assert_allclose(found, 2 + np.array([1, -1]) * np.exp(-9), rtol=1e-13)


def test_a_value_that_is_never_taken_has_no_root():
    assert np.isnan(solve_monotone(np.tanh, np.array([-1.5, 2.0, np.inf, np.nan]))).all()
    assert np.isnan(solve_monotone(lambda x: x + (x > 0.3), 0.8))


def test_condensed_values_keep_their_sums():
    rng = np.random.default_rng(SEED)
    x = np.append(rng.normal(size=20_000).round(4), rng.normal(40, 0.1, 3_000))
    nodes, weights = gauss_rules(x, np.ones(len(x)))
    assert len(nodes) < 250
    assert weights.min() > 0
    assert (nodes.min(), nodes.max()) == (x.min(), x.max())
    for power in range(8):
        assert_allclose(weights @ (nodes + 9) ** power, ((x + 9) ** power).sum(), rtol=1e-11)


def test_a_feature_finer_than_the_condensed_sample_is_not_lost():
    def logpdf(y, weight):
        narrow = jnp.log(weight / 0.003) - (y / 0.003) ** 2 / 2
        return jnp.logaddexp(narrow, jnp.log1p(-weight) - y**2 / 2) - np.log(2 * np.pi) / 2

    rng = np.random.default_rng(SEED)
    y = rng.normal(size=3_000) * np.where(rng.random(3_000) < 0.02, 0.003, 1)
    model = ob.Model(logpdf, {"weight": ob.unit}, ob.real)
    found = ob.fit(model, y, prior="constant")["weight"]
    w = np.linspace(0, 0.1, 2001)
    each = w[:, None] / 0.003 * np.exp(-((y / 0.003) ** 2) / 2) + (1 - w[:, None]) * np.exp(
        -y * y / 2
    )
    log = np.log(each).sum(1)
    below = integrate.cumulative_simpson(np.exp(log - log.max()), x=w, initial=0)
    assert_allclose(found.cdf(w), below / below[-1], atol=found.error + 1e-7)


def test_threads_share_one_derivation():
    memo, made, together = Memo(), [], threading.Barrier(4)

    def make():
        made.append(np.linalg.eigvalsh(np.eye(200)))
        return made[-1]

    def ask(_):
        together.wait()
        return memo.get("key", make)

    with ThreadPoolExecutor(4) as pool:
        assert all(result is made[0] for result in list(pool.map(ask, range(4))))
    assert len(made) == 1


def test_a_nan_beside_the_last_node_does_not_hide_a_falling_tail():
    t = np.linspace(-6, 6, 49)
    values = np.where(np.isin(np.arange(49), [0, 2, 46]), np.nan, -t * t / 2)
    nodes = Nodes(np.zeros(49, dtype=int), t, values[None])
    with np.errstate(all="ignore"):
        curves = Curves(nodes, np.zeros(1), np.ones(1), 40.0)
    assert not curves.open.any()
    assert curves.log_mass[0] == pytest.approx(np.log(2 * np.pi) / 2, abs=1e-6)
