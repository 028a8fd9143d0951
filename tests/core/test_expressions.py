"""Traced expressions against JAX itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import special, stats
from numpy.testing import assert_allclose

from objbayes.numerics.symbolic import Program, affine_slopes, derivative, variable, variables
from objbayes.numerics.symbolic.functions import exp, sigmoid, sign
from objbayes.numerics.symbolic.rows import RowSum
from objbayes.numerics.symbolic.tracing import trace

FUNCTIONS = {
    "powers": lambda a, b: a**b + b**-3 + a**0.5 + jnp.exp2(b) + jax.lax.rsqrt(a) + a**11,
    "logs": lambda a, b: jnp.log1p(a / b) + jnp.expm1(-a) + jnp.log10(a * b) + jnp.logaddexp(a, b),
    "trigonometry": lambda a, b: (
        jnp.sin(a) * jnp.tan(b) + jnp.arctan(a) + jnp.arccos(b) * jnp.arcsin(b)
    ),
    "hyperbolic": lambda a, b: jnp.tanh(a) * jnp.sinh(b) + jnp.arcsinh(a) + jnp.arctanh(b),
    "branches": lambda a, b: jnp.where((a > 1) | (b < 0.2), jnp.abs(a - 2), jnp.clip(a, b, 1) ** 2),
    "cond": lambda a, b: jax.lax.cond(a > 1, lambda: a * b, lambda: b / a),
    "steps": lambda a, b: jnp.floor(a) * b + jnp.ceil(a) + a % b + jnp.sign(a - 1),
    "gamma": lambda a, b: special.gammaln(a) * special.digamma(b) + special.polygamma(1, a),
    "normal": lambda a, b: (
        special.log_ndtr(-a) + special.ndtri(b) * special.erf(a) + special.erfc(b)
    ),
    "sigmoids": lambda a, b: special.logit(b) + 1 / (1 + jnp.exp(-a)) + jax.nn.softplus(a * b),
    "bessel": lambda a, b: jnp.log(jnp.i0(a)) + special.i1e(b),
    "indexing": lambda a, b: (
        jnp.cumsum(jnp.array([a, b, a * b])[::-1]).at[0].set(a)[jnp.array([0, 2])].prod()
    ),
    "logsumexp": lambda a, b: special.logsumexp(jnp.outer(jnp.array([a, b]), jnp.arange(3.0) + 1)),
    "cholesky": lambda a, b: stats.multivariate_normal.logpdf(
        jnp.array([a, 1]), jnp.zeros(2), jnp.array([[1 + a, b], [b, 1]])
    ),
    "scipy": lambda a, b: stats.t.logpdf(a, 3 * b) + stats.gamma.logpdf(a, b),
    "compiled loop": lambda a, b: jax.lax.fori_loop(0, 3, lambda i, x: jnp.sin(x) * b, a),
    "compiled solve": lambda a, b: jnp.linalg.slogdet(jnp.eye(4) * a + b)[1],
}
A, B = np.array([0.3, 0.9, 2.6]), np.array([0.7, 0.13, 0.45])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_derivatives(name):
    function, (a, b) = FUNCTIONS[name], variables("x", 2)
    value = trace(function, a, b).item()
    slope = derivative(value, a)
    with np.errstate(all="ignore"):
        ours = Program([value, slope, derivative(value, b), derivative(slope, b)], [a, b])(A, B)

    def reference(a, b):
        slope = jax.jacfwd(function)
        return (
            function(a, b),
            slope(a, b),
            jax.jacfwd(function, 1)(a, b),
            jax.jacfwd(slope, 1)(a, b),
        )

    with jax.enable_x64(True):
        theirs = np.array(jax.jit(jax.vmap(reference))(A.copy(), B.copy()))
    assert_allclose(np.broadcast_arrays(*ours), theirs, rtol=1e-9, atol=1e-12)


def test_logarithms_survive_overflow():
    u, v = variables("x", 2)
    value = trace(lambda s, p: jnp.log((2 / s) ** 1.5) + jnp.log(1 - p), exp(u), sigmoid(v)).item()
    assert_allclose(Program([value], [u, v])(5000.0, 900.0)[0], 1.5 * (np.log(2) - 5000) - 900)


def test_rounding_bound_sees_cancellation():
    (x,) = variables("x", 1)
    value = trace(lambda x: special.gammaln(x + 1) - special.gammaln(x), x).item()
    program, at = Program([value], [x]), np.logspace(0, 17, 40)
    error, bound = np.abs(program(at)[0] - np.log(at)), program.rounding(at)[0]
    assert (error <= 4 * bound + 1e-15).all()
    assert bound[0] < 1e-14


@pytest.mark.parametrize("rows, members", [(5, 3), (40, 700), (30_000, 1)])
def test_row_sums(rows, members):
    def term(y, a, b):
        return ((y - a) / b) ** 2 - 3 * y * a + np.e ** (a * y) / b

    rng, (y, a, b) = np.random.default_rng(0), variables("x", 3)
    data, weights = rng.normal(size=(rows, 1, members)), rng.random(rows)
    points = rng.random((2, 9, members)) + 0.5
    total = RowSum(trace(term, y, a, b).item(), [y], [a, b])(weights, [data], points)
    assert_allclose(total, np.tensordot(weights, term(data, *points), 1), rtol=1e-10)


def test_a_line_with_a_step_is_not_affine():
    a, b = variable("a"), variable("b")
    assert affine_slopes(2 * a - b + 1, [a, b]) == [2, -1]
    assert affine_slopes(2 * a + sign(b), [a, b]) is None
    assert affine_slopes(2 * a + sign(b), [a]) == [2]
