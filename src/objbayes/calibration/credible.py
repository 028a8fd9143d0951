"""Posteriors for a batch of data sets, each under the first prior that gives it one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from objbayes.calibration.tally import Limits, reason
from objbayes.errors import NoPriorError, ObjbayesError
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array
from objbayes.posterior.distribution import Distribution
from objbayes.posterior.marginal import marginals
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
        for part in self.parts:
            source[part.members] = part.prior.rule
        failures = {member: reason(error) for member, error in self.failures.items()}
        return Limits(low, high, median, cdf, failures, source.astype(str))


def posteriors(
    likelihood: Likelihood, quantity: Quantity, priors: Iterable[Density | NoPriorError]
) -> Posteriors:
    """Try each prior on the data sets that the earlier ones left without a posterior."""
    left, count = likelihood.members, len(likelihood.members)
    parts, failures, refusals = [], dict[int, ObjbayesError](), []
    # Quadrature along the curved edge of a support costs 25 times as much as lattice points do.
    edged = likelihood.design.model.law.form.moving and len(likelihood.design.space) > 2
    route = sample_marginals if edged and count > 1 else marginals
    for prior in priors:
        if isinstance(prior, NoPriorError):
            refusals.append(prior)
            continue
        batch = likelihood if len(left) == count else likelihood.subset(left)
        result = route(batch, prior, quantity, TOLERANCE)
        if result.distribution is not None:
            parts.append(Part(left[result.solved], result.distribution, prior))
        failures = {int(left[i]): failures.get(left[i], e) for i, e in result.failures.items()}
        left = np.array(sorted(failures), dtype=int)
        if not left.size:
            break
    if not parts and not failures:
        raise refusals[0]
    return Posteriors(count, parts, failures)


def one_by_one(likelihood: Likelihood, solve: Callable[[Likelihood], Posteriors]) -> Posteriors:
    """Solve each data set by itself, as a prior that depends on the data may require."""
    parts, failures = [], {}
    for member in likelihood.members.tolist():
        try:
            single = solve(likelihood.subset(np.array([member])))
        except ObjbayesError as error:
            failures[member] = error
            continue
        parts += [
            Part(part.members + member, part.distribution, part.prior) for part in single.parts
        ]
        failures |= {member + i: error for i, error in single.failures.items()}
    return Posteriors(len(likelihood.members), parts, failures)
