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


class Chart:
    """w = (v, the coordinates of u but `replaced`), where v is the quantity on the real line.

    `u` and `log_jacobian` (of u with respect to w) are expressions of w. Where v is linear in the
    replaced coordinate the inverse is exact; otherwise it is found by a root search, and is NaN at
    values that v does not take.
    """

    def __init__(self, space: Space, quantity: Quantity, replaced: int) -> None:
        self.space, self.quantity, self.replaced = space, quantity, replaced
        self.w = variables("w", len(space))
        self.kept = [i for i in range(len(space)) if i != replaced]
        self.coordinates = [quantity.v, *(space.u[i] for i in self.kept)]  # w, as expressions of u
        self.names = [quantity.name, *(space.names[i] for i in self.kept)]
        target = space.u[replaced]
        self._slope = derivative(quantity.v, target)
        self.linear = not self._slope.depends_on(target)
        others = {space.u[i]: w for i, w in zip(self.kept, self.w[1:], strict=True)}
        core, value = quantity.v, self.w[0]
        if not self.linear:
            core = _linear_core(quantity.v, target)
            outer = substitute(quantity.v, {core: V})
            used = [u for u in others if outer.depends_on(u)]
            value = inverse_of(outer, V, used)(value, *(others[u] for u in used))
        at_zero = substitute(core, {**others, target: 0})
        solved = (value - at_zero) / substitute(derivative(core, target), others)
        self.u = [others.get(u, solved) for u in space.u]
        self._in_w = {**dict(zip(space.u, self.u, strict=True)), core: value}
        self.log_jacobian = -self.from_u(self._log_slope)

    @cached_property
    def _log_slope(self) -> Expr:
        size = log(absolute(self._slope))
        return seamless(size) if self._slope.smooth and not self.linear else size

    @cached_property
    def scales(self) -> list[Scale]:
        """The maps from each of w to the value that it stands for."""
        return [self.quantity.scale, *(Scale.of(self.space.domains[i]) for i in self.kept)]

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

    @quietly
    def jacobian(self, u: Array) -> Array:
        """Return du/dw, of shape (P, d, d), at points u of shape (d, P)."""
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
        u, w = stack(self.to_u(*cloud), (60,)), stack(self.to_w(*cloud), (60,))
        logs = np.array([[domain.transformed] for domain in self.space.domains])
        anywhere = self.to_w(*np.where(logs, cloud / 3, scatter_widely(len(self.w), 60)))[0]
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
    found = []
    cloud, steps = 2.5 * scatter(len(space), 24), np.linspace(-2.6, 2.7, 25)[:, None]
    for i, u in enumerate(space.u):
        if not quantity.v.depends_on(u):
            continue
        slope = derivative(quantity.v, u)
        if slope.depends_on(u):
            # A coordinate that is not on a log scale may turn anywhere, depending on its units.
            wide = not space.domains[i].transformed
            line = np.sinh(np.vstack([steps, 26 * steps]) if wide else steps)
            values = Program([slope], space.u)(*cloud[:i], line, *cloud[i + 1 :])[0]
            if ((values > 0).any(0) & (values < 0).any(0)).any() or not (np.abs(values) > 0).any():
                continue
        found.append((slope.depends_on(u), slope.value is None, not slope.positive, i))
    return [Chart(space, quantity, i) for *_, i in sorted(found)]
