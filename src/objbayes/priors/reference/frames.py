"""Coordinates in which chosen functions of the parameters come first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from objbayes.models.charts import Chart, charts
from objbayes.models.design import Design
from objbayes.models.domains import Simplex
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.symbolic import Expr, Program, constant, derivative, substitute
from objbayes.numerics.symbolic.functions import asinh, cosh, log, logaddexp, sinh, softplus
from objbayes.priors.information import pivots_at, regular_point
from objbayes.priors.nonregular import is_regular, log_rates


@dataclass(frozen=True, eq=False)
class Frame:
    """Real coordinates w for the whole space, written with the same variables as u.

    `u` holds expressions of w. `w`, and `log_slope` (the log Jacobian of w), are expressions of u.
    `bounded` says which coordinates are logarithms or logits.
    """

    design: Design
    u: Sequence[Expr]
    w: Sequence[Expr]
    log_slope: Expr
    names: Sequence[str]
    bounded: Sequence[bool]

    @staticmethod
    def declared(design: Design) -> "Frame":
        """Return the frame whose coordinates are u."""
        space = design.space
        bounded = [domain.transformed for domain in space.domains]
        return Frame(design, space.u, space.u, constant(0), space.names, bounded)

    @property
    def variables(self) -> list[Expr]:
        """The variables of both `u` and `w`."""
        return self.design.space.u

    def at(self, expression: Expr, values: Sequence[Expr]) -> Expr:
        """Put `values` in place of the variables."""
        return substitute(expression, dict(zip(self.variables, values, strict=True)))

    def then(self, old: Sequence[Expr], new: Sequence[Expr], log_slope: Expr) -> "Frame":
        """Change coordinates again: `old` in terms of the new ones, and `new` of the old."""
        return replace(
            self,
            u=[self.at(u, old) for u in self.u],
            w=[self.at(w, self.w) for w in new],
            log_slope=self.log_slope + self.at(log_slope, self.w),
        )

    def density_in_u(self, log_density: Expr) -> Expr:
        """Change variables in a log density, from w to u."""
        return self.at(log_density, self.w) + self.log_slope

    def placing(self, quantity: Quantity, fixed: int) -> Iterator["Frame"]:
        """Yield the frames with `quantity` first, in which the first `fixed` coordinates follow."""
        if quantity.v in self.w[fixed:]:
            first = list(self.w).index(quantity.v)
            moved = self.permuted([first, *(i for i in range(len(self.w)) if i != first)])
            yield replace(moved, names=[quantity.name, *moved.names[1:]])
            return
        v = self.at(quantity.v, self.u)
        space, scale = self.design.space, quantity.scale
        found = (
            self.design.charts(quantity)
            if v is quantity.v
            else charts(space, replace(quantity, v=v))
        )
        for chart in found:
            if chart.replaced >= fixed and _reaches_all(chart):
                renamed = dict(zip(chart.w, self.variables, strict=True))
                old = [substitute(u, renamed) for u in chart.u]
                yield replace(
                    self.then(old, chart.coordinates, chart.density_in_u(constant(0))),
                    w=[quantity.v, *(self.w[i] for i in chart.kept)],
                    names=[quantity.name, *(self.names[i] for i in chart.kept)],
                    bounded=[
                        bool(np.isfinite([scale.low, scale.high]).any()),
                        *(self.bounded[i] for i in chart.kept),
                    ],
                )

    def permuted(self, order: Sequence[int]) -> "Frame":
        """Return the frame whose coordinates are those in `order`."""
        x = self.variables
        moved = self.then([x[i] for i in np.argsort(order)], [x[i] for i in order], constant(0))
        names, bounded = [self.names[i] for i in order], [self.bounded[i] for i in order]
        return replace(moved, names=names, bounded=bounded)

    def stretched(self, i: int) -> "Frame":
        """Replace a real coordinate by its asinh, in which powers of it have straight tails."""
        x = self.variables
        old, new = ([*x[:i], f(x[i]), *x[i + 1 :]] for f in (sinh, asinh))
        return self.then(old, new, -log(cosh(new[i])))

    def chart(self, quantity: Quantity) -> Chart | None:
        """Return the chart of `quantity` that has these coordinates, if there is one."""
        matching = (c for c in self.design.charts(quantity) if c.coordinates == list(self.w))
        return next(matching, None)

    @cached_property
    def to_w(self) -> Program:
        """Computes w from u."""
        return Program(self.w, self.variables)

    @cached_property
    def _to_u(self) -> Program:
        slopes = [derivative(u, w) for u in self.u for w in self.variables]
        return Program([*self.u, *slopes], self.variables)

    @quietly
    def pivots(self, w: Array) -> Array:
        """Return log sqrt(h_j), of shape (d, P), for the coordinates in their order."""
        d, values = len(w), stack(self._to_u(*w), w[0].shape)
        rule = pivots_at if is_regular(self.design) else log_rates
        return rule(self.design, values[:d], values[d:].T.reshape(-1, d, d))

    @cached_property
    def anchor(self) -> Array:
        """An unremarkable point at which the information exists."""
        return regular_point(self.design, self.pivots, self.to_w)


@quietly
def _reaches_all(chart: Chart) -> bool:
    """Say whether the chart maps the space onto all of w, short of where its terms overflow."""
    cloud = 2.5 * scatter(len(chart.w), 40)
    return all(np.isfinite(stack(move(*cloud))).all() for move in (chart.to_w, chart.to_u))


def frames(design: Design, quantities: Sequence[Quantity]) -> Iterator[Frame]:
    """Yield frames that begin with `quantities`, the most natural nuisance parameters first.

    These are the declared parameters, then shapes that a change of units leaves alone, and, if
    neither reaches the whole space, sums and differences of two declared coordinates.
    """
    found, (declared, quantities) = False, _sticks(design, quantities)
    for start in (declared, _shapes(design)):
        for frame in _placed(start, quantities) if start else ():
            found = True
            yield frame
    if found:
        return
    if (count := len(quantities)) == 1:
        for start in _rotations(design, quantities[0]):
            yield from _placed(start, quantities)
    else:  # each step must keep the space a product, which the opposite order may do
        for frame in _placed(declared, quantities[::-1]):
            yield frame.permuted([*reversed(range(count)), *range(count, len(frame.w))])


def _placed(start: Frame, quantities: Sequence[Quantity], done: int = 0) -> Iterator[Frame]:
    if done == len(quantities):
        yield start
        return
    for frame in start.placing(quantities[-1 - done], done):
        yield from _placed(frame, quantities, done + 1)


def _shapes(design: Design) -> Frame | None:
    """Return the frame whose shape parameters are those of the standard member."""
    if not design.identical:
        return None
    symmetry, frame = design.model.law.symmetry, Frame.declared(design)
    x, old, names = frame.variables, list(frame.variables), list(frame.names)
    new, log_slope = list(x), constant(0)
    for i in symmetry.shapes:
        if (shape := symmetry.standard[i]) is not x[i]:
            slope = derivative(shape, x[i])
            new[i], old[i] = shape, (x[i] - substitute(shape, {x[i]: 0})) / slope
            log_slope, names[i] = log_slope + log(slope), f"standardised {names[i]}"
    return None if new == x else replace(frame.then(old, new, log_slope), names=names)


def _sticks(design: Design, quantities: Sequence[Quantity]) -> tuple[Frame, list[Quantity]]:
    """Break each simplex first at the cells among `quantities`, and let the sticks stand for them.

    Given the cells before it, a cell and its stick determine each other, and have one prior.
    """
    space, frame, out = design.space, Frame.declared(design), list(quantities)
    for name, cells in space.values.items():
        if not isinstance(space.parameters[name], Simplex):
            continue
        wanted = {cells.index(q.value): k for k, q in enumerate(quantities) if q.value in cells}
        order = [*wanted, *(i for i in range(len(cells)) if i not in wanted)]
        first = space.names.index(f"{name}[0]")
        if order != sorted(order):
            frame = _rebroken(frame, first, order, name)
        for stick, k in zip(frame.w[first : first + len(cells) - 1], wanted.values(), strict=False):
            out[k] = replace(out[k], v=stick)
    return frame, out


def _rebroken(frame: Frame, first: int, order: list[int], name: str) -> Frame:
    x, last = frame.variables, first + len(order) - 1
    cells = _log_cells(x[first:last])
    new, back = _breaks([cells[i] for i in order]), _breaks([cells[i] for i in np.argsort(order)])
    # The Jacobian from cells to sticks is the product of all the cells, whatever their order.
    moved = frame.then([*x[:first], *back, *x[last:]], [*x[:first], *new, *x[last:]], constant(0))
    names = [*frame.names[:first], *(f"{name}[{i}]" for i in order[:-1]), *frame.names[last:]]
    return replace(moved, names=names)


def _log_cells(sticks: Sequence[Expr]) -> list[Expr]:
    cells, left = [], constant(0)
    for stick in sticks:
        cells.append(left - softplus(-stick))
        left -= softplus(stick)
    return [*cells, left]


def _breaks(log_cells: Sequence[Expr]) -> list[Expr]:
    sticks, later = [], log_cells[-1]
    for cell in log_cells[-2::-1]:
        sticks.append(cell - later)
        later = logaddexp(cell, later)
    return sticks[::-1]


def _rotations(design: Design, quantity: Quantity) -> Iterator[Frame]:
    frame = Frame.declared(design)
    x = frame.variables
    used = [i for i, u in enumerate(x) if quantity.v.depends_on(u)]
    for sign in (1, -1) if len(used) == 2 else ():
        (i, j), old, new, names = used, list(x), list(x), list(frame.names)
        new[i], new[j] = x[i] - sign * x[j], x[i] + sign * x[j]
        old[i], old[j] = (x[j] + x[i]) / 2, sign * (x[j] - x[i]) / 2
        names[i] = names[j] = f"a combination of {names[i]} and {names[j]}"
        yield replace(frame.then(old, new, constant(0)), names=names)
