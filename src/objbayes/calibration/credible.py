"""Posteriors for a batch of data sets: all at once where that works, and the rest singly."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass

import numpy as np

from objbayes.calibration.tally import Limits, reason
from objbayes.errors import ImproperPosteriorError, NoPriorError, ObjbayesError
from objbayes.models.design import Design
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array
from objbayes.posterior.distribution import Distribution
from objbayes.posterior.routes import marginals
from objbayes.posterior.sampled import sample_marginals
from objbayes.priors.density import Density

TOLERANCE = 1e-4  # of the cdf: far below the Monte Carlo error of any study


@dataclass(frozen=True)
class Part:
    """The posteriors of `members`, which share a prior."""

    members: Array
    distribution: Distribution
    prior: Density


@dataclass(frozen=True)
class Posteriors:
    """Posteriors of `count` data sets. Results are NaN for the members in `failures`."""

    count: int
    parts: list[Part]
    failures: dict[int, ObjbayesError]

    def _gather(self, function: Callable[[Distribution, Array], Array], x: Array) -> Array:
        x = np.broadcast_to(x, (len(x), self.count))
        out = np.full(x.shape, np.nan)
        for part in self.parts:
            out[:, part.members] = function(part.distribution, x[:, part.members])
        return out

    def quantile(self, p: Array) -> Array:
        """Return the quantiles at probabilities of shape (Q, 1) or (Q, count)."""
        return self._gather(lambda distribution, at: distribution.quantile(at), p)

    def cdf(self, x: Array | float) -> Array:
        """Return each member's probability of a value up to `x`."""
        at = np.atleast_2d(x)
        return np.asarray(self._gather(lambda distribution, at: distribution.tails(at)[0], at)[0])

    def limits(self, p: Array, cdf: Array | None) -> Limits:
        """Return the quantiles at the three probabilities `p` as limits and an estimate."""
        low, median, high = self.quantile(p)
        source = np.full(self.count, "", dtype=object)
        for prior, members in self.by_prior():
            source[members] = prior.rule
        failures = {member: reason(error) for member, error in self.failures.items()}
        return Limits(low, high, median, cdf, failures, source.astype(str))

    def by_prior(self) -> list[tuple[Density, Array]]:
        """Return one prior of each rule that was used, and the members that have that rule."""
        priors = {part.prior.rule: part.prior for part in self.parts}
        return [
            (prior, np.concatenate([p.members for p in self.parts if p.prior.rule == rule]))
            for rule, prior in priors.items()
        ]

    def completed(
        self,
        likelihood: Likelihood,
        fit: Callable[[Likelihood], tuple[Distribution, Density]],
        settled: Container[int] = (),
    ) -> "Posteriors":
        """Apply `fit` to each data set that has no posterior yet, unless it is `settled`."""
        parts, failures = list(self.parts), dict(self.failures)
        left = np.ones(self.count, dtype=bool)
        for part in parts:
            left[part.members] = False
        for member in np.flatnonzero(left).tolist():
            if member not in settled:
                one = np.array([member])
                try:
                    parts.append(Part(one, *fit(likelihood.subset(one))))
                    failures.pop(member, None)
                except ObjbayesError as error:
                    failures[member] = error.with_traceback(None)
        return Posteriors(self.count, parts, failures)


def posteriors(
    likelihood: Likelihood, quantity: Quantity, priors: Iterable[Density | NoPriorError]
) -> Posteriors:
    """Try each prior on the data sets that the earlier ones left with an improper posterior."""
    left, count = likelihood.members, len(likelihood.members)
    parts, failures, refusals = [], dict[int, ObjbayesError](), []
    route = sample_marginals if _has_edge(likelihood.design, quantity) else marginals
    for prior in priors:
        if isinstance(prior, NoPriorError):
            refusals.append(prior)
            continue
        batch = likelihood if len(left) == count else likelihood.subset(left)
        result = route(batch, prior, quantity, TOLERANCE)
        if result.distribution is not None:
            parts.append(Part(left[result.solved], result.distribution, prior))
        for member in left[result.solved].tolist() if failures else ():
            del failures[member]
        failures |= {int(left[i]): error for i, error in result.failures.items()}
        left = left[sorted(i for i, e in result.failures.items() if is_improper(e))]
        if not left.size:
            break
    if not parts and not failures:
        raise refusals[0]
    return Posteriors(count, parts, failures)


def is_improper(failure: ObjbayesError) -> bool:
    """Say whether a failure is the prior's, so that no other route could mend it."""
    return isinstance(failure, ImproperPosteriorError)


def _has_edge(design: Design, quantity: Quantity) -> bool:
    """Say whether quadrature would have to follow a curved edge, which lattice points need not.

    Along the edge of a support it costs 25 times as much. Beyond that of a chart it misses mass.
    """
    form = design.model.law.form
    if form.atoms:
        return False
    charts = design.charts(quantity)
    return (form.moving and len(design.space) > 2) or not all(c.complete for c in charts[:1])
