"""Matching terms against exact finite-sample coverage, and matching priors against formulas."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln
from scipy import special, stats

import objbayes as ob

INVERSE_GAUSSIAN = ob.family("inverse_gaussian", shape=1)
EXPONENTIAL = ob.Model(
    lambda y, mean: -jnp.log(mean) - y / mean, {"mean": ob.positive}, ob.positive
)
NORMAL = {"mu": 2.0, "sigma": 1.0}


def power(k):
    return lambda mean: k * jnp.log(mean)


# The expected terms are extrapolated from exact coverages at n = 200 to 3200.
@pytest.mark.parametrize(
    ("model", "prior", "of", "at", "t1", "t2"),
    [
        (EXPONENTIAL, "constant", "mean", {"mean": 3}, 1, -1 / 3),
        (INVERSE_GAUSSIAN, power(-1.5), "mean", {"mean": 0.4}, 0, 0.05),
        (INVERSE_GAUSSIAN, power(-0.5), "mean", {"mean": 0.4}, 0.63246, -0.15),
        ("normal", "jeffreys", "mu", NORMAL, 0, -0.5),
        ("normal", "jeffreys", "mu + sigma", NORMAL, -0.40825, -0.43519),
        ("normal", "jeffreys", "mu + sigma", {"mu": 3e6, "sigma": 1e4}, -0.40825, -0.43519),
        ("normal", "reference", "mu / sigma", NORMAL, 0, -0.02778),
        ("normal", "jeffreys", "mu / sigma", NORMAL, 0.57735, -0.40741),
    ],
)
def test_terms_of_the_coverage_expansion(model, prior, of, at, t1, t2):
    result = ob.matching(model, prior, of=of, at=at)
    assert (result.t1, result.t2) == pytest.approx((t1, t2), abs=1e-5)
    assert result.order == (t1 == 0)


def test_the_expansion_approaches_the_exact_coverage():
    n, result = 400, ob.matching("normal", "jeffreys", of="sigma", at=NORMAL)
    assert result.coverage(0.9, n) == pytest.approx(
        stats.chi2(n - 1).sf(stats.chi2(n).ppf(0.1)), abs=3e-5
    )


@pytest.mark.parametrize(
    ("criterion", "model", "prior", "of", "terms"),
    [
        ("distribution_function", EXPONENTIAL, power(-1), "mean", None),
        (
            "distribution_function",
            INVERSE_GAUSSIAN,
            "jeffreys",
            "mean",
            {"likelihood_ratio": 0.15, "e3": 1.2},
        ),
        ("likelihood_ratio", EXPONENTIAL, power(-1), "mean", None),
        ("likelihood_ratio", EXPONENTIAL, power(-2), "mean", None),
        ("likelihood_ratio", EXPONENTIAL, "constant", "mean", {"likelihood_ratio": 1}),
        ("hpd", EXPONENTIAL, power(-1), "mean", None),
        ("hpd", EXPONENTIAL, power(-2), "mean", {"hpd": -2}),
        ("local_alternatives", "normal", "reference", "mu", None),
        ("local_alternatives", INVERSE_GAUSSIAN, "jeffreys", "mean", {"s1": 0.3}),
        ("tolerance", "normal", "right_haar", "mu + sigma", None),
        ("tolerance", "normal", "jeffreys", "mu + sigma", {"t1": -0.40825}),
        ("prediction", "exponential", "jeffreys", "rate", None),
        ("prediction", "normal", "right_haar", "mu", None),
        ("prediction", "exponential", "constant", "rate", {"prediction": -0.05 * np.log(0.05)}),
        ("prediction", "normal", "jeffreys", "mu", {"prediction": 1.644854 * 0.1031356 / 2}),
    ],
)
def test_other_criteria(criterion, model, prior, of, terms):
    result = ob.matching(model, prior, of=of, at={"mean": 0.4} if of == "mean" else None)
    assert result.criteria[criterion] is (terms is None)
    for name, value in (terms or {}).items():
        assert getattr(result, name) == pytest.approx(value, abs=1e-5)


def test_a_term_that_vanishes_at_one_point_is_not_matching():
    result = ob.matching("normal", "jeffreys", of="mu / sigma", at={"mu": [0, 2], "sigma": 1})
    np.testing.assert_allclose(result.t1, [0, 3**-0.5], atol=1e-6)
    assert not ob.matching(
        "normal", "jeffreys", of="mu / sigma", at={"mu": 0, "sigma": 1}
    ).first_order


def test_one_prior_for_several_quantities():
    assert ob.matching("normal", "right_haar", of=["mu", "sigma", "mu / sigma"]).order == 2
    result = ob.matching("gamma", "reference", of=["shape", "mean", "rate"])
    assert ([each.order for each in result.values()], result.order) == ([1, 1, 0], 0)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).t1, result.t1)
    assert pickle.loads(pickle.dumps(result["rate"])).t1 == result.t1[2]


def test_designs():
    regression = ob.design({"x": np.arange(5.0)}, formula="~ x")
    assert ob.matching("normal", "reference", of="x", design=regression).order == 2
    censored = ob.matching("exponential", "jeffreys", design=ob.TypeI(1.0))
    assert (censored.first_order, censored.criteria["second_order"]) == (True, None)


def bessel_form(mu, kappa):
    ratio = special.i1e(kappa) / special.i0e(kappa)
    return kappa * (1 - ratio / kappa - ratio**2)


@pytest.mark.parametrize(
    ("family", "of", "order", "density"),
    [
        ("poisson", "rate", 1, lambda rate: rate**-0.5),
        ("weibull", "quantile(0.1)", 2, lambda shape, scale: 1 / (shape * scale)),
        ("lognormal", "mean", 1, lambda mu, sigma: np.sqrt(1 + sigma**2 / 2) / sigma**2),
        ("gamma", "mean", 2, lambda shape, rate: (shape * special.polygamma(1, shape) - 1) / rate),
        ("von_mises", "mu", 2, bessel_form),
        ("normal", "mu / sigma", 2, lambda mu, sigma: 1 / sigma),
    ],
)
def test_matching_priors_with_closed_forms(family, of, order, density):
    prior = ob.prior(family, "matching", of=of)
    names = ob.family(family).parameters
    values = {name: np.roll([0.05, 0.4, 1.0, 2.5, 30.0], 2 * i) for i, name in enumerate(names)}
    values |= {"mu": np.linspace(-2, 2, 5)} if "mu" in names else {}
    assert np.ptp(prior.logpdf(**values) - np.log(density(**values))) < 1e-3
    assert ob.matching(family, prior, of=of).order == order


def test_the_second_order_prior_of_the_behrens_fisher_problem():
    design, of = ob.design(groups={"a": 5, "b": 8}), "mu[a] - mu[b]"
    prior = ob.prior("normal", "matching", of=of, design=design)
    a, b = np.array([0.3, 1, 4, 20]), np.array([2, 0.5, 4, 9])
    found = prior.logpdf(**{"mu[a]": a, "mu[b]": 0, "sigma[a]": a, "sigma[b]": b})
    assert np.ptp(found - np.log((a**2 / 5 + b**2 / 8) / (a * b) ** 3)) < 1e-3


def test_the_second_order_correction_can_be_declined():
    prior = ob.prior("gamma", "matching", of="mean", second_order=False)
    assert ob.matching("gamma", prior, of="mean").order == 1


def test_a_solution_along_characteristics_satisfies_the_equation():
    """Two Poisson counts with means s + b and 2b, whose information is known."""

    def logpdf(y, s, b):
        means = jnp.array([s + b, 2 * b])
        return (y * jnp.log(means) - means - gammaln(y + 1)).sum()

    model = ob.Model(
        logpdf,
        {"s": ob.positive, "b": ob.positive},
        [ob.counts, ob.counts],
        information=lambda s, b: jnp.ones((2, 2)) / (s + b) + jnp.diag(jnp.array([0, 2 / b])),
    )
    prior, h = ob.prior(model, "matching", of="s"), 1e-4

    def flux(s, b):
        return (
            np.exp(prior.logpdf(s=s, b=b)) * np.array([s + 1.5 * b, -b / 2]) / np.sqrt(s + 1.5 * b)
        )

    for s, b in ((1.0, 1.0), (3.0, 0.7), (0.5, 2.0)):
        along, across = flux(s + h, b)[0] - flux(s - h, b)[0], flux(s, b + h)[1] - flux(s, b - h)[1]
        assert along == pytest.approx(-across, rel=1e-3)


def test_a_solution_along_characteristics_gives_a_posterior_in_any_units():
    y = 5e3 * np.random.default_rng(0).weibull(1.5, 12)
    prior = ob.prior("weibull", "matching", of="mean", at={"shape": 1.5, "scale": 5e3})
    assert abs(ob.matching("weibull", prior, of="mean", at={"shape": 2, "scale": 4e3}).t1) < 1e-4
    found = ob.fit("weibull", y, prior=prior)["mean"].interval()
    assert found == pytest.approx(ob.fit("weibull", y)["mean"].interval(), rel=0.2)


def test_the_data_place_a_solution_along_characteristics():
    y = np.random.default_rng(0).weibull(1.5, 12)
    fits = [ob.fit("weibull", unit * y, prior="matching")["mean"] for unit in (1, 1e4)]
    assert 1e4 * np.array(fits[0].interval()) == pytest.approx(fits[1].interval(), rel=1e-4)
    at = ob.fit("weibull", 1e4 * y).mle
    assert abs(ob.matching("weibull", fits[1].prior, of="mean", at=at).t1) < 1e-4
    assert abs(ob.matching("weibull", "reference", of="mean", at=at).t1) > 1e-2


def test_the_default_point_suits_the_units_of_the_quantity():
    assert ob.matching("weibull", "right_haar", of="sf(5000)").order == 2


def test_refusals():
    with pytest.raises(ob.ObjbayesError, match="not regular"):
        ob.matching("uniform", "constant", at={"theta": 1})
    with pytest.raises(ob.NoPriorError):
        ob.prior("uniform", "matching")
    with pytest.raises(ob.ModelError, match="depends on the data"):
        ob.matching("normal", "strong_matching")
    with pytest.raises(ob.ModelError, match="sigma = -1"):
        ob.matching("normal", at={"mu": 0, "sigma": -1})
