"""Box-Cox regression, against least squares on a grid of powers."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import objbayes as ob
from objbayes import datasets

POISONS = datasets.load("poisons")
BEARINGS = datasets.load("ball_bearings")["mrev"]
LEVELS = [*(POISONS["poison"] == k for k in (2, 3)), *(POISONS["treat"] == k for k in "BCD")]
X = np.column_stack([np.ones(48), *LEVELS])
POWERS = np.linspace(-3.0001, 3, 6001)
P = np.array([0.025, 0.5, 0.975])


def poisons(unit=1.0):
    table = {**POISONS, "time": unit * POISONS["time"]}
    return ob.fit("box_cox", table, formula="time ~ C(poison) + treat")


def on_grid(y, x):
    """Return the posterior weights of POWERS, and the coefficients and s at each."""
    beta, rss, *_ = np.linalg.lstsq(x, special.boxcox(y[:, None], POWERS))
    freedom = len(y) - x.shape[1]
    log = freedom * ((POWERS - 1) * np.log(y).mean() - np.log(rss) / 2)
    return special.softmax(log), beta, np.sqrt(rss / freedom)


def power_cdf(y, x, at):
    cdf = integrate.cumulative_trapezoid(on_grid(y, x)[0], initial=0)
    return np.interp(at, POWERS, cdf)


def test_maximum_likelihood():
    assert_allclose(poisons().mle["power"], -0.750, atol=5e-4)
    interval = poisons().significance("power", "profile").interval()
    assert_allclose(interval, (-1.138, -0.356), atol=5e-4)
    assert_allclose(ob.fit("box_cox", BEARINGS).mle["power"], stats.boxcox(BEARINGS)[1], atol=1e-5)


@pytest.mark.parametrize("unit", [1, 10, 0.01, 1e9])
def test_the_power_does_not_depend_on_the_units(unit):
    power = poisons(unit)["power"]
    assert_allclose(power_cdf(POISONS["time"], X, power.ppf(P)), P, atol=1e-5 + power.error)
    assert power.prior.rule == "box_cox" and "data-dependent" in str(power)
    alone = ob.fit("box_cox", unit * BEARINGS)["power"]
    assert_allclose(power_cdf(BEARINGS, np.ones((23, 1)), alone.ppf(P)), P, atol=1e-5)


@pytest.mark.parametrize("unit", [1, 10])
@pytest.mark.parametrize("name, column", [("Intercept", 0), ("treat[T.B]", 3)])
def test_coefficients(unit, name, column):
    weights, beta, s = on_grid(unit * POISONS["time"], X)
    found = poisons(unit)[name]
    t = (found.ppf(P)[:, None] - beta[column]) / (s * np.linalg.inv(X.T @ X)[column, column] ** 0.5)
    assert_allclose(stats.t.cdf(t, 42) @ weights, P, atol=1e-5 + found.error)


@pytest.mark.parametrize("unit", [1, 1e6])
def test_prediction_on_the_original_scale(unit):
    weights, beta, s = on_grid(POISONS["time"], X)
    row = np.array([1, 1, 0, 0, 1, 0])
    found = poisons(unit).at(poison=2, treat="C").predict()
    spread = s * np.sqrt(1 + row @ np.linalg.solve(X.T @ X, row))
    t = (special.boxcox(found.ppf(P)[:, None] / unit, POWERS) - row @ beta) / spread
    assert_allclose(stats.t.cdf(t, 42) @ weights, P, atol=1e-4 + found.error)


def test_the_median_on_the_original_scale():
    weights, beta, s = on_grid(BEARINGS, np.ones((23, 1)))
    found = ob.fit("box_cox", BEARINGS)["median"]
    t = (special.boxcox(found.ppf(P)[:, None], POWERS) - beta[0]) / s * 23**0.5
    assert_allclose(stats.t.cdf(t, 22) @ weights, P, atol=1e-5 + found.error)


def test_the_prior_in_the_declared_parameters():
    prior = ob.fit("box_cox", BEARINGS)["power"].prior
    sigma, power = np.array([0.5, 2.0, 7.0]), np.array([-0.5, 0.1, 1.2])
    expected = -np.log(sigma) - (power - 1) * np.log(BEARINGS).mean()
    assert np.ptp(prior.logpdf(mu=np.arange(3.0), sigma=sigma, power=power) - expected) < 1e-9


def test_the_rule_reads_another_transformation():
    def logpdf(y, mu, sigma, bend):
        return norm.logpdf(y + bend * y**3, mu, sigma) + jnp.log1p(3 * bend * y**2)

    model = ob.Model(logpdf, {"mu": ob.real, "sigma": ob.positive, "bend": ob.positive})
    y, bend = np.array([-1.0, 0.2, 0.7, 1.1]), np.array([0.1, 1.0, 4.0])
    found = ob.prior(model, "box_cox", data=y).logpdf(mu=0.3, sigma=1.0, bend=bend)
    expected = -np.log1p(3 * bend[:, None] * y**2).mean(1) - np.log(bend)
    assert np.ptp(found - expected) < 1e-9
    with pytest.raises(ob.ModelError, match="location"):
        ob.fit("weibull", BEARINGS, prior="box_cox")["shape"]
