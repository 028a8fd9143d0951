"""A model fitted to data."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from objbayes.api import rules
from objbayes.api.choice import posterior
from objbayes.api.joint import Joint, named_point
from objbayes.api.marginal import Marginal, summary_table
from objbayes.api.prior import Prior, PriorLike, QuantityLike, explicit_density
from objbayes.models.design import Design
from objbayes.models.families import as_model
from objbayes.models.likelihood import Likelihood
from objbayes.models.model import Model
from objbayes.models.observations import one_sample
from objbayes.models.quantities import Quantity, Scope
from objbayes.numerics.memo import Memo
from objbayes.output.tables import Table
from objbayes.posterior.optimum import maximum


class Fit:
    """A model, data and a choice of prior. `fit[quantity]` computes that quantity's posterior."""

    def __init__(
        self, likelihood: Likelihood, prior: PriorLike = "auto", scope: Scope | None = None
    ) -> None:
        self.likelihood, self.design, self.model = (
            likelihood,
            likelihood.design,
            likelihood.design.model,
        )
        self.prior_choice = explicit_density(self.design, prior) or str(prior)
        self.scope = scope or self.design.scope
        self._marginals = Memo()

    def __getitem__(self, quantity: QuantityLike) -> Marginal:
        found = self.quantity(quantity)
        return self._marginals.get(
            found, lambda: posterior(self.likelihood, self.prior_choice, found)
        )

    def quantity(self, request: QuantityLike) -> Quantity:
        """Return the quantity that a text or function means in this fit."""
        return self.design.quantity(request)

    __iter__ = None  # a fit is indexed by quantity, not by position

    @property
    def parameters(self) -> list[str]:
        """The names of the scalar parameters."""
        return list(self.design.space.scalars)

    @cached_property
    def mle(self) -> dict[str, Any]:
        """The maximum-likelihood estimates, which may lie on the boundary."""
        return named_point(self.design.space, maximum(self.likelihood))

    @cached_property
    def joint(self) -> Joint:
        """The posterior of all the parameters, under one overall prior."""
        design, density = self.design, self.prior_choice
        if density == "auto":
            density = rules.overall(design)
        elif isinstance(density, str):
            density = rules.derive(design, density, design.plain_chart.quantity, self.likelihood)
        return Joint(self.likelihood, Prior(design, density))

    def summary(
        self,
        of: Sequence[QuantityLike] | None = None,
        level: float = 0.95,
        kind: str = "equal-tailed",
    ) -> Table:
        """Tabulate the quantities `of`, by default every parameter."""
        title = f"{self.model!r}, n = {self.likelihood.size:g}"
        return summary_table(title, self._many(of), level, kind)

    def to_dict(
        self,
        of: Sequence[QuantityLike] | None = None,
        level: float = 0.95,
        kind: str = "equal-tailed",
    ) -> dict[str, Any]:
        """Return the same as `summary`, as plain Python."""
        quantities = {m.name: m.to_dict(level, kind) for m in self._many(of)}
        size = self.likelihood.size
        return {
            "model": self.model.name,
            "n": int(size) if size.is_integer() else size,
            "level": level,
            "kind": kind,
            "quantities": quantities,
        }

    def _many(self, of: Sequence[QuantityLike] | None) -> list[Marginal]:
        return [self[q] for q in ([of] if isinstance(of, str) else of or self.parameters)]

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html()


def fit(model: Model | str, data: Any, *, prior: PriorLike = "auto") -> Fit:
    """Fit a family or `Model` to independent observations.

    The data are checked now; each posterior is computed when it is first asked for. `prior` is a
    rule's name, a `Prior`, or a function of the parameters that returns a log density.
    """
    return Fit(one_sample(Design.sample(as_model(model)), data), prior)
