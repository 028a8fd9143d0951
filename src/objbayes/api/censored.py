"""What a posterior says about censored and truncated data, and what to do when there is none."""

import numpy as np

from objbayes.api import auto, choice
from objbayes.api.marginal import Marginal
from objbayes.errors import AccuracyError, ImproperPosteriorError, ObjbayesError
from objbayes.models.censoring import LEFT, RIGHT
from objbayes.models.design import Design
from objbayes.models.domains import positive, real
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.models.schemes import type_one
from objbayes.numerics.symbolic import constant
from objbayes.numerics.symbolic.expression import square
from objbayes.posterior.marginal import marginal
from objbayes.priors.density import Density


def remarks(likelihood: Likelihood, prior: Density | str) -> tuple[str, ...]:
    """Return what to tell the user about the data, and about the design that a rule was given."""
    scheme = likelihood.design.scheme
    if not isinstance(prior, str) or prior == "constant" or (likelihood.complete and not scheme):
        return likelihood.notes
    if scheme is not None:
        return (*likelihood.notes, f"The prior is derived from the information under {scheme}.")
    note = "The prior is that of complete data."
    if likelihood.limits is not None and np.isin(likelihood.limits.kind, (LEFT, RIGHT)).any():
        note += " State censoring='type I' or 'type II' to derive it from the design."
    return (*likelihood.notes, note)


def posterior(likelihood: Likelihood, prior: Density | str, quantity: Quantity) -> Marginal:
    """Return the posterior of `quantity`, with the remarks on its data.

    Where no complete-data prior gives a posterior, "auto" turns to the design that the data show.
    """
    if prior == "auto" and is_truncated(likelihood):
        # Under truncation the later complete-data priors fail as the first does, and slowly.
        first = next(auto.options(likelihood.design, quantity))
        if isinstance(first, Density) and likelihood.design.scheme is None:
            try:
                return _remarked(choice.posterior(likelihood, first, quantity), likelihood, prior)
            except (ImproperPosteriorError, AccuracyError):
                if (found := _from_design(likelihood, quantity)) is not None:
                    return found
    try:
        result = choice.posterior(likelihood, prior, quantity)
    except (ImproperPosteriorError, AccuracyError) as refusal:
        if likelihood.complete or (
            isinstance(refusal, AccuracyError) and not _one_sided(likelihood)
        ):
            raise
        found = _from_design(likelihood, quantity) if isinstance(prior, str) else None
        if found is None or prior != "auto":
            raise ImproperPosteriorError(_explained(likelihood, quantity, refusal, found)) from None
        return found
    return _remarked(result, likelihood, prior)


def _remarked(result: Marginal, likelihood: Likelihood, prior: Density | str) -> Marginal:
    result.prior.notes = (*result.prior.notes, *remarks(likelihood, prior))
    return result


def is_truncated(likelihood: Likelihood) -> bool:
    """Say whether any row could be seen only within limits."""
    return likelihood.limits is not None and bool(np.isfinite(likelihood.limits.window).any())


def _one_sided(likelihood: Likelihood) -> bool:
    """Say whether every value is censored on the same side."""
    assert likelihood.limits is not None
    return bool((likelihood.limits.kind == RIGHT).all() or (likelihood.limits.kind == LEFT).all())


def _from_design(likelihood: Likelihood, quantity: Quantity) -> Marginal | None:
    """Return the posterior under the prior of the design that the data show, if there is one."""
    design, d = likelihood.design, len(likelihood.design.model.space)
    if design.scheme is not None or (_one_sided(likelihood) and d > 1):
        return None
    costly = d > 2 or (d == 2 and design.model.law.form.moving)  # an integral at every point
    if costly and not is_truncated(likelihood):
        return None
    try:
        stated = type_one(likelihood)
        result = choice.posterior(stated, "auto", quantity)
    except ObjbayesError:
        return None
    note = (
        "The complete-data prior gives no posterior, so the prior is derived from the information "
        f"under {stated.design.scheme}{', at the limits that the data show' * likelihood.censored}."
    )
    result.prior.notes = (note, *result.prior.notes, *likelihood.notes)
    return result


def _explained(
    likelihood: Likelihood, quantity: Quantity, refusal: ObjbayesError, found: Marginal | None
) -> str:
    """Word a refusal with what the data lack, and a remedy that has been tried."""
    design, limits = likelihood.design, likelihood.limits
    assert limits is not None
    (cause,) = auto.reasons([refusal])
    if isinstance(refusal, AccuracyError):
        cause = "The posterior is improper."
    if "prior='auto' gives" in str(refusal):
        return str(refusal)
    if found is not None:
        return f"{cause} prior='auto' gives a posterior, from the information under the design."
    symmetry, names = design.model.law.symmetry, design.model.space.names
    level = symmetry.generators[0].pivot if symmetry.generators else 0
    shapes = [name for i, name in enumerate(names) if i != level]
    seen = likelihood.weights @ ~np.isin(limits.kind[:, 0], (LEFT, RIGHT))
    if not shapes or seen > 2 * len(design.space) or seen == likelihood.size:
        return str(refusal)
    count = f"only {seen:g} of the" if seen else "none of the"
    lack = f"The data cannot determine {', '.join(shapes)}, as {count} {likelihood.size:g} values "
    lack += "are observed." if seen > 1 else "is observed."
    fixed = ", ".join(f"{name}=..." for name in shapes)
    remedy = f"Fix it at a value known from similar units, with model.fix({fixed}) or --fix"
    if _works_with_proper_shapes(likelihood, quantity, shapes):
        remedy += (
            f", or give a prior that is proper in {', '.join(shapes)}{_example(design, shapes)}"
        )
    return f"{cause} {lack} {remedy}."


def _example(design: Design, shapes: list[str]) -> str:
    """Write the prior that `_works_with_proper_shapes` tries, where that is brief."""
    domains = design.space.parameters
    logged = [name for name, domain in domains.items() if domain == positive]
    if not (set(shapes) <= set(logged) and set(domains.values()) <= {positive, real}):
        return ""
    terms = "".join(f" - jnp.log({name})**2 / 2" for name in shapes)
    return f", such as prior=lambda {', '.join(logged)}: -jnp.log({' * '.join(logged)}){terms}"


def _works_with_proper_shapes(
    likelihood: Likelihood, quantity: Quantity, shapes: list[str]
) -> bool:
    space = likelihood.design.space
    u = [x for name, x in zip(space.names, space.u, strict=True) if name.split("[")[0] in shapes]
    density = Density("trial", sum((-0.5 * square(x) for x in u), constant(0)))
    try:
        marginal(likelihood, density, quantity)
    except ObjbayesError:
        return False
    return True
