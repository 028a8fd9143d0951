"""What "auto" does where the reference prior does not serve."""

import jax.numpy as jnp
import numpy as np
import pytest
from priors import catalogue_models as m
from priors.catalogue import trigamma
from scipy import stats

import objbayes as ob

ROUNDED = np.round(stats.t(4, 10, 2).ppf((np.arange(40) + 0.5) / 40))


def sea_levels():
    return list(ob.datasets.load("portpirie").values())[-1]


def midpoints(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def test_the_hundred_year_sea_level_against_a_grid():
    y = sea_levels()
    level = ob.fit("gev", y)["return_level(100)"]
    assert level.prior.rule == "normal_xi"
    assert "faster than any power of xi" in level.prior.notes[0]
    z, sigma, xi = np.meshgrid(
        midpoints(4.2, 8.2, 200), midpoints(0.12, 0.34, 22), midpoints(-0.5, 0.6, 110), sparse=True
    )
    mu, log = z - sigma * ((-np.log(0.99)) ** -xi - 1) / xi, -np.log(sigma) - 2 * xi**2
    for value, count in zip(*np.unique(y, return_counts=True), strict=True):
        s = np.log(np.maximum(1 + xi * (value - mu) / sigma, 1e-300)) / xi
        log = log - count * (np.log(sigma) + (1 + xi) * s + np.exp(np.minimum(-s, 50)))
    weight = np.exp(log - log.max()).sum((0, 2))
    assert level.cdf(5.0) == pytest.approx(weight[:40].sum() / weight.sum(), abs=1e-3)


def test_named_rules_that_explode_in_xi_are_refused():
    with pytest.raises(ob.ImproperPosteriorError):
        ob.fit("gev", sea_levels(), prior="jeffreys")["mu"]


def test_a_bare_gev_has_a_default_too():
    def logpdf(y, mu, sigma, xi):
        t = (1 + xi * (y - mu) / sigma) ** (-1 / xi)
        return (xi + 1) * jnp.log(t) - t - jnp.log(sigma)

    model = ob.Model(logpdf, ob.family("gev").parameters, ob.family("gev").support)
    bare = ob.fit(model, sea_levels())["mu"]
    assert bare.prior.rule == "proper_shapes"
    assert bare.interval() == pytest.approx(ob.fit("gev", sea_levels())["mu"].interval(), abs=0.005)


def test_the_beta_shape_takes_an_iterated_limit():
    y = np.array([0.12, 0.25, 0.31, 0.44, 0.18, 0.52, 0.27, 0.36])
    shape = ob.fit(m.beta, y)["a"]
    assert shape.prior.rule == "iterated_reference"
    assert "no limit" in shape.prior.notes[0]
    a, b = np.exp(np.meshgrid(midpoints(-3, 5, 200), midpoints(-3, 6, 200)))
    prior = np.sqrt((trigamma(a) - 1 / a) * (trigamma(b) - trigamma(a + b)) / a)
    weight = a * b * prior * stats.beta.pdf(y[:, None, None], a, b).prod(0)
    assert shape.cdf(np.e) == pytest.approx(weight[a < np.e].sum() / weight.sum(), abs=5e-4)


@pytest.mark.parametrize("y", [[4, 5, 5, 6, 5, 4, 6, 5, 3, 7], [0, 0, 1, 1, 2, 3, 5, 8, 13, 21]])
def test_counts_of_any_dispersion_have_a_default(y):
    fit = ob.fit("negative_binomial", y)
    low, high = fit["mean"].interval()
    assert low < np.mean(y) < high < 5 * np.mean(y)
    assert (fit["size"].median() > 5) == (np.var(y) < np.mean(y))


@pytest.mark.parametrize("model", ["student_t", m.student], ids=["family", "bare"])
def test_ties_lead_to_the_resolution_prior_in_any_units(model):
    first, second = (ob.fit(model, y)["mu"] for y in (ROUNDED, 1000 * ROUNDED - 5))
    assert first.prior.rule == "resolution"
    assert "sigma -> 0 with mu at the observed value" in first.prior.notes[0]
    assert first.median() == pytest.approx(10, abs=1e-3)  # the data are symmetric
    assert second.cdf(1000 * 10.4 - 5) == pytest.approx(first.cdf(10.4), abs=1e-4)


def test_an_inverse_gaussian_quantile_follows_the_units():
    y = stats.invgauss(0.5, scale=4).ppf(midpoints(0, 1, 25))
    first, second = (ob.fit("inverse_gaussian", y * unit)["quantile(0.1)"] for unit in (1, 1e4))
    assert first.prior.rule == "reference"
    assert second.cdf(1e4 * first.median()) == pytest.approx(0.5, abs=1e-4)


def test_the_overall_prior_is_right_haar_and_then_one_at_a_time():
    assert ob.prior("weibull", "auto").rule == "right_haar"
    overall, first = ob.prior("gamma", "auto"), ob.prior("gamma", "reference", of="shape")
    assert overall.rule == "reference"
    assert overall.logpdf(shape=2.0, rate=3.0) == first.logpdf(shape=2.0, rate=3.0)


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian", "weibull", "gpd"])
def test_the_choice_for_a_tail_probability_is_the_same_in_any_units(family):
    first, *others = (ob.prior(family, "auto", of=f"cdf({x})") for x in (1.3, 3e-5, 4e4))
    for other in others:
        assert other.rule == first.rule
        assert [note.split(")")[1:] for note in other.notes] == [
            note.split(")")[1:] for note in first.notes
        ]


def test_a_shared_derivation_is_moved_to_each_point_and_named_after_it():
    mu, sigma = np.array([[4.0, 9.0, -30.0], [1.0, 0.2, 7.0]])
    gap = ob.prior("normal", of="cdf(5)").logpdf(mu=mu, sigma=sigma)
    gap += np.log(sigma * np.sqrt((mu - 5) ** 2 + 2 * sigma**2))
    assert np.ptp(gap) < 1e-6
    with pytest.raises(ob.NoPriorError, match=r"for sf\(7\) in gamma"):
        ob.prior("gamma", of="sf(7)")
