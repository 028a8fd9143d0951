"""The table of asymptotic methods."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol

from objbayes.asymptotics.expansions import Edgeworth, Laplace
from objbayes.asymptotics.pivots import Pivot
from objbayes.asymptotics.profile import Profile
from objbayes.asymptotics.regularity import NotApplicableError
from objbayes.asymptotics.wald import Wald
from objbayes.numerics.arrays import Array
from objbayes.priors.density import Density


class Approximation(Protocol):
    """Arguments and results have shape (Q, members), with NaN where the method does not apply."""

    @property
    def failures(self) -> Mapping[int, NotApplicableError]:
        """Why the method applies nowhere, for each such member."""

    def tails(self, x: Array) -> Array:
        """Return the probability or confidence below `x` and above it, stacked."""

    def density(self, x: Array) -> Array:
        """Return the derivative of the lower tail."""

    def quantile(self, p: Array) -> Array:
        """Return the values with probability or confidence `p` below them, for 0 < p < 1."""


FREQUENTIST: dict[str, Callable[[Profile], Approximation]] = {
    "wald": Wald,
    "plain_wald": partial(Wald, plain=True),
    "profile": partial(Pivot, method="profile"),
    "rstar": partial(Pivot, method="rstar"),
    "lugannani_rice": partial(Pivot, method="lugannani_rice"),
}
BAYESIAN: dict[str, Callable[[Profile, Density], Approximation]] = {
    "bayes_rstar": lambda profile, prior: Pivot(profile, "rstar", prior),
    "bayes_lugannani_rice": lambda profile, prior: Pivot(profile, "lugannani_rice", prior),
    "laplace": Laplace,
    "edgeworth": Edgeworth,
    "cornish_fisher": Edgeworth,
}


def approximation(profile: Profile, method: str, prior: Density | None = None) -> Approximation:
    """Apply a frequentist method to a batch or, given a `prior`, a Bayesian one."""
    return FREQUENTIST[method](profile) if prior is None else BAYESIAN[method](profile, prior)
