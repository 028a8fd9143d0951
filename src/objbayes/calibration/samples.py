"""Data sets simulated from a model, as the methods of a study receive them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from objbayes.errors import ModelError
from objbayes.models.likelihood import Likelihood
from objbayes.models.quantities import Quantity
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.memo import Memo
from objbayes.numerics.symbolic import Program

SMALLEST_TAIL = 0.001
MOST_VALUES = 200_000  # observations that are simulated at once
_MOST_SIMULATED = 100_000_000  # observations behind one limit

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
    def value(self, u: Array, near: Array | None = None) -> Array:
        """Return the quantity at points u (d, ...), with any angle on the turn nearest `near`."""
        angles = [domain.periodic for domain in self.likelihood.design.space.domains]
        if near is not None and any(angles):
            u = u.copy()
            u[angles] += 2 * np.pi * np.round((near - u)[angles] / (2 * np.pi))
        design, value = self.likelihood.design, self.quantity.value
        program = design.memo.get(("program", value), lambda: Program([value], design.space.u))
        return np.asarray(stack(program(*u), u[0].shape)[0])

    def truth(self, u: Array) -> Array:
        """Return the quantity at one point u as each data set sees it.

        An angle is reported within half a turn of the data's mean direction.
        """
        return self.value(np.repeat(u[:, None], len(self), axis=1), self.likelihood.summary[0][0])

    def draws_for(self, tail: float, beyond: int) -> int:
        """Return the number of simulations of which `beyond` fall in a tail, within the limits."""
        if tail < 0.999 * SMALLEST_TAIL:
            raise ModelError(
                f"A tail of {tail:.2g} is too small to calibrate or bootstrap by simulation; the "
                f"limit is {SMALLEST_TAIL}. Use a lower level, or another method."
            )
        draws, size = round(beyond / tail) - 1, self.likelihood.size
        if draws * size > _MOST_SIMULATED:
            raise ModelError(
                f"One limit would need {draws:,} simulated data sets of {size:,.0f} observations; "
                f"the limit is {_MOST_SIMULATED:,} observations in all. With so much data, the "
                "posterior's own interval needs no correction."
            )
        return draws

    @property
    def batch(self) -> int:
        """The most data sets like these to simulate at once."""
        return max(MOST_VALUES // int(self.likelihood.size), 1)


def pieces(total: int, most: int) -> list[int]:
    """Split `total` into parts of at most `most`."""
    return [min(most, total - start) for start in range(0, total, most)]


def tail_probabilities(level: float) -> Array:
    """Return the probabilities of the lower limit, the median and the upper limit, as a column."""
    return np.array([[0.5 - level / 2], [0.5], [0.5 + level / 2]])
