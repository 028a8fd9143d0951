"""Chooses the route to a quantity's marginal posterior: the most exact that is affordable."""

from dataclasses import replace

import numpy as np

from objbayes.errors import AccuracyError, ImproperPosteriorError, ObjbayesError
from objbayes.models.charts import Chart, orbit_chart
from objbayes.models.domains import between, real
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.models.scales import Scale
from objbayes.numerics.arrays import quietly
from objbayes.numerics.tables import is_costly
from objbayes.posterior import powers
from objbayes.posterior.atoms import enumerate_atoms
from objbayes.posterior.collapsed import Collapsed, Plan, plan_for_chart
from objbayes.posterior.distribution import Distribution, Interpolated
from objbayes.posterior.large import integrate_condensed
from objbayes.posterior.quadrature import MOST_PARAMETERS, Marginals, integrate, integrate_located
from objbayes.posterior.sampled import sample_marginals
from objbayes.priors.density import Density

EXACT = "exact block + quadrature"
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


def _chart(likelihood: Likelihood, prior: Density, quantity: Quantity) -> Chart | None:
    design = likelihood.design
    if design.memo.get(("costly", quantity), lambda: is_costly(quantity.v)):
        return None
    charts = design.charts(quantity)
    chart = prior.chart if prior.chart in charts else next(iter(charts), None)
    if not design.identical or (chart is not None and chart.linear):
        return chart

    def along_an_orbit() -> Chart | None:
        joint = (g for g in design.model.law.symmetry.generators if np.count_nonzero(g.rate) > 1)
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
    if atoms := getattr(design.model.law.form, "atoms", None):
        return enumerate_atoms(likelihood, prior, quantity, atoms)
    chart = _chart(likelihood, prior, quantity)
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


def marginal(
    likelihood: Likelihood, prior: Density, quantity: Quantity
) -> tuple[Distribution, str]:
    """Return the posterior of `quantity` for one data set and the route's name, or raise."""
    if mixture := powers.power_marginal(likelihood, prior, quantity):
        return mixture, powers.METHOD
    d = len(likelihood.design.space)
    result, chart = marginals(likelihood, prior, quantity), _chart(likelihood, prior, quantity)
    failure = result.failures.get(0)
    if chart is None or result.method == "enumeration":
        pass
    elif result.method not in ("quadrature", EXACT):
        if (
            isinstance(failure, AccuracyError)
            and d <= 3 + likelihood.design.identical
            and chart.complete
        ):
            result = integrate(likelihood, prior, chart)
    elif not chart.complete and not _holds_all_mass(likelihood, prior, result):
        result = sample_marginals(likelihood, prior, quantity)
    elif isinstance(failure, AccuracyError):
        result = _second_opinion(likelihood, prior, quantity, failure)
    if result.method != "enumeration" and _has_steps(quantity, result.single()):
        result = sample_marginals(likelihood, prior, _bare(quantity))
    return result.single(), result.method


def _has_steps(quantity: Quantity, distribution: Distribution) -> bool:
    """Say whether the quantity's scale is level where there is probability, as max(mu, 0) is."""
    if quantity.scale.forward.smooth:
        return False
    x = distribution.quantile(1 / (1 + np.exp(np.linspace(-12, 12, 200)))[:, None])
    return bool((x[1:] == x[:-1]).any())


def _bare(quantity: Quantity) -> Quantity:
    """Return the quantity on a plain scale, on which points can show its atoms."""
    low, high = quantity.scale.low, quantity.scale.high
    domain = between(low, high) if low < high else real
    return Quantity(
        quantity.name, quantity.value, domain.unconstrain(quantity.value), Scale.of(domain)
    )


def _holds_all_mass(likelihood: Likelihood, prior: Density, result: Marginals) -> bool:
    """Say whether a chart misses no probability, as it does where its quantity is infinite."""
    design = likelihood.design
    if result.failures:
        return False
    whole = marginals(likelihood, prior, design.plain_chart.quantity)
    if whole.failures or whole.method not in ("quadrature", EXACT):
        return False
    lost = -np.expm1(result.log_mass[0] - whole.log_mass[0])
    return bool(lost < 1e-5 + result.single().error[0])


def _second_opinion(
    likelihood: Likelihood, prior: Density, quantity: Quantity, failure: ObjbayesError
) -> Marginals:
    """Find out why quadrature failed, or sample what it could not integrate."""
    design = likelihood.design
    if len(design.space) > 2 and likelihood.scant:  # nearly improper, which a sampler would hide
        raise failure
    if len(design.space) > 2:
        result = sample_marginals(likelihood, prior, quantity)
        if not isinstance(result.failures.get(0), AccuracyError):
            return result
        raise failure
    # A divergence that is a thin spike in one chart is a tail in another.
    others = [marginals(likelihood, prior, design.quantity(name)) for name in design.space.names]
    for other in others:
        if isinstance(other.failures.get(0), ImproperPosteriorError):
            raise other.failures[0]
    if likelihood.scant or any(other.failures for other in others):
        raise failure
    return sample_marginals(likelihood, prior, quantity)
