"""The sets of parameters that a prior makes independent."""

from itertools import combinations

import numpy as np

from objbayes.models.space import Space
from objbayes.numerics.arrays import quietly, stack
from objbayes.numerics.symbolic import Program
from objbayes.priors.density import Density

CENTRE = 0.55  # an unremarkable value for every coordinate
_MOST_SEPARATED = 16  # coordinates: more are kept together


def resolution(density: Density) -> float:
    """Return the least difference in the log density that is not numerical noise."""
    return 2e-6 + 2 * density.error


@quietly
def independent_blocks(space: Space, density: Density) -> list[list[int]]:
    """Split the coordinates into sets that share no parameter and no factor of the prior."""
    d = len(space)
    if d > _MOST_SEPARATED:
        return [list(range(d))]
    pairs, label = list(combinations(range(d), 2)), np.arange(d)
    moves = np.zeros((d, 4, len(pairs)))
    for k, (i, j) in enumerate(pairs):
        moves[i, :, k], moves[j, :, k] = [1, 1, -1, -1], [1, -0.8, -0.8, 1]
    values = stack(Program([density.log], space.u)(*(CENTRE + 0.5 * moves)), moves[0].shape)[0]
    for (i, j), mixed in zip(pairs, np.array([1, -1, 1, -1]) @ values, strict=True):
        shared = any(
            x.depends_on(space.u[i]) and x.depends_on(space.u[j]) for x in space.scalars.values()
        )
        if shared or not abs(mixed) < resolution(density):
            label[label == label[j]] = label[i]
    return [np.flatnonzero(label == k).tolist() for k in np.unique(label)]
