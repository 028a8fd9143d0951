"""The joint posterior of all the parameters, under one overall prior."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from objbayes.api import auto, rules
from objbayes.api.censored import is_truncated, posterior, remarks
from objbayes.api.levels import check_level
from objbayes.api.marginal import Marginal
from objbayes.api.presentation import JointOutput
from objbayes.api.prior import Prior, QuantityLike
from objbayes.api.storage import Stored, recorded
from objbayes.errors import (
    AccuracyError,
    ImproperPosteriorError,
    ModelError,
    NoPriorError,
    ObjbayesError,
)
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.models.space import Space
from objbayes.models.subgroups import Part, entire, independent_parts, part_for
from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.memo import Memo
from objbayes.posterior.distribution import Distribution
from objbayes.posterior.marginal import marginal
from objbayes.posterior.optimum import maximum
from objbayes.posterior.regions import Landscape
from objbayes.posterior.sampling import Sampler, sampler
from objbayes.priors.density import Density

if TYPE_CHECKING:
    from objbayes.api.fit import Fit

MOST_NUMBERS = 50_000_000  # draws times parameters


def named_point(space: Space, u: Array) -> dict[str, Any]:
    """Return one point's parameters by name: floats, or arrays for vectors."""
    return {name: x if x.ndim else float(x) for name, x in space.constrain(u).items()}


class Region(Stored):
    """The values of `names` whose joint posterior density is highest.

    They have probability `level`, to within `error`.
    """

    def __init__(self, landscape: Landscape, level: float, prior: Prior, method: str) -> None:
        self._landscape, self.level, self.prior, self.method = landscape, level, prior, method
        self.names = [quantity.name for quantity in landscape.quantities]
        self._cut, self.error = landscape.threshold(level)

    def contains(self, *values: Any, **named: Any) -> Any:
        """Say whether points lie inside. Give a value or array for each name, or in order."""
        given = {**dict(zip(self.names, values, strict=False)), **named}
        if len(values) + len(named) != len(self.names) or given.keys() != set(self.names):
            raise ModelError(f"Give one value for each of {', '.join(self.names)}, and no others.")
        try:
            x = np.broadcast_arrays(*(np.asarray(given[name], dtype=float) for name in self.names))
        except (TypeError, ValueError):
            raise ModelError(
                f"The values {given!r:.80} must be numbers, or arrays of one shape."
            ) from None
        pairs = zip(self._landscape.quantities, x, strict=True)
        v = np.array([quantity.scale.coordinate(part.ravel()) for quantity, part in pairs])
        inside = (self._landscape.height(v) >= self._cut).reshape(x[0].shape)
        return inside if inside.ndim else bool(inside)

    def boundary(self) -> Array:
        """Return the outline of a region of two quantities, of shape (points, 2).

        Each curve is closed. If there are several, a row of NaN separates them.
        """
        if len(self.names) != 2:
            raise ModelError(
                f"A region of {len(self.names)} quantities has no outline to draw. Choose two, or "
                "use .contains()."
            )
        return self._landscape.outline(self._cut)

    def __repr__(self) -> str:
        return (
            f"{100 * self.level:g}% highest-density region of {', '.join(self.names)} "
            f"({self.prior.rule} prior, {self.method}, error {self.error:.0e})"
        )


def require_density(likelihood: Likelihood) -> None:
    """Refuse a model whose posterior has no density."""
    if likelihood.design.model.law.form.atoms:
        raise ModelError(
            "This model's posterior is a few separate points, so it has no region or "
            "prediction. Ask for the parameter itself, or for draws."
        )


def _restricted(density: Density, part: Part) -> Density:
    """Return the factor of a prior that belongs to some groups."""
    if (design := part.likelihood.design) is part.whole:
        return density
    return design.memo.get(
        ("factor", density),
        lambda: replace(density, log=part.expression(density.log), chart=None, in_chart=None),
    )


def _first_marginal(density: Density, part: Part) -> tuple[Distribution, str]:
    first = part.likelihood.design.plain_chart.quantity
    return marginal(part.likelihood, _restricted(density, part), first)


class Joint(JointOutput):
    """The posterior of all the parameters together. Its marginals may differ from `fit[q]`.

    Under a rule's prior, groups that share no parameter are independent, and are treated apart.
    """

    def __init__(self, fit: Fit) -> None:
        self.likelihood, self.resolve, choice = fit.likelihood, fit.quantity, fit.prior_choice
        whole = fit.likelihood
        self._parts = independent_parts(whole) if isinstance(choice, str) else [entire(whole)]
        self.prior = whole.memo.get(
            ("overall", choice), lambda: _overall(whole, choice, self._parts)
        )
        self._results = Memo()

    def _part(self, *quantities: Quantity) -> Part:
        if len(self._parts) == 1:
            return self._parts[0]
        return part_for(self.likelihood, *(quantity.value for quantity in quantities))

    def _sampler(self, part: Part) -> Sampler:
        require_density(part.likelihood)
        return sampler(part.likelihood, _restricted(self.prior.density, part))

    @property
    def method(self) -> str:
        """The route by which draws and regions are made."""
        if len((part := self._parts[0]).columns) == 1:
            return _first_marginal(self.prior.density, part)[1]
        return next(self._sampler(part).samples()).method

    @recorded
    def __getitem__(self, quantity: QuantityLike) -> Marginal:
        found = quantity if isinstance(quantity, Quantity) else self.resolve(quantity)

        def make() -> Marginal:
            part = self._part(found)
            distribution, method = marginal(
                part.likelihood, _restricted(self.prior.density, part), part.quantity(found)
            )
            return Marginal(found.name, distribution, self.prior, method, (self.likelihood, found))

        return self._results.get(found, make)

    __iter__ = None  # indexed by quantity, not by position

    def mode(self) -> dict[str, Any]:
        """Return the parameters at which the posterior density, in those parameters, is highest."""
        return named_point(
            self.likelihood.design.space, maximum(self.likelihood, self.prior.density)
        )

    @quietly
    def draws(self, n: int = 4000, *, rng: Any = 0) -> dict[str, Array]:
        """Return `n` equally weighted draws of each parameter; a vector's items are columns."""
        design = self.likelihood.design
        most = MOST_NUMBERS // len(design.space)
        if not isinstance(n, int | np.integer) or not 0 < n <= most:
            raise ModelError(
                f"The number of draws is {n!r}. Give a whole number from 1 to {most:,}."
            )
        generator = np.random.default_rng(0 if rng is None else rng)
        u = np.empty((len(design.space), n))
        for part in self._parts:
            if len(part.columns) > 1:
                u[part.columns] = self._sampler(part).draws(int(n), generator)
                continue
            chart = part.likelihood.design.plain_chart
            levels = generator.random((n, 1)).clip(1e-16)
            values = _first_marginal(self.prior.density, part)[0].quantile(levels)[:, 0]
            u[part.columns] = chart.to_u(chart.quantity.scale.coordinate(values))
        return design.space.constrain(u)

    @recorded
    def region(self, names: Sequence[QuantityLike] | None = None, level: float = 0.95) -> Region:
        """Return the highest-density region of some quantities, by default all the parameters."""
        check_level(level)
        space = self.likelihood.design.space
        if names is None:
            quantities = [Quantity.of(name, space.scalars[name], space) for name in space.names]
        else:
            quantities = [self.resolve(q) for q in ([names] if isinstance(names, str) else names)]
        if not 0 < len(quantities) <= len(space):
            raise ModelError(
                f"A region needs from 1 to {len(space)} quantities, not {len(quantities)}. The "
                f"parameters are {', '.join(space.names)}."
            )
        key, part = tuple((q.name, q.value) for q in quantities), self._part(*quantities)
        source, own = self._sampler(part), [part.quantity(q) for q in quantities]
        landscape = self._results.get(key, lambda: Landscape(source, own))
        return Region(landscape, level, self.prior, next(source.samples()).method)

    def __repr__(self) -> str:
        title = f"Joint posterior of {self.likelihood.design.model!r}, {self.prior.rule} prior"
        return "\n".join([title, *self.prior.notes])


def _overall(likelihood: Likelihood, choice: Density | str, parts: list[Part]) -> Prior:
    """Return the prior that was asked for or, for "auto", the first with a proper posterior."""
    design = likelihood.design
    first = design.plain_chart.quantity
    options: Iterable[Density | NoPriorError] = ()
    if choice == "auto" and not is_truncated(likelihood):
        options = auto.overall_options(design, likelihood)
    elif choice != "auto" and isinstance(choice, str) and len(parts) > 1:
        options = [rules.derive(design, choice, first, likelihood)]
    refusals: list[ObjbayesError] = []
    for option in options:
        if isinstance(option, NoPriorError):
            refusals.append(option)
            continue
        try:
            for part in parts:
                _first_marginal(option, part)
        except (ImproperPosteriorError, AccuracyError) as refusal:
            refusals.append(refusal)
            continue
        return Prior(design, option, (*auto.reasons(refusals), *remarks(likelihood, choice)))
    for part in parts if len(parts) > 1 else ():  # one group's refusal is quicker and clearer
        posterior(part.likelihood, choice, part.likelihood.design.plain_chart.quantity)
    # This also turns to the prior of the censored design, and its refusal gives the remedy.
    found = posterior(likelihood, choice, first).prior
    assert isinstance(found, Prior)
    return found
