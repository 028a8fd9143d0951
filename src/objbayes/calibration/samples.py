"""Data sets simulated from a model, as the methods of a study receive them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.memo import Memo
from objbayes.numerics.symbolic import Program

# simulate(u, count, rng) draws data sets at u, of shape (d,), or (d, P) for P points in turn.
Simulator = Callable[[Array, int, np.random.Generator], Likelihood]


@dataclass(frozen=True)
class Samples:
    """A batch of data sets, the quantity wanted from them, and the means to draw more like them.

    Methods share work through `memo`.
    """

    likelihood: Likelihood
    quantity: Quantity
    simulate: Simulator
    memo: Memo = field(default_factory=Memo)

    def __len__(self) -> int:
        return len(self.likelihood.members)

    @quietly
    def value(self, u: Array) -> Array:
        """Return the quantity at points u of shape (d, ...)."""
        program = Program([self.quantity.value], self.likelihood.design.space.u)
        return np.asarray(stack(program(*u), u[0].shape)[0])


def tail_probabilities(level: float) -> Array:
    """Return the probabilities of the lower limit, the median and the upper limit, as a column."""
    return np.array([[0.5 - level / 2], [0.5], [0.5 + level / 2]])
