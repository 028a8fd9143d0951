"""Supports that move (Examples 0.1, 0.2, 0.10 and 0.17 of the chapter) and truncated priors."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats as jax_stats
from scipy import integrate, special, stats

import objbayes as ob
from objbayes.priors.jumps import between_ends, log_prior_of_jumps

THETA = np.array([0.05, 0.4, 1.3, 6.0, 90.0])
UNIFORMS = [
    ob.family("uniform"),
    ob.Model(lambda y, theta: -jnp.log(theta), {"theta": ob.positive}, lambda theta: (0, theta)),
    ob.Model(lambda y, theta: jax_stats.uniform.logpdf(y, 0, theta), {"theta": ob.positive}),
]
TWO_POINTS = ob.Model(
    lambda y, theta: jnp.log(0.5), {"theta": ob.real}, lambda theta: ob.points(theta - 1, theta + 1)
)


def assert_proportional(found, expected, tolerance=1e-6):
    assert np.ptp(found - expected) < tolerance


def assert_cdf(marginal, exact):
    p = np.array([0.001, 0.025, 0.3, 0.5, 0.9, 0.999])
    assert np.abs(exact(marginal.ppf(p)) - p).max() < max(3 * marginal.error, 1e-6) < 1e-3


@pytest.mark.parametrize("model", UNIFORMS)
@pytest.mark.parametrize("rule", ["jeffreys", "independence_jeffreys"])
def test_example_10_there_is_no_jeffreys_prior(model, rule):
    with pytest.raises(ob.NoPriorError, match="reference"):
        ob.prior(model, rule)


@pytest.mark.parametrize("model", UNIFORMS)
@pytest.mark.parametrize("n", [1, 7, 5000])
def test_example_17_the_posterior_is_pareto(model, n):
    assert_proportional(ob.prior(model).logpdf(theta=THETA), -np.log(THETA))
    y = np.random.default_rng(n).uniform(0, 3e4, n)
    theta = ob.fit(model, y)["theta"]
    assert theta.prior.rule == "reference"
    assert_cdf(theta, stats.pareto(n, scale=y.max()).cdf)
    np.testing.assert_allclose(
        theta.interval(kind="hpd"), y.max() * 0.05 ** (-np.arange(2) / n), 1e-4
    )


def test_two_ends_that_move_together():
    model = ob.Model(
        lambda y, t: -jnp.log(t * t - t), {"t": ob.between(1, np.inf)}, lambda t: (t, t * t)
    )
    t = 1 + THETA
    exact = np.log((2 * t - 1) / (t * (t - 1))) + special.digamma(2 * t / (2 * t - 1))
    assert_proportional(ob.prior(model).logpdf(t=t), exact)
    y = np.random.default_rng(0).uniform(7, 49, 2000)
    low, high = ob.fit(model, y)["t"].ppf([1e-7, 1 - 1e-7])
    np.testing.assert_allclose([low, high], [y.max() ** 0.5, y.min()], rtol=1e-6)


def test_proposition_1_by_simulation_for_a_sloping_density():
    """The density is 2y / (2t + 1) on (t, t + 1), so a posterior needs only the extremes."""
    model = ob.Model(
        lambda y, t: jnp.log(2 * y / (2 * t + 1)), {"t": ob.positive}, lambda t: (t, t + 1)
    )
    t, k, count = np.array([0.05, 0.5, 3.0])[:, None], 10**7, 400_000
    first, last = np.random.default_rng().exponential(size=(2, count)) / k
    above = np.sqrt(t * t + (2 * t + 1) * first) - t
    below = np.sqrt((t + 1) ** 2 - (2 * t + 1) * last) - (t + 1)
    ends = [(1 + 2 * step / (2 * t + 1)) ** (1.0 - k) for step in (below, above)]
    log_posterior = -np.log((ends[0] - ends[1]) * (2 * t + 1))
    gaps = log_posterior - ob.prior(model).logpdf(t=t)
    gaps = gaps[1:] - gaps[0]
    assert (np.abs(gaps.mean(1)) < 5.5 * gaps.std(1) / count**0.5 + 1e-4).all()


def test_an_edge_at_which_the_density_vanishes():
    # Near t the density is sqrt(y - t) / (1 + t) ** 1.5, times a constant.
    model = ob.Model(
        lambda y, t: jax_stats.gamma.logpdf(y, 1.5, t, 1 + t),
        {"t": ob.positive},
        lambda t: (t, np.inf),
    )
    assert_proportional(ob.prior(model).logpdf(t=THETA), -np.log1p(THETA))


def test_an_unknown_truncation_point_has_the_hazard_as_its_prior():

    model = ob.Model(
        lambda y, cut: jax_stats.norm.logpdf(y) - jax_stats.norm.logsf(cut),
        {"cut": ob.real},
        lambda cut: (cut, np.inf),
    )
    cut = np.array([-3.0, -0.5, 0.7, 4.0])
    assert_proportional(
        ob.prior(model).logpdf(cut=cut), stats.norm.logpdf(cut) - stats.norm.logsf(cut)
    )


@pytest.mark.parametrize("of", ["mu", "sigma", "mean", "quantile(0.1)"])
def test_shifted_exponential_prior(of):
    prior = ob.prior("shifted_exponential", of=of)
    assert_proportional(prior.logpdf(mu=THETA[::-1], sigma=THETA), -np.log(THETA))


@pytest.mark.parametrize("n", [2, 12, 3000])
def test_shifted_exponential_and_pareto_have_exact_pivots(n):
    y = 3 + np.random.default_rng(n).exponential(2, n)
    total = (y - y.min()).sum()

    def start(x):
        return stats.f.sf(n * (n - 1) * (y.min() - x) / total, 2, 2 * n - 2)

    fit = ob.fit("shifted_exponential", y)
    assert_cdf(fit["mu"], start)
    assert_cdf(fit["sigma"], lambda s: stats.chi2.sf(2 * total / s, 2 * n - 2))
    fit = ob.fit("pareto", np.exp(y))
    assert_cdf(fit["shape"], lambda a: stats.chi2.cdf(2 * total * a, 2 * n - 2))
    if n > 2:
        assert_cdf(fit["scale"], lambda x: start(np.log(x)))


@pytest.mark.parametrize("n", [2, 400])
def test_a_uniform_with_two_unknown_ends(n):
    model = ob.Model(
        lambda y, h: -jnp.log(2 * h), {"m": ob.real, "h": ob.positive}, lambda m, h: (m - h, m + h)
    )
    y = np.random.default_rng(n).uniform(100, 104, n)
    assert_cdf(ob.fit(model, y)["h"], lambda h: stats.beta.sf(np.ptp(y) / (2 * h), n - 1, 2))


def test_triangular():
    mode = THETA / (1 + THETA)
    assert_proportional(ob.prior("triangular").logpdf(mode=mode), -0.5 * np.log(mode * (1 - mode)))
    y = np.array([0.12, 0.31, 0.33, 0.6, 0.85])

    def mass(x):
        def density(angle):
            return stats.triang.pdf(y, np.sin(angle) ** 2).prod()

        kinks = np.arcsin(y[y < x] ** 0.5)
        return integrate.quad(density, 0, np.arcsin(x**0.5), points=kinks)[0]

    assert_cdf(ob.fit("triangular", y)["mode"], lambda x: np.array([*map(mass, x)]) / mass(1.0))


def test_the_equation_for_jumps_agrees_with_the_closed_form_for_ends():
    rates = np.array([[1.0, 0.0], [1.0, -1.0], [0.3, -2.0], [4.0, 1.0], [-5.0, 4.9]])
    solved = log_prior_of_jumps(rates.clip(0), (-rates).clip(0))
    np.testing.assert_allclose(solved, np.log(between_ends(rates)) + np.euler_gamma - 1, atol=1e-6)


def test_a_jump_inside_the_support_against_simulation():
    """The hazard is 1 until t and 1 + 4t after it, so the ratio of the heights varies."""

    def logpdf(y, t):
        return jnp.where(y < t, -y, jnp.log1p(4 * t) - t - (1 + 4 * t) * (y - t))

    prior = ob.prior(ob.Model(logpdf, {"t": ob.positive}, ob.positive))
    t, count = np.array([0.5, 1.0, 6.0]), 10_000
    waits = np.random.default_rng().exponential(size=(2, 150, count, 1))
    heights, total = np.exp(-t) * np.array([1 + 4 * t, t**0]), 0
    for (met, left), wait in zip((heights, heights[::-1]), waits, strict=True):
        rise = (met - left) * wait / met  # of the log likelihood, between two observations
        start = np.cumsum(rise + np.log(left / met), axis=0) - rise - np.log(left / met)
        total += (np.exp(start) * np.expm1(rise)).sum(0) / (met - left)
    gaps = np.diff(np.log(total) + prior.logpdf(t=t))
    assert (np.abs(gaps.mean(0)) < 5.5 * gaps.std(0) / count**0.5).all()


def test_an_unknown_limit_is_refused():
    def logpdf(y, t, height):
        return jnp.where(y < t, jnp.log1p(height), 0.0) - jnp.log1p(height * t)

    with pytest.raises(ob.NoPriorError, match="jumps"):
        ob.prior(ob.Model(logpdf, {"t": ob.unit, "height": ob.positive}, ob.unit))


def test_example_2_conditions_on_the_evidence():
    certain = ob.fit(TWO_POINTS, [4.3, 6.3])["theta"]
    assert certain.interval(0.99) == pytest.approx((5.3, 5.3))
    assert certain.pdf(5.3) == pytest.approx(1)
    even = ob.fit(TWO_POINTS, [4.3, 4.3])["theta"]
    np.testing.assert_allclose(even.pdf([3.3, 4.3, 5.3]), [0.5, 0, 0.5])
    np.testing.assert_allclose([even.mean(), even.sd(), even.cdf(3.3)], [4.3, 1, 0.5])
    assert even.mode() in (pytest.approx(3.3), pytest.approx(5.3))
    with pytest.raises(ob.DataError, match="every observation"):
        ob.fit(TWO_POINTS, [4.3, 5.0])["theta"]


def test_points_that_scale_are_weighed_by_their_probabilities():
    model = ob.Model(
        lambda y, t: jnp.log(jnp.where(y < 1.5 * t, 0.2, 0.8)),
        {"t": ob.positive},
        lambda t: ob.points(t, 2 * t),
    )
    np.testing.assert_allclose(ob.fit(model, [6.0])["t"].pdf([3, 6]), [0.8, 0.2])


@pytest.mark.parametrize(("low", "high"), [(-0.1, 5.0), (1.0, 2.0), (30.0, 31.0)])
def test_a_truncated_prior(low, high):
    y = np.random.default_rng(1).normal(size=30)

    def prior(mu, sigma):
        return jnp.where((mu > low) & (mu < high), -jnp.log(sigma), -jnp.inf)

    sf = stats.t(len(y) - 1, y.mean(), stats.sem(y)).sf
    mu = ob.fit("normal", y, prior=prior)["mu"]
    assert_cdf(mu, lambda x: (sf(low) - sf(x)) / (sf(low) - sf(high)))
