"""What the form of a log density reveals: an index that carries its covariates, and its moments."""

import numpy as np

from objbayes.models.form import Form
from objbayes.numerics.arrays import quietly, scatter, stack
from objbayes.numerics.symbolic import Expr, Program, derivative, substitute, variable
from objbayes.numerics.symbolic.expression import ordered
from objbayes.numerics.symbolic.functions import exp, log, sqrt

INDEX, Y = variable("index"), variable("y")


def through_index(form: Form) -> tuple[Expr, Expr] | None:
    """Find the expression through which most covariates and parameters reach the density.

    Return it, and the log density in terms of the variable `INDEX` that stands for it.
    """

    def find() -> tuple[Expr, Expr] | None:
        best, most = None, 2
        for node in ordered([form.logpdf]) if form.c else ():
            if (
                node.depends_on(*form.c)
                and node.depends_on(*form.u)
                and not node.depends_on(*form.z)
            ):
                density = substitute(form.logpdf, {node: exp(INDEX) if node.positive else INDEX})
                if (hidden := len(form.logpdf.free - density.free)) >= most:
                    best, most = (log(node) if node.positive else node, density), hidden
        return best

    return form.model.memo.get("index", find)


@quietly
def location_index(form: Form) -> Expr | None:
    """Return the index, if it only shifts z and its parameters act in no other way."""
    if form.is_vector or form.discrete or form.bounds or (found := through_index(form)) is None:
        return None
    index, density = found[0], found[1] + form.log_jacobian
    inputs = [INDEX, *form.inputs]
    slopes = Program([derivative(density, INDEX), derivative(density, form.z[0])], inputs)
    by_index, by_z = stack(slopes(*scatter(len(inputs), 8)), (8,))
    shifts = np.allclose(by_index, -by_z, rtol=1e-9, atol=1e-12)
    return index if shifts and not index.free & density.free else None


def normal_moments(form: Form) -> tuple[Expr, Expr] | None:
    """Return the mean and variance of a scalar z, if it is normal."""
    z, density = form.z[0], form.logpdf + form.log_jacobian
    if form.is_vector or form.discrete or form.bounds or not density.smooth:
        return None
    slope = derivative(density, z)
    precision = -derivative(slope, z)
    if precision.depends_on(z) or precision.value == 0:
        return None
    return substitute(slope, {z: 0}) / precision, 1 / precision


def linear_moments(form: Form) -> tuple[Expr, Expr] | None:
    """Return the mean and standard deviation of y, if a score is linear in it.

    That score has mean 0, which gives the mean of y; the slope of the mean gives the variance.
    """
    if form.is_vector or form.moving:
        return None
    index, density = through_index(form) or (form.u[0], form.logpdf)
    along = index if density is form.logpdf else INDEX
    score = substitute(derivative(density, along), {form.y[0]: Y})
    slope = derivative(score, Y)
    if score.depends_on(*form.z) or slope.depends_on(Y) or slope.value == 0:
        return None
    mean = -substitute(score, {Y: 0}) / slope
    sd = sqrt(derivative(mean, along) / slope)
    return substitute(mean, {along: index}), substitute(sd, {along: index})
