"""Raw observations, unknown first-level variances and effect sizes."""

import numpy as np
import pytest
from hierarchy import dense
from numpy.testing import assert_allclose
from scipy import stats

import objbayes as ob

COUNT = 60_000


def test_a_pooled_variance_matches_the_analysis_of_variance_on_a_grid():
    data = ob.datasets.load("dyestuff2")
    y = data["yield"].reshape(6, 5)
    within, between = 5 * y.var(1).sum(), 30 * y.mean(1).var()
    u, s = np.meshgrid(np.arange(-25, 12, 0.05), np.arange(0, 3.5, 0.02))
    total = np.exp(2 * s) + 5 * np.exp(2 * u)
    weight = np.exp(
        u - 24 * s - within / 2 * np.exp(-2 * s) - 2.5 * np.log(total) - between / 2 / total
    )
    meta = ob.hierarchical(data["yield"], groups=data["batch"])
    assert meta.method == "quadrature"
    for name, values in [("tau", np.exp(u)), ("sigma", np.exp(s))]:
        assert_allclose(meta[name].mean(), np.average(values, weights=weight), rtol=1e-5)
    below = stats.norm.cdf(4, y.mean(), np.sqrt(total / 30))
    assert abs(meta["mu"].cdf(4) - np.average(below, weights=weight)) < meta["mu"].error
    ratio = meta["tau / sigma"]
    assert abs(np.average(u - s < np.log(ratio.median()), weights=weight) - 0.5) < 2 * ratio.error
    shrinkage = meta.draws(4000, "shrinkage[0]")["shrinkage[0]"]
    assert abs(shrinkage.mean() - np.average(np.exp(2 * s) / total, weights=weight)) < 0.025


def test_separate_variances_agree_with_importance_sampling():
    rng = np.random.default_rng()
    x, se, df = (
        np.array([0.0, 3, 1, -2, 4]),
        np.array([1, 0.5, 2, 1, 1.5]),
        np.array([3, 4, 6, 3, 9]),
    )
    variances = se**2 * df / rng.chisquare(df, (COUNT, 5))
    v, log_weight = dense.matrices(1, COUNT, rng, 1.0)
    total = (variances + v[:, 0])[..., None] * np.eye(5)
    log, beta, _ = dense.regress(x, np.ones((5, 1)), total, rng)
    meta = ob.hierarchical(x, se, df=df)
    for name, draws in [
        ("mu", beta[:, 0]),
        ("V", v[:, 0, 0]),
        ("sigma[3]", variances[:, 3] ** 0.5),
    ]:
        dense.assert_same(meta[name], draws, log_weight + log)


def test_the_prior_of_yang_and_berger_agrees_with_importance_sampling():
    rng, fixed, m, n = np.random.default_rng(), np.random.default_rng(1), 4, 3
    y = fixed.normal(size=(m, n, 2)) @ [[1, 0.8], [0, 0.6]] + fixed.normal(size=(m, 1, 2))
    residual = (y - y.mean(1, keepdims=True)).reshape(-1, 2)
    scatter, df = residual.T @ residual, m * (n - 1)
    unit = np.outer(*[np.sqrt(np.diag(scatter) / df)] * 2)
    within, first = dense.matrices(2, 3 * COUNT, rng, -0.7, power=0, width=1.3)
    v, second = dense.matrices(2, 3 * COUNT, rng, width=2.5)
    values = np.linalg.eigvalsh(within)
    remote = (values[:, 0] < 1e-3) | (values[:, 1] > 1e3)  # no mass there, and much rounding
    within[remote], first[remote] = np.eye(2), -np.inf
    within, v = within * unit, v * unit
    first -= (df * np.linalg.slogdet(within)[1] + (np.linalg.inv(within) * scatter).sum((1, 2))) / 2
    total = dense.block_diagonal(np.repeat((within / n + v)[:, None], m, 1))
    log, beta, _ = dense.regress(y.mean(1).ravel(), np.tile(np.eye(2), (m, 1)), total, rng)
    meta = ob.hierarchical(y.reshape(-1, 2), groups=np.repeat(range(m), n), draws=8000)
    for name, draws in [
        ("mu[0]", beta[:, 0]),
        ("tau[1]", v[:, 1, 1] ** 0.5),
        ("sigma[1]", within[:, 1, 1] ** 0.5),
    ]:
        dense.assert_same(meta[name], draws, first + second + log)


def test_each_group_s_regression_is_least_squares():
    rng = np.random.default_rng()
    groups, t = np.repeat(list("cab"), [5, 7, 6]), 2000 + rng.normal(size=18)
    y = rng.normal(size=18)
    meta = ob.hierarchical(y, groups=groups, within={"t": t}, pooled=False, plug_in=True)
    line = stats.linregress(t[groups == "a"], y[groups == "a"])
    assert (meta.labels, meta.outcomes) == (["a", "b", "c"], ["Intercept", "t"])
    assert_allclose(meta.estimates[0], [line.intercept, line.slope], rtol=1e-8)
    assert_allclose(meta.se[0], [line.intercept_stderr, line.stderr], rtol=1e-8)


def test_least_squares_with_correlated_errors():
    rng = np.random.default_rng()
    design, y = rng.normal(size=(5, 2)), rng.normal(size=5)
    cov = 0.6 ** np.abs(np.subtract.outer(range(5), range(5)))
    found = ob.least_squares([y, y[:3]], [design, design[:3]], [cov, cov[:3, :3]])
    expected = np.linalg.inv(design.T @ np.linalg.solve(cov, design))
    assert_allclose(found.cov[0], expected)
    assert_allclose(found.x[0], expected @ design.T @ np.linalg.solve(cov, y))


def test_known_standard_deviations_give_weighted_means():
    y, sd = np.array([1.0, 3, 2, 6, 0, 5]), np.array([1.0, 2, 1, 1, 3, 3])
    meta = ob.hierarchical(y, sd, groups=[0, 0, 1, 1, 2, 2])
    assert_allclose([meta.estimates, meta.se**2], [[1.4, 4, 2.5], [0.8, 0.5, 4.5]])


def test_risk_ratios_of_the_bcg_trials_match_metafor():
    d = ob.datasets.load("bcg")
    found = ob.effect_sizes(
        "log_risk_ratio",
        events1=d["tpos"],
        non_events1=d["tneg"],
        events2=d["cpos"],
        total2=d["cpos"] + d["cneg"],
    )
    assert_allclose(found.estimates[:2], [-0.8893113339, -1.585388657])
    assert_allclose(found.se[:2] ** 2, [0.325584765, 0.1945811214])


TABLE = {"events1": 3, "total1": 10, "events2": 5, "total2": 20}
MEANS = {"mean1": 3, "sd1": 2, "n1": 3, "mean2": 1, "sd2": 2, "n2": 3}


@pytest.mark.parametrize(
    ("measure", "columns", "estimate", "variance"),
    [
        ("log_odds_ratio", TABLE, np.log(9 / 7), 1 / 3 + 1 / 7 + 1 / 5 + 1 / 15),
        (
            "log_odds_ratio",
            {**TABLE, "events1": 0},
            np.log(15.5 / 21 / 5.5),
            2 + 1 / 10.5 + 1 / 5.5 + 1 / 15.5,
        ),
        ("risk_difference", TABLE, 0.05, 0.021 + 0.009375),
        ("arcsine", {"events": 9, "total": 36}, np.pi / 6, 1 / 144),
        ("mean_difference", MEANS, 2, 8 / 3),
        ("hedges_g", MEANS, (2 / np.pi) ** 0.5, 2 / 3 + 1 / (6 * np.pi)),
        ("hedges_g", {**MEANS, "n1": 1e15, "n2": 1e15}, 1, 2.25e-15),
        ("fisher_z", {"r": 0.6, "n": 13}, np.log(2), 0.1),
    ],
)
def test_effect_sizes(measure, columns, estimate, variance):
    found = ob.effect_sizes(measure, **columns)
    assert_allclose([found.estimates[0], found.se[0] ** 2], [estimate, variance])
    assert bool(found.notes) == (columns.get("events1") == 0)
