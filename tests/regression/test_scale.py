"""Many groups, many fits and many coefficients: what is shared, what is kept, and the limits."""

import gc
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import objbayes as ob
from objbayes.api import batches, rules
from objbayes.numerics.symbolic import Program


def counted(monkeypatch, owner, name):
    """Return a list that gains the arguments of each call."""
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


@pytest.mark.parametrize("censored", [False, True])
def test_a_thousand_groups_take_a_few_batches(censored, monkeypatch):
    rng = np.random.default_rng(0)
    sizes = np.append(rng.integers(8, 12, 997), [1, 1, 1])
    y, site = rng.weibull(2, sizes.sum()), np.repeat(np.arange(1000), sizes)
    event = (y < 1.5) | (not censored)
    joint, singles = counted(monkeypatch, batches, "marginals"), counted(monkeypatch, ob.Fit, "_of")
    found = ob.fit("weibull", y, event=event, by=site)["shape"]
    assert len(joint) <= 10 and len(singles) == 3
    assert list(found.failures) == ["997", "998", "999"]
    alone = ob.fit("weibull", y[site == 500], event=event[site == 500])["shape"]
    assert_allclose(found.interval()[:, 500], alone.interval(), rtol=1e-4)


def test_groups_that_are_sampled_are_as_accurate_as_single_fits():
    rng = np.random.default_rng(0)
    table = {name: np.tile(rng.normal(size=30), 3) for name in "abc"}
    table |= {"y": rng.poisson(3, 90), "g": np.repeat([1, 2, 3], 30)}
    assert ob.fit("poisson", table, formula="y ~ a + b + c", by="g")["a"].error.max() < 1e-3


def one_sample(n, rng):
    y = rng.weibull(2, n)
    return ob.fit("weibull", np.minimum(y, 1.5), event=np.append(y[1:] < 1.5, 0))["quantile(0.1)"]


def regression(n, rng):
    return ob.fit("normal", {"x": rng.normal(size=n), "y": rng.normal(size=n)}, formula="y ~ x")[
        "x"
    ]


def test_samples_of_new_sizes_derive_nothing_again(monkeypatch):
    rng = np.random.default_rng(0)
    one_sample(20, rng)
    programs = counted(monkeypatch, Program, "__init__")
    derivations = counted(monkeypatch, rules, "check_rows")
    for n in range(21, 40):
        one_sample(n, rng)
    assert not programs and not derivations


@pytest.mark.parametrize("job", [one_sample, regression])
def test_a_loop_over_sizes_does_not_grow_in_memory(job):
    rng, held = np.random.default_rng(0), []
    job(20, rng)
    for start in (21, 41):  # the first round fills the store of recent designs
        for n in range(start, start + 20):
            job(n, rng).interval()
        gc.collect()
        held.append(sys.getallocatedblocks())
    assert held[1] - held[0] < 20 * 50  # a design that is kept holds hundreds of blocks


def table_of(rows, columns):
    rng = np.random.default_rng(0)
    table = {f"x{i}": rng.normal(size=rows) for i in range(columns)}
    return {**table, "y": 1.0 * (rng.random(rows) < 0.5)}


def test_a_hundred_coefficients():
    table = table_of(300, 99)
    x = np.column_stack([np.ones(300), *list(table.values())[:-1]])
    beta, (rss,), *_ = np.linalg.lstsq(x, table["y"])
    expected = stats.t.interval(
        0.95, 200, beta[1], (rss / 200 * np.linalg.inv(x.T @ x)[1, 1]) ** 0.5
    )
    fit = ob.fit("normal", table, formula="y ~ .")
    assert_allclose(fit["x0"].interval(), expected, rtol=1e-5)


def test_what_is_too_large_is_refused_before_it_is_made():
    labels = {name: np.char.mod("v%d", np.arange(3000) % 150) for name in "abc"}
    with pytest.raises(ob.ModelError, match="3,307,950 coefficients"):
        ob.fit("normal", {**labels, "y": np.arange(3000.0)}, formula="y ~ a:b:c")
    with pytest.raises(ob.DataError, match="the limit is 100,000"):
        ob.fit("poisson", np.ones(100_001), by=np.arange(100_001))
    with pytest.raises(ob.AccuracyError, match="too costly to sample"):
        ob.fit("bernoulli", table_of(2000, 130), formula="y ~ .")["x0"]


def test_coefficients_of_a_power_transformation_are_reached_by_name():
    fit = ob.fit(
        "box_cox", {"x": np.arange(9.0), "y": [1, 2, 2, 5, 6, 9, 8, 15, 21]}, formula="y ~ x"
    )
    assert_allclose(
        fit.contrast({"x": 2}).interval(), np.multiply(2, fit.coef["x"].interval()), 1e-5
    )
