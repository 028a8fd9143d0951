"""Shifts and dilations of the observation that the parameters can absorb.

They are found numerically in any model. They place the starting values, and reduce every
expectation to a standard member of the family, whatever the units of the data.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from objbayes.models.form import Form
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.symbolic import Expr, Program, constant, derivative, variables
from objbayes.numerics.symbolic.functions import exp


@dataclass(frozen=True)
class Generator:
    """Moving z[item] by t (a shift), or multiplying it by exp(t), is the same as moving u to
    u * exp(power * t) + rate * t. The coordinate `pivot` records how far it has moved."""

    item: int
    dilates: bool
    rate: Array
    power: Array
    pivot: int

    def move(self, u: list[Expr], t: Expr) -> list[Expr]:
        """Apply the transformation to the parameters."""
        return [
            x * exp(p * t) + r * t
            for x, p, r in zip(u, self.power.tolist(), self.rate.tolist(), strict=True)
        ]


class Symmetry:
    """Writes z = location + exp(log_scale) * z0, where z0 has the parameters `standard`.

    All are expressions of u. `standard` is 0 at each pivot; its other items are the `shapes`.
    """

    def __init__(self, form: Form, generators: list[Generator]) -> None:
        self.form, self.generators = form, generators
        self.standard = list(form.u)
        self.location = [constant(0)] * len(form.z)
        self.log_scale = [constant(0)] * len(form.z)
        for g in generators:
            amount = self.standard[g.pivot] / float(g.rate[g.pivot])
            self.standard = g.move(self.standard, -amount)
            self.standard[g.pivot] = constant(0)
            (self.log_scale if g.dilates else self.location)[g.item] = amount
        self.shapes = [i for i in range(len(form.u)) if all(g.pivot != i for g in generators)]

    @property
    def location_scale(self) -> bool:
        """Say whether the observation is a scalar that can be both shifted and dilated."""
        return len(self.form.z) == 1 and len(self.generators) == 2

    def standardise(self, z: Expr, item: int = 0) -> Expr:
        """Return z0 for an observation z."""
        return (z - self.location[item]) * exp(-self.log_scale[item])

    def restore(self, z0: Expr, item: int = 0) -> Expr:
        """Invert `standardise`."""
        return self.location[item] + exp(self.log_scale[item]) * z0

    @cached_property
    def frame(self) -> Program:
        """Computes the standard parameters, locations and log scales from u."""
        return Program([*self.standard, *self.location, *self.log_scale], self.form.u)

    @cached_property
    def placement(self) -> Program:
        """Computes u, and its step sizes, from parameters for z0, locations and log scales."""
        k = len(self.form.z)
        location, log_scale = variables("location", k), variables("log_scale", k)
        u = list(self.form.u)
        for g in reversed(self.generators):
            u = g.move(u, (log_scale if g.dilates else location)[g.item])
        steps = [derivative(moved, x) for moved, x in zip(u, self.form.u, strict=True)]
        return Program([*u, *steps], [*self.form.u, *location, *log_scale])


@quietly
def find_symmetry(form: Form) -> Symmetry:
    """Find the model's shifts and dilations by regressing the change in z on the score."""
    k, d = len(form.z), len(form.u)
    points = scatter(len(form.inputs), 40 * d + 60)
    points[:k] *= 2.5
    points[k + d :] += 1.5
    if form.atoms:
        places = stack(Program(form.atoms, form.inputs)(*points), points[0].shape)
        points[0] = places[np.arange(places.shape[1]) % len(places), np.arange(places.shape[1])]
    points = points[:, np.isfinite(_log_density(form, points))]
    found = Symmetry(form, [])
    if form.discrete or points.shape[1] < 4 * d + 4:
        return found
    density = form.logpdf + form.log_jacobian
    slopes = stack(
        Program([derivative(density, x) for x in (*form.z, *form.u)], form.inputs)(*points),
        points[0].shape,
    )
    keep = np.isfinite(slopes).all(0) & (np.abs(slopes).max(0) < 1e4)
    points, slopes = points[:, keep], slopes[:, keep]
    for dilates in (False, True):
        for item, domain in enumerate(form.domains):
            if domain.discrete or (domain.periodic and dilates):
                continue
            rate, power = _regress(form, points, slopes, item, dilates)
            taken = [g.pivot for g in found.generators]
            free = [i for i in range(d) if rate[i] and not power[i] and i not in taken]
            if free:
                trial = Symmetry(
                    form, [*found.generators, Generator(item, dilates, rate, power, free[-1])]
                )
                if _holds(trial, points):
                    found = trial
    return found


def _landmarks(form: Form) -> list[Expr]:
    """Return the values of z that must move with the rest: the support's bounds or points."""
    return list(form.bounds or form.atoms or ())


def _log_density(form: Form, points: Array) -> Array:
    value = form.density(*points)[0]
    if form.bounds is not None:
        low, high = form.limits(*points[1:])
        value = np.where((points[0] > low) & (points[0] < high), value, -np.inf)
    return np.broadcast_to(value, points[0].shape)


def _regress(
    form: Form, points: Array, slopes: Array, item: int, dilates: bool
) -> tuple[Array, Array]:
    """Solve for the motion of u that offsets the motion of z, in the density and in its bounds."""
    k, d = len(form.z), len(form.u)
    u = points[k : k + d]
    volume = 0 if form.atoms else 1  # a probability, unlike a density, ignores the scale
    gradient = slopes[k:]
    change = -(points[item] * slopes[item] + volume if dilates else slopes[item])
    for bound in _landmarks(form):
        values = stack(
            Program([bound, *(derivative(bound, x) for x in form.u)], form.inputs)(*points),
            points[0].shape,
        )
        finite = np.isfinite(values).all(0)
        gradient, u = (
            np.hstack([gradient, values[1:, finite]]),
            np.hstack([u, points[k : k + d, finite]]),
        )
        change = np.append(change, values[0, finite] if dilates else np.ones(finite.sum()))
    # A shift of log y is a change of units too, which multiplies any parameter that is real.
    scales = dilates or form.domains[item].transformed
    columns = np.vstack([gradient, gradient * u]) if scales else gradient
    solution = np.linalg.lstsq(columns.T, change, rcond=1e-10)[0]
    simple = np.round(solution * 12) / 12
    solution = np.where(np.abs(solution - simple) < 1e-7, simple, solution)
    return solution[:d], solution[d:] if scales else np.zeros(d)


def _holds(symmetry: Symmetry, points: Array) -> bool:
    """Check that standardising leaves the density and its support unchanged."""
    form = symmetry.form
    moved = [
        *(symmetry.standardise(z, i) for i, z in enumerate(form.z)),
        *symmetry.standard,
        *form.c,
    ]
    *standard, log_scale = stack(
        Program([*moved, sum(symmetry.log_scale, constant(0))], form.inputs)(*points)
    )
    if landmarks := _landmarks(form):
        mapped = Program([symmetry.standardise(b) for b in landmarks], form.inputs)(*points)
        expected = Program(landmarks, form.inputs)(*standard)
        if not np.allclose(stack(mapped, points[0].shape), stack(expected, points[0].shape)):
            return False
    before = _log_density(form, points)
    after = form.density(*standard)[0] - (0 if form.atoms else log_scale)
    return bool(np.allclose(before, after, rtol=1e-9, atol=1e-9))
