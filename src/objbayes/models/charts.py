"""Coordinates w that put a quantity first, in place of a coordinate in which it is monotone."""

from functools import cached_property

import numpy as np

from objbayes.models.quantities import Quantity
from objbayes.models.scales import Scale, V
from objbayes.models.space import Space
from objbayes.numerics.arrays import Array, quietly, scatter, scatter_widely, stack
from objbayes.numerics.roots import inverse_of
from objbayes.numerics.symbolic import Expr, Program, derivative, substitute, variables
from objbayes.numerics.symbolic.expression import ordered
from objbayes.numerics.symbolic.functions import absolute, log, seamless
from objbayes.numerics.tables import is_costly


class Chart:
    """w = (v, the coordinates of u but `replaced`), where v is the quantity on the real line.

    `u` and `log_jacobian` (of u with respect to w) are expressions of w. Where v is linear in the
    replaced coordinate the inverse is exact; otherwise it is found by a root search, and is NaN at
    values that v does not take. With `along`, a direction in u whose item `replaced` is 1, the
    other coordinates are sheared to stay constant in that direction.
    """

    def __init__(
        self, space: Space, quantity: Quantity, replaced: int, along: Array | None = None
    ) -> None:
        self.space, self.quantity, self.replaced = space, quantity, replaced
        self.w = variables("w", len(space))
        self.kept = [i for i in range(len(space)) if i != replaced]
        self.names = [quantity.name, *(space.names[i] for i in self.kept)]
        target, self.sheared = space.u[replaced], along is not None
        drift = {space.u[i]: target * (0 if along is None else along[i]) for i in self.kept}
        self.coordinates = [quantity.v, *(u - x for u, x in drift.items())]  # w, in terms of u
        v = substitute(quantity.v, {u: u + x for u, x in drift.items()})
        slope = derivative(v, target)
        self._slope = substitute(slope, {u: u - x for u, x in drift.items()})
        self.linear = not slope.depends_on(target)
        others = dict(zip(drift, self.w[1:], strict=True))
        core, value = v, self.w[0]
        if not self.linear:
            core = _linear_core(v, target)
            outer = substitute(v, {core: V})
            used = [u for u in others if outer.depends_on(u)]
            value = inverse_of(outer, V, used)(value, *(others[u] for u in used))
        at_zero = substitute(core, {**others, target: 0})
        solved = (value - at_zero) / substitute(derivative(core, target), others)
        moved = {u: others[u] + substitute(x, {target: solved}) for u, x in drift.items()}
        self.u = [moved.get(u, solved) for u in space.u]
        self._in_w = dict(zip(space.u, self.u, strict=True))
        if not self.sheared:  # known exactly, where rebuilding it from u might cancel
            self._in_w[core] = value
        self.log_jacobian = -self.from_u(self._log_slope)

    @cached_property
    def _log_slope(self) -> Expr:
        size = log(absolute(self._slope))
        return seamless(size) if self._slope.smooth and not self.linear else size

    @cached_property
    def scales(self) -> list[Scale]:
        """The maps from each of w to the value that it stands for."""
        return [self.quantity.scale, *(Scale.of(self.space.domains[i]) for i in self.kept)]

    @cached_property
    def logarithmic(self) -> Array:
        """Say which of w are logarithms or logits, and so the same in any units up to a shift."""
        return np.array([scale.low > -np.inf or scale.high < np.inf for scale in self.scales])

    def from_u(self, expression: Expr) -> Expr:
        """Rewrite an expression of u as one of w."""
        return substitute(expression, self._in_w)

    def density_in_u(self, log_density: Expr) -> Expr:
        """Change variables in a log density, from w to u."""
        return (
            substitute(log_density, dict(zip(self.w, self.coordinates, strict=True)))
            + self._log_slope
        )

    @cached_property
    def to_u(self) -> Program:
        """Computes u from w."""
        return Program(self.u, self.w)

    @cached_property
    def to_w(self) -> Program:
        """Computes w from u."""
        return Program(self.coordinates, self.space.u)

    @cached_property
    def gradient(self) -> Program:
        """Computes the gradient of v from u."""
        return Program([derivative(self.quantity.v, u) for u in self.space.u], self.space.u)

    @cached_property
    def _partials(self) -> Program:
        u = self.space.u
        return Program([derivative(w, x) for w in self.coordinates for x in u], u)

    def inverse_jacobian(self, u: Array) -> Array:
        """Return dw/du, of shape (..., d, d), at points u of shape (d, ...)."""
        flat = np.moveaxis(stack(self._partials(*u), u[0].shape), 0, -1)
        return flat.reshape(*u[0].shape, len(u), len(u))

    @quietly
    def jacobian(self, u: Array) -> Array:
        """Return du/dw, of shape (P, d, d), at points u of shape (d, P), in an unsheared chart."""
        gradient = stack(self.gradient(*u), u[0].shape).T
        out = np.zeros((u.shape[1], len(u), len(u)))
        out[:, self.kept, range(1, len(u))] = 1
        out[:, self.replaced, 0] = 1
        out[:, self.replaced, 1:] = -gradient[:, self.kept]
        out[:, self.replaced] /= gradient[:, self.replaced, None]
        return out

    @cached_property
    @quietly
    def complete(self) -> bool:
        """Say whether every w tried is a point of the space, and every such point has a w."""
        cloud = scatter(len(self.w), 60) * np.repeat([2.0, 6.0], 30)
        u = stack(self.to_u(*cloud), (60,))
        # A tail area rounds to 0 or 1 unless the points are near it, wherever the units put it.
        centre = np.nan_to_num(stack(self.to_u(*0 * cloud[:, :1]), (1,))) * (not self.linear)
        w = stack(self.to_w(*centre + cloud), (60,))
        logs = np.array([[domain.transformed] for domain in self.space.domains])
        anywhere = self.to_w(*np.where(logs, cloud / 3, scatter_widely(len(self.w), 60)))[0]
        u = np.where(np.isinf(u) & (np.arange(60) >= 30), 0.0, u)  # far points may overflow
        return bool(
            np.isfinite(u).all() and np.isfinite(w[:, :30]).all() and not np.isnan(anywhere).any()
        )


def _linear_core(v: Expr, u: Expr) -> Expr:
    """Return the outermost part of v that is linear in u, and that holds all its dependence on u.

    In a tail area it is the standardised value, whose root depends on the shapes alone.
    """
    return next(
        node
        for node in reversed(ordered([v]))
        if node.depends_on(u)
        and not substitute(v, {node: V}).depends_on(u)
        and not derivative(node, u).depends_on(u)
        and node.smooth
    )


@quietly
def charts(space: Space, quantity: Quantity) -> list[Chart]:
    """Return a chart for each coordinate in which the quantity is monotone, the simplest first."""
    slopes = {i: derivative(quantity.v, u) for i, u in enumerate(space.u)}
    found = [
        (slope.depends_on(space.u[i]), slope.value is None, not slope.positive, i)
        for i, slope in slopes.items()
        if quantity.v.depends_on(space.u[i]) and _keeps_sign(space, slope, i)
    ]
    return [Chart(space, quantity, i) for *_, i in sorted(found)]


@quietly
def orbit_chart(space: Space, quantity: Quantity, pivot: int, rate: Array) -> Chart | None:
    """Return the chart whose other coordinates stay put as u moves at `rate`, if it is complete.

    Where that motion rescales the data, a quantile or tail area takes all its values along it.
    """
    along = rate / rate[pivot]
    moved = {u: u + k * space.u[pivot] for u, k in zip(space.u, along, strict=True) if k}
    v = substitute(quantity.v, {**moved, space.u[pivot]: space.u[pivot]})
    slope = derivative(v, space.u[pivot])
    if slope.value == 0 or not _keeps_sign(space, slope, pivot):
        return None
    chart = Chart(space, quantity, pivot, along)
    return chart if chart.complete else None


def _keeps_sign(space: Space, slope: Expr, i: int) -> bool:
    """Say whether `slope` has one sign along each line of the coordinate i."""
    if not slope.depends_on(space.u[i]):
        return True
    if is_costly(slope):  # a root search would build its table far and wide
        return False
    cloud, steps = 2.5 * scatter(len(space), 24), np.linspace(-2.6, 2.7, 25)[:, None]
    # A coordinate that is not on a log scale may turn anywhere, depending on its units.
    line = np.sinh(steps if space.domains[i].transformed else np.vstack([steps, 26 * steps]))
    program = Program([slope], space.u)
    values = program.first(*cloud[:i], line, *cloud[i + 1 :])
    if not (np.abs(values) > 0).any():  # a tail area is flat until the scale nears the data's units
        values = program.first(*cloud[:i], np.arange(-100.3, 100)[:, None], *cloud[i + 1 :])
    rises, falls = (values > 0).any(0), (values < 0).any(0)
    return bool((rises | falls).any() and not (rises & falls).any())
