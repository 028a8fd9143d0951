"""The mean, spread, quantiles and tail areas of one observation, as expressions of the parameters.

Each uses the model's closed form if it has one. Otherwise it is computed by quadrature for the
standard member of the family, and tabulated over the remaining shape parameters.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from objbayes.errors import ModelError
from objbayes.models.components import LogDensity
from objbayes.models.indices import linear_moments, location_index
from objbayes.models.law import Law
from objbayes.models.rules import continuous_log_odds
from objbayes.numerics.arrays import Array, logsumexp, quietly
from objbayes.numerics.symbolic import Expr, Program, constant, substitute, variable
from objbayes.numerics.symbolic.expression import square
from objbayes.numerics.symbolic.functions import (
    absolute,
    exp,
    floor,
    log,
    seamless,
    sigmoid,
    sign,
    softplus,
)
from objbayes.numerics.symbolic.special import log_difference
from objbayes.numerics.tables import direct, tabulated

_FARTHEST = 27.4  # on a log scale; a tile's edge


class _Frame(NamedTuple):
    """z = location + exp(log_scale) * (z0 - origin), where z0 has the values `given`."""

    given: list[Expr]
    location: Expr
    log_scale: Expr
    origin: float = 0.0

    def restore(self, z0: Expr) -> Expr:
        centred = z0.value is not None and abs(z0.value - self.origin) < 1e-9
        return self.location + exp(self.log_scale) * (0 if centred else z0 - self.origin)


def _frame(law: Law) -> _Frame:
    """Return the standard member. A nonlinear model's index, if it shifts z, is the location."""
    form, symmetry = law.form, law.symmetry
    frame = _Frame([*symmetry.standard, *form.c], symmetry.location[0], symmetry.log_scale[0])
    if (index := location_index(form)) is None:
        return frame
    held = {
        x: constant(0.7) if index.depends_on(x) and standard.value is None else standard
        for x, standard in zip([*form.u, *form.c], frame.given, strict=True)
    }
    origin = substitute(index, held).value
    if origin is None or not abs(origin) < 1e3:
        return frame
    return _Frame(list(held.values()), index, frame.log_scale, origin)


def _tabulate(
    law: Law, function: Callable[..., Array], *extra: Expr, smooth: bool = True, edges: bool = False
) -> Expr:
    """Tabulate function(standard given, *extra) over the shapes, covariates and varying extras."""
    form, shapes = law.form, law.symmetry.shapes
    arguments = [*_frame(law).given, *extra]
    varying = [i for i, argument in enumerate(arguments) if argument.value is None]
    size = len(form.u) + len(form.c)
    logs = [i for i in shapes if form.space.domains[i].transformed]

    @quietly
    def evaluate(x: Array) -> Array:
        points = np.array([np.full(x.shape[1], a.value or 0.0) for a in arguments])
        points[varying] = np.nan_to_num(x)
        wanted = ~np.isnan(x).any(0) & (np.abs(points[logs]) < _FARTHEST).all(0)
        if smooth and wanted.any():
            wanted[wanted] = ~law.misses_mass(points[:size, wanted])
        values = np.full(x.shape[1], np.nan)
        if wanted.any():
            blocks = law.blocks(points[:, wanted])
            values[wanted] = np.concatenate([function(b[:size], *b[size:]) for b in blocks])
        return values

    x = [arguments[i] for i in varying]
    return tabulated(evaluate, x, 1e-9, edges) if smooth else direct(evaluate, len(x))(*x)


def _scalar_only(law: Law, name: str) -> None:
    if law.form.is_vector:
        raise ModelError(
            f"{name} is not defined for a vector observation. Write the quantity in terms of the "
            "parameters."
        )


def quantile(law: Law, p: float) -> Expr:
    """Return the point with probability `p` below it."""
    form = law.form
    _scalar_only(law, "A quantile")
    if not 0 < p < 1:
        raise ModelError(f"quantile({p:g}) needs a probability strictly between 0 and 1.")
    if form.discrete:
        raise ModelError(
            "A quantile of counts moves in jumps, so it has no objective prior. Ask for cdf(x), "
            "sf(x) or the mean instead."
        )
    if form.model.quantile is not None:
        return form.scalar(form.model.quantile, "quantile function", constant(p))
    standard = _tabulate(law, lambda given: law.quantile(np.full((1, given.shape[1]), p), given)[0])
    return form.domains[0].constrain(_frame(law).restore(standard))


def log_tails(law: Law, z: Expr) -> tuple[Expr, Expr]:
    """Return log Pr(Z <= z) and log Pr(Z > z)."""
    form, model = law.form, law.form.model
    _scalar_only(law, "A tail probability")
    y = seamless(floor(z)) if form.discrete else form.domains[0].constrain(z)
    lower = form.scalar(model.logcdf, "logcdf", y) if model.logcdf else None
    upper = form.scalar(model.logsf, "logsf", y) if model.logsf else None
    if known := lower or upper:
        other = log_difference(0, known)
        return lower or other, upper or other

    def log_odds(given: Array, cut: Array) -> Array:
        low, high = law.bounds(given)
        if not form.discrete:
            return continuous_log_odds(form.density, given, low, high, cut)
        cut = np.clip(cut, low - 1, high)
        sides = (low, cut), (cut + 1, high)
        below, above = (logsumexp(law.rule(given, bounds=side).log_weight) for side in sides)
        return np.asarray(below - above)

    frame = _frame(law)
    cut = y if form.discrete else (z - frame.location) * exp(-frame.log_scale) + frame.origin
    odds = _tabulate(
        law, log_odds, cut, smooth=not form.discrete or cut.value is not None, edges=True
    )
    return log(sigmoid(odds)), log(sigmoid(-odds))


def tail(law: Law, x: float, upper: bool) -> Expr:
    """Return Pr(Y > x) if `upper`, and otherwise Pr(Y <= x)."""
    _scalar_only(law, "A tail probability")
    domain = law.form.domains[0]
    if not (domain.low < x < domain.high or (domain.discrete and x == domain.low)):
        raise ModelError(f"The probability beyond {x:g} is 0 or 1: choose a point within {domain}.")
    # Where the model can absorb the point, every x shares the tails at one standard point.
    z, u = domain.unconstrain(constant(x)), law.form.u
    for generator in [] if domain.periodic else law.symmetry.generators[:1]:
        if not generator.dilates:
            z, u = constant(0), generator.move(u, -z)
        elif z.value:
            z, u = sign(z), generator.move(u, -log(absolute(z)))
    standard = law.form.model.memo.get(("tails", z), lambda: log_tails(law, z))[upper]
    return exp(substitute(standard, dict(zip(law.form.u, u, strict=True))))


def mean(law: Law) -> Expr:
    """Return the expectation of one observation."""
    form = law.form
    _scalar_only(law, "The mean")
    return form.scalar(form.model.mean, "mean") if form.model.mean else _moment(law, 1)


def sd(law: Law) -> Expr:
    """Return the standard deviation of one observation."""
    form = law.form
    _scalar_only(law, "The standard deviation")
    return form.scalar(form.model.sd, "sd") if form.model.sd else _moment(law, 2)


def _moment(law: Law, order: int) -> Expr:
    """Return the mean (order 1) or the standard deviation (order 2)."""
    form, frame, domain = law.form, _frame(law), law.form.domains[0]
    if form.c and (moments := linear_moments(form)) is not None and not location_index(form):
        return moments[order - 1]
    location, log_scale = variable("location"), variable("log_scale")
    # y = offset + factor * rest, where the parts of the frame that act linearly on y are outside.
    extra, offset, factor = [frame.restore(constant(0)), frame.log_scale], constant(0), constant(1)
    rest = domain.constrain(location + exp(log_scale) * form.z[0])
    if not domain.transformed:
        extra, offset, factor = [constant(0)] * 2, extra[0], exp(extra[1])
    elif domain.high == np.inf:
        extra, offset, factor = [constant(0), extra[1]], constant(domain.low), exp(extra[0])
        rest = rest - domain.low
    log_size = log(rest) if rest.positive else 0.5 * log(square(rest))
    growth = order * log_size if rest.positive and order == 1 else softplus(order * log_size)
    inputs = [*form.inputs, location, log_scale]
    tilted = LogDensity(form.logpdf + form.log_jacobian + growth, inputs)
    parts = Program([growth, rest], inputs)
    on_log_scale = order == 2 or rest.positive or (form.discrete and domain.low >= 0)

    def evaluate(given: Array, *frame: Array) -> Array:
        full = np.vstack([given, *frame])
        rule = law.rule(full, tilted, law.bounds(given))
        if rest.positive and order == 1:
            return logsumexp(rule.log_weight)
        tilt, values = parts(*rule.z, *full)
        weights = np.exp(rule.log_weight - tilt)
        values = np.where(weights > 0, values, 0.0)
        result = (weights * values).sum(0)
        if order == 2:
            result = np.sqrt((weights * (values - result) ** 2).sum(0))
        return np.asarray(np.log(result) if on_log_scale else result)

    standard = _tabulate(law, evaluate, *extra)
    if order == 1 and not on_log_scale and not domain.transformed:
        return frame.restore(standard)
    scaled = factor * (exp(standard) if on_log_scale else standard)
    return offset + scaled if order == 1 else scaled
