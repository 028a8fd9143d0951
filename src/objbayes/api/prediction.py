"""Prediction of a new observation, and tolerance limits for the population."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from objbayes.api.joint import require_density
from objbayes.api.levels import check_level
from objbayes.api.marginal import Marginal, NamedPrior
from objbayes.api.storage import Stored
from objbayes.errors import ModelError, unknown_name
from objbayes.models.subgroups import part_for
from objbayes.numerics.symbolic import Expr
from objbayes.output.tables import significant
from objbayes.posterior.importance import TOLERANCE, Sample
from objbayes.posterior.mixture import Mixture
from objbayes.posterior.predictive import NAME, observable, predictive, shared_error
from objbayes.posterior.sampling import sampler
from objbayes.posterior.tolerance import widened

if TYPE_CHECKING:
    from objbayes.api.fit import Fit

_KINDS = ("two-sided", "lower", "upper")


def _given(fit: Fit) -> Sequence[Expr]:
    if fit.scope.given is None:
        raise ModelError(
            "A new observation depends on its covariates or group. Choose them with .at(), as in "
            "fit.at(dose=2).predict()."
        )
    return fit.scope.given


def _own_group(fit: Fit) -> Fit:
    """Leave out the groups that are independent of the new observation's."""
    part = part_for(fit.likelihood, *_given(fit))
    if part.likelihood is fit.likelihood or not isinstance(fit.prior_choice, str):
        return fit
    return type(fit)(part.likelihood, fit.prior_choice, fit.setting)


def predict(fit: Fit, **covariates: Any) -> Marginal:
    """Return the distribution of a new observation, under the prior of `fit.joint`."""
    if covariates:
        fit = fit.at(covariates)
    fit = _own_group(fit)
    likelihood, given = fit.likelihood, _given(fit)
    observable(likelihood)
    prior = fit.joint.prior
    require_density(likelihood)
    distribution, method = likelihood.memo.get(
        (NAME, prior.density, *given), lambda: predictive(likelihood, prior.density, given)
    )
    return Marginal(NAME, distribution, prior, method)


@dataclass(frozen=True)
class Tolerance(Stored):
    """Limits that hold a share `content` of the population, with probability `level`.

    It unpacks as (low, high). `error` is the numerical error of that probability.
    """

    low: float
    high: float
    content: float
    level: float
    kind: str
    prior: NamedPrior
    method: str
    error: float

    def __iter__(self) -> Iterator[float]:
        return iter((self.low, self.high))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: int) -> float:
        return (self.low, self.high)[index]

    def to_dict(self) -> dict[str, Any]:
        """Return the limits and their provenance, as plain Python."""
        return {
            "interval": [self.low, self.high],
            "content": self.content,
            "level": self.level,
            "kind": self.kind,
            "prior": self.prior.rule,
            "error": self.error,
            "method": self.method,
            "notes": list(self.prior.notes),
        }

    def __repr__(self) -> str:
        return (
            f"({', '.join(significant([self.low, self.high]))}) holds {100 * self.content:g}% of "
            f"the population with probability {self.level:g} ({self.prior.rule} prior, "
            f"{self.method}, error {self.error:.0e})"
        )


def tolerance(
    fit: Fit, content: float = 0.9, level: float = 0.95, kind: str = "two-sided"
) -> Tolerance:
    """Return limits between which a share `content` of the population lies, with `level`.

    `kind` is "two-sided", or "lower" or "upper" for one limit. One limit for continuous data is a
    limit for a population quantile, under that quantile's prior.
    """
    check_level(level)
    if not isinstance(content, float | np.floating) or not 0 < content < 1:
        raise ModelError(f"The content is {content!r}. Give a share between 0 and 1, such as 0.9.")
    if kind not in _KINDS:
        raise ModelError(unknown_name("kind of tolerance limit", kind, _KINDS))
    _given(fit)
    domain = observable(fit.likelihood)
    if kind == "two-sided" or domain.discrete:
        return _from_prediction(fit, float(content), level, kind)
    point = fit[f"quantile({float(content if kind == 'upper' else 1 - content)!r})"]
    limit = point.ppf(level if kind == "upper" else 1 - level)
    low, high = (domain.low, limit) if kind == "upper" else (limit, domain.high)
    return Tolerance(low, high, float(content), level, kind, point.prior, point.method, point.error)


def _from_prediction(fit: Fit, content: float, level: float, kind: str) -> Tolerance:
    fit = _own_group(fit)
    prediction, source = predict(fit), sampler(fit.likelihood, fit.joint.prior.density)
    sides = (kind != "upper", kind != "lower")

    def estimate(sample: Sample) -> tuple[Tolerance, float]:
        mixture = Mixture(fit.design, _given(fit), sample)
        low, high, error = widened(mixture, prediction.distribution, sides, content, level)
        error += shared_error(fit.design, _given(fit), sample)
        return Tolerance(
            low, high, content, level, kind, prediction.prior, sample.method, error
        ), error

    return source.refined(estimate, "the tolerance limits", TOLERANCE)[0]
