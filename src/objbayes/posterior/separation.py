"""Markov chains for a binary regression whose data are separated, or nearly so."""

from collections.abc import Iterator
from copy import copy

import numpy as np

from objbayes.models.domains import unit
from objbayes.numerics.arrays import Array, quietly, stack
from objbayes.numerics.diagnostics import drift, r_hat
from objbayes.numerics.memo import Memo
from objbayes.numerics.pivots import Fences, Walk
from objbayes.posterior.density import LogPosterior
from objbayes.posterior.target import Target

METHOD = "pivoting Metropolis"
ENOUGH = 0.012  # an error that is not worth halving, at four times the work
_CHAINS, _GROUPS = 256, 32
_SWEEPS = 100  # steps for each coefficient in the first run; each later one doubles the total
_MOST_WORK = 1e9  # cost times points
_SEED = 1618


class Chains:
    """Runs of growing length. They are kept, and do not depend on who asks first."""

    def __init__(self, walk: Walk, steps: int, count: int) -> None:
        self._start, self._steps, self._count, self._runs = walk, steps, count, Memo()

    def _run(self, index: int) -> tuple[Walk, Array]:
        """Return the chains after a run, and all their draws (d, count, chains) since warm-up."""

        def make() -> tuple[Walk, Array]:
            rng = np.random.default_rng([_SEED, index])
            if not index:
                (walk := copy(self._start)).advance(self._steps // 2, rng)
                return walk, walk.advance(self._steps, rng)
            walk, earlier = self._run(index - 1)
            later = (walk := copy(walk)).advance(self._steps * 2 ** (index - 1), rng)
            return walk, np.concatenate([earlier, later], axis=1)[:, ::2]

        return self._runs.get(index, make)

    @property
    def first(self) -> Array:
        """The draws of the shortest run."""
        return self._run(0)[1]

    def runs(self) -> Iterator[tuple[Array, bool]]:
        """Yield the draws (d, N, groups) of each run that has mixed, and whether it is the last."""
        for index in range(self._count):
            draws = self._run(index)[1]
            # The chains are many and short, so R-hat need not be near 1.
            if r_hat(draws) < 1.25 and drift(draws) < 4:
                yield draws.reshape(len(draws), -1, _GROUPS), index == self._count - 1


@quietly
def chains(target: Target, member: int, density: LogPosterior, mode: Array) -> Chains | None:
    """Return the chains, if the model's one parameter is a probability and they are affordable."""
    likelihood, design = target.likelihood, target.likelihood.design
    domains, rows, d = design.model.space.domains, len(design.loadings), len(mode)
    if [(x.low, x.high) for x in domains] != [(unit.low, unit.high)] or design.shared != [None]:
        return None
    cost = density.cost + 6 * rows + 2 * d * d
    count = int(np.log2(2 * _MOST_WORK / (cost * _CHAINS * _SWEEPS * d)))
    if count < 1:
        return None
    inputs = likelihood.by_row(np.array([member]), mode[:, None])
    inputs[likelihood.term.inputs.index(design.model.space.u[0])] = np.array([-2.0, 2.0])
    slopes = stack(likelihood.term.derivatives(*inputs)[:1], (rows, 2))[0]
    below, above = np.maximum(slopes.T * likelihood.weights * [[1], [-1]], 1e-3)
    fences = Fences(design.loadings[:, 0], design.offsets[:, 0], below, above)
    return Chains(Walk(density.at, fences, mode, _CHAINS), _SWEEPS * d, count)
