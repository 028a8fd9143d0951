"""The general solution of the first-order matching equation.

In a chart w = (v, rest), with s^2 = i^11 and the drift b = i^(rest, 1) / i^11, the equation reads
d(pi s)/dv + div(pi s b) = 0. So pi s is a density of the rest that is carried along the curves
d rest / dv = b. If the parameters are orthogonal, b = 0, and this is Tibshirani's g(rest) / s.
"""

import numpy as np

from objbayes.calibration.matching import moments
from objbayes.errors import ModelError, NoPriorError
from objbayes.models.charts import Chart
from objbayes.models.design import Design
from objbayes.models.quantities import Quantity
from objbayes.numerics import matrices
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.separable import additive
from objbayes.numerics.symbolic import Expr, Program, constant, derivative, substitute, variables
from objbayes.numerics.symbolic.functions import maximum, minimum, seamless
from objbayes.numerics.tables import MOST_VARIABLES, tabulated
from objbayes.priors.density import Density
from objbayes.priors.information import anchor

_STEPS = 24
_REACH = 3.6  # in w, from the centre: the correction is solved this far, and constant beyond
_FIELD_REACH = 5.0


def along_characteristics(
    design: Design, quantity: Quantity, base: Density, centre: Array | None
) -> tuple[Expr, str]:
    """Return the log density in u that equals `base` where the quantity is as at `centre`.

    Also return a note that says so.
    """
    charts = design.charts(quantity)
    if not charts:
        raise NoPriorError(
            f"No matching prior is found for {quantity.name}, because it is monotone in no "
            "parameter. Use prior='auto' with calibrate=True."
        )
    chart = base.chart if base.chart in charts else charts[0]
    point = anchor(design, chart) if centre is None else stack(chart.to_w(*centre))
    column = _column(design, chart, point[:, None] + 0.5 * scatter(len(point), 8))
    if np.isnan(column).any(0).all():
        raise ModelError(f"The information of {design.model!r} does not exist near `at`. Move it.")
    w, start = chart.w, float(point[0])
    where = design.space.describe(stack(chart.to_u(*point)))
    note = f"It equals the {base.rule} prior where {quantity.name} = "
    note += f"{float(quantity.scale.value(start)):.4g}, and matches to first order"
    if np.nanmax(np.abs(column[1:] / column[0])) < 1e-8:
        log_s = additive(lambda x: 0.5 * np.log(_column(design, chart, x)[0]), point, w)
        log = substitute(base.seen_in(chart) + log_s, {w[0]: start}) - log_s
        return chart.density_in_u(log), f"{note}."
    if len(w) > MOST_VARIABLES:
        raise NoPriorError(
            f"The matching prior for {quantity.name} has to be solved along characteristics, "
            f"which is done for up to {MOST_VARIABLES} parameters, not {len(w)}. Use "
            "prior='auto' with calibrate=True."
        )
    offsets = [x - float(middle) for x, middle in zip(chart.coordinates, point, strict=True)]
    correction = _correction(design, chart, base, point, offsets)
    return base.log + correction, (
        f"{note} around {where}. For data far from there, move that point with ob.prior(..., at=)."
    )


@quietly
def _column(design: Design, chart: Chart, w: Array) -> Array:
    """Return the first column, of shape (d, P), of the inverse information in w."""
    u = stack(chart.to_u(*w), w[0].shape)
    gradient = stack(chart.gradient(*u), w[0].shape)
    inverse = matrices.inverse(moments.information(design, np.nan_to_num(u)))
    column = np.einsum("pjr,rp->jp", inverse, gradient)
    return np.vstack([(gradient * column).sum(0), column[chart.kept]])


def _within(x: list[Expr], reach: float) -> list[Expr]:
    return [minimum(maximum(item, -reach), constant(reach)) for item in x]


def _correction(
    design: Design, chart: Chart, base: Density, point: Array, offsets: list[Expr]
) -> Expr:
    """Return log(pi / base) at `offsets` from `point`, by following each characteristic back.

    It is bounded, so the posterior is proper whenever that under `base` is.
    """
    x = variables("x", len(point))

    def entry(j: int) -> Expr:
        def function(at: Array) -> Array:
            column = _column(design, chart, at + point[:, None])
            return np.asarray(column[j] / column[0] if j else 0.5 * np.log(column[0]))

        return tabulated(function, x, tolerance=1e-7)

    log_s, *drifts = map(entry, range(len(x)))
    moved = {w: item + float(middle) for w, item, middle in zip(chart.w, x, point, strict=True)}
    log_flux = substitute(base.seen_in(chart), moved) + log_s
    residual = derivative(log_flux, x[0])
    for drift, item in zip(drifts, x[1:], strict=True):
        residual += derivative(drift, item) + drift * derivative(log_flux, item)
    field = Program([*drifts, residual], x)

    def rate(v: Array, state: Array) -> Array:
        rates = stack(field(v, *state[:-1].clip(-_FIELD_REACH, _FIELD_REACH)), v.shape)
        return np.nan_to_num(rates, posinf=0.0, neginf=0.0)

    @quietly
    def function(at: Array) -> Array:
        v, h, state = at[0], -at[0] / _STEPS, np.vstack([at[1:], np.zeros(at.shape[1])])
        for _ in range(_STEPS):  # the classical Runge-Kutta method
            k1 = rate(v, state)
            k2 = rate(v + h / 2, state + h / 2 * k1)
            k3 = rate(v + h / 2, state + h / 2 * k2)
            k4 = rate(v + h, state + h * k3)
            v, state = v + h, state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return np.asarray(state[-1])

    return seamless(tabulated(function, _within(offsets, _REACH), tolerance=1e-6))
