"""Significance functions: p-values and confidence limits from the likelihood alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from objbayes.api import auto, rules
from objbayes.api.choice import posterior
from objbayes.api.levels import as_probabilities, interval_ends
from objbayes.api.marginal import Interval
from objbayes.api.presentation import SignificanceOutput
from objbayes.api.prior import Prior, PriorLike, QuantityLike, explicit_density
from objbayes.asymptotics import methods
from objbayes.asymptotics.expansions import Edgeworth
from objbayes.asymptotics.pivots import Pivot
from objbayes.asymptotics.profile import Profile
from objbayes.asymptotics.regularity import NotApplicableError
from objbayes.asymptotics.wald import Wald, normal_density
from objbayes.errors import AccuracyError, ModelError, unknown_name
from objbayes.models.observations import as_numbers
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly
from objbayes.output.tables import Table, significant

if TYPE_CHECKING:
    from objbayes.api.fit import Fit

_ALTERNATIVES = ("two-sided", "less", "greater")
_ALIASES = {"r": "profile", "r*": "rstar", "lr": "lugannani_rice"}
_MOST_CHECKED = 4  # parameters, up to which the posterior itself is computed to check propriety


class Statistics(NamedTuple):
    """The statistics at a value of the quantity. `lugannani_rice` is a tail area, unclipped."""

    wald: Any
    r: Any
    q: Any
    rstar: Any
    lugannani_rice: Any


class Significance(SignificanceOutput):
    """The significance function of one quantity, which falls from 1 to 0.

    `estimate` is the m.l.e. and `se` its standard error. `prior` is None unless the `method`
    approximates a posterior. `error` is the numerical error of a tail area, and does not include
    the error of the asymptotic formula itself.
    """

    def __init__(self, profile: Profile, method: str, prior: Prior | None = None) -> None:
        self.name, self.method, self.prior = profile.quantity.name, method, prior
        self._profile, self._density = profile, prior.density if prior else None
        self._approximation = methods.approximation(profile, method, self._density)
        for refusal in self._approximation.failures.values():
            raise refusal

    @property
    @quietly
    def error(self) -> float:
        """The numerical error of a tail area."""
        rounding = self._profile.noise[0] ** 0.75 + 4 * self._profile.grain[0]
        return (1e-5 if self.method == "laplace" else 1e-6) + float(rounding)

    @property
    def estimate(self) -> float:
        """The maximum-likelihood estimate."""
        return float(self._profile.estimate[0])

    @property
    def se(self) -> float:
        """Its standard error, from the observed information."""
        return float(self._profile.estimate_se[0])

    @property
    def basis(self) -> str:
        """What the method rests on: its prior, or its version of q."""
        if self.prior is not None:
            return f"{self.prior.rule} prior"
        if isinstance(self._approximation, Pivot) and self.method in ("rstar", "lugannani_rice"):
            return f"{self._approximation.canonical.version} q"
        return "first order"

    @quietly
    def _apply(self, function: Callable[[Array], Array], x: Any, place: str = "") -> Any:
        values = as_numbers(x, f"The values of {self.name}").reshape(np.shape(x))
        flat = values.reshape(-1, 1)
        result = np.where(np.isnan(flat), np.nan, function(flat))
        if (failed := np.isnan(result) & ~np.isnan(flat)).any():
            raise self._refusal(f"{place or self.name + ' ='} {flat[failed][0]:.6g}")
        return result.reshape(values.shape) if values.ndim else result.item()

    def _refusal(self, place: str) -> AccuracyError:
        if isinstance(self._approximation, Edgeworth):
            return NotApplicableError(f"the series is not a distribution at {place}")
        extra = ", or the formula leaves [0, 1]" * self.method.endswith("rice")
        return NotApplicableError(
            f"on the way to {place} the constrained maximum reaches a boundary, has several modes "
            f"or is lost in rounding{extra}"
        )

    def __call__(self, x: Any) -> Any:
        """Return the significance function at `x`: for r*, Phi(r*)."""
        return self.sf(x)

    def sf(self, x: Any) -> Any:
        """Return the confidence, or approximate posterior probability, above `x`."""
        return self._apply(lambda at: self._approximation.tails(at)[1], x)

    def cdf(self, x: Any) -> Any:
        """Return the confidence, or approximate posterior probability, below `x`."""
        return self._apply(lambda at: self._approximation.tails(at)[0], x)

    def pdf(self, x: Any) -> Any:
        """Return the derivative of `cdf`."""
        return self._apply(self._approximation.density, x)

    def ppf(self, p: Any) -> Any:
        """Return the limit that has confidence `p` below it."""
        scale = self._profile.quantity.scale

        def limits(p: Array) -> Array:
            inside = (p > 0) & (p < 1)
            found = self._approximation.quantile(np.where(inside, p, 0.9))
            return np.where(inside, found, np.where(p > 0, scale.high, scale.low))

        return self._apply(limits, as_probabilities(p), "the probability")

    def median(self) -> float:
        """Return the value at which the function is 1/2: a nearly median-unbiased estimate."""
        return float(self.ppf(0.5))

    def pvalue(self, value: Any, alternative: str = "two-sided") -> Any:
        """Test that the quantity equals `value`, against its being "less", "greater" or either."""
        if alternative not in _ALTERNATIVES:
            raise ModelError(unknown_name("alternative", alternative, _ALTERNATIVES))
        if alternative == "two-sided":
            return self._apply(lambda at: 2 * self._approximation.tails(at).min(0), value)
        return self.cdf(value) if alternative == "greater" else self.sf(value)

    def interval(self, level: float = 0.95, kind: str = "equal-tailed") -> Interval:
        """Return an interval: "equal-tailed", or a "lower" or "upper" limit."""
        return Interval(*self.ppf(interval_ends(level, kind)).tolist())

    @quietly
    def statistics(self, value: Any) -> Statistics:
        """Return the Wald statistic, r, q, r* and the Lugannani-Rice tail area at `value`."""
        profile = self._profile
        pivots = Wald(profile), Pivot(profile, "profile"), Pivot(profile, "rstar", self._density)
        wald, r, rstar = (self._apply(pivot.statistic, value) for pivot in pivots)
        log_ratio = r * (rstar - r)
        difference = np.where(r == 0, rstar, -np.expm1(-log_ratio) / r)
        area = ndtr(r) + normal_density(r) * difference
        return Statistics(wald, r, r * np.exp(log_ratio), rstar, area)

    def to_dict(self, level: float = 0.95, kind: str = "equal-tailed") -> dict[str, Any]:
        """Return the estimates, an interval and their provenance, as plain Python."""
        return {
            "mle": self.estimate,
            "median": self.median(),
            "interval": list(self.interval(level, kind)),
            "method": self.method,
            "basis": self.basis,
            "prior": self.prior and self.prior.rule,
            "error": self.error,
        }

    def summary(self, level: float = 0.95) -> Table:
        """Tabulate the m.l.e. and an interval."""
        mle, low, high = significant([self.estimate, *self.interval(level)])
        header = ["quantity", "m.l.e.", f"{100 * level:g}% interval", "method", "basis"]
        row = [self.name, mle, f"({low}, {high})", self.method, self.basis]
        notes = self.prior.notes if self.prior else ()
        return Table(f"Significance function of {self.name}", header, [row], [1], notes)

    def __repr__(self) -> str:
        try:
            return str(self.summary())
        except AccuracyError as refusal:
            return f"Significance function of {self.name}, by {self.method}. {refusal}"


def _prior_for(fit: Fit, quantity: Quantity, prior: PriorLike | None) -> Prior:
    """Return the prior that the posterior uses. An improper posterior is refused."""
    design, likelihood = fit.design, fit.likelihood
    choice = fit.prior_choice if prior is None else explicit_density(design, prior) or str(prior)
    if len(design.space) <= _MOST_CHECKED or (choice == "auto" and design.model.default_prior):
        try:
            found = fit[quantity] if prior is None else posterior(likelihood, choice, quantity)
            if isinstance(found.prior, Prior):
                return found.prior
        except AccuracyError:
            pass
    if not isinstance(choice, str):
        return Prior(design, choice)
    if choice != "auto":
        return Prior(design, rules.derive(design, choice, quantity, likelihood))
    return Prior(design, auto.first(auto.options(design, quantity, likelihood)))


def significance(
    fit: Fit, quantity: QuantityLike, method: str = "rstar", *, prior: PriorLike | None = None
) -> Significance:
    """Return the significance function of a quantity.

    The frequentist methods are "wald" (on the scale where the quantity is unbounded), "plain_wald"
    (on its own), "profile", "rstar" and "lugannani_rice". The last two become
    "bayes_rstar" and "bayes_lugannani_rice" when a `prior` is given. These, "laplace" and
    "edgeworth" (with "cornish_fisher" quantiles) approximate the posterior, by default the fit's.
    """
    method = str(method).lower().replace("-", "_")
    method = _ALIASES.get(method, method)
    if method not in (known := [*methods.FREQUENTIST, *methods.BAYESIAN]):
        raise ModelError(unknown_name("method", method, known))
    if prior is not None and method in methods.FREQUENTIST:
        if f"bayes_{method}" not in known:
            raise ModelError(f"The method {method} uses no prior. Leave it out, or use 'rstar'.")
        method = f"bayes_{method}"
    return significance_on(fit, Profile(fit.likelihood, fit.quantity(quantity)), method, prior)


def significance_on(
    fit: Fit, profile: Profile, method: str, prior: PriorLike | None = None
) -> Significance:
    """Apply a method to a profile of the fit's likelihood, which other methods may share."""
    for refusal in profile.failures.values():
        raise refusal
    chosen = _prior_for(fit, profile.quantity, prior) if method in methods.BAYESIAN else None
    return Significance(profile, method, chosen)
