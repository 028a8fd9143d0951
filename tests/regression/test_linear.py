"""Linear and accelerated-life models."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import objbayes as ob


def badly_scaled(p, rng, rows=70):
    """Return a table, and its design matrix in harmless units with the map back."""
    plain = np.column_stack([np.ones(rows), rng.normal(size=(rows, p - 1))])
    units = 10.0 ** rng.integers(-8, 9, p - 1)
    origins = units * 10.0 ** rng.integers(0, 5, p - 1)
    table = {f"x{j}": origins[j] + units[j] * plain[:, j + 1] for j in range(p - 1)}
    back = np.diag([1, *(1 / units)])
    back[0, 1:] = -origins / units
    return {**table, "y": 1e3 + plain @ rng.normal(size=p) + rng.normal(size=rows)}, plain, back


@pytest.mark.parametrize("p", [2, 3, 6, 50])
def test_normal_models_give_the_classical_intervals(p):
    table, x, back = badly_scaled(p, np.random.default_rng(p))
    fit, df = ob.fit("normal", table, formula="y ~ ."), len(x) - p
    b, (squares,), *_ = np.linalg.lstsq(x, table["y"])
    covariance, tails = np.linalg.inv(x.T @ x) * squares / df, np.array([0.025, 0.975])

    def check(marginal, weights, extra=0.0):
        scale = np.sqrt(weights @ covariance @ weights + extra)
        levels = stats.t.cdf(marginal.interval(), df, weights @ b, scale)
        assert_allclose(stats.t.ppf(levels, df), stats.t.ppf(tails, df), rtol=1e-6)

    check(fit["Intercept"], back[0])
    check(fit.coef[f"x{p - 2}"], back[-1])
    check(fit.contrast({"Intercept": 1, "x0": -3}), back[0] - 3 * back[1])
    check(fit["Intercept - 3 * x0"], back[0] - 3 * back[1])
    at = fit.at({name: column[0] for name, column in table.items() if name != "y"})
    check(at["mean"], x[0])
    check(at.predict(), x[0], squares / df)
    expected = np.sqrt(squares / stats.chi2.isf(tails, df))
    assert_allclose(fit["sigma"].interval(), expected, rtol=1e-6)
    assert fit["sigma"].prior.rule == "reference"


def test_a_cubic_in_calendar_years_is_well_conditioned():
    year = np.arange(1990.0, 2020.0)
    y = np.random.default_rng(0).normal(size=30)
    raw = ob.fit("normal", {"t": year, "y": y}, formula="y ~ t + I(t**2) + I(t**3)")
    plain = ob.fit("normal", {"t": year, "y": y}, formula="y ~ poly(t, 3)")
    assert_allclose(raw.at(t=2021)["mu"].interval(), plain.at(t=2021)["mu"].interval(), rtol=1e-6)


def test_a_quantile_at_new_covariates_is_noncentral_t():
    table, x, _ = badly_scaled(3, np.random.default_rng(1), rows=15)
    at = ob.fit("normal", table, formula="y ~ x0 + x1").at(x0=table["x0"][0], x1=table["x1"][0])
    b, (squares,), *_ = np.linalg.lstsq(x, table["y"])
    reach = np.sqrt(x[0] @ np.linalg.solve(x.T @ x, x[0]))
    steps = stats.nct.ppf([0.025, 0.975], 12, stats.norm.ppf(0.9) / reach)
    expected = reach * np.sqrt(squares / 12) * steps
    assert_allclose(at["quantile(0.9)"].interval() - x[0] @ b, expected, rtol=1e-4)


def test_every_kind_of_table_and_row_order_agree():
    rng = np.random.default_rng(2)
    table = {"y": rng.normal(size=12), "x": rng.normal(size=12), "g": list("abc" * 4)}
    kinds = [table, pl.DataFrame(table), pd.DataFrame(table).sample(frac=1, random_state=0)]
    found = [ob.fit("normal", t, formula="y ~ x + g")["g[T.c] - g[T.b]"].interval() for t in kinds]
    assert found[0] == found[1] == found[2]
    ordered = pd.DataFrame(table).astype({"g": pd.CategoricalDtype(["b", "c", "a"])})
    assert_allclose(ob.fit("normal", ordered, formula="y ~ x + g")["g[T.c]"].interval(), found[0])
    fit = pickle.loads(pickle.dumps(ob.fit("normal", table, formula="y ~ x + g")))
    assert_allclose(
        fit.difference("mean", {"g": "c", "x": 0}, {"g": "b", "x": 0}).interval(), found[0]
    )


def test_weights_are_repeated_rows():
    table = {"y": [1.0, 2.5, 2.0, 4.0], "x": [0, 1, 2, 3], "w": [2, 1, 3, 0]}
    long = {name: np.repeat(column, table["w"]) for name, column in table.items()}
    weighted = ob.fit("logistic", table, formula="y ~ x", weights="w")
    assert weighted["x"].interval() == ob.fit("logistic", long, formula="y ~ x")["x"].interval()


def motorette_log_likelihood(intercept, slope, log_shape):
    data, total = ob.datasets.load("motorettes"), 0.0
    for temp, time, failed in zip(data["temp"], data["time"], data["event"], strict=True):
        z = np.exp(log_shape) * (np.log(time) - intercept - slope * (temp - 190))
        total = total + failed * (log_shape + z) - np.exp(z)
    return total


def test_motorettes_tenth_percentile_matches_a_long_metropolis_run():
    """The sampler shares no code with the library. Its 2,000 chains are independent."""
    rng, chains = np.random.default_rng(), 2000
    life = ob.fit("weibull", ob.datasets.load("motorettes"), formula="time ~ temp", event="event")
    ends = np.log(life.at(temp=130)["quantile(0.1)"].ppf([0.025, 0.5, 0.975]))
    x = np.tile([[7.7], [-0.045], [1.0]], chains)
    value, below = motorette_log_likelihood(*x), np.zeros((3, chains))
    for step in range(-300, 1000):
        trial = x + [[0.12], [0.004], [0.26]] * rng.normal(size=x.shape)
        proposed = motorette_log_likelihood(*trial)
        accept = np.log(rng.random(chains)) < proposed - value
        x, value = np.where(accept, trial, x), np.where(accept, proposed, value)
        below += (step >= 0) * (
            x[0] - 60 * x[1] + np.log(-np.log(0.9)) * np.exp(-x[2]) < ends[:, None]
        )
    shares = below / 1000
    assert (np.abs(shares.mean(1) - [0.025, 0.5, 0.975]) < 5.2 * stats.sem(shares, axis=1)).all()


def test_accelerated_life_follows_units_and_origin():
    data = ob.datasets.load("motorettes")
    other = {**data, "time": data["time"] * 3600, "temp": (data["temp"] + 273.15) * 1e-6}
    first, second = (
        ob.fit("lognormal", t, formula="time ~ I(1 / temp)", event="event").at(temp=at)["median"]
        for t, at in (({**data, "temp": data["temp"] + 273.15}, 403.15), (other, 403.15e-6))
    )
    assert_allclose(np.multiply(first.interval(), 3600), second.interval(), rtol=1e-5)


def test_a_column_named_like_a_parameter_is_reached_through_coef():
    data = ob.datasets.load("motorettes")
    plain = ob.fit("weibull", data, formula="time ~ temp", event="event")
    fit = ob.fit("weibull", {**data, "shape": data["temp"]}, formula="time ~ shape", event="event")
    with pytest.raises(ob.ModelError, match="both a column and a name"):
        fit["shape"]
    assert_allclose(fit.coef["shape"].interval(), plain["temp"].interval())
    assert_allclose(fit["parameter[shape]"].interval(), plain["shape"].interval())
    assert_allclose(fit.at(shape=150)["shape"].interval(), plain["shape"].interval())
    assert list(fit.to_dict()["quantities"]) == ["Intercept", "coef[shape]", "parameter[shape]"]
