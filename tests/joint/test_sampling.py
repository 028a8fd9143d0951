"""Importance sampling and NUTS: their answers, their stated errors and their refusals."""

from dataclasses import replace
from itertools import combinations

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose
from scipy import stats

import objbayes as ob
from objbayes import datasets
from objbayes.models.simulation import like
from objbayes.numerics.lattice import SIZES, normal_points
from objbayes.numerics.pivots import Fences, Walk
from objbayes.numerics.quartic import Quartic
from objbayes.numerics.transport import Transport
from objbayes.posterior import density
from objbayes.posterior.empirical import from_draws
from objbayes.posterior.importance import Sample
from objbayes.posterior.routes import marginals
from objbayes.posterior.sampled import sample_marginals
from objbayes.posterior.sampling import Sampler, sampler

P = np.linspace(0.002, 0.998, 60)


def counts(y):
    """Independent Poisson counts under Jeffreys' prior, whose rates are gamma variables."""
    model = ob.Model(
        lambda y, rate: jnp.sum(y * jnp.log(rate) - rate - gammaln(y + 1)),
        {"rate": ob.vector(ob.positive, len(y))},
        ob.vector(ob.counts, len(y)),
        information=lambda rate: jnp.diag(1 / rate),
    )
    truths = {
        "rate[0]": stats.gamma(y[0] + 0.5),
        "rate[0] + rate[1]": stats.gamma(y[0] + y[1] + 1),
        "rate[0] / (rate[0] + rate[1])": stats.beta(y[0] + 0.5, y[1] + 0.5),
    }
    return ob.fit(model, [y], prior=lambda rate: -0.5 * jnp.log(rate).sum()), truths


def endometrial(prior="jeffreys", rows=slice(None)):
    table = {name: column[rows] for name, column in datasets.load("endometrial").items()}
    return ob.fit("bernoulli", table, formula="HG ~ NV + PI + EH", prior=prior)


def regression(family, n, p, prior):
    rng = np.random.default_rng(0)
    table = {f"x{i}": rng.normal(size=n) for i in range(p - 1)}
    y = table["x0"] + table["x1"] > 0 if family == "bernoulli" else rng.normal(size=n)
    return ob.fit(family, {**table, "y": 1.0 * y}, formula="y ~ " + "+".join(table), prior=prior)


@pytest.mark.parametrize("size", SIZES)
def test_every_axis_of_a_lattice_is_evenly_spaced(size):
    points = normal_points(size, 5, 1, np.random.default_rng(0))[:, :, 0]
    assert_allclose(np.diff(np.sort(stats.norm.cdf(points))), 1 / size, rtol=1e-6)
    assert abs(np.corrcoef(points) - np.eye(5)).max() < 20 / size**0.9


@pytest.mark.parametrize("y", [[4, 0, 9, 2, 30], [0, 1, 1, 1, 0, 0, 1, 1, 0, 0, 0, 2]])
def test_skew_posteriors_are_right_to_their_stated_error(y):
    fit, truths = counts(y)
    for name, truth in truths.items():
        found = fit[name]
        assert found.method == "lattice importance sampling"
        assert abs(found.cdf(truth.ppf(P)) - P).max() < 2 * found.error < 0.01
        assert_allclose(found.pdf(truth.ppf([0.3, 0.7])), truth.pdf(truth.ppf([0.3, 0.7])), 0.05)
        assert found.mean() == pytest.approx(truth.mean(), rel=0.01)


@pytest.mark.study
def test_the_stated_error_holds_99_times_in_100():
    ratios = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        fit, truths = counts(rng.poisson(rng.choice([0.5, 3, 30]), [2, 3, 5, 8, 12][seed % 5]))
        name, truth = list(truths.items())[seed % 3]
        found = sample_marginals(fit.likelihood, fit.prior_choice, fit.quantity(name)).single()
        ratios.append(abs(found.tails(truth.ppf(P)[:, None])[0, :, 0] - P).max() / found.error[0])
    print(f"true / stated error: median {np.median(ratios):.2f}, largest {max(ratios):.2f}")
    assert np.sum(np.array(ratios) > 1) <= stats.binom.isf(1e-4, len(ratios), 0.01)


def test_endometrial_under_jeffreys():
    """The mode is Firth's estimate (Heinze and Schemper, 2002); the limits are from a long run."""
    fit = endometrial()
    assert_allclose(
        list(fit.joint.mode().values()), [3.77456, 2.92927, -0.03475, -2.60416], 0, 1e-5
    )
    for name, limits in {"NV": (1.012, 10.074), "EH": (-4.716, -1.406)}.items():
        assert fit[name].error < 1e-3
        assert_allclose(fit[name].cdf(limits), [0.025, 0.975], atol=3e-4)


def test_answers_depend_on_neither_earlier_calls_nor_row_order():
    first, second = endometrial(), endometrial(rows=slice(None, None, -1))
    first["NV * EH"], first.joint.draws(10)
    assert_allclose(first["PI"].interval(), second["PI"].interval(), rtol=1e-6)


def test_quasi_separation_is_refused_under_a_flat_prior():
    with pytest.raises(ob.ImproperPosteriorError, match="NV -> infinity"):
        endometrial("constant")["EH"]


@pytest.mark.parametrize(
    ("family", "n", "p", "prior"),
    [
        ("bernoulli", 40, 5, lambda x0: 0 * x0),
        ("bernoulli", 60, 9, lambda x0: 0 * x0),
        ("logistic", 6, 6, lambda sigma: -jnp.log(sigma)),
    ],
)
def test_divergences_along_no_axis_are_refused(family, n, p, prior):
    fit = regression(family, n, p, prior)
    failure = marginals(fit.likelihood, fit.prior_choice, fit.quantity("x2")).failures[0]
    assert isinstance(failure, ob.ImproperPosteriorError)


@pytest.mark.study
def test_complete_separation_has_an_answer_under_jeffreys():
    """With as many rows as coefficients, each fitted probability is an independent beta."""
    x = np.array([[0, 0, 0], [1, 0, 0], [1, 1e-2, 0], [0.5, 2, 0.1]])
    table = {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "y": [0, 1, 0, 1]}
    fit = ob.fit("bernoulli", table, formula="y ~ a + b + c", prior="jeffreys")
    found = fit.at(a=1, b=0, c=0)["p"]
    assert abs(found.cdf(stats.beta.ppf(P, 1.5, 0.5)) - P).max() < 2 * found.error


@pytest.mark.study
def test_separated_rows_have_the_posterior_that_their_bases_give():
    """The reference draws the predictors of each set of four rows, so it meets every ridge."""
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(12), rng.normal(size=(12, 3))])
    sign = np.sign(x[:, 1] + x[:, 2])
    table = {"a": x[:, 1], "b": x[:, 2], "c": x[:, 3], "y": sign > 0}
    found = ob.fit("bernoulli", table, formula="y ~ a + b + c")["a"]
    x, slopes, weights = x * sign[:, None], [], []
    bases = np.array(list(combinations(range(12), 4)))
    volumes, proposal = np.abs(np.linalg.det(x[bases])), stats.logistic(1, 2)
    for basis, volume in zip(bases, volumes, strict=True):
        beta = np.linalg.solve(x[basis], own := proposal.rvs((4, 20_000), rng))
        likelihood = stats.logistic.logcdf(x @ beta).sum(0)
        beta, own, likelihood = (z[..., likelihood > -25] for z in (beta, own, likelihood))
        w = stats.logistic.pdf(x @ beta)
        root = np.abs(np.linalg.det(np.linalg.qr(np.sqrt(w.T)[:, :, None] * x, mode="r")))
        weights.append(np.exp(likelihood) * volume * (w[basis] / proposal.pdf(own)).prod(0) / root)
        slopes.append(beta[1])
    slopes, weights = np.concatenate(slopes), np.concatenate(weights)
    weights /= weights.sum()
    noise = 2.5 * np.sqrt(weights @ weights)
    assert found.error < 0.005
    assert abs((slopes < found.ppf(P)[:, None]) @ weights - P).max() < found.error + noise < 0.015


def test_both_modes_of_a_posterior_are_weighed():
    model = ob.Model(
        lambda y, a: jnp.sum(
            -0.5 * (y - jnp.append(a[0] ** 2, jnp.sinh(a[1:]))) ** 2 - 0.9189385332
        ),
        {"a": ob.vector(ob.real, 5)},
        ob.vector(ob.real, 5),
        information=lambda a: jnp.eye(5),
    )
    found = ob.fit(model, [[16.0, 0, 1, 2, 3]], prior=lambda a: 0.1 * a[0])["a[0]"]
    x = np.linspace(-6, 6, 6000)
    height = np.exp(0.1 * x - 0.5 * (16 - x**2) ** 2)
    assert abs(found.cdf(0) - height[x < 0].sum() / height.sum()) < 2 * found.error < 0.02


def test_a_batch_is_sampled_member_by_member():
    fit = endometrial()
    batch = like(fit.likelihood, np.zeros(4), 3, np.random.default_rng(0))
    prior, quantity = fit["EH"].prior.density, fit.quantity("EH")
    together = marginals(batch, prior, quantity).single()
    for i, x in enumerate(together.quantile(np.full((1, 3), 0.3))[0]):
        alone = marginals(batch.subset(np.array([i])), prior, quantity).single()
        assert abs(alone.tails(np.array([[x]]))[0].item() - 0.3) < 2 * together.error[i] + 2e-3


@pytest.mark.parametrize("method", ["lattice importance sampling", "NUTS"])
def test_other_routes_take_over_when_the_smooth_map_fits_badly(method, monkeypatch):
    if method == "NUTS":
        monkeypatch.setattr(Sample, "share", 0.0)
        monkeypatch.setattr(Sampler, "_clusters", None)
    else:
        monkeypatch.setattr(Transport, "guarded", lambda self: replace(self, scale=self.scale / 3))
    fit, truths = counts([4, 0, 9, 2, 30])
    for name, truth in truths.items():
        assert fit[name].method == method
        assert abs(fit[name].cdf(truth.ppf(P)) - P).max() < 2 * fit[name].error
        assert fit[name].error < (0.02 if method == "NUTS" else 0.005)
    draws = fit.joint.draws(500)["rate"]
    assert len(np.unique(draws[:, 0])) > 490
    assert stats.kstest(draws[:, 2], stats.gamma(9.5).cdf).pvalue > 1e-6


def test_pivoting_chains_keep_their_density():
    """The fences only guide the chains, so any will do."""
    rng = np.random.default_rng(0)
    fences = Fences(rng.normal(size=(4, 3)), rng.normal(size=4), np.ones(4), rng.random(4))
    walk = Walk(lambda x: -3 * np.log1p(x * x / 5).sum(0), fences, np.zeros(3), 2000)
    for x in walk.advance(300, rng)[:, -1]:
        assert stats.kstest(x, stats.t(5).cdf).pvalue > 1e-6


@pytest.mark.parametrize("family", ["bernoulli", "weibull"])
def test_a_polynomial_stands_in_for_many_rows(family, monkeypatch):
    rng = np.random.default_rng(0)
    table = {name: rng.exponential(size=2000) for name in "abc"}
    y = np.exp(table["a"] - table["b"]) * rng.weibull(1.5, 2000)
    table["y"] = y > 1 if family == "bernoulli" else y
    quick = ob.fit(family, table, formula="y ~ a + b + c").joint
    limits = quick["a"].ppf(P)
    assert (
        0
        < sampler(quick.likelihood, quick.prior.density).density.bias.floor
        < quick["a"].error
        < 1e-3
    )
    monkeypatch.setattr(density, "_MOST_PARAMETERS", 0)
    exact = ob.fit(family, table, formula="y ~ a + b + c").joint["a"]
    assert abs(exact.cdf(limits) - P).max() < exact.error + quick["a"].error


def test_a_quartic_is_recovered_from_its_hessians():
    def function(y):
        return (
            y[0] - y @ y + 0.02 * (y[0] + 2 * y[1] - y[2]) ** 3 - 0.003 * (y[0] - y[1] + y[2]) ** 4
        )

    steps = 0.5 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    a, b = np.array([1, 2, -1]), np.array([1, -1, 1])
    hessians = [
        -2 * np.eye(3) + 0.12 * (a @ y) * np.outer(a, a) - 0.036 * (b @ y) ** 2 * np.outer(b, b)
        for y in steps
    ]
    y = np.random.default_rng(0).uniform(-1, 1, (3, 20))
    found = Quartic.from_hessians(np.eye(3)[0], np.array(hessians), 0.5)(y)
    assert_allclose(found, [function(point) for point in y.T], atol=1e-6)


def test_draws_from_chains_have_an_honest_error():
    found = from_draws(np.random.default_rng(0).exponential(size=(500, 32)), low=0)
    assert abs(found.tails(stats.expon.ppf(P)[:, None])[0, :, 0] - P).max() < 2 * found.error[0]
    assert 0.005 < found.error[0] < 0.03


def test_the_search_leaves_a_spike_that_holds_little_mass():
    """The density is at its highest where three of these seven rows are fitted exactly."""
    rng = np.random.default_rng(1)
    table = {name: rng.normal(size=7) for name in "ab"}
    table["y"] = table["a"] - 0.5 * table["b"] + rng.standard_t(4, 7)
    fit = ob.fit("student_t", table, formula="y ~ a + b")
    prior = ob.prior("student_t", "reference", of="a", design=fit).density
    assert sampler(fit.likelihood, prior).modes.basis[0].diagonal()[:3].min() > 0.01
