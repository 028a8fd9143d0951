"""The prior of Box and Cox, which depends on the data through their geometric mean."""

import numpy as np

from objbayes.errors import NoPriorError
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.symbolic import Expr, Program, constant, derivative, substitute
from objbayes.numerics.tables import direct
from objbayes.priors.density import Density


@quietly
def box_cox_prior(likelihood: Likelihood, quantity: Quantity) -> Density:
    """Return Box and Cox's prior, for a model in which a transformed response has a location.

    It is 1 / sigma, divided for each coefficient by the geometric mean of the transformation's
    slope at the data. That slope is read from the log density.
    """
    design, model = likelihood.design, likelihood.design.model
    form = model.law.form
    j = model.space.names.index(model.linear[0]) if model.linear else 0
    score = form.score[j]
    slope = -derivative(score, form.z[0]) / derivative(score, form.u[j])
    program = Program([substitute(slope, dict.fromkeys(form.c, 1.0))], [*form.z, *form.u])
    shares, z = likelihood.weights / likelihood.size, likelihood.z

    def log_slope(u: Array) -> Array:
        return np.asarray(shares @ np.log(stack(program(*z, *u), (len(shares), u.shape[1]))[0]))

    k = len(form.u)
    values = log_slope(0.05 + np.hstack([np.zeros((k, 1)), 0.3 * np.eye(k)]))
    used = np.flatnonzero(~(np.abs(values[1:] - values[0]) < 1e-9)).tolist()
    shared = [i for i in (design.shared[i] for i in used) if i is not None]
    if form.discrete or j in used or len(shared) < len(used) or model.space.domains[j].transformed:
        raise NoPriorError(
            f"The box_cox prior needs a model in which {model.space.names[j]} is the location of "
            f"a transformed response, the same in every row, and {model!r} is not one. Use "
            "prior='auto'."
        )

    def tilt(x: Array) -> Array:
        u = np.full((k, x.shape[1]), 0.05)
        u[used] = x
        return log_slope(u)

    log: Expr = constant(0)
    if used:
        coefficients = int(design.loadings[:, j].any(0).sum())
        log = -coefficients * direct(tilt, len(used))(*(design.space.u[i] for i in shared))
    return Density("box_cox", log, notes=("This prior is data-dependent.",))
