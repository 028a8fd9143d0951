"""What a model's form says about its likelihood, before any data are seen."""

from itertools import compress

import numpy as np

from objbayes.models.design import Design
from objbayes.models.likelihood import Likelihood
from objbayes.models.model import Model
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.symbolic import Expr, Program, derivative

_MOST_HUMPS = 40  # observations at which to look for one


def is_full_exponential(model: Model) -> bool:
    """Say whether the scores at all parameter values span only d functions of the observation."""

    @quietly
    def test() -> bool:
        form, d = model.law.form, len(model.space)
        mixed = [derivative(score, z) for score in form.score for z in form.z]
        if form.moving or not form.logpdf.smooth or any(m.depends_on(*form.c) for m in mixed):
            return False
        count = 4 * d + 8
        z, u = 1.5 * scatter(len(form.z), count), scatter(d, count)
        if form.discrete:
            z = np.abs(z)
        values = Program(mixed, form.inputs)(*z[:, None], *u[:, :, None], *np.ones(len(form.c)))
        blocks = stack(values, (count, count)).reshape(d, len(z), count, count).swapaxes(1, 2)
        table = blocks.reshape(d * count, -1)
        return bool(np.isfinite(table).all() and np.linalg.matrix_rank(table, rtol=1e-11) == d)

    return model.memo.get("full exponential", test)


def redescends(model: Model) -> bool:
    """Say whether the model has a location in which the log density is not concave."""

    @quietly
    def test() -> bool:
        form = model.law.form
        if form.is_vector or not _shifts(model):
            return False
        bend = derivative(derivative(form.logpdf + form.log_jacobian, form.z[0]), form.z[0])
        z, rest = np.sinh(np.linspace(-3, 3.1, 40)), [0.01] * len(form.u) + [1.0] * len(form.c)
        convex = np.any(Program([bend], form.inputs)(z, *rest)[0] > 1e-9)
        return bool(convex) and not is_full_exponential(model)

    return model.memo.get("redescends", test)


def has_humps(design: Design, held: Expr | None = None) -> bool:
    """Say whether the likelihood may peak at each observation, in a location that `held` omits."""
    if not (design.identical and redescends(design.model)):
        return False
    return held is None or not held.depends_on(*compress(design.space.u, _shifts(design.model)[0]))


def _shifts(model: Model) -> list[Array]:
    """Return the direction in u of each location."""
    return [g.rate for g in model.law.symmetry.generators if not (g.dilates or g.power.any())]


def onto_observations(likelihood: Likelihood, members: Array, u: Array) -> Array:
    """Move the location of u (L, d) along one sample, onto and between its values: (d, C, L)."""
    design = likelihood.design
    z = np.sort(likelihood.typical[0][:, members], axis=0)
    z = z[np.linspace(0, len(z) - 1, min(len(z), _MOST_HUMPS)).astype(int)].repeat(2, axis=0)
    location = stack(design.model.law.symmetry.frame(*u.T), members.shape)[u.shape[1]]
    moves = (z[1:] + z[:-1]) / 2 - location
    return np.asarray(u.T[:, None] + _shifts(design.model)[0][:, None, None] * moves)
