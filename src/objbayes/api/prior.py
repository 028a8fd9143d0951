"""The prior that users hold."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from objbayes.api import rules
from objbayes.errors import ModelError
from objbayes.models.design import Design
from objbayes.models.families import as_model
from objbayes.models.model import Model
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import quietly, stack
from objbayes.numerics.symbolic import Program
from objbayes.priors.density import Density, function_prior

QuantityLike: TypeAlias = Quantity | str | Callable[..., Any]


class Prior:
    """A prior for one model and design. `rule` names it, and `notes` explain how it was chosen."""

    def __init__(self, design: Design, density: Density, notes: tuple[str, ...] = ()) -> None:
        self.design, self.density = design, density
        self.rule, self.notes = density.rule, (*notes, *density.notes)

    def __str__(self) -> str:
        return self.rule

    def __repr__(self) -> str:
        return "\n".join([f"{self.rule} prior for {self.design.model!r}", *self.notes])

    @quietly
    def logpdf(self, **values: Any) -> Any:
        """Return the unnormalised log density in the declared parameters; -inf outside them."""
        space = self.design.space
        u = space.unconstrain(values)
        program = Program([self.density.log - space.log_jacobian], space.u)
        return np.where(np.isnan(u).any(0), -np.inf, stack(program(*u), u[0].shape)[0])[()]


PriorLike: TypeAlias = Prior | str | Callable[..., Any]


def explicit_density(design: Design, prior: PriorLike) -> Density | None:
    """Return the density of a `Prior` or function, or None after checking a rule's name."""
    if isinstance(prior, str):
        rules.check_rule(prior)
        return None
    if isinstance(prior, Prior):
        if list(prior.design.space.parameters.items()) != list(design.space.parameters.items()):
            raise ModelError(
                f"The prior is for the parameters of {prior.design.model!r}, not those of "
                f"{design.model!r}. Derive it for this model."
            )
        return prior.density
    if callable(prior):
        return function_prior(design, prior)
    raise ModelError(
        f"The prior is {prior!r}. Give a rule's name, a Prior, or a log density function."
    )


def prior(
    model: Model | str, rule: PriorLike = "reference", *, of: QuantityLike | None = None
) -> Prior:
    """Derive a prior. `of` is the quantity of interest, by default the first parameter."""
    design = Design.sample(as_model(model))
    density = explicit_density(design, rule)
    if density is None:
        quantity = design.quantity(of or design.space.names[0])
        density = (
            rules.overall(design) if rule == "auto" else rules.derive(design, str(rule), quantity)
        )
    return Prior(design, density)
