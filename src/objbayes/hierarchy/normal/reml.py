"""Restricted maximum likelihood, the usual method, for comparison in studies."""

from dataclasses import replace

import numpy as np

from objbayes.hierarchy import algebra
from objbayes.hierarchy.hyperpriors.rules import hyperprior
from objbayes.hierarchy.inputs.units import Units
from objbayes.hierarchy.normal.collapsed import CollapsedDensity, State
from objbayes.hierarchy.normal.conditionals import Conditionals
from objbayes.hierarchy.normal.frame import Frame
from objbayes.hierarchy.normal.quadrature import Quadrature
from objbayes.numerics.arrays import Array, quietly


@quietly
def plugged_in(units: Units, diagonal: bool, x: Array | None = None) -> Conditionals:
    """Condition on the estimate of V, with flat coefficients. One outcome allows a batch `x`."""
    prior = hyperprior(units, "auto", diagonal)
    prior = replace(prior, stretch=0 * prior.stretch)
    frame = Frame.of(units, prior, x)
    if units.k > 1:
        return _matrix(CollapsedDensity(frame, prior))
    engine = Quadrature(frame, prior)
    members = np.arange(frame.y.shape[2])
    best, width = engine.start[0] - 4, 10.0
    for points in (41, *[9] * 7):  # zoom in on log tau, to about 1e-5
        u = best + np.linspace(-width, width, points)[:, None]
        likelihood = engine.log(members, u) - u
        best, width = u[likelihood.argmax(0), members], 2 * width / (points - 1)
    return engine.density.conditionals(best[None], 1.0, None, 0.0)


def _matrix(density: CollapsedDensity) -> Conditionals:
    """Maximise over the Cholesky factor of V, which can reach a singular matrix."""
    from scipy.optimize import minimize

    k, frame, diagonal = density.k, density.frame, density.prior.diagonal
    rows, columns = (np.arange(k), np.arange(k)) if diagonal else algebra.packing(k)[:2]
    spread = np.sqrt(1 + (frame.y[..., 0] ** 2).sum(0) / frame.seen.sum(0))
    steps = 1e-5 * np.hstack([np.zeros((len(rows), 1)), np.eye(len(rows)), -np.eye(len(rows))])

    def state(entries: Array) -> State:
        factor = np.zeros((entries.shape[1], k, k))
        factor[:, rows, columns] = entries.T * spread[rows]
        vectors, sizes, _ = np.linalg.svd(factor)
        found = {"V.log": 2 * np.log(sizes.T + 1e-30), "V.vectors": vectors.transpose(1, 2, 0)}
        density.refresh(found)
        return found

    def objective(entries: Array) -> tuple[float, Array]:
        near = state(entries[:, None] + steps)
        loss = near["V.log"].sum(0) / (2 if diagonal else 2 * k) - density.log(near)
        ahead, behind = loss[1:].reshape(2, -1)
        return loss[0], (ahead - behind) / 2e-5

    best = minimize(objective, 0.7 * (rows == columns), jac=True, method="BFGS").x
    return density.conditionals(state(best[:, None]))
