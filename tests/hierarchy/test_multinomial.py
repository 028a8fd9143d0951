"""Sparse multinomials, against closed forms, high-precision sums and fine grids."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import objbayes as ob
from objbayes.hierarchy.multinomial import dirichlet

P = [0.025, 0.5, 0.975]


def sparse(prior="hierarchical"):
    return ob.multinomial({240: 2, 876: 1}, prior, cells=1000)


@pytest.mark.parametrize(
    ("prior", "means", "quantiles"),
    [
        (
            "jeffreys",
            [0.00497017893, 0.00298210736, 0.000994035785],
            [0.000828795933, 0.00433120794, 0.012718954],
        ),
        ("one_over_m", [0.50025, 0.25025, 0.00025], [0.0944363592, 0.500295431, 0.905837605]),
        (
            "hierarchical",
            [0.424485858, 0.212424838, 0.000363816938],
            [0.0340428403, 0.398235019, 0.925330916],
        ),
        ("reference", [0.625, 0.375, 0.125], stats.beta(2.5, 1.5).ppf(P)),
    ],
)
def test_three_observations_in_a_thousand_cells(prior, means, quantiles):
    table = sparse(prior)
    assert_allclose([table[f"p[{i}]"].mean() for i in (240, 876, 0)], means, rtol=1e-6)
    assert_allclose(table.means([240, 876, 0]), means, rtol=1e-6)
    assert_allclose(table["p[240]"].ppf(P), quantiles, rtol=1e-6)


def test_the_posterior_of_a():
    a = sparse()["a"]
    assert_allclose(a.ppf(P), [8.8781212e-05, 0.00141813093, 0.0230545916], rtol=1e-6)
    assert a.mean() == np.inf


@pytest.mark.parametrize(
    ("a", "m", "n"),
    [
        (1e-12, 1000, 3),
        (1e-3, 1000, 3),
        (1e9, 1000, 3),
        (0.5, 10, 100),
        (1e6, 10, 100),
        (1e6, 10**6, 50),
        (3e-7, 10**9, 2500),
    ],
)
def test_the_prior_for_a_is_the_printed_sum_in_high_precision(a, m, n):
    with mp.workdps(90):
        big = mp.mpf(a)
        mass, above, total = mp.rf((m - 1) * big, n) / mp.rf(m * big, n), 1, 0
        for j in range(n):
            above -= mass
            total += above / (big + j) ** 2 - m / (m * big + j) ** 2
            mass *= (n - j) * (big + j) / ((j + 1) * ((m - 1) * big + n - j - 1))
        expected = float(mp.log(total) / 2)
    assert_allclose(ob.multinomial([n], cells=m).prior.logpdf(a), expected, atol=1e-9)


@pytest.mark.parametrize(("m", "n"), [(2, 60_000), (10, 300_000)])
def test_the_shortcuts_for_many_observations_repeat_the_full_sum(m, n, monkeypatch):
    a = np.array([1e-10, 1e-3, 0.5, 30, 999, 1001, 1e6, 1e13])
    quick = dirichlet.log_reference_prior(a, m, n)
    monkeypatch.setattr(dirichlet, "_LONGEST_SUM", n)
    assert_allclose(quick, dirichlet.log_reference_prior(a, m, n), atol=1e-6)


@pytest.mark.parametrize(
    ("m", "n", "a"),
    [(2, 10, 0.5), (10, 100, 0.0834368774), (100, 100, 0.00774233894), (1000, 3, 0.000738247768)],
)
def test_the_reference_distance_optimum(m, n, a):
    assert_allclose(ob.multinomial([n], "reference_distance", cells=m).prior.a, a, rtol=1e-8)


def test_sums_of_cells_are_beta():
    table = ob.multinomial({"ant": 4, "bee": 0, "cat": 2, "d, e": 1}, 0.3, cells=10)
    for found, alpha in [
        (table["p[ant] + p['d, e']"], 5.6),
        (table.sum(["cat", 7]), 2.6),
        (table["p[1:4]"], 3.9),
        (table["unseen + p[0]"], 6.4),
    ]:
        exact = stats.beta(alpha, 10 - alpha)
        assert_allclose(
            [*found.ppf(P), found.sd(), found.pdf(0.4)],
            [*exact.ppf(P), exact.std(), exact.pdf(0.4)],
        )
    ratio = table["p[ant] / p[cat]"]
    assert abs(stats.betaprime(4.3, 2.3).cdf(ratio.median()) - 0.5) < 2 * ratio.error


def test_a_million_observations_in_a_billion_cells():
    counts = np.append(np.ones(999_000), np.full(500, 2))
    table = ob.multinomial(counts, cells=10**9)
    unseen, a = table["unseen"], table["a"].ppf((np.arange(20_000) + 0.5) / 20_000)
    # Given a, this total is known a thousand times more closely than it is overall.
    for x in unseen.ppf([0.1, 0.6]):
        expected = special.betainc((1e9 - 999_500) * a, 1e6 + 999_500 * a, x).mean()
        assert abs(unseen.cdf(x) - expected) < 5e-5
    assert unseen.error < 1e-5
    assert_allclose(
        unseen.mean() + 999_000 * table["p[0]"].mean() + 500 * table["p[999000]"].mean(), 1
    )


def test_huge_equal_counts():
    cell = ob.multinomial([3 * 10**9] * 3)["p[0]"]
    assert abs(cell.cdf(1 / 3) - 0.5) < cell.error
    low, high = cell.ppf([0.7, 0.7001])
    assert_allclose(cell.pdf((low + high) / 2) * (high - low), 1e-4, rtol=1e-3)
    cell, exact = ob.multinomial([2e8, 7e9], 1)["p[0]"], stats.beta(2e8 + 1, 7e9 + 1)
    assert_allclose(exact.cdf(x := cell.ppf(P)), P, atol=cell.error)
    assert_allclose(cell.pdf(x), exact.pdf(x), rtol=1e-6)


def test_a_total_narrower_than_rounding():
    table = ob.multinomial([5, 0], 1e14, cells=10**100)
    assert_allclose(table[f"p[0:{10**20}]"].ppf(P), 1e-80)
    assert table["unseen"].median() == 1


def test_positions_beyond_64_bits():
    table = ob.multinomial([3, 1], 1e-40, cells=10**40)
    assert_allclose(table.sum([0, 10**30]).mean(), 0.6)


def test_draws_do_not_underflow():
    table = ob.multinomial({5: 2, 9: 1}, cells=10**9)
    logs = table.draws(4000, [5, 6], log=True, rng=np.random.default_rng())
    assert np.isfinite(logs).all()
    assert np.median(logs[:, 1]) < -1e6
    assert stats.kstest(np.exp(logs[:400, 0]), table["p[5]"].cdf).pvalue > 1e-6
    assert_allclose(sparse().draws(50).sum(1), 1)


@pytest.mark.parametrize(
    ("counts", "options", "error", "words"),
    [
        ([1, -1, 3], {}, ob.DataError, "cell 1 is -1"),
        ({"a": 1.5}, {"cells": 3}, ob.DataError, "cell a is 1.5"),
        ([1, np.nan], {}, ob.DataError, "cell 1"),
        ({"a": 2, "b": 1}, {}, ob.DataError, "cells="),
        ([1, 2, 3], {"cells": 2}, ob.DataError, "at least 3"),
        ({7: 2}, {"cells": 5}, ob.DataError, "no cell 7"),
        ([1, 0, 0], {}, ob.ImproperPosteriorError, "at least 2"),
        ([1, 2], {"prior": -1}, ob.ModelError, "Dirichlet parameter"),
    ],
)
def test_bad_input(counts, options, error, words):
    with pytest.raises(error, match=words):
        ob.multinomial(counts, **options)


@pytest.mark.parametrize("text", ["p[1000]", "p[1] + p[0:3]", "p[:]", "q[0]", "p[5:2]"])
def test_bad_quantities(text):
    with pytest.raises(ob.ModelError):
        sparse()[text]
