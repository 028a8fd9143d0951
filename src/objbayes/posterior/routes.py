"""Chooses the route to a quantity's marginal posterior: the most exact that is affordable."""

from dataclasses import replace

import numpy as np

from objbayes.models.charts import Chart, orbit_chart
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import quietly
from objbayes.numerics.tables import is_costly
from objbayes.posterior.atoms import enumerate_atoms
from objbayes.posterior.collapsed import Collapsed, Plan, plan_for_chart
from objbayes.posterior.distribution import Interpolated
from objbayes.posterior.large import integrate_condensed
from objbayes.posterior.quadrature import (
    MOST_PARAMETERS,
    QUADRATURE,
    Marginals,
    integrate,
    integrate_located,
)
from objbayes.posterior.sampled import sample_marginals
from objbayes.priors.density import Density

EXACT = f"exact block + {QUADRATURE}"
_EXACT_TOLERANCE = 1e-8
# Quadrature takes about 25 points on each axis, each a pass over the rows.
_MOST_ROWS = {1: np.inf, 2: np.inf, 3: 400, 4: 12}


def affordable(likelihood: Likelihood, dimension: int, passes: int = 1) -> bool:
    """Say whether nested quadrature in `dimension` coordinates is cheap for these data."""
    return len(likelihood.weights) * passes <= _MOST_ROWS.get(dimension, 0)


@quietly
def exactly(
    likelihood: Likelihood, prior: Density, plan: Plan | None, tolerance: float | None = None
) -> Marginals | None:
    """Integrate a plan's block exactly and the rest by quadrature, if that is affordable."""
    if plan is None or (left := len(plan.chart.w)) > 3:
        return None
    target = Collapsed(likelihood, prior, plan)
    quick = left < 3 or len(likelihood.members) == 1
    if not (target.block.only_scales or (quick and affordable(likelihood, left, len(plan.inner)))):
        return None
    tolerance = tolerance or (_EXACT_TOLERANCE if left <= 2 else None)
    peak, others, failures = target.locate()
    result = integrate_located(target, peak, others, failures, tolerance)
    if isinstance(found := result.distribution, Interpolated):
        error = found.error + target.rounding(peak.x.T)[result.solved]
        result = replace(result, distribution=replace(found, error=error))
    return replace(result, method=EXACT)


def chart_for(likelihood: Likelihood, prior: Density, quantity: Quantity) -> Chart | None:
    """Return the coordinates in which quadrature gives the quantity's marginal, if any serve."""
    design = likelihood.design
    if design.memo.get(("costly", quantity), lambda: is_costly(quantity.v)):
        return None
    charts = design.charts(quantity)
    chart = prior.chart if prior.chart in charts else next(iter(charts), None)
    if not design.identical or (chart is not None and chart.linear):
        return chart

    def along_an_orbit() -> Chart | None:
        generators = design.model.law.symmetry.generators
        joint = (g for g in generators if np.count_nonzero(g.rate) > 1 and not g.power.any())
        found = (orbit_chart(design.space, quantity, g.pivot, g.rate) for g in joint)
        return next(filter(None, found), None)

    return design.memo.get(("orbit chart", quantity), along_an_orbit) or chart


def _is_plain(chart: Chart) -> bool:
    return chart.complete and chart.log_jacobian.smooth


def marginals(
    likelihood: Likelihood, prior: Density, quantity: Quantity, tolerance: float | None = None
) -> Marginals:
    """Return the posterior of `quantity` for each data set, or the reason why it has none."""
    design, d = likelihood.design, len(likelihood.design.space)
    if atoms := design.model.law.form.atoms:
        return enumerate_atoms(likelihood, prior, quantity, atoms)
    chart = chart_for(likelihood, prior, quantity)
    if chart is not None:
        # Nested quadrature is slow at the edge of a chart, and where a ratio's denominator is 0.
        easy = design.identical or (d <= 2 and chart.complete) or _is_plain(chart)
        if (d > 2 or not design.identical) and (easy or chart.complete) and not chart.sheared:
            plan = plan_for_chart(likelihood, prior, chart)
            wanted = plan is not None and (easy or len(plan.chart.w) <= 2)
            if wanted and (result := exactly(likelihood, prior, plan, tolerance)):
                return result
        if d <= 3 and (result := integrate_condensed(likelihood, prior, chart, tolerance)):
            return result
        if easy and affordable(likelihood, d) and (d < MOST_PARAMETERS or design.identical):
            return integrate(likelihood, prior, chart, tolerance)
    return sample_marginals(likelihood, prior, quantity, tolerance)
