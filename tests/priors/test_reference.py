"""Ordered groups, compact sets, and the multinomial of Example 0.18."""

import jax.numpy as jnp
import numpy as np
import pytest
from priors import catalogue_models as m
from priors.catalogue import between_variance, discrepancy, gamma_reference
from scipy import stats

import objbayes as ob

CELLS = np.repeat([0, 1, 2, 3], [2, 0, 5, 1])


@pytest.mark.parametrize("order", [["p[0]", ("p[1]", "p[2]")], ["p[0]", "p[1]", "p[2]"]])
def test_example_18_both_orders_give_one_marginal(order):
    prior = ob.prior(m.multinomial, "reference", order=order)
    cell = ob.fit(m.multinomial, CELLS, prior=prior)["p[0]"]
    x = np.array([0.05, 0.25, 0.6])
    assert cell.cdf(x) == pytest.approx(stats.beta(2.5, 6.5).cdf(x), abs=1e-5)


@pytest.mark.parametrize("cell", range(3))
def test_every_cell_has_its_own_beta_posterior(cell):
    counts = [2, 0, 5]
    posterior = ob.fit("categorical", np.repeat(range(3), counts))[f"p[{cell}]"]
    exact = stats.beta(counts[cell] + 0.5, 7.5 - counts[cell])
    assert posterior.prior.rule == "reference"
    assert posterior.cdf(exact.ppf([0.1, 0.5, 0.9])) == pytest.approx([0.1, 0.5, 0.9], abs=1e-4)


def test_one_group_is_the_jeffreys_prior():
    prior = ob.prior(m.multinomial, "reference", order=["p"])
    assert discrepancy(prior, lambda p: p.prod() ** -0.5) < 1e-6


def test_the_order_of_the_nuisance_parameters_is_honoured():
    prior = ob.prior("bivariate_normal", "reference", order=["rho", ("sigma1", "sigma2")])

    def known(sigma1, sigma2, rho, **_):
        return 1 / (sigma1 * sigma2 * (1 - rho**2))

    assert discrepancy(prior, known) < 1e-6


def test_the_gamma_mean_uses_the_nuisance_that_has_no_units():
    prior = ob.prior("gamma", "reference", of="mean")

    def known(shape, rate):
        return gamma_reference(shape, shape / rate) * shape / rate**2

    assert discrepancy(prior, known) < 1e-6


def test_sets_whose_upper_end_recedes_slowly():
    prior = ob.prior(m.random_effects, of="tau2", sets=lambda size: {"sigma2": (size**-2, size)})
    assert discrepancy(prior, between_variance(0.5)) < 1e-4


def test_a_limit_holds_in_any_units():
    prior = ob.prior(m.random_effects, of="tau2")
    known = between_variance(1)
    ratios = [
        prior.logpdf(sigma2=s, tau2=t, mu=0) - np.log(known(s, t, 0))
        for s, t in [(1, 2), (1e12, 3e12), (2e-12, 1e-12)]
    ]
    assert np.ptp(ratios) < 1e-3


def test_squares_can_be_chosen():
    squares = ob.prior(
        m.positive_means, of="mu1 * mu2", sets=lambda size: {"mu1": (0, size), "mu2": (0, size)}
    )
    assert discrepancy(squares, lambda mu1, mu2: np.hypot(mu1, mu2)) < 1e-4


def test_signal_over_background_against_direct_integration():
    signal = ob.fit(ob.family("signal_background", ratio=2), [[9, 4]])["signal"]
    s, b = np.meshgrid((np.arange(2000) + 0.5) / 50, (np.arange(400) + 0.5) / 25)
    weight = (s + b) ** 9 * b**4 * np.exp(-s - 3 * b) * np.sqrt(1 / (s + b) + 2 / b)
    assert signal.cdf(6.0) == pytest.approx(weight[s < 6].sum() / weight.sum(), abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": "mu"}, "Give a list"),
        ({"order": ["mu", ()]}, "empty group"),
        ({"order": ["mu", "sigma", "mu"]}, "more than the 2"),
        ({"order": ["mu", "2 * mu"]}, "no choice of nuisance"),
        ({"sets": {"sigma": (1, 2)}}, "function of a size"),
        ({"sets": lambda size: {"sigma": (1, size)}}, "do not grow"),
        ({"sets": lambda size: {"tau": (1, size)}}, "Unknown"),
        ({"of": "mu * sigma"}, "out of reach"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(ob.ModelError, match=message):
        ob.prior("normal", "reference", **options)


@pytest.mark.parametrize(
    "options", [{"covariates": ["x"]}, {"information": lambda mu: jnp.ones((1, 1))}]
)
def test_a_missing_constant_is_caught_with_covariates_or_information(options):
    model = ob.Model(
        lambda y, mu, x=0.0: -((y - mu * (1 + x)) ** 2) / 2, {"mu": ob.real}, **options
    )
    design = {"design": ob.design({"x": [0.0, 1.0]})} if "covariates" in options else {}
    with pytest.raises(ob.ModelError, match=r"integrates to 2\.5"):
        ob.prior(model, "jeffreys", **design)


@pytest.mark.parametrize(
    ("model", "at", "mean", "covariance"),
    [
        (m.random_effects, {"sigma2": 1, "mu": 2, "tau2": 3}, [2] * 3, 3 + np.eye(3)),
        (m.signal, {"s": 3, "b": 1}, [4, 2], np.diag([4, 2])),
    ],
)
def test_vector_observations_are_simulated_exactly(model, at, mean, covariance):
    count = 20_000
    z = model.law.simulate(model.space.point(at)[:, None], count, np.random.default_rng())[..., 0]
    assert z.mean(1) == pytest.approx(mean, abs=6 * np.sqrt(4 / count))
    assert np.cov(z) == pytest.approx(covariance, abs=6 * np.sqrt(36 / count))


def test_every_function_of_one_parameter_has_the_jeffreys_prior():
    def truncated(y, lam):
        return m.poisson_term(y, lam) - jnp.log(-jnp.expm1(-lam))

    prior = ob.prior(ob.Model(truncated, {"lam": ob.positive}, ob.integers(1, np.inf)), of="mean")

    def known(lam):
        seen = -np.expm1(-lam)
        return np.sqrt((1 - lam * np.exp(-lam) / seen) / (lam * seen))

    assert discrepancy(prior, known) < 1e-6


def test_sets_that_change_between_calls_are_read_again():
    model = ob.family("normal")
    bounded = {"sigma"}

    def sets(size):
        return dict.fromkeys(bounded, (1 / size, size))

    ob.prior(model, sets=sets)
    bounded.clear()
    with pytest.raises(ob.ModelError, match="bound nothing"):
        ob.prior(model, sets=sets)
