"""Finds a quantity's posterior under the prior that was asked for, or that "auto" picks."""

from objbayes.api import auto, rules
from objbayes.api.marginal import Marginal
from objbayes.api.prior import Prior
from objbayes.errors import (
    AccuracyError,
    EndlessRiseError,
    ImproperPosteriorError,
    NoPriorError,
    ObjbayesError,
)
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.symbolic.sums import collected
from objbayes.posterior.marginal import marginal
from objbayes.priors.density import Density
from objbayes.priors.shapes import has_spikes, may_have_spikes

_SPIKES = (
    "With so few observations, a prior that is free of scale gives the posterior spikes at the "
    "data that are too narrow to integrate. Add data, or fix a parameter."
)


def posterior(likelihood: Likelihood, prior: Density | str, quantity: Quantity) -> Marginal:
    """Return the posterior of `quantity`. A refusal names a prior that works, if there is one."""
    design = likelihood.design
    try:
        if prior == "auto":
            return _automatic(likelihood, quantity)
        density = (
            rules.derive(design, prior, quantity, likelihood) if isinstance(prior, str) else prior
        )
        return _under(likelihood, density, quantity)
    except AccuracyError:
        if not (isinstance(prior, str) and _too_few(likelihood)):
            raise
        # The divergence has met rounding noise.
        raise ImproperPosteriorError(
            "The posterior is improper: its mass is infinite as the spread goes to 0. "
            + _remedy(likelihood, quantity, try_auto=False)
        ) from None
    except ImproperPosteriorError as refusal:
        remedy = _remedy(likelihood, quantity, try_auto=prior != "auto")
        raise ImproperPosteriorError(f"{refusal} {remedy}") from None


def _under(
    likelihood: Likelihood, density: Density, quantity: Quantity, notes: tuple[str, ...] = ()
) -> Marginal:
    design = likelihood.design
    if _too_few(likelihood) and density.rule in rules.RULES and quantity.v not in design.space.u:
        # A refusal is likely, and much quicker in the parameters' own coordinates.
        marginal(likelihood, density, design.plain_chart.quantity)
    distribution, method = marginal(likelihood, density, quantity)
    prior = Prior(design, density, notes)
    return Marginal(quantity.name, distribution, prior, method, (likelihood, quantity))


def _automatic(likelihood: Likelihood, quantity: Quantity) -> Marginal:
    """Go down the list of priors until one gives a posterior."""
    design, tried, failed = likelihood.design, list[Density](), list[str]()
    spiky = has_spikes(likelihood)
    refusals: list[ObjbayesError] = [AccuracyError(_SPIKES)] if spiky else []
    for option in auto.options(design, quantity, likelihood):
        if isinstance(option, NoPriorError):
            refusals.append(option)
            continue
        if spiky and option.rule in rules.RULES and option.rule != "resolution":
            continue
        inaccurate = refusals and all(isinstance(r, AccuracyError) for r in refusals)
        if inaccurate and not spiky and option.rule in ("proper_shapes", "resolution"):
            break  # a stronger prior would hide a numerical failure, not cure an improper posterior
        if any(collected(option.log - earlier.log).value is not None for earlier in tried):
            failed.append(option.rule)
            continue
        try:
            return _under(likelihood, option, quantity, auto.reasons(refusals[:1], failed))
        except (ImproperPosteriorError, AccuracyError) as refusal:
            failed += [option.rule] if refusals else []
            refusals.append(refusal)
            if _too_few(likelihood) or isinstance(refusal, EndlessRiseError):
                break
            tried.append(option)
            # Spikes at the data are slow to give up on, and every scale-free prior has them.
            spiky |= isinstance(refusal, AccuracyError) and may_have_spikes(design)
    raise next((r for r in refusals if not isinstance(r, NoPriorError)), refusals[-1])


def _too_few(likelihood: Likelihood) -> bool:
    """Say whether one distinct value is being asked to fix both a centre and a spread."""
    design = likelihood.design
    return (
        len(likelihood.weights) == 1
        and len(design.space) > 1
        and not likelihood.censored
        and not design.model.law.form.discrete
    )


def _remedy(likelihood: Likelihood, quantity: Quantity, try_auto: bool) -> str:
    design = likelihood.design
    if _too_few(likelihood):
        value = ", ".join(f"{y:.12g}" for y in design.model.law.form.to_y(likelihood.z[:, 0, 0]))
        if likelihood.size == 1:
            return (
                f"One observation ({value}) is too few for {len(design.space)} parameters. Add "
                "data, fix a parameter with ob.family(name, parameter=value), or use a proper "
                "prior."
            )
        return (
            f"All {likelihood.size:g} observations equal {value}, so they show no spread. If they "
            "were rounded, pass them as interval-censored; otherwise fix a parameter, or use a "
            "proper prior."
        )
    if try_auto:
        try:
            rule = _automatic(likelihood, quantity).prior.rule
            return f"prior='auto' gives a proper posterior, with the {rule} prior."
        except ObjbayesError:
            pass
    return "Add data, fix a parameter, or pass a proper prior as a function of the parameters."
