"""The Fisher information, split as the rules need it."""

from collections.abc import Sequence

import numpy as np

from objbayes.errors import NoPriorError
from objbayes.models.charts import Chart
from objbayes.models.design import Design
from objbayes.models.information import cost
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.symbolic import Program
from objbayes.numerics.tables import Costly

_NOISIEST = 1e-5  # the largest relative error of a pivot that is used
TABLE_ERROR = 1e-7  # of a log prior made of tables in one variable


@quietly
def log_pivots(
    design: Design, points: Array, chart: Chart | None = None, order: Sequence[int] | None = None
) -> Array:
    """Return log sqrt(h_j), of shape (d, P), for coordinates in `order` of importance.

    h_j is the information about coordinate j when the earlier ones are known and the later ones are
    not. Their product is the determinant. `points` are u, or w if there is a chart. The result is
    NaN where it cannot be computed accurately.
    """
    u = points if chart is None else stack(chart.to_u(*points), points[0].shape)
    return pivots_at(design, u, None if chart is None else chart.jacobian(u), order)


@quietly
def pivots_at(
    design: Design, u: Array, jacobian: Array | None, order: Sequence[int] | None = None
) -> Array:
    """Return `log_pivots` at u, for the coordinates w in which du/dw is `jacobian` (P, d, d)."""
    root, error = design.information_root(u)
    sizes = np.abs(root)
    if jacobian is not None:
        root, sizes = root @ jacobian, sizes @ np.abs(jacobian)
    columns = list(order or range(len(u)))[::-1]
    sizes = sizes.max(1)[:, columns]
    scaled = np.nan_to_num(root[:, :, columns] / sizes[:, None], posinf=0.0, neginf=0.0)
    pivots = np.abs(np.diagonal(np.linalg.qr(scaled, mode="r"), axis1=1, axis2=2))
    accurate = (error[:, None] + 1e-15) < _NOISIEST * pivots
    return np.where(accurate, np.log(pivots) + np.log(sizes), np.nan).T[::-1]


@quietly
def anchor(design: Design, chart: Chart | None = None) -> Array:
    """Return an unremarkable point at which the information exists and is not singular."""
    if chart is None:
        return regular_point(design, lambda u: log_pivots(design, u))
    return regular_point(design, lambda w: log_pivots(design, w, chart), chart.to_w)


@quietly
def regular_point(design: Design, pivots: Costly, to_w: Program | None = None) -> Array:
    """Return a point at which `pivots` are finite, in the coordinates that `to_w` computes."""
    d = len(design.space)
    trials = np.column_stack([0.2 + 0.1 * scatter(d, 1), 1.5 * scatter(d, 4)])
    if to_w is not None:
        trials = np.hstack([trials, stack(to_w(*trials), trials[0].shape)])
    for point in trials.T:
        if np.isfinite(pivots(point[:, None])).all():
            return np.asarray(point)
    raise NoPriorError(
        f"The Fisher information of {design.model!r} does not exist or is singular: its support "
        "moves with the parameters, or the data cannot tell them apart. Fix a redundant parameter, "
        "or give a prior of your own."
    )


def check_rows(design: Design) -> None:
    """Check that a model with covariates integrates to 1, now that their values are known."""

    def check() -> None:
        given = design.given(0.2 + 0.1 * scatter(len(design.space), 1))[:, :, 0]
        rows = np.linspace(0, given.shape[1] - 1, 5).astype(int)
        design.model.law.check(given[:, rows], lenient=True)

    if len(design.covariates) and design.model.normalised:
        design.memo.get("checked", check)


def cost_per_point(design: Design) -> int:
    """Return roughly how many one-dimensional rules the information at one point takes."""
    law = design.model.law
    product_rule = law.form.is_vector and not (law.structure or design.model.information)
    return cost(design) * (8 ** (len(law.form.z) - 1) if product_rule else 1)
