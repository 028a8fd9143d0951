"""The places at which a density changes its formula, so that rules can be split there."""

import numpy as np

from objbayes.models.form import Form
from objbayes.models.rules import Rule, continuous_rule
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.roots import solve_monotone
from objbayes.numerics.symbolic import Expr, Program, derivative
from objbayes.numerics.symbolic import functions as f
from objbayes.numerics.symbolic.expression import ordered

_MOST_KINKS = 4


def switches(form: Form) -> list[Expr]:
    """Return the expressions, monotone in a scalar z, at whose zeros the density has a seam."""
    found: dict[Expr, None] = {}
    for node in ordered([form.logpdf]):
        if node.op in (f.less, f.less_equal, f.maximum):
            first, second = node.args
            if first.op is f.absolute or second.op is f.absolute:
                inner, size = (first, second) if first.op is f.absolute else (second, first)
                found.update(dict.fromkeys([inner.args[0] - size, inner.args[0] + size]))
            else:
                found[first - second] = None
        elif node.op in (f.absolute, f.sign):
            found[node.args[0]] = None
    points = scatter(len(form.inputs), 40)
    points[0] *= 4
    moving = [g for g in found if g.depends_on(*form.z) and g.depends_on(*form.u)]
    slopes = Program([derivative(g, form.z[0]) for g in moving], form.inputs)(*points)
    return [g for g, s in zip(moving, slopes, strict=True) if np.all(s > 0) or np.all(s < 0)]


def kinks(form: Form) -> list[Program]:
    """Return a program for each switch; none if there are too many."""

    def make() -> list[Program]:
        found = [] if form.is_vector or form.discrete or form.logpdf.smooth else switches(form)
        found = found if len(found) <= _MOST_KINKS else []
        return [Program([g], form.inputs) for g in found]

    return form.model.memo.get("kinks", make)


def _places(form: Form, given: Array) -> Array:
    """Return z at each kink, of shape (kinks, P)."""
    return stack([solve_monotone(kink.first, 0.0, *given) for kink in kinks(form)], given[0].shape)


def split_rule(form: Form, density: Program, given: Array, low: Array, high: Array) -> Rule:
    """Return a rule for a continuous scalar density, with a part between each pair of kinks."""
    cuts = _places(form, given)
    cuts = np.sort(np.clip(np.where(np.isnan(cuts), low, cuts), low, high), axis=0)
    starts, ends = np.vstack([low, cuts]), np.vstack([cuts, high])
    empty = ~(ends - starts > 1e-12 * np.minimum(np.abs(starts), np.abs(ends)))
    starts, ends = np.where(empty, low, starts), np.where(empty, high, ends)
    parts = continuous_rule(density, np.tile(given, len(starts)), starts.ravel(), ends.ravel())
    log_weight = np.where(empty.ravel(), -np.inf, parts.log_weight)
    return Rule(parts.z.reshape(1, -1, len(low)), log_weight.reshape(-1, len(low)))


@quietly
def interior_jumps(form: Form, given: Array) -> tuple[Array, Array, Array]:
    """Return each jump's velocity in u (d, kinks, P), and the density below and above it.

    A seam at which the density is continuous, or that is not inside the support, has no velocity.
    """
    places, shape = _places(form, given), given[0].shape
    low, high = form.limits(*given)
    step = 1e-10 * (1 + np.abs(places))
    sides = stack(form.density(np.array([places - step, places + step]), *given))[0]
    below, above = np.exp(np.broadcast_to(sides, (2, *places.shape)))
    jumps = (places - step > low) & (places + step < high)
    jumps &= np.abs(below - above) > 1e-5 * (below + above)
    velocity = np.zeros((len(form.u), *places.shape))
    for k, g in enumerate(switches(form) if len(places) else ()):
        slopes = [-derivative(g, u) / derivative(g, form.z[0]) for u in form.u]
        velocity[:, k] = stack(Program(slopes, form.inputs)(places[k], *given), shape)
        jumps[k] &= ~(np.abs(places[:k] - places[k]) < step[k]).any(0)  # counted once
    return np.where(jumps, velocity, 0.0), np.where(jumps, below, 0.0), np.where(jumps, above, 0.0)
