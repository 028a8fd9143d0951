"""Differences of log-gammas, as users write them, stay accurate where the arguments are huge."""

import mpmath
import numpy as np
import pytest

from objbayes.numerics.symbolic import Program, derivative, variable
from objbayes.numerics.symbolic.functions import exp, logaddexp
from objbayes.numerics.symbolic.gammas import with_gamma_ratios
from objbayes.numerics.symbolic.special import betaln, lgamma

Y, U = variable("y"), variable("u")


def formulas(log_gamma, log_beta, log_sum):
    return {
        "negative binomial": lambda y, x: log_gamma(y + x) - log_gamma(x) - log_gamma(y + 1),
        "student": lambda y, x: y + 2 * (log_gamma((x + 1) / 2) - log_gamma(x / 2)),
        "beta-binomial": lambda y, x: log_beta(y + x, 300 - y + 2 * x) - log_beta(x, 2 * x),
        "inflated": lambda y, x: log_sum(log_gamma(y + x) - log_gamma(x), y),
    }


OURS = formulas(lgamma, betaln, logaddexp)
EXACT = formulas(
    mpmath.loggamma,
    lambda a, b: mpmath.log(mpmath.beta(a, b)),
    lambda a, b: mpmath.log(mpmath.exp(a) + mpmath.exp(b)),
)


@pytest.mark.parametrize("orders", [(0, 0), (0, 1), (0, 2), (0, 3), (1, 0), (1, 1)])
@pytest.mark.parametrize("name", OURS)
def test_values_and_derivatives_agree_with_mpmath(name, orders):
    expression = with_gamma_ratios(OURS[name](Y, exp(U)), [U])
    for x in [Y] * orders[0] + [U] * orders[1]:
        expression = derivative(expression, x)
    y, u = np.array([[1.0], [7.0], [250.0]]), np.array([-20, 0.3, 5.2, 5.4, 6.1, 14, 30, 45])
    with mpmath.workdps(80):
        expected = [
            [
                float(mpmath.diff(lambda y, u: EXACT[name](y, mpmath.exp(u)), (a, b), orders))
                for b in u
            ]
            for a in y[:, 0]
        ]
    with np.errstate(over="ignore"):
        found = np.broadcast_to(Program([expression], [Y, U])(y, u)[0], (len(y), len(u)))
    assert found == pytest.approx(np.array(expected), rel=1e-11, abs=1e-10)


def test_a_lone_beta_function_is_left_to_scipy():
    expression = Y - betaln(exp(U), Y + 1) - lgamma(2 * exp(U))
    assert with_gamma_ratios(expression, [U]) is expression
