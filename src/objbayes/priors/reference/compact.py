"""The reference prior where nothing factorises: its limit over nested compact sets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from objbayes.errors import NoPriorError
from objbayes.numerics import grids
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.separable import interpolated, marked_error, ridge, section
from objbayes.numerics.symbolic import Expr, Program
from objbayes.numerics.tables import Costly
from objbayes.priors.density import Density
from objbayes.priors.information import cost_per_point
from objbayes.priors.reference.limits import LEVEL, Limit, NoLimit, Unresolved, take_limit
from objbayes.priors.reference.ordering import Ordering
from objbayes.priors.reference.sets import Sets, boxes, declared_boxes

MOST_COUPLED = 3
_MOST_RULES = 120_000  # one-dimensional integrals on the whole lattice
_SAME = 0.01  # limits whose logarithms differ by less than this, up to a constant, are the same
_STRAIGHT = 0.03  # the most that the slope of a tail may still change
_ROUGHEST = {2: 3e-4, 3: 3e-3}  # the error of a spline that is accepted, by dimension
_ERRORS = {True: 2e-5, False: 3e-4}  # with proper conditional priors, and without


class NoLimitError(NoPriorError):
    """The reference priors on the compact sets do not converge."""


@dataclass(frozen=True, eq=False)
class _Problem:
    """The coordinates `axes` of an ordering, which the information ties together."""

    ordering: Ordering
    axes: list[int]

    @cached_property
    def groups(self) -> list[int]:
        return [self.ordering.groups[i] for i in self.axes]

    def restricted(self, function: Costly) -> Costly:
        return section(function, self.ordering.frame.anchor, self.axes)

    def on_lattice(self, function: Costly) -> Array:
        points = grids.points(len(self.axes))
        values = self.restricted(function)(points.reshape(len(points), -1))
        return values.reshape(-1, *points.shape[1:])

    @cached_property
    def pivots(self) -> Array:
        return self.on_lattice(self.ordering.pivots)[sorted(set(self.groups))]

    @cached_property
    @quietly
    def hopeful(self) -> bool:
        """Say whether, on a few lines of the lattice, each tail dies away or is nearly straight."""
        d = len(self.axes)
        x = grids.nodes(d)
        points = np.zeros((d, 2, len(x)))
        points[0], points[-1] = [[-3.0], [3.0]], x
        values = self.restricted(self.ordering.pivots)(points.reshape(d, -1))
        values = values[sorted(set(self.groups))[::-1]].reshape(-1, 2, len(x))
        run = np.broadcast_to(grids.known_run(np.isfinite(values.sum(0))), values.shape)
        return all(
            ((s[0, 0] < -LEVEL) | (np.abs(s[0] - s[1]) < _STRAIGHT).all(0)).all()
            for s in (tail.slopes for tail in grids.tails(values, x, run))
        )

    @quietly
    def limit(self, sets: Sets) -> Limit | Exception:
        """Return the limit over `sets`, or the reason why there is none."""
        if not self.hopeful:
            return Unresolved()
        frame = self.ordering.frame
        own = dict(zip(frame.w, frame.variables, strict=True))
        bounded = [own.get(b.value) or frame.at(b.value, frame.u) for b in sets.bounds]
        program = Program(bounded, frame.variables)
        values = self.on_lattice(lambda w: stack(program(*w), w[0].shape))
        try:
            limit = take_limit(self.pivots, self.groups, sets.bounds, list(values))
        except (NoLimit, Unresolved) as failure:
            return failure
        return limit if all(map(_continuable, limit.terms)) else Unresolved()

    def boxes(self, rates: tuple[float, float] = (1.0, 1.0)) -> Sets:
        frame = self.ordering.frame
        return boxes([frame.w[i] for i in self.axes], frame.names, rates)

    def log_density(self, limit: Limit) -> tuple[Expr, float]:
        """Return the log prior in the frame's coordinates, and its error."""
        ordering, d = self.ordering, len(self.axes)
        x = [ordering.frame.variables[i] for i in self.axes]
        last = self.restricted(ordering.pivot(self.groups[-1]))
        log = ridge(last, ordering.frame.anchor[self.axes], x) if d == 2 else None
        log = log or interpolated(last, self.pivots[-1], x, _ROUGHEST[d])
        error = marked_error(log) + _ERRORS[limit.proper] * 3 ** (d - 2)
        for values in limit.terms:
            log += _expression(values, grids.nodes(d), x[: values.ndim])
        return log + ordering.factors(skip=self.axes), error


def _expression(values: Array, nodes: Array, x: list[Expr]) -> Expr:
    """Interpolate a term, or recognise it as a power, which then holds in any units."""
    if values.ndim == 1:
        known = np.isfinite(values)
        slope = float(grids.snapped(np.nanmedian(np.diff(values) / np.diff(nodes)), 2e-5))
        rest = (values - slope * nodes)[known]
        misfit = np.abs(rest - np.median(rest))
        if misfit.max() < 5e-3 and np.quantile(misfit, 0.6) < 3e-5:
            return slope * x[0]
    spline = grids.interpolant(values, nodes)
    assert spline is not None
    return spline(*x)


@quietly
def limiting_prior(
    orderings: list[Ordering], sets: Sets | None, iterated: bool
) -> tuple[Ordering, Density]:
    """Take the limit in the best of `orderings`.

    If `iterated`, and there is no limit, let one end of each interval recede before the other.
    Return the ordering used, and the prior in the coordinates of its frame.
    """
    problem = _simplest(orderings)
    frame = problem.ordering.frame
    subject = f"The reference prior for {frame.names[0]} in {frame.design.model!r}"
    used, limit = (sets, problem.limit(sets)) if sets else _default_limit(problem)
    for rates in ((1.0, np.inf), (np.inf, 1.0)) if iterated else ():
        if not isinstance(limit, Limit):
            used = problem.boxes(rates)
            limit = problem.limit(used)
    if isinstance(limit, NoLimit):
        raise NoLimitError(
            f"{subject} does not exist, because it has no limit over {used.label}. Other sets may "
            "give one: choose them with sets=, or use prior='auto'."
        )
    if not isinstance(limit, Limit):
        raise NoPriorError(
            f"{subject} is out of reach, because the information does not settle to simple powers "
            "of the parameters where it can be computed. Use prior='auto'."
        )
    notes, kind = [], "proper"
    if not limit.proper:
        rivals = [problem.boxes((1.0, rate)) for rate in (1.0, 0.5, 2.0)]
        outcomes = map(problem.limit, [*rivals, declared_boxes(frame.design)])
        kind = "depends" if any(_differ(limit, other) for other in outcomes) else "unique"
    if kind == "depends":
        notes.append(
            f"This prior depends on the compact sets. It is the limit over {used.label}; choose "
            "others with sets=."
        )
    log, error = problem.log_density(limit)
    return problem.ordering, Density("reference", log, error=error, notes=tuple(notes), limit=kind)


def _simplest(orderings: list[Ordering]) -> _Problem:
    """Prefer few tied coordinates, and then nuisance parameters that have no units."""
    design = orderings[0].frame.design
    standard = design.model.law.symmetry.standard
    options = []
    for rank, ordering in enumerate(orderings):
        # With sets that are not boxes in its coordinates, even a product has to be integrated.
        pair = [0, 1] if len(ordering.groups) == 2 else None
        axes = pair or ordering.coupled(MOST_COUPLED)
        if axes and len(grids.nodes(len(axes))) ** len(axes) * cost_per_point(design) < _MOST_RULES:
            units = sum(ordering.frame.w[i] not in standard for i in axes[1:])
            options.append((len(axes), units if design.identical else 0, rank, axes))
    if not options:
        raise NoPriorError(
            f"The reference prior for {orderings[0].frame.names[0]} in {design.model!r} is out of "
            f"reach, because it does not factorise and its limit would take more than "
            f"{MOST_COUPLED} tied parameters or {_MOST_RULES:,} integrals. Use prior='auto'."
        )
    *_, rank, axes = min(options)
    return _Problem(orderings[rank].straightened(axes), axes)


def _default_limit(problem: _Problem) -> tuple[Sets, Limit | Exception]:
    """Use boxes in the declared parameters, unless the answer would then depend on their units."""
    design, own = problem.ordering.frame.design, problem.boxes()
    limit = problem.limit(own)
    if (isinstance(limit, Limit) and limit.proper) or design.model.law.symmetry.generators:
        return own, limit
    declared = declared_boxes(design)
    preferred = problem.limit(declared)
    if isinstance(preferred, Limit) and not _differ(preferred, problem.limit(declared.shifted())):
        return declared, preferred
    return own, limit


def _differ(limit: Limit, other: Limit | Exception) -> bool:
    if not isinstance(other, Limit):
        return isinstance(other, NoLimit)
    gaps = (a - b for a, b in zip(limit.terms, other.terms, strict=True))
    return any(np.ptp(known) > _SAME for gap in gaps if (known := gap[np.isfinite(gap)]).size)


def _continuable(values: Array) -> bool:
    """Say whether a term is known widely and, along one line, is smooth with straight ends."""
    x = grids.nodes(2 if len(values) == len(grids.nodes(2)) else 3)
    line = values[(len(x) // 2,) * (values.ndim - 1)]
    ends = grids.tails(line, x, grids.known_run(np.isfinite(line)))
    straight = all(tail.x[0] > 3 and abs(np.diff(tail.slopes)[0]) < 0.1 for tail in ends)
    roughness = np.nanmax(np.abs(np.diff(line, 6)), initial=0) / (x[1] - x[0]) ** 2
    return straight and roughness < 6 and grids.interpolant(values, x) is not None
