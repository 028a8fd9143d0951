"""The general solution of the first-order matching equation.

In a chart w = (v, rest), with s^2 = i^11 and the drift b = i^(rest, 1) / i^11, the equation reads
d(pi s)/dv + div(pi s b) = 0. So pi s is a density of the rest that is carried along the curves
d rest / dv = b. If the parameters are orthogonal, b = 0, and this is Tibshirani's g(rest) / s.
"""

import numpy as np

from objbayes.calibration import moments
from objbayes.errors import NoPriorError
from objbayes.models.charts import Chart
from objbayes.models.design import Design
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.symbolic import Expr, Program, derivative, substitute
from objbayes.numerics.tables import MOST_VARIABLES, tabulated
from objbayes.priors.density import Density
from objbayes.priors.information import anchor

_STEPS = 24


def along_characteristics(design: Design, quantity: Quantity, base: Density) -> tuple[Expr, str]:
    """Return the log density in u that equals `base` at one value of the quantity, and where."""
    charts = [chart for chart in design.charts(quantity) if chart.complete]
    if not charts:
        raise NoPriorError(
            f"No matching prior is found for {quantity.name}, because it cannot serve as a "
            "coordinate of the whole parameter space. Use prior='auto' with calibrate=True."
        )
    chart = base.chart if base.chart in charts else charts[0]
    point, w = anchor(design, chart), chart.w
    start = float(np.round(point[0]))
    if not np.isfinite(_column(design, chart, np.append(start, point[1:])[:, None])).all():
        start = float(point[0])
    log_s = tabulated(lambda x: 0.5 * np.log(_column(design, chart, x)[0]), w)
    log_flux = substitute(base.seen_in(chart) + log_s, {w[0]: start})
    column = _column(design, chart, point[:, None] + scatter(len(w), 8))
    if np.nanmax(np.abs(column[1:] / column[0])) > 1e-8:
        if len(w) > MOST_VARIABLES:
            raise NoPriorError(
                f"The matching prior for {quantity.name} has to be solved along characteristics, "
                f"which is done for up to {MOST_VARIABLES} parameters, not {len(w)}. Use "
                "prior='auto' with calibrate=True."
            )
        log_flux = _carried(design, chart, log_flux, start)
    where = f"{quantity.name} = {float(quantity.scale.value(start)):.4g}"
    return chart.density_in_u(log_flux - log_s), where


@quietly
def _column(design: Design, chart: Chart, w: Array) -> Array:
    """Return the first column, of shape (d, P), of the inverse information in w."""
    u = stack(chart.to_u(*w), w[0].shape)
    inverse = moments.inverse(moments.information(design, np.nan_to_num(u)))
    column = np.einsum("pjr,rp->jp", inverse, gradient := stack(chart.gradient(*u), w[0].shape))
    return np.vstack([(gradient * column).sum(0), column[chart.kept]])


def _carried(design: Design, chart: Chart, log_flux: Expr, start: float) -> Expr:
    """Follow each characteristic back to v = `start`, by the classical Runge-Kutta method."""
    w = chart.w

    def drift(j: int) -> Expr:
        def function(x: Array) -> Array:
            column = _column(design, chart, x)
            return np.asarray(column[j] / column[0])

        return tabulated(function, w)

    drifts = [drift(j) for j in range(1, len(w))]
    spread = sum(map(derivative, drifts[1:], w[2:]), derivative(drifts[0], w[1]))
    field, at_start = Program([*drifts, spread], w), Program([log_flux], w[1:])

    @quietly
    def function(x: Array) -> Array:
        def rate(t: Array, state: Array) -> Array:
            return np.asarray(np.cosh(t) * stack(field(start + np.sinh(t), *state[:-1]), t.shape))

        t = np.arcsinh(x[0] - start)
        state, h = np.vstack([x[1:], np.zeros(len(t))]), -t / _STEPS
        for _ in range(_STEPS):
            k1 = rate(t, state)
            k2 = rate(t + h / 2, state + h / 2 * k1)
            k3 = rate(t + h / 2, state + h / 2 * k2)
            k4 = rate(t + h, state + h * k3)
            t, state = t + h, state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return np.asarray(at_start(*state[:-1])[0] + state[-1])

    return tabulated(function, w, tolerance=1e-7)
