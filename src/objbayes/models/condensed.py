"""A few hundred weighted pseudo-observations whose likelihood stands in for a large sample's.

The sorted values are cut into runs, and each run is replaced by its Gauss rule. That keeps the sum
of any polynomial of degree 7 over the run. Runs are shorter towards the ends, where they hold
single values.
"""

from dataclasses import replace

import numpy as np

from objbayes.models.censoring import INTERVAL, Limits
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array

_FEWEST_ROWS = 400
_NODES = 4  # for each run
_RUN_LENGTH = 0.45  # in the logit of the rank


def condensed(likelihood: Likelihood) -> Likelihood | None:
    """Return a stand-in for one large sample of continuous scalars. Fine detail may be lost."""
    if len(likelihood.weights) <= _FEWEST_ROWS or likelihood.z.shape[::2] != (1, 1):
        return None
    return likelihood.memo.get("condensed", lambda: _condense(likelihood))


def _condense(likelihood: Likelihood) -> Likelihood | None:
    design, limits = likelihood.design, likelihood.limits
    z, form = likelihood.z[0, :, 0], design.model.law.form
    if not design.identical or form.discrete or not form.logpdf.smooth or np.isinf(z).any():
        return None
    kinds = np.zeros(len(z), dtype=int) if limits is None else limits.kind[:, 0]
    if limits is not None and (INTERVAL in kinds or (limits.window != limits.window[:, :1]).any()):
        return None
    present = np.flatnonzero(np.bincount(kinds))
    parts = [gauss_rules(z[kinds == kind], likelihood.weights[kinds == kind]) for kind in present]
    nodes, weights = np.hstack(parts)
    if limits is not None:
        kind = np.repeat(present, [part.shape[1] for part in parts])[:, None]
        limits = Limits(kind, nodes[:, None], np.repeat(limits.window[:, :1], len(nodes), axis=1))
    return replace(likelihood, z=nodes[None, :, None], weights=weights, limits=limits)


def gauss_rules(x: Array, weights: Array) -> Array:
    """Return the nodes and weights, stacked, that stand in for the weighted values `x`."""
    order = np.argsort(x, kind="stable")
    x, weights = x[order], weights[order]
    fresh = np.flatnonzero(np.append(True, x[1:] > x[:-1]))
    x, weights = x[fresh], np.add.reduceat(weights, fresh)
    reach = np.log(len(x))
    logits = np.linspace(-reach, reach, int(2 * reach / _RUN_LENGTH) + 1)
    starts = np.union1d(0, (len(x) / (1 + np.exp(-logits))).astype(int))
    sizes = np.diff(starts, append=len(x))
    long = sizes > 2 * _NODES
    within = np.repeat(long, sizes)
    short = np.array([x[~within], weights[~within]])
    return (
        np.hstack([short, _runs(x[within], weights[within], sizes[long])]) if long.any() else short
    )


def _runs(x: Array, weights: Array, sizes: Array) -> Array:
    """Find each run's Gauss rule, from the recurrence of its orthogonal polynomials (Stieltjes)."""
    starts = np.cumsum(sizes) - sizes
    origin, width = x[starts], x[starts + sizes - 1] - x[starts]
    t = (x - np.repeat(origin, sizes)) / np.repeat(width, sizes)
    total = np.add.reduceat(weights, starts)
    jacobi = np.zeros((len(sizes), _NODES + 1, _NODES + 1))
    before, now = 0.0 * t, np.sqrt(weights / np.repeat(total, sizes))
    for k in range(_NODES):
        jacobi[:, k, k] = np.add.reduceat(t * now * now, starts)
        after = (t - np.repeat(jacobi[:, k, k], sizes)) * now
        after -= np.repeat(jacobi[:, k, k - 1], sizes) * before
        jacobi[:, k + 1, k] = norm = np.sqrt(np.add.reduceat(after * after, starts))
        before, now = now, after / np.repeat(np.maximum(norm, 1e-300), sizes)
    nodes, vectors = np.linalg.eigh(jacobi[:, :-1, :-1])
    rules = [origin[:, None] + width[:, None] * nodes, total[:, None] * vectors[:, 0] ** 2]
    return np.reshape(rules, (2, -1))
