"""The prior that users hold."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from objbayes.api import auto, rules
from objbayes.api.plans import as_design
from objbayes.api.presentation import PriorOutput
from objbayes.api.storage import recorded
from objbayes.errors import ModelError
from objbayes.models.design import Design
from objbayes.models.families import as_model
from objbayes.models.likelihood import Likelihood
from objbayes.models.model import Model
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import quietly, stack
from objbayes.numerics.symbolic import Program, substitute, variable
from objbayes.priors.density import Density, function_prior

QuantityLike: TypeAlias = Quantity | str | Callable[..., Any]


class Prior(PriorOutput):
    """A prior for one model and design. `rule` names it, and `notes` explain how it was chosen."""

    def __init__(self, design: Design, density: Density, notes: tuple[str, ...] = ()) -> None:
        self.design, self.density = design, density
        self.rule, self.notes = density.rule, (*notes, *density.notes)

    def __repr__(self) -> str:
        shown = "numerical: no closed form was found" if self.formula is None else self.formula
        head = f"{self.rule} prior for {self.design.model!r}"
        return "\n".join([head, f"density: {shown}", *self.notes])

    def _repr_latex_(self) -> str | None:
        if self.latex is None:
            return None
        from objbayes.priors.formula.latex import upright

        return rf"$\pi_\mathrm{{{upright(self.rule)}}} \propto {self.latex}$"

    @property
    def _powers(self) -> list[tuple[Any, Any]] | None:
        def find() -> list[tuple[Any, Any]] | None:
            from objbayes.priors.formula.recognition import closed_form

            # A formula is checked near the origin, where such covariates would hide its true form.
            size = np.abs(self.design.covariates).max() if len(self.design.covariates) else 1.0
            if len(self.design.space) > 1 and not 1e-4 < size < 1e4:
                return None
            found = closed_form(self.design.space, self.density)
            return None if found is None else found.symbolic()

        return self.design.memo.get(("formula", self.density), find)

    @property
    def formula(self) -> Any:
        """The density, up to a constant, as a SymPy expression; None if no closed form is found.

        Its symbols are named after the parameters. It has been checked against `logpdf`.
        """
        if self._powers is None:
            return None
        import sympy

        return sympy.Mul(*(base**power for base, power in self._powers))

    @property
    def log_formula(self) -> Any:
        """The logarithm of `formula`, as a sum with one term for each factor; or None."""
        if self._powers is None:
            return None
        import sympy

        return sympy.Add(*(power * sympy.log(base) for base, power in self._powers))

    @property
    def latex(self) -> str | None:
        """The formula in LaTeX, or None."""
        if (formula := self.formula) is None:
            return None
        from objbayes.priors.formula.latex import latex

        return latex(formula)

    @property
    def limit(self) -> str | None:
        """How a reference prior depends on its compact sets; None if it needs none.

        "factorises", "proper" and "unique" mean that it does not; "depends" means that it does.
        """
        return self.density.limit

    @property
    def proper(self) -> bool | None:
        """Whether the prior has finite mass; None if there are too many parameters to tell."""
        from objbayes.priors.mass import prior_mass

        return prior_mass(self.design, self.density).proper

    def to_dict(self) -> dict[str, Any]:
        """Return the rule, the formula as text and LaTeX (or None) and the notes."""
        return {
            "model": self.design.model.name,
            "parameters": list(self.design.space.scalars),
            "rule": self.rule,
            "formula": None if self.formula is None else str(self.formula),
            "latex": self.latex,
            "limit": self.limit,
            "error": self.density.error,
            "notes": list(self.notes),
        }

    @quietly
    def logpdf(self, **values: Any) -> Any:
        """Return the unnormalised log density in the declared parameters; -inf outside them."""
        space = self.design.space
        u = space.unconstrain(values)
        program = Program([self.density.log - space.log_jacobian], space.u)
        return np.where(np.isfinite(u).all(0), stack(program(*u), u[0].shape)[0], -np.inf)[()]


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
        return _carried(prior, design)
    if callable(prior):
        return function_prior(design, prior)
    raise ModelError(
        f"The prior is {prior!r}. Give a rule's name, a Prior, or a log density function."
    )


def _carried(prior: Prior, design: Design) -> Density:
    """Return the density in the coordinates of `design`, which depend on its covariates."""
    own, space = prior.design.space, design.space
    if own.scalars == space.scalars:
        return prior.density

    def convert() -> Density:
        named = {variable(f"={name}"): value for name, value in space.scalars.items()}
        u = {x: substitute(inverse, named) for x, inverse in zip(own.u, own.inverse, strict=True)}
        log = substitute(prior.density.log - own.log_jacobian, u) + space.log_jacobian
        return replace(prior.density, log=log, chart=None, in_chart=None)

    return design.memo.get(("carried", prior.density), convert)


@recorded
def prior(
    model: Model | str,
    rule: PriorLike = "reference",
    *,
    of: QuantityLike | None = None,
    design: Any = None,
    data: Any = None,
    **options: Any,
) -> Prior:
    """Derive a prior. `of` is the quantity of interest, by default the first parameter.

    `design` gives covariates, groups or censoring. `data`, for the rules that depend on them, are
    observations or a fit. `options` belong to the rule: `order` and `sets` for "reference",
    `blocks` for "independence_jeffreys", and `group` for the Haar priors.
    """
    plan, likelihood, quantity_of = _setting(as_model(model), design, data)
    options = {name: value for name, value in options.items() if value is not None}
    density = explicit_density(plan, rule)
    _check_options(rule, options)
    if of is not None and "order" in options:
        raise ModelError("Both of= and order= are given. Put the quantity first in order=.")
    if density is not None:
        return Prior(plan, density)
    quantity = quantity_of(plan.space.names[0] if of is None else of)
    if rule != "auto":
        return Prior(plan, rules.derive(plan, str(rule), quantity, likelihood, **options))
    if likelihood is not None:
        from objbayes.api.choice import posterior

        chosen = posterior(likelihood, "auto", quantity).prior
        assert isinstance(chosen, Prior)
        return chosen
    if of is None:
        return Prior(plan, auto.first(auto.overall_options(plan)))
    refusals: list[Exception] = []
    for option in auto.options(plan, quantity):
        if isinstance(option, Density):
            return Prior(plan, option, auto.reasons(refusals))
        refusals.append(option)
    raise refusals[0]


def _setting(
    model: Model, design: Any, data: Any
) -> tuple[Design, Likelihood | None, Callable[[QuantityLike], Quantity]]:
    """Return the design, the data's likelihood, and the function that reads a quantity."""
    from objbayes.api.fit import Fit, fit

    if data is None:
        plan = as_design(model, design)
        return plan, None, design.quantity if isinstance(design, Fit) else plan.quantity
    if design is not None:
        raise ModelError("Both design= and data= are given. Pass a fit as data=; it holds both.")
    fitted = data if isinstance(data, Fit) else fit(model, data)
    return as_design(model, fitted), fitted.likelihood, fitted.quantity


def _check_options(rule: PriorLike, options: dict[str, Any]) -> None:
    """Refuse an option that the rule would not use."""
    accepted: list[str] = []
    if options and isinstance(rule, str) and rule in rules.RULES:
        arguments = inspect.signature(rules.function_of(rule)).parameters
        accepted = [name for name, a in arguments.items() if a.default is not a.empty]
    for name in options.keys() - set(accepted):
        label = rule if isinstance(rule, str) else "given"
        remedy = f"Its options are {', '.join(accepted)}" if accepted else "It takes no options"
        raise ModelError(f"The {label} prior has no option {name}=. {remedy}; remove {name}=.")
