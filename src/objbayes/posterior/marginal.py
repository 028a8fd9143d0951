"""One data set's marginal posterior: checks the route's result, and tries another if need be."""

import numpy as np

from objbayes.errors import AccuracyError, ImproperPosteriorError, ObjbayesError, UnfinishedError
from objbayes.models.charts import Chart
from objbayes.models.domains import between, real
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.models.scales import Scale
from objbayes.posterior import powers
from objbayes.posterior.distribution import Distribution
from objbayes.posterior.quadrature import (
    QUADRATURE,
    Marginals,
    integrate,
)
from objbayes.posterior.routes import EXACT, chart_for, marginals
from objbayes.posterior.sampled import sample_marginals
from objbayes.posterior.target import barely_proper
from objbayes.priors.density import Density

_INTEGRATED = (QUADRATURE, EXACT)


def marginal(
    likelihood: Likelihood, prior: Density, quantity: Quantity
) -> tuple[Distribution, str]:
    """Return the posterior of `quantity` for one data set and the route's name, or raise."""
    if mixture := powers.power_marginal(likelihood, prior, quantity):
        return mixture, powers.METHOD
    design, result = likelihood.design, marginals(likelihood, prior, quantity)
    if design.model.law.form.atoms:
        return result.single(), result.method
    chart, failure = chart_for(likelihood, prior, quantity), result.failures.get(0)
    if chart is not None and result.method in _INTEGRATED:
        if not chart.complete and not _holds_all_mass(likelihood, prior, result):
            result = sample_marginals(likelihood, prior, quantity)
        elif isinstance(failure, AccuracyError) or (failure and _is_stretched(chart)):
            result = _second_opinion(likelihood, prior, chart, failure)
    elif chart is not None and isinstance(failure, AccuracyError):
        few = len(design.space) <= 3 + design.identical  # costly, but sampling has failed
        result = integrate(likelihood, prior, chart) if few and chart.complete else result
    if _has_steps(quantity, result.single()):
        result = sample_marginals(likelihood, prior, _bare(quantity))
    return result.single(), result.method


def _is_stretched(chart: Chart) -> bool:
    """Say whether a tail that does not decay may only have run beyond the root search."""
    return not chart.linear and len(chart.w) <= 2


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
    if whole.failures or whole.method not in _INTEGRATED:
        return False
    lost = -np.expm1(result.log_mass[0] - whole.log_mass[0])
    return bool(lost < 1e-5 + result.single().error[0])


def _second_opinion(
    likelihood: Likelihood, prior: Density, chart: Chart, failure: ObjbayesError
) -> Marginals:
    """Find out why quadrature failed, or sample what it could not integrate."""
    design, quantity = likelihood.design, chart.quantity
    hopeless = barely_proper(likelihood, prior)  # which a sampler would hide
    if len(design.space) > 2:
        result = None if hopeless else sample_marginals(likelihood, prior, quantity)
        if result is not None and not isinstance(result.failures.get(0), AccuracyError):
            return result
        if result is None or not isinstance(failure, UnfinishedError):
            raise failure
        return integrate(likelihood, prior, chart, last_resort=True)
    # A divergence that is a thin spike in one chart is a tail in another.
    others = [marginals(likelihood, prior, design.quantity(name)) for name in design.space.names]
    for other in others:
        if isinstance(other.failures.get(0), ImproperPosteriorError):
            raise other.failures[0]
    if hopeless or any(other.failures for other in others):
        raise failure
    return sample_marginals(likelihood, prior, quantity)
