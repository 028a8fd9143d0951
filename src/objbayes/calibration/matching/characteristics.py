"""The general solution of the first-order matching equation.

In a chart w = (v, rest), with s^2 = i^11 and the drift b = i^(rest, 1) / i^11, the equation reads
d(pi s)/dv + div(pi s b) = 0. So pi s is a density of the rest that is carried along the curves
d rest / dv = b. If the parameters are orthogonal, b = 0, and this is Tibshirani's g(rest) / s.
"""

from dataclasses import replace

import numpy as np

from objbayes.calibration.matching import moments
from objbayes.errors import NoPriorError
from objbayes.models.charts import Chart
from objbayes.models.design import Design
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics import matrices
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.separable import additive
from objbayes.numerics.symbolic import Expr, Program, constant, derivative, substitute, variables
from objbayes.numerics.symbolic.functions import maximum, minimum, seamless
from objbayes.numerics.tables import MOST_VARIABLES, tabulated
from objbayes.posterior.modes import first_modes
from objbayes.posterior.target import Target
from objbayes.priors.density import Density
from objbayes.priors.information import anchor

ERROR = 1e-5  # of the log density of a solution
_ORTHOGONAL = 1e-8
_STEPS = 24
_REACH = 3.6  # in units, from the centre: the correction is solved this far, and constant beyond
_FIELD_REACH = 5.0


def along_characteristics(
    design: Design, quantity: Quantity, base: Density, centre: Array | None
) -> Density:
    """Return the solution that equals `base` where the quantity is as at `centre`.

    Without a `centre` any choice depends on the units, so data that are at hand move it to their
    own estimate.
    """
    charts = design.charts(quantity)
    if not charts:
        raise NoPriorError(
            f"No matching prior is found for {quantity.name}, because it is monotone in no "
            "parameter. Use prior='auto' with calibrate=True."
        )
    chart = base.chart if base.chart in charts else charts[0]
    point = anchor(design, chart) if centre is None else stack(chart.to_w(*centre))
    where = design.space.describe(stack(chart.to_u(*point)))
    # Distances are in the standard errors of one observation, but no longer than 1 on a log scale.
    units = np.sqrt(np.diag(_covariance(design, chart, point[:, None])[..., 0]))
    logs = [np.isfinite([scale.low, scale.high]).any() for scale in chart.scales]
    units = np.where(logs, units.clip(max=1), units)
    around = point[:, None] + 0.5 * units[:, None] * scatter(len(point), 8)
    column = _covariance(design, chart, around)[0]
    if np.isnan(column).any(0).all():
        raise NoPriorError(
            f"The information of {design.model!r} does not exist near {where}, where the matching "
            "prior would start. Choose another point with ob.prior(..., at=), or use prior='auto'."
        )
    w, start = chart.w, float(point[0])
    note = f"It equals the {base.rule} prior where {quantity.name} = "
    note += f"{float(quantity.scale.value(start)):.4g}, and matches to first order"
    if np.nanmax(np.abs(column[1:] / column[0] * units[0] / units[1:, None])) < _ORTHOGONAL:
        log_s = additive(lambda x: 0.5 * np.log(_covariance(design, chart, x)[0, 0]), point, w)
        log = chart.density_in_u(substitute(base.seen_in(chart) + log_s, {w[0]: start}) - log_s)
    elif len(w) <= MOST_VARIABLES:
        log = base.log + _correction(design, chart, base, point, units)
        note += f" around {where}"
    else:
        raise NoPriorError(
            f"The matching prior for {quantity.name} has to be solved along characteristics, "
            f"which is done for up to {MOST_VARIABLES} parameters, not {len(w)}. Use "
            "prior='auto' with calibrate=True."
        )

    @quietly
    def near(likelihood: Likelihood) -> Density:
        modes = first_modes(Target(likelihood, base, design.plain_chart))[0].x
        moved = along_characteristics(design, quantity, base, np.median(modes, axis=0))
        return replace(moved, notes=(*moved.notes, "The data chose that point."))

    error, notes = base.error + ERROR, (f"{note}.",)
    return Density("matching", log, error=error, notes=notes, near=near if centre is None else None)


@quietly
def _covariance(design: Design, chart: Chart, w: Array) -> Array:
    """Return the inverse information in w, of shape (d, d, P)."""
    u = stack(chart.to_u(*w), w[0].shape)
    slopes = np.tile(np.eye(len(u))[[0, *chart.kept], :, None], u.shape[1])
    slopes[0] = stack(chart.gradient(*u), w[0].shape)
    inverse = matrices.inverse(moments.information(design, np.nan_to_num(u)))
    return np.asarray(np.einsum("ajp,pjr,brp->abp", slopes, inverse, slopes))


def _correction(design: Design, chart: Chart, base: Density, point: Array, units: Array) -> Expr:
    """Return log(pi / base), by following each characteristic back, in x = (w - point) / units.

    It is bounded, so the posterior is proper whenever that under `base` is.
    """
    x = variables("x", len(point))

    def entry(j: int) -> Expr:
        def function(at: Array) -> Array:
            w = point[:, None] + units[:, None] * at
            column = _covariance(design, chart, w)[0] / (units[0] * units[:, None])
            return np.asarray(column[j] / column[0] if j else 0.5 * np.log(column[0]))

        return tabulated(function, x, tolerance=1e-7)

    log_s, *drifts = map(entry, range(len(x)))
    placed = list(zip(point.tolist(), units.tolist(), strict=True))
    moved = {chart.w[i]: middle + unit * x[i] for i, (middle, unit) in enumerate(placed)}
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

    offsets = [(chart.coordinates[i] - middle) / unit for i, (middle, unit) in enumerate(placed)]
    within = [minimum(maximum(offset, -_REACH), constant(_REACH)) for offset in offsets]
    return seamless(tabulated(function, within, tolerance=1e-6))
