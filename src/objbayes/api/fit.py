"""A model fitted to data."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, overload

from objbayes.api import contrasts
from objbayes.api.censored import posterior
from objbayes.api.joint import Joint, named_point
from objbayes.api.marginal import Marginal, summary_table
from objbayes.api.plans import as_likelihood, as_observations
from objbayes.api.presentation import FitOutput
from objbayes.api.prior import PriorLike, QuantityLike, explicit_density
from objbayes.api.storage import recorded
from objbayes.errors import ModelError
from objbayes.models.families import as_model
from objbayes.models.frames import label
from objbayes.models.likelihood import Likelihood
from objbayes.models.model import Model
from objbayes.models.quantities import Quantity
from objbayes.models.subgroups import involved
from objbayes.numerics.memo import Memo
from objbayes.output.tables import Table
from objbayes.posterior.optimum import maximum

if TYPE_CHECKING:
    from objbayes.api.many import Fits


def _later(name: str) -> Any:
    return resolve_name(f"objbayes.api.{name}")


class Fit(FitOutput):
    """A model, data and a choice of prior. `fit[quantity]` computes that quantity's posterior."""

    def __init__(
        self,
        likelihood: Likelihood,
        prior: PriorLike = "auto",
        setting: Mapping[str, Any] | None = None,
    ) -> None:
        self.likelihood, self.design = likelihood, likelihood.design
        self.model, self.setting = self.design.model, setting
        self._prior = prior
        self.prior_choice = explicit_density(self.design, prior) or str(prior)
        self.scope, layout = self.design.scope, self.design.layout
        if setting is not None and layout is not None:
            self.scope = layout.at(self.design, setting)
        elif setting:
            raise ModelError(f"This fit has no covariates, so {next(iter(setting))} has no effect.")
        self._marginals = Memo()

    @recorded
    def __getitem__(self, quantity: QuantityLike) -> Marginal:
        return self._of(self.quantity(quantity))

    def _of(self, quantity: Quantity) -> Marginal:
        def compute() -> Marginal:
            likelihood, asked = self.likelihood, quantity
            if isinstance(self.prior_choice, str):
                likelihood, asked = involved(likelihood, asked)
            return posterior(likelihood, self.prior_choice, asked)

        return self._marginals.get(quantity, compute)

    def quantity(self, request: QuantityLike) -> Quantity:
        """Return the quantity that a text or function means in this fit."""
        if isinstance(request, str) and self.setting is None and self.design.layout is not None:
            self.design.layout.check_names(request)
        return self.design.quantity(request, self.scope)

    __iter__ = None  # a fit is indexed by quantity, not by position

    @property
    def parameters(self) -> list[str]:
        """The names of the scalar parameters."""
        if self.setting is not None:
            return list(self.model.space.scalars)
        extra = self.scope.extra
        return [
            f"parameter[{name}]" if f"parameter[{name}]" in extra else name
            for name in self.design.space.scalars
        ]

    @recorded
    def at(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Fit:
        """Return the fit for one group, or for one value of each covariate.

        It has the model's own parameters, its mean, quantiles and tail areas, and predictions.
        """
        if values is not None and not isinstance(values, Mapping):
            raise ModelError(f"Name the covariate that is {values!r:.60}, as in .at(dose=2).")
        return Fit(
            self.likelihood, self._prior, {**(self.setting or {}), **(values or {}), **named}
        )

    @property
    def coef(self) -> contrasts.Coefficients:
        """The posterior of each coefficient of the formula, by name."""
        return contrasts.Coefficients(self)

    @recorded
    def contrast(self, weights: Mapping[str, float] | Sequence[float]) -> Marginal:
        """Return the posterior of a weighted sum of the coefficients."""
        return self._of(contrasts.contrast(self, weights))

    @recorded
    def difference(self, of: QuantityLike, first: Any = None, second: Any = None) -> Marginal:
        """Return the posterior of `of` in `first` minus `of` in `second`.

        Each is a group, or a mapping of covariates to values. Two groups need not be named.
        """
        return self._of(contrasts.comparison(self, of, first, second, ratio=False))

    @recorded
    def ratio(self, of: QuantityLike, first: Any = None, second: Any = None) -> Marginal:
        """Return the posterior of `of` in `first` divided by `of` in `second`."""
        return self._of(contrasts.comparison(self, of, first, second, ratio=True))

    @cached_property
    def mle(self) -> dict[str, Any]:
        """The maximum-likelihood estimates, which may lie on the boundary."""
        return named_point(self.design.space, maximum(self.likelihood))

    @cached_property
    @recorded
    def joint(self) -> Joint:
        """The posterior of all the parameters, under one overall prior."""
        return Joint(self)

    @recorded
    def predict(self, **options: Any) -> Marginal:
        """Return the predictive distribution of a new observation."""
        result: Marginal = _later("prediction:predict")(self, **options)
        return result

    @recorded
    def tolerance(self, content: float = 0.9, level: float = 0.95, kind: str = "two-sided") -> Any:
        """Return limits that hold a share `content` of the population, with probability `level`."""
        return _later("prediction:tolerance")(self, content, level, kind)

    def coverage(self, quantity: QuantityLike, **options: Any) -> Any:
        """Measure how often this quantity's interval covers, in data simulated like these."""
        return _later("coverage:fit_coverage")(self, quantity, **options)

    @recorded
    def significance(
        self, quantity: QuantityLike, method: str = "rstar", *, prior: PriorLike | None = None
    ) -> Any:
        """Return the significance function of a quantity: its p-values and confidence limits."""
        return _later("significance:significance")(self, quantity, method, prior=prior)

    def compare(
        self, quantity: QuantityLike, level: float = 0.95, *, value: float | None = None
    ) -> Any:
        """Set the Bayesian and frequentist intervals for a quantity side by side."""
        return _later("comparison:compare")(self, quantity, level, value=value)

    @property
    def title(self) -> str:
        """The model, the design and the number of observations, in a line."""
        layout, limits = self.design.layout, self.likelihood.limits
        parts = [
            repr(self.model),
            layout.description if layout else "",
            f"n = {self.likelihood.size:,.10g}",
        ]
        if limits is not None and self.likelihood.censored:
            parts.append(f"{self.likelihood.weights @ (limits.kind[:, 0] > 0):,.10g} censored")
        if self.setting:
            parts.append("at " + ", ".join(f"{k} = {label(v)}" for k, v in self.setting.items()))
        return ", ".join(filter(None, parts))

    def summary(
        self,
        of: Sequence[QuantityLike | Marginal] | None = None,
        level: float = 0.95,
        kind: str = "equal-tailed",
    ) -> Table:
        """Tabulate the quantities `of`, by default every parameter."""
        return summary_table(self.title, self._many(of), level, kind)

    def to_dict(
        self,
        of: Sequence[QuantityLike | Marginal] | None = None,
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

    def _many(self, of: Sequence[QuantityLike | Marginal] | None) -> list[Marginal]:
        asked = [of] if isinstance(of, str) else of or self.parameters
        return [q if isinstance(q, Marginal) else self[q] for q in asked]

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html()


@overload
def fit(model: Model | str, data: Any, *, by: None = None, **options: Any) -> Fit: ...
@overload
def fit(model: Model | str, data: Any, *, by: str | Collection[Any], **options: Any) -> Fits: ...
@recorded
def fit(
    model: Model | str,
    data: Any,
    *,
    prior: PriorLike = "auto",
    formula: str | None = None,
    y: Any = None,
    event: Any = None,
    by: Any = None,
    **options: Any,
) -> Fit | Fits:
    """Fit a family or `Model` to independent observations.

    The data are checked now; each posterior is computed when it is first asked for. `prior` is a
    rule's name, a `Prior`, or a function of the parameters that returns a log density.

    `data` holds the observations, which may be `Censored` or texts such as "<0.5". It may be a
    table instead, whose response is named by `y` or by a `formula` such as "time ~ temp". An option
    with a value for each row takes an array, a column's name or one number:

    - `event`: 1 where the value is observed, and 0 where it is right-censored.
    - `weights`: how many times each row occurs.
    - `truncation`: (low, high), outside which a unit would not have been seen; None is open.
    - `censoring`: "type I", "type II", `TypeI` or `TypeII`, to derive the prior from that design.
    - `link`: a link's name, or (parameter, name), in place of the model's own `linear`.
    - `exposure`, `offset`: what multiplies each row's rate, or is added to its linear predictor.
    - `groups`: labels of groups with their own parameters, except those listed in `shared`; True
      takes each column of `data` as a group.
    - `covariates`: a table or mapping of further columns. A model's own covariates, such as the
      binomial `trials`, may also be passed by name.
    - `by`: labels of data sets to fit separately, all at once. The result is then a `Fits`.
    - `missing`: "raise", or "drop" to leave out rows with a missing cell.
    """
    model = as_model(model)
    if by is None:
        return Fit(as_likelihood(model, data, y, event, formula=formula, **options), prior)
    from objbayes.api.many import Fits

    return Fits(as_observations(model, data, y, event, formula=formula, by=by, **options), prior)
