"""Groups with their own covariates, fitted together by `by=`."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats as jax_stats
from numpy.testing import assert_allclose
from scipy import stats

import objbayes as ob

TAILS = np.array([[0.025], [0.975]])
BINOMIAL = ob.Model(
    lambda y, p, trials: jax_stats.binom.logpmf(y, trials, p),
    {"p": ob.unit},
    lambda trials: (0, trials),
    discrete=True,
    covariates=["trials"],
)
POISSON = ob.Model(
    lambda y, rate, time: jax_stats.poisson.logpmf(y, rate * time),
    {"rate": ob.positive},
    ob.counts,
    covariates=["time"],
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def labels(rng, least=1, most=4, count=40):
    return rng.permutation(np.repeat(np.arange(count), rng.integers(least, most + 1, count)))


def assert_exact_in_batches(found, exact):
    assert (np.abs(exact.cdf(found.interval()) - TAILS) <= found.error).all()
    assert found.error.max() < 1e-5 and len(found._parts) <= 3


def assert_as_alone(fits, quantity):
    found = fits[quantity]
    for i, name in enumerate(fits.labels):
        alone = fits.group(name)[quantity]
        tolerance = found.error[i] + alone.error
        assert_allclose(alone.cdf(found.interval()[:, i]), TAILS[:, 0], rtol=0, atol=tolerance)


@pytest.mark.parametrize("model", ["binomial", BINOMIAL])
def test_groups_with_their_own_trials_have_beta_posteriors(model, rng):
    group = labels(rng)
    trials = np.ceil(10 ** rng.uniform(-0.5, 3, len(group))).astype(int)
    y = rng.binomial(trials, rng.beta(0.3, 0.3, 40)[group])
    exact = stats.beta(np.bincount(group, y) + 0.5, np.bincount(group, trials - y) + 0.5)
    assert_exact_in_batches(ob.fit(model, y, trials=trials, by=group)["p"], exact)


@pytest.mark.parametrize(("model", "option"), [("poisson", "exposure"), (POISSON, "time")])
def test_groups_with_their_own_exposures_have_gamma_posteriors(model, option, rng):
    group = labels(rng)
    unit, weights = 10 ** rng.uniform(-6, 6, 40)[group], rng.uniform(0.5, 3, len(group))
    time = unit * rng.uniform(0.1, 5, len(group))
    y = rng.poisson(time / unit)
    found = ob.fit(model, y, weights=weights, by=group, **{option: time})["rate"]
    count, total = np.bincount(group, weights * y), np.bincount(group, weights * time)
    assert_exact_in_batches(found, stats.gamma(count + 0.5, scale=1 / total))


def test_a_prior_of_ones_own_is_shared_and_a_group_with_no_trials_spoils_nothing(rng):
    trials = np.arange(20)
    y = rng.binomial(trials, 0.4)
    fits = ob.fit("binomial", y, trials=trials, by=trials, prior=lambda p: 2 * jnp.log(p))
    assert_exact_in_batches(fits["p"], stats.beta(y + 3, trials - y + 1))
    found = ob.fit("binomial", y, trials=trials, by=trials)["p"]
    assert list(found.failures) == ["0"] and len(found._parts) == 1


def test_a_quantity_that_involves_a_covariate_takes_each_groups_own():
    y, trials = np.array([1, 4, 9]), np.array([5, 12, 30])
    found = ob.fit("binomial", y, trials=trials, by=[0, 1, 2])["mean"]
    assert_exact_in_batches(found, stats.beta(y + 0.5, trials - y + 0.5, scale=trials))


def test_groups_whose_priors_differ_do_not_share_one():
    model = ob.Model(
        lambda y, signal, noise: jax_stats.poisson.logpmf(y, 1e9 * (signal + noise)),
        {"signal": ob.positive},
        ob.counts,
        covariates=["noise"],
    )
    fits = ob.fit(model, [40, 45, 50], noise=[1e-12, 2e-9, 5e-9], by=[0, 1, 2])
    assert_as_alone(fits, "signal")
    fits = ob.fit("binomial", [1, 4, 3], trials=[9, 9, 20], offset=[0, 0.3, 0], by=[0, 1, 2])
    assert_as_alone(fits, "p")


def test_modes_that_move_with_an_offset_are_found():
    offset = np.repeat([0.0, 1e4, -3e5], 2) * np.tile([1, 2], 3)
    y = offset + np.tile([-40.0, 40.0], 3)
    assert_as_alone(ob.fit(ob.family("cauchy", sigma=1), y, offset=offset, by=[*"aabbcc"]), "mu")


def test_linear_models_with_their_own_covariates_have_student_posteriors(rng):
    group = labels(rng, 3, 8)
    x = 50.0 * group + rng.normal(size=len(group)) * 10 ** rng.uniform(-0.5, 2, 40)[group]
    y = 2 * x + rng.normal(size=len(group))
    fits = ob.fit("normal", {"x": x, "y": y}, formula="y ~ x", by=group)
    lines = [stats.linregress(x[group == i], y[group == i]) for i in range(40)]
    freedom = np.bincount(group) - 2
    slope = stats.t(freedom, [line.slope for line in lines], [line.stderr for line in lines])
    assert_exact_in_batches(fits["x"], slope)
    few = ob.fit(
        "normal", {"x": x[group < 3], "y": y[group < 3]}, formula="y ~ x", by=group[group < 3]
    )
    assert_as_alone(few, "sigma")
    assert_as_alone(few.at(x=20), "mu")
