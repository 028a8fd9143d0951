"""What weighted points and Markov chains reveal about their own quality."""

import numpy as np

from objbayes.numerics.arrays import Array, quietly

HEAVIEST = 0.7  # the tail index of terms beyond which their average cannot be trusted


def normalised(log_weight: Array) -> Array:
    """Return weights that sum to 1, counting NaN as zero."""
    log_weight = np.fmax(log_weight, -np.inf)
    weights = np.exp(log_weight - log_weight.max())
    return np.asarray(weights / weights.sum())


def effective_size(weights: Array) -> float:
    """Return the number of independent draws that normalised weights are worth."""
    return float(np.nan_to_num(1 / (weights * weights).sum()))


def flattened(log_weight: Array, least: float) -> Array:
    """Return normalised weights, raised to a power that leaves them worth `least` draws.

    A proposal that is fitted to them moves part of the way to its target.
    """
    for power in 0.7 ** np.arange(30):
        if effective_size(weights := normalised(power * log_weight)) > least:
            break
    return weights


@quietly
def tail_index(terms: Array) -> float:
    """Return Hill's estimate of k, for terms whose tail falls like x ** (-1 / k)."""
    flat = terms.ravel()
    count = min(int(3 * np.sqrt(flat.size)), flat.size // 5)
    top = np.partition(flat, -count - 1)[-count - 1 :]
    return float(np.nan_to_num(np.log(top[1:] / top[0]).mean(), nan=np.inf))


def margin(replicates: int) -> float:
    """Return the multiple of a standard error that bounds an error 99% of the time."""
    return 2.9 + 7.0 / (replicates - 1)


def replicate_error(parts: Array, totals: Array) -> Array:
    """Return the standard error of sum(parts) / sum(totals), over replicates on the last axis."""
    residual = parts - parts.sum(-1, keepdims=True) * totals / totals.sum()
    count = len(totals)
    return np.asarray(np.sqrt((np.abs(residual) ** 2).sum(-1) * count / (count - 1)) / totals.sum())


def _ranked_halves(draws: Array) -> Array:
    """Return the ranks of draws (d, count, chains), of shape (d, 2, count / 2, chains)."""
    d, count, chains = draws.shape
    kept = draws[:, count % 2 :].reshape(d, -1)
    return kept.argsort(1).argsort(1).reshape(d, 2, count // 2, chains)


def r_hat(draws: Array) -> float:
    """Return the largest split R-hat of the ranks of draws (d, count, chains)."""
    ranks = _ranked_halves(draws)
    return float(np.sqrt(1 + ranks.mean(2).var((1, 2)) / ranks.var(2).mean((1, 2))).max())


def drift(draws: Array) -> float:
    """Return the largest change of a mean rank between the halves of a run, in standard errors."""
    change = np.diff(_ranked_halves(draws).mean(2), axis=1)[:, 0]
    return float((np.abs(change.mean(1)) / change.std(1)).max() * np.sqrt(draws.shape[2]))
