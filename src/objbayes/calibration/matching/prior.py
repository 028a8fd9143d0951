"""Priors whose posterior quantiles are confidence limits to first or second order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, compress, product
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from objbayes.asymptotics.strong_matching import reference_or_jeffreys
from objbayes.calibration.matching.characteristics import ERROR, along_characteristics
from objbayes.calibration.matching.terms import STEP, Expansion
from objbayes.errors import NoPriorError
from objbayes.models.charts import Chart
from objbayes.models.design import Design
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.splines import continued
from objbayes.numerics.symbolic import Expr, constant
from objbayes.priors.density import Density
from objbayes.priors.information import anchor
from objbayes.priors.jeffreys import jeffreys_prior

MOST_PARAMETERS = 8
_ZERO = 2e-5  # of T1 or T2
_DEGREE = 5
_SPREAD = 0.7  # of the trial points about the centre
# The nodes of t, which crowd near 0: out to 12 on a log scale, and otherwise to 8,000.
_LOG_NODES, _NODES = (2 * np.sinh(np.arange(-end, end + 0.01, 0.04)) for end in (2.5, 9.0))
_FEWEST_NODES = 30


@quietly
def matching_prior(
    design: Design,
    quantity: Quantity,
    second_order: bool = True,
    at: Mapping[str, Any] | None = None,
) -> Density:
    """Return the solution of the matching equation that is nearest the reference prior.

    That is the reference prior itself if it matches, and otherwise that prior times a function of
    one variable, which keeps its behaviour under changes of units and origin. Failing that, it is
    the solution that equals the reference prior where the quantity is as at the parameter values
    `at`, or at the estimate from any data. With `second_order`, the freedom that remains is used to
    make T2 vanish, where it can be.
    """
    d = len(design.space)
    if d > MOST_PARAMETERS:
        raise NoPriorError(
            f"The model has {d} parameters, and matching priors are solved for up to "
            f"{MOST_PARAMETERS}. Use prior='reference', and check it with ob.matching."
        )
    chosen = None if at is None else design.space.point(at)
    centre = anchor(design) if chosen is None else chosen
    if d == 1:
        base = jeffreys_prior(design)
        note = "With one parameter, Jeffreys' prior is the only one that matches."
        return Density("matching", base.log, error=base.error, notes=(note,))
    base = reference_or_jeffreys(design, quantity)
    first = _Equation(design, quantity, base.log, centre, second=False)
    if (factor := first.solve()) is None:
        return along_characteristics(design, quantity, base, chosen)
    order = "first"
    if second_order and not design.model.law.form.discrete:
        further = _Equation(design, quantity, base.log + factor, centre, second=True).solve()
        if further is not None:
            factor, order = factor + further, "second"
    if factor.value is not None:
        note = f"It is the {base.rule} prior, which matches to {order} order."
        return Density("matching", base.log, base.chart, base.in_chart, base.error, (note,))
    note = f"It is the {base.rule} prior, corrected to match to {order} order."
    return Density("matching", base.log + factor, error=base.error + ERROR, notes=(note,))


@dataclass(frozen=True)
class _Equation:
    """T1 = 0, or T1 = T2 = 0, as linear equations in the gradient of a term g of the log prior.

    It seeks g = f(t) + k'u for a single variable t, with k = 0 if that can be. Only log scales
    have a k, and t is no location: a factor like exp(k mu) leaves most posteriors improper.
    """

    design: Design
    quantity: Quantity
    log_prior: Expr
    centre: Array
    second: bool

    def rows(self, u: Array, step: float = STEP) -> tuple[Array, Array]:
        """Return fields (orders, d, P) and terms (orders, P), with field . grad g + term = 0."""
        e = Expansion(self.design, self.quantity, self.log_prior, u, step, self.second)
        if self.second:
            return np.array([e.first_field, e.second_field]), np.array([0 * e.t1, e.t2])
        return e.first_field[None], e.t1[None]

    def _accurate_rows(self, u: Array) -> tuple[Array, Array, Array]:
        """Return `rows` at the step that suits each point, and the error of the terms."""
        fields, terms = zip(*(self.rows(u, STEP / k) for k in (1, 2, 4)), strict=True)
        coarse, fine = np.abs(np.diff(terms, axis=0)).max(1)
        better = np.where(fine < coarse, terms[2], terms[1])
        return fields[1], better, np.fmin(coarse, fine / 4)

    def solve(self) -> Expr | None:
        """Return g, or None if it has no such form."""
        terms = self.rows(self.centre[:, None] + _SPREAD * scatter(len(self.centre), 6))[1]
        if not np.isfinite(terms).all(0).any():
            return None
        if np.nanmax(np.abs(terms)) < _ZERO:
            return constant(0)
        for linear, chart in product((False, True), self._variables()):
            if self._may_serve(chart, linear) and (found := self._fit(chart, linear)) is not None:
                return found
        return None

    def _moved(self, dilation: bool) -> Array:
        """Say which coordinates of u are log scales of the observations, or else locations."""
        generators = self.design.model.law.symmetry.generators
        pivots = [g.pivot for g in generators if g.dilates == dilation]
        return np.asarray(self.design.loadings[:, pivots].any((0, 1)))

    def _variables(self) -> Iterator[Chart]:
        """Yield a chart for each t to try: a coordinate, the quantity, or a ratio of scales."""
        space = self.design.space
        logs = [u for u, domain in zip(space.u, space.domains, strict=True) if domain.transformed]
        plain = [
            Quantity.of("t", t, space)
            for t in (*space.u, *(a - b for a, b in combinations(logs, 2)))
        ]
        coordinates = compress(plain, ~self._moved(dilation=False))
        for t in (*coordinates, self.quantity, *plain[len(space) :]):
            yield from self.design.charts(t)[:1]

    def _points(self, chart: Chart, t: Array) -> Array:
        others = self.centre[chart.kept, None] + _SPREAD * scatter(len(chart.kept), len(t))
        return stack(chart.to_u(t, *others), t.shape)

    def _least_squares(
        self, chart: Chart, u: Array, basis: Array, fields: Array, terms: Array, linear: bool
    ) -> tuple[Array, Array, float]:
        """Return the coefficients of f' in `basis`, k, and the largest term that is left."""
        along = (fields * stack(chart.gradient(*u), u[0].shape)).sum(1)
        scales = linear * self._moved(dilation=True)
        matrix = np.concatenate([along[..., None] * basis, fields.mT * scales], -1)
        size = np.maximum(np.abs(matrix).max(-1), np.abs(terms)).clip(1e-3)
        matrix, wanted = np.concatenate(matrix / size[..., None]), -np.concatenate(terms / size)
        solution = np.linalg.lstsq(matrix, wanted, rcond=1e-7)[0]
        left = np.abs(matrix @ solution - wanted) * size.clip(max=1).ravel()
        return solution[: basis.shape[1]], solution[basis.shape[1] :], float(left.max())

    def _may_serve(self, chart: Chart, linear: bool) -> bool:
        """Say whether points that share a value of t agree on the slope of f."""
        level = np.arange(3 * (len(self.centre) + 2)) % 3
        u = self._points(chart, chart.to_w(*self.centre)[0] + np.array([-0.5, 0.1, 0.6])[level])
        fields, terms = self.rows(np.nan_to_num(u))
        good = np.isfinite(terms).all(0) & np.isfinite(u).all(0)
        if good.sum() < 2 * len(level) / 3:
            return False
        basis = np.eye(3)[level[good]]
        equations = fields[..., good], terms[:, good]
        return self._least_squares(chart, u[:, good], basis, *equations, linear)[2] < _ZERO

    def _fit(self, chart: Chart, linear: bool) -> Expr | None:
        """Fit f' as a spline over all the t at which the terms can be computed accurately."""
        space = self.design.space
        logarithmic = chart.linear and space.domains[chart.replaced].transformed
        t = _LOG_NODES if logarithmic else _NODES
        u = self._points(chart, t)
        inside = np.isfinite(u).all(0)
        t, u = t[inside], u[:, inside]
        fields, terms, noise = self._accurate_rows(u)
        good = noise < 0.1 * _ZERO * np.abs(terms).max(0).clip(1)
        # Keep the run around the centre that has no two bad points in a row.
        middle = np.searchsorted(t, chart.to_w(*self.centre)[0]).clip(0, len(t) - 1)
        run = np.cumsum(~good & ~np.roll(good, 1))
        good &= run == run[middle]
        if good.sum() < _FEWEST_NODES:
            return None
        t = t[good]
        knots = np.concatenate([[t[0]] * (_DEGREE + 1), t[4:-4:2], [t[-1]] * (_DEGREE + 1)])
        basis = BSpline.design_matrix(t, knots, _DEGREE).toarray()
        slope, k, left = self._least_squares(
            chart, u[:, good], basis, fields[..., good], terms[:, good], linear
        )
        if left > _ZERO:
            return None
        integral = BSpline(knots, slope, _DEGREE).antiderivative()
        integral.c -= integral(t[np.abs(t).argmin()])
        f = continued(integral)
        powers = np.where(np.abs(k) < 1e-5, 0.0, k).tolist()
        return sum(
            (power * x for power, x in zip(powers, space.u, strict=False)), f(chart.quantity.v)
        )
