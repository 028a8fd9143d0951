"""Bad input to hierarchical models, and the least number of units for each prior."""

import numpy as np
import pytest

import objbayes as ob

RNG = np.random.default_rng(0)
X, Z = RNG.normal(size=(12, 3)), RNG.normal(size=(12, 3))
Y = X[:4, 0]


@pytest.mark.parametrize(
    ("prior", "k", "covariates", "between", "least"),
    [
        ("auto", 1, 0, "full", 3),
        ("auto", 1, 1, "full", 4),
        ("auto", 1, 2, "full", 4),
        ("auto", 2, 0, "full", 2),
        ("auto", 2, 1, "full", 3),
        ("auto", 3, 0, "full", 2),
        ("auto", 2, 0, "diagonal", 3),
        ("bss", 1, 1, "full", 3),
        ("bss", 2, 0, "full", 2),
        ("constant", 1, 0, "full", 4),
        ("constant", 2, 0, "full", 6),
        ("reference", 1, 0, "full", 2),
        ("reference", 2, 0, "full", 3),
        ("reference", 3, 0, "full", 4),
        ("overall_jeffreys", 2, 0, "full", 2),
        ("berger_deely", 1, 0, "full", 2),
    ],
)
def test_the_least_number_of_units(prior, k, covariates, between, least):
    def fit(m):
        columns = Z[:m, :covariates] if covariates else None
        return ob.hierarchical(
            X[:m, :k], 1.0, covariates=columns, prior=prior, between=between, draws=500
        )

    assert np.isfinite(fit(least)["tau" if k == 1 else "tau[0]"].interval()).all()
    with pytest.raises(ob.ImproperPosteriorError, match=f"at least {least} units"):
        fit(least - 1)


def test_two_units_are_told_which_prior_works():
    with pytest.raises(ob.ImproperPosteriorError, match="prior='reference'"):
        ob.hierarchical([1, 2], [1, 1])


def test_an_outcome_that_few_units_report():
    x = X[:, :2].copy()
    x[2:, 1] = np.nan
    with pytest.raises(ob.ImproperPosteriorError, match="every outcome"):
        ob.hierarchical(x, 1.0, between="diagonal")


SINGULAR = np.array([np.eye(2), np.eye(2), [[1, 2], [2, 1]], np.eye(2)])


@pytest.mark.parametrize(
    ("estimates", "options", "error", "words"),
    [
        (Y, {"se": [1, 0, 1, 1]}, ob.DataError, "standard error of unit 1 .* is 0"),
        (Y, {"se": [1, 1, -2, 1], "labels": list("abcd")}, ob.DataError, "unit 'c' is -2"),
        (Y, {"variance": [1, 1, 1, np.nan]}, ob.DataError, "variance of unit 3"),
        (Y, {"se": [1, 1]}, ob.DataError, "shape"),
        (Y, {}, ob.DataError, "exactly one"),
        ([1, np.nan, 2, 3], {"se": 1}, ob.DataError, "unit 1 .* missing"),
        ([], {"se": 1}, ob.DataError, "shape"),
        (X[:4, :2], {"cov": SINGULAR}, ob.DataError, "unit 2 .* not positive definite"),
        (X[:4, :2], {"cov": np.triu(SINGULAR)}, ob.DataError, "unit 2 .* not symmetric"),
        (Y, {"se": 1, "covariates": {"one": [2, 2, 2, 2]}}, ob.DataError, "one is constant"),
        (Y, {"se": 1, "covariates": {"tau": Y}}, ob.ModelError, "Rename"),
        (Y, {"se": 1, "covariates": [1, 2, np.nan, 3]}, ob.DataError, "row 3"),
        (Y, {"se": 1, "covariates": 1e200 * Y}, ob.DataError, "Change its units"),
        (Y, {"se": 1, "covariates": ["a", None, "b", "a"]}, ob.DataError, "no text in row 2"),
        (Y, {"se": 1, "covariates": list("aaaa")}, ob.DataError, "always 'a'"),
        (Y, {"se": 1, "prior": lambda tau: np.nan}, ob.ModelError, "prior is NaN"),
        (Y, {"groups": [[1], [1, 2], [1], [2]]}, ob.DataError, "equal length"),
        (Y, {"se": 1, "prior": "jefreys"}, ob.ModelError, "Did you mean 'jeffreys'"),
        (Y, {"se": 1, "prior": lambda V: -np.log(V)}, ob.ImproperPosteriorError, "near tau = 0"),
        (Y, {"se": 1, "prior": lambda V: np.log(V)}, ob.ImproperPosteriorError, "tau grows"),
        (Y, {"se": 1, "prior": lambda x: 0}, ob.ModelError, "named tau or V"),
        (Y, {"se": 1, "df": 3, "prior": "jeffreys"}, ob.NoPriorError, "known first-level"),
        (X[:, :2], {"se": 1, "levels": 3}, ob.ImproperPosteriorError, "at least 3 outcomes"),
        (Y, {"groups": list("abcd")}, ob.ImproperPosteriorError, "0 degrees of freedom"),
        (
            X[:5, 0],
            {"groups": list("aabbc"), "pooled": False},
            ob.ImproperPosteriorError,
            "Group 'c'",
        ),
        ([1, 1, 2, 2, 3, 3], {"groups": list("aabbcc")}, ob.ImproperPosteriorError, "no residual"),
        (
            X[:6, 0],
            {"groups": list("aabbcc"), "covariates": Z[:6, 0]},
            ob.DataError,
            "varies within",
        ),
        (
            X[:6, 0],
            {"groups": list("aabbcc"), "within": [1, 2, 3, 3, 1, 2]},
            ob.DataError,
            "group 'b'",
        ),
    ],
)
def test_bad_input(estimates, options, error, words):
    with pytest.raises(error, match=words):
        ob.hierarchical(estimates, **options)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("theta[4]", "from 0 to 3"),
        ("theta", r"theta\[0\]"),
        ("tua", "Did you mean 'tau'"),
        ("theta[1] - theta[01]", "is constant"),
        ("log(mu)", "undefined"),
        ("open('x')", "quantity"),
        ("mu.real", "not allowed"),
        (0, "A quantity is"),
    ],
)
def test_bad_quantities(text, words):
    with pytest.raises(ob.ModelError, match=words):
        ob.hierarchical(Y, 1.0)[text]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"events": [1, -1], "total": 5}, "events of unit 1"),
        ({"events": [1, 2.5], "total": 5}, "whole number"),
        ({"events": [1, 6], "total": 5}, "at least events"),
    ],
)
def test_bad_counts(columns, words):
    with pytest.raises(ob.DataError, match=words):
        ob.effect_sizes("logit", **columns)
