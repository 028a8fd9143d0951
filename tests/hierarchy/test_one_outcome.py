"""Quadrature for one outcome, against published and independently computed values."""

import math
import pickle

import numpy as np
import pytest
from hierarchy import exact
from numpy.testing import assert_allclose
from scipy import integrate, stats

import objbayes as ob

Y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
SE = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
X = np.array([1.5, 0.5, -1, 0.3, -1.2, -0.6, 1.1, -0.6])
W = np.array([3.0, 1, 4, 1, 5, 9, 2, 6])
P = [0.025, 0.5, 0.975]


@pytest.mark.parametrize(
    ("name", "mean", "sd", "quantiles"),
    [
        ("tau", 6.57548335, None, [0.242696121, 5.23851472, 20.7524561]),
        ("mu", 7.93237502, 5.17839478, [-2.09022038, 7.89170025, 18.2181431]),
        ("theta[0]", 11.4002609, 8.34141624, [-2.1050164, 10.2407203, 31.6234219]),
    ],
)
def test_eight_schools_matches_a_fine_grid(name, mean, sd, quantiles):
    found = ob.hierarchical(Y, SE)[name]
    assert_allclose(found.ppf(P), quantiles, rtol=2e-6)
    assert_allclose([found.mean(), found.sd()], [mean, sd or found.sd()], rtol=1e-6)
    assert np.abs(found.cdf(quantiles) - P).max() < found.error < 1e-6


def test_eight_schools_matches_bayesmeta():
    data = ob.datasets.load("eight_schools")
    meta = ob.hierarchical(data["estimate"], data["se"])
    assert_allclose([meta["tau"].mean(), meta["tau"].median()], [6.585992, 5.2277], atol=1e-4)
    assert_allclose(meta["mu"].mean(), 8.092, atol=1e-3)
    for prior, expected in [
        ("jeffreys", [1.3211, 7.2169, 21.1149]),
        ("reference", [1.3211, 7.2169, 21.1149]),
        ("berger_deely", [1.3738, 7.4530, 21.5635]),
    ]:
        assert_allclose(ob.hierarchical(Y, SE, prior=prior)["tau"].ppf(P), expected, atol=1e-4)


def variance_components(**options):
    return ob.hierarchical(np.arange(5) / 2**0.5, 1.0, **options)  # m = 5 and s² = 5


def test_variance_components_example():
    v = variance_components()["V"]
    assert_allclose(v.ppf(P), [0.00213961641, 0.821944371, 17.9401252], rtol=1e-5)
    assert_allclose(v.mean(), 3.23725008, rtol=1e-5)
    assert v.sd() == np.inf


@pytest.mark.parametrize(
    ("eps", "quantiles", "small"),
    [
        (1e-2, [0.00734322404, 0.199236073, 5.26726209], 0.0444546279),
        (1e-3, [0.00090627128, 0.0696836617, 4.2204319], 0.246402784),
        (1e-6, [1.38523184e-06, 0.00231782042, 2.6387986], 0.602150202),
        (1e-12, [2.5061455e-12, 2.32155495e-06, 1.47549769], 0.797326557),
    ],
)
def test_vague_inverse_gamma_priors(eps, quantiles, small):
    v = variance_components(prior=lambda V: -(1 + eps) * np.log(V) - eps / V)["V"]
    assert_allclose([*v.ppf(P), v.cdf(0.01)], [*quantiles, small], rtol=1e-5)


def test_a_prior_may_use_math_numpy_or_jax_and_either_scale():
    import jax.numpy as jnp

    priors = [
        lambda tau: -math.log1p(tau * tau / 25),
        lambda tau: -jnp.log1p(tau**2 / 25),
        lambda V: -np.log1p(V / 25) - np.log(V) / 2,
    ]
    first, *others = (ob.hierarchical(Y, SE, prior=p)["tau"].ppf(P) for p in priors)
    assert_allclose(others, [first, first], rtol=1e-6)


def test_a_bounded_prior_truncates_the_posterior():
    whole = ob.hierarchical(Y, SE)["tau"]
    cut = ob.hierarchical(Y, SE, prior=lambda tau: 0.0 if tau < 6 else -np.inf)["tau"]
    assert_allclose(cut.cdf([1, 5]), whole.cdf([1, 5]) / whole.cdf(6), atol=cut.error + 1e-6)


def test_equal_variances_give_students_t_under_the_reference_prior():
    y = 1e4 * Y  # so far apart that V cannot be near its bound at zero
    found = ob.hierarchical(y, 1.0, prior="reference")["mu"]
    exact = stats.t(7, y.mean(), stats.sem(y))
    p = [1e-6, 0.025, 0.6, 0.999]
    assert_allclose(exact.cdf(found.ppf(p)), p, atol=found.error)
    assert_allclose([found.sd(), found.pdf(0.0)], [exact.std(), exact.pdf(0)], rtol=1e-5)


@pytest.mark.parametrize(
    ("scale", "shift", "expected"),
    [
        (1, 0, [6.44, 7.06, 4.16, 18.66]),
        (1000, 0, [6.30, 6.90, 4.19, 18.38]),
        (1e-3, 0, [7.86, 8.79, 4.19, 21.98]),
        (1, 100, [7.64, 8.77, 4.18, 21.79]),
    ],
)
def test_the_published_prior_depends_on_units_as_a_fine_grid_says(scale, shift, expected):
    meta = ob.hierarchical(scale * Y + shift, scale * SE, covariates=7 * X, prior="bss")
    slope = meta["x"].mean() * 7 * X.std(ddof=1)
    found = [
        meta["mu"].mean() - shift,
        slope,
        meta["tau"].median(),
        meta["theta[0]"].mean() - shift,
    ]
    assert_allclose(np.array(found) / scale, expected, atol=0.006)


@pytest.mark.parametrize("rescale", ["sd", "max"])
def test_the_default_prior_on_two_slopes_matches_a_grid(rescale):
    columns = np.array([X - X.mean(), W - W.mean()])
    size = columns.std(1, ddof=1) if rescale == "sd" else np.abs(columns).max(1)
    unit = np.median(SE)
    axis = np.linspace(-4.2, 4.2, 90)
    a, b, u = np.meshgrid(np.sinh(axis), np.sinh(axis), np.arange(-13, 4, 0.3), indexing="ij")
    residual = Y / unit - a[..., None] * columns[0] / size[0] - b[..., None] * columns[1] / size[1]
    w = 1 / ((SE / unit) ** 2 + np.exp(2 * u)[..., None])
    squares = (w * residual**2).sum(-1) - (w * residual).sum(-1) ** 2 / w.sum(-1)
    log = u + (np.log(w).sum(-1) - np.log(w.sum(-1)) - squares - np.log1p(a * a + b * b)) / 2
    weight = np.exp(log) * np.sqrt((1 + a * a) * (1 + b * b))
    meta = ob.hierarchical(Y, SE, covariates={"x": X, "w": W}, rescale=rescale)
    expected = [np.average(x, weights=weight) * unit for x in (a / size[0], b / size[1], np.exp(u))]
    assert_allclose([meta[q].mean() for q in ("x", "w", "tau")], expected, rtol=2e-5)


def test_default_answers_follow_units_origin_and_not_row_order():
    plain = ob.hierarchical(Y, SE, covariates={"x": X, "w": W})
    order = [0, 7, 3, 5, 1, 2, 6, 4]
    covariates = {"x": (1e-5 * X + 3)[order], "w": (1e7 - 40 * W)[order]}
    moved = ob.hierarchical((1e6 * Y - 1e11)[order], 1e6 * SE[order], covariates=covariates)
    assert_allclose(moved["tau"].ppf(P), 1e6 * plain["tau"].ppf(P), rtol=1e-6)
    assert_allclose(moved["x"].ppf(P), 1e11 * plain["x"].ppf(P), rtol=1e-6)
    assert_allclose(moved["theta[0]"].ppf(P) + 1e11, 1e6 * plain["theta[0]"].ppf(P), rtol=1e-6)
    new = moved.predict(x=3 + 1e-5, w=1e7 - 80).ppf(P) + 1e11
    assert_allclose(new, 1e6 * plain.predict(x=1, w=2).ppf(P), rtol=1e-5)


def test_exact_marginals_agree_with_joint_draws():
    meta = ob.hierarchical(Y, SE, covariates={"x": X, "kind": list("abcabcab")})
    names = ["kind[b]", "tau", "I2", "shrinkage[3]", "theta[0] - theta[2]", "exp(mu + 2 * x)"]
    for name, draws in meta.draws(20_000, names).items():
        assert meta[name].method == "quadrature"
        assert_allclose(
            np.mean(draws[:, None] < meta[name].ppf([0.1, 0.5, 0.9]), 0),
            [0.1, 0.5, 0.9],
            atol=0.019,
        )
    ratio = meta["theta[0] / tau"]
    draws = meta.draws(20_000, "theta[0] / tau", rng=1)["theta[0] / tau"]
    assert abs((draws < ratio.median()).mean() - 0.5) < 0.02 + ratio.error


def test_the_table_of_units_repeats_the_marginals():
    meta = ob.hierarchical(Y, SE, labels=list("ABCDEFGH"))
    table = meta.units(0.9)
    assert_allclose([table["low"][2], table["high"][2]], meta["theta[C]"].interval(0.9))
    assert_allclose(table["mean"][2], meta["theta[2]"].mean())
    assert_allclose(table["shrinkage"][2], meta["shrinkage[2]"].mean(), rtol=1e-6)


def test_a_new_unit_adds_the_variance_between_units():
    meta = ob.hierarchical(Y, SE)
    assert_allclose(meta.predict().sd() ** 2, meta["mu"].sd() ** 2 + meta["V"].mean(), rtol=1e-5)


def test_moments_exist_only_with_enough_units():
    three, four, five = (ob.hierarchical(Y[:m], SE[:m]) for m in (3, 4, 5))
    assert three["tau"].mean() == four["V"].mean() == four["mu"].sd() == np.inf
    assert np.isnan(three["mu"].mean())
    assert five["exp(mu)"].mean() == np.inf
    assert np.isfinite([three["theta[0]"].sd(), four["tau"].mean(), five["mu"].sd()]).all()


def test_a_heavy_tail_is_followed():
    def density(u, x=None):
        w = 1 / (SE[:3] ** 2 + np.exp(2 * u))
        mean = w @ Y[:3] / w.sum()
        value = np.sqrt(w.prod() / w.sum()) * np.exp(u - w @ (Y[:3] - mean) ** 2 / 2)
        return value if x is None else value * stats.norm.cdf((x - mean) * w.sum() ** 0.5)

    mu = ob.hierarchical(Y[:3], SE[:3])["mu"]
    total = integrate.quad(density, -25, 35, epsabs=0, limit=200)[0]
    for p in (1e-4, 0.025, 0.7):
        below = integrate.quad(density, -25, 35, args=(mu.ppf(p),), epsabs=0, limit=200)[0]
        assert abs(below / total - p) < mu.error


def test_many_units():
    rng = np.random.default_rng()
    m, x = 100_000, rng.normal(size=100_000)
    se = rng.uniform(0.5, 2, m)
    meta = ob.hierarchical(3 + 2 * x + np.hypot(se, 0.7) * rng.normal(size=m), se, covariates=x)
    for name, truth in [("mu", 3), ("x", 2), ("tau", 0.7)]:
        assert 1e-7 < meta[name].cdf(truth) < 1 - 1e-7
        assert meta[name].error < 1e-5


def test_many_distinct_variances_match_dense_quadrature():
    rng = np.random.default_rng()
    se, x = np.exp(rng.uniform(-2, 1, 150)), rng.normal(size=(150, 1))
    y = x[:, 0] + np.hypot(se, 0.3) * rng.normal(size=150)
    meta = ob.hierarchical(y, se, covariates=x, prior="reference")
    taus, slopes = meta["tau"].ppf(P), meta["x0"].ppf(P)
    truth = exact.OneOutcome(y, se, x, "reference", taus)
    assert_allclose([truth.tau(taus), truth.coefficient(1, slopes)], [P, P], atol=meta["tau"].error)


def test_i2_when_one_unit_has_nearly_all_the_weight():
    meta = ob.hierarchical([1.0, 5, 9], [1e-9, 2, 2])  # the typical variance tends to 2
    v = meta["V"].median()
    assert_allclose(meta["I2"].median(), v / (v + 2), rtol=1e-5)


def test_any_name_can_be_used_in_arithmetic():
    meta = ob.hierarchical(Y, SE, covariates={"body mass": X, "theta_0": W})
    expected = meta["theta[0]"].mean() + meta["theta_0"].mean() + 2 * meta["body mass"].mean()
    assert_allclose(meta["theta[0] + theta_0 + 2 * `body mass`"].mean(), expected)


def test_draws_come_in_blocks_when_there_are_many_coefficients():
    rng = np.random.default_rng()
    x = rng.normal(size=(60, 30))
    meta = ob.hierarchical(rng.normal(size=60), 0.5, covariates=x, prior="constant")
    draws = meta.draws(8000, ["x29", "theta[3]"], rng=rng)
    for name, values in draws.items():
        assert len(np.unique(values)) == 8000
        assert stats.kstest(values, meta[name].cdf).pvalue > 1e-6


def test_results_can_be_pickled():
    meta = ob.hierarchical(Y, SE).with_prior("jeffreys")
    assert pickle.loads(pickle.dumps(meta["tau"])).median() == meta["tau"].median()
