"""The prior that maximises the expected information of a finite sample. It is discrete."""

import numpy as np

from objbayes.numerics.arrays import Array, quietly
from objbayes.priors.expected.channel import divergences, mutual_information

_GAP = 1e-8


@quietly
def maximise(probabilities: Array) -> tuple[Array, float]:
    """Return the best weights on the columns of a channel, and a bound on their shortfall.

    At the maximum no column diverges from the marginal by more than the information. Each round
    adds the columns that do so most, and takes a Newton step over non-negative weights.
    """
    count = probabilities.shape[1]
    weights = np.zeros(count)
    weights[np.linspace(0, count - 1, min(count, 120)).astype(int)] = 1
    weights /= weights.sum()
    own = divergences(probabilities, np.ones(len(probabilities)))
    for _ in range(200):
        marginal = np.maximum(probabilities @ weights, 1e-30)
        gain = own - np.log(marginal) @ probabilities
        value = weights @ gain
        if gain.max() - value < _GAP:
            break
        padded = np.pad(gain, 1, constant_values=-np.inf)
        active = (weights > 0) | ((gain >= padded[:-2]) & (gain > padded[2:]) & (gain > value))
        columns, start = probabilities[:, active], weights[active]
        target = _newton(columns / np.sqrt(marginal)[:, None], gain[active] - value)
        trials = (start + step * (target - start) for step in 0.5 ** np.arange(25))
        better = next((w for w in trials if mutual_information(columns, w) > value), None)
        if better is None:
            break
        weights[active] = better
    gain = divergences(probabilities, probabilities @ weights)
    return weights, float(gain.max() - weights @ gain)


def _newton(root: Array, gradient: Array) -> Array:
    """Minimise |root @ w| ** 2 / 2 - gradient @ w over probabilities w."""
    from scipy.optimize import nnls

    hessian = root.T @ root
    lower = np.linalg.cholesky(hessian + 1e-11 * np.diag(np.diag(hessian)))
    heavy = 1e4  # enforces the sum
    matrix = np.vstack([lower.T, np.full(len(gradient), heavy)])
    solution = nnls(matrix, np.append(np.linalg.solve(lower, gradient), heavy), maxiter=10_000)[0]
    return np.asarray(solution / solution.sum())


def merged(points: Array, weights: Array) -> tuple[Array, Array]:
    """Join neighbouring grid points, which stand for one atom between them."""
    index = np.flatnonzero(weights > 1e-7)
    atom = np.cumsum(np.append(0, np.diff(index) > 2))
    mass = np.bincount(atom, weights[index])
    return np.bincount(atom, weights[index] * points[index]) / mass, mass / mass.sum()
