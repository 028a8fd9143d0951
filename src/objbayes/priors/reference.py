"""The one-at-a-time reference prior of Berger and Bernardo."""

from objbayes.errors import NoPriorError
from objbayes.models.charts import Chart
from objbayes.models.design import Design
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array
from objbayes.numerics.separable import NO_INTERACTION, Costly, interaction, term
from objbayes.numerics.symbolic import Expr, constant
from objbayes.priors.density import Density
from objbayes.priors.information import TABLE_ERROR, anchor, log_pivots


def reference_prior(design: Design, quantity: Quantity) -> Density:
    """Return the reference prior for `quantity`, the other parameters following in their order."""
    for chart in design.charts(quantity):
        if chart.complete and (log := _factorised(design, chart)) is not None:
            return Density("reference", chart.density_in_u(log), chart, log, TABLE_ERROR)
    raise NoPriorError(
        f"The reference prior for {quantity.name} in {design.model!r} does not factorise. "
        "Use prior='jeffreys', or a prior of your own."
    )


def _factorised(design: Design, chart: Chart) -> Expr | None:
    """Multiply the factors of each h_j in its own coordinate, if they all factorise."""
    point, d = anchor(design, chart), len(chart.w)
    log = constant(0)

    def pivot(j: int) -> Costly:
        def function(w: Array) -> Array:
            return log_pivots(design, w, chart)[j]  # type: ignore[no-any-return]

        return function

    if d > 1 and any(
        interaction(pivot(j), point, [j], [i for i in range(d) if i != j]) > NO_INTERACTION
        for j in range(d)
    ):
        return None
    for j in range(d):
        log += term(pivot(j), point, [j], chart.w)
    return log
