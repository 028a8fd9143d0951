"""The joint posterior of all the parameters, under one overall prior."""

from typing import Any

from objbayes.api.prior import Prior
from objbayes.models.likelihood import Likelihood
from objbayes.models.space import Space
from objbayes.numerics.arrays import Array
from objbayes.posterior.optimum import maximum


def named_point(space: Space, u: Array) -> dict[str, Any]:
    """Return one point's parameters by name: floats, or arrays for vectors."""
    return {name: x if x.ndim else float(x) for name, x in space.constrain(u).items()}


class Joint:
    """The posterior of all the parameters together. Its marginals may differ from `fit[q]`."""

    def __init__(self, likelihood: Likelihood, prior: Prior) -> None:
        self.likelihood, self.prior = likelihood, prior

    def mode(self) -> dict[str, Any]:
        """Return the parameters at which the posterior density, in those parameters, is highest."""
        return named_point(
            self.likelihood.design.space, maximum(self.likelihood, self.prior.density)
        )
