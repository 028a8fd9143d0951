"""The gamma, beta and t distribution functions and their shape derivatives, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import objbayes as ob
from objbayes.models.terms import tails
from objbayes.numerics.symbolic import Program, constant, derivative, variables
from objbayes.numerics.symbolic import distributions as d


def lower_gamma(a, t):
    return mp.log(mp.gammainc(a, 0, mp.exp(t), regularized=True))


def upper_gamma(a, t):
    return mp.log(mp.gammainc(a, mp.exp(t), mp.inf, regularized=True))


def beta(a, b, t):
    if t > 0:
        return mp.log1p(-mp.exp(beta(b, a, -t)))
    return mp.log(mp.betainc(a, b, 0, 1 / (1 + mp.exp(-t)), regularized=True))


def student(df, x):
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + x * x), regularized=True) / 2
    return mp.log(tail if x < 0 else 1 - tail)


CASES = [
    *((d.log_lower_gamma, lower_gamma, x) for x in [(2.5, 0.3), (0.01, -900), (900, 5), (3, 3)]),
    *(
        (d.log_upper_gamma, upper_gamma, x)
        for x in [(2.5, 0.3), (0.3, 9), (300.5, 7.5), (0.02, -3)]
    ),
    *(
        (d.log_beta_cdf, beta, x)
        for x in [(2, 3.5, -0.4), (0.2, 5, -800), (700, 90, -1), (4, 0.1, 40)]
    ),
    *((d.log_t_cdf, student, x) for x in [(4, -1.3), (0.5, 2), (60, -1e6), (7, 0.01)]),
]


def evaluate(operation, point, orders):
    x = variables("x", len(point))
    value = operation(*x)
    for variable, order in zip(x, orders, strict=True):
        for _ in range(order):
            value = derivative(value, variable)
    with np.errstate(all="ignore"):
        return float(Program([value], x)(*map(np.float64, point))[0])


@pytest.mark.parametrize("operation, exact, point", CASES)
def test_values_and_derivatives_match_mpmath(operation, exact, point):
    wanted = [(0, 0), (1, 0), (2, 0), (3, 0), (0, 1), (1, 1)]
    if len(point) == 3:
        wanted = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (2, 0, 0), (1, 1, 0), (0, 2, 0), (0, 1, 1)]
    with mp.workdps(40):
        value = abs(float(exact(*map(mp.mpf, point))))
        for orders in wanted:
            expected = float(mp.diff(exact, tuple(map(mp.mpf, point)), orders))
            size = np.prod([min(a, a**0.5) ** n for a, n in zip(point[:-1], orders, strict=False)])
            rounding = 1e-14 * value * 60 ** sum(orders) / size
            assert_allclose(evaluate(operation, point, orders), expected, rtol=1e-8, atol=rounding)


@pytest.mark.parametrize(
    "quantile, log_cdf, shapes",
    [
        (d.log_gamma_quantile, d.log_lower_gamma, (3.0,)),
        (d.log_gamma_quantile, d.log_lower_gamma, (1e-4,)),
        (d.logit_beta_quantile, d.log_beta_cdf, (2.0, 0.02)),
        (d.logit_beta_quantile, d.log_beta_cdf, (1e-4, 7.0)),
        (d.t_quantile, d.log_t_cdf, (2.5,)),
    ],
)
@pytest.mark.parametrize("p", [1e-6, 0.3, 0.99])
def test_quantiles_invert_the_cdf_and_have_its_slopes(quantile, log_cdf, shapes, p):
    zeros = (0,) * len(shapes)
    x = evaluate(quantile, (*shapes, p), (0, *zeros))
    assert_allclose(evaluate(log_cdf, (*shapes, x), (0, *zeros)), np.log(p), rtol=1e-9)
    moved = [
        evaluate(quantile, (shapes[0] * f, *shapes[1:], p), (0, *zeros)) for f in (0.9999, 1.0001)
    ]
    slope = evaluate(quantile, (*shapes, p), (1, *zeros))
    assert_allclose(slope, np.diff(moved)[0] / (2e-4 * shapes[0]), rtol=1e-5)


@pytest.mark.parametrize(
    "model, values, twin, points",
    [
        ("gamma", {"shape": 2.5, "rate": 3}, stats.gamma(2.5, scale=1 / 3), [1e-40, 0.5, 150]),
        ("inverse_gaussian", {"mean": 2, "shape": 5}, stats.invgauss(0.4, scale=5), [0.01, 2, 600]),
        ("poisson", {"rate": 40}, stats.poisson(40), [0, 38.5, 200]),
        (ob.family("binomial", trials=50), {"p": 0.3}, stats.binom(50, 0.3), [0, 14, 49]),
        ("geometric", {"p": 0.2}, stats.geom(0.2, loc=-1), [0, 3.5, 100]),
        ("weibull", {"shape": 3, "scale": 2}, stats.weibull_min(3, scale=2), [1e-90, 2, 6]),
        ("gumbel", {"mu": 1, "sigma": 2}, stats.gumbel_r(1, 2), [-5, 2, 900]),
    ],
)
def test_families_keep_both_tails(model, values, twin, points):
    model = ob.family(model) if isinstance(model, str) else model
    form, u = model.law.form, model.space.point(values)
    for y in points:
        with np.errstate(all="ignore"):
            lower, upper = Program(tails(model, constant(form.to_z([y])[0])), form.u)(*u)
        assert_allclose([lower, upper], [twin.logcdf(y), twin.logsf(y)], rtol=1e-8, atol=1e-14)
