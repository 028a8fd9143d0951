"""The table of asymptotic methods."""

from typing import Protocol

from objbayes.asymptotics import pivots
from objbayes.asymptotics.expansions import Edgeworth, Laplace
from objbayes.asymptotics.profile import Profile
from objbayes.errors import ModelError, ObjbayesError, unknown_name
from objbayes.numerics.arrays import Array
from objbayes.priors.density import Density

FREQUENTIST = pivots.METHODS
BAYESIAN = ("bayes_rstar", "bayes_lugannani_rice", "laplace", "edgeworth", "cornish_fisher")


class Approximation(Protocol):
    """Arguments and results have shape (Q, members), with NaN where the method does not apply."""

    @property
    def failures(self) -> dict[int, ObjbayesError]:
        """Why the method applies nowhere, for each such member."""

    def tails(self, x: Array) -> Array:
        """Return the probability or confidence below `x` and above it, stacked."""

    def density(self, x: Array) -> Array:
        """Return the derivative of the lower tail."""

    def quantile(self, p: Array) -> Array:
        """Return the values with probability or confidence `p` below them, for 0 < p < 1."""


def check_method(method: str) -> None:
    """Refuse a name that is not a method."""
    if method not in (*FREQUENTIST, *BAYESIAN):
        raise ModelError(unknown_name("method", method, [*FREQUENTIST, *BAYESIAN]))


def approximation(profile: Profile, method: str, prior: Density | None = None) -> Approximation:
    """Apply a method to a batch. The Bayesian ones need a `prior`."""
    check_method(method)
    if method in FREQUENTIST:
        return pivots.Pivot.on(profile, method)
    if prior is None:
        raise ModelError(f"The method {method} approximates a posterior. Give it a prior.")
    if method.startswith("bayes_"):
        return pivots.Pivot.on(profile, method.removeprefix("bayes_"), prior)
    return (Laplace if method == "laplace" else Edgeworth)(profile, prior)
