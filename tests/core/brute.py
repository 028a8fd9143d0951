"""A posterior cdf by brute force: SciPy's likelihood times the given prior, on a dense grid."""

import re

import numpy as np
from core.cases import SOURCES, model
from core.twins import log_density
from scipy import special
from scipy.interpolate import CubicSpline

NODES = {1: (400, 601), 2: (160, 241), 3: (44, 61)}


def _constrain(domain, u):
    if np.isinf(domain.high):
        return u if np.isinf(domain.low) else domain.low + np.exp(u)
    return domain.low + (domain.high - domain.low) * special.expit(u)


def _unconstrain(domain, x):
    if np.isinf(domain.high):
        return x if np.isinf(domain.low) else np.log(x - domain.low)
    return special.logit((x - domain.low) / (domain.high - domain.low))


def _value(quantity, source, parameters):
    if quantity in parameters:
        return parameters[quantity]
    kind, _, at = re.match(r"(\w+)(\((.*)\))?", quantity).groups()
    return (
        source.mean()
        if kind == "mean"
        else {"cdf": source.cdf, "quantile": source.ppf}[kind](float(at))
    )


class Grid:
    """Sinh-spaced nodes, sheared to the posterior. The quantity is monotone along the last axis."""

    def __init__(self, case, prior):
        self.case, self.prior, self.domains = case, prior, model(case.name).parameters
        first = next((k for k in ("mu", "scale", "rate", "sigma") if k in self.domains), None)
        inner = (
            case.quantity if case.quantity in self.domains else first or next(iter(self.domains))
        )
        self.names = [*(k for k in self.domains if k != inner), inner]
        self.centre = np.array([_unconstrain(self.domains[k], case.truth[k]) for k in self.names])
        self.root = np.diag([case.truth.get("sigma", 1) if k == "mu" else 1.0 for k in self.names])
        for _ in range(7):
            u, _, weights = self.lay(25, 3.0)
            flat, weights = u.reshape(len(u), -1), weights.ravel() / weights.sum()
            self.centre = flat @ weights
            spread = np.atleast_2d(np.cov(flat, aweights=weights, ddof=0))
            self.root = np.linalg.cholesky(spread + 0.003 * self.root @ self.root.T)

    def lay(self, size, reach):
        """Return the nodes, the parameters there, and the unnormalised weights."""
        case, t = self.case, np.linspace(-reach, reach, size)
        t = np.array(np.meshgrid(*[t] * len(self.names), indexing="ij"))
        u = (self.centre + np.moveaxis(np.sinh(t), 0, -1) @ self.root.T).transpose(
            -1, *range(len(t))
        )
        parameters, log = {}, np.log(np.cosh(t)).sum(0)
        for name, x in zip(self.names, u, strict=True):
            domain = self.domains[name]
            parameters[name] = _constrain(domain, x)
            log += 0 if np.isinf(domain.low) else x
            log -= 0 if np.isinf(domain.high) else 2 * np.logaddexp(0, x)
        source = SOURCES[case.name](**parameters)
        seen = np.ones(len(case.y), bool) if case.event is None else case.event
        for y, count in zip(*np.unique(case.y[seen], return_counts=True), strict=True):
            log += count * log_density(source, y)
        if not seen.all():  # all at one limit
            log += (~seen).sum() * source.logsf(case.y[~seen][0])
        log = np.nan_to_num(log + self.prior.logpdf(**parameters), nan=-np.inf, posinf=-np.inf)
        return u, parameters, np.exp(log - log.max())

    def cdf(self, x, size, reach):
        """Integrate each line up to where the quantity passes each of `x`."""
        _, parameters, weights = self.lay(size, reach)
        if weights[(size // 2,) * weights.ndim] < 1e-6:  # SciPy's density has failed far out
            return np.full(len(x), np.nan)
        values = _value(self.case.quantity, SOURCES[self.case.name](**parameters), parameters)
        weights, values = weights.reshape(-1, size), np.reshape(values, (-1, size))
        live = weights.max(1) > 1e-13
        weights, values, index = weights[live], values[live], np.arange(size)
        area = CubicSpline(index, weights, axis=1).antiderivative()
        total, rows, out = area(size - 1), np.arange(len(weights)), []
        for level in x:
            below = values <= level
            changes = below[:, 1:] != below[:, :-1]
            if (changes & (weights[:, 1:] > 1e-13)).sum(1).max() > 1:
                return np.full(len(x), np.nan)
            piece = (changes * (1 + weights[:, 1:])).argmax(1)
            near = np.clip(piece - 2, 0, size - 6)[:, None] + np.arange(6)
            curve = np.linalg.solve(np.vander(np.arange(6.0)), values[rows[:, None], near].T)
            share = np.full(len(rows), 0.5)
            for step in 0.5 ** np.arange(2, 40):
                same = (np.polyval(curve, piece - near[:, 0] + share) <= level) == below[
                    rows, piece
                ]
                share += np.where(same, step, -step)
            first = np.where(changes.any(1), np.polyval(area.c[:, piece, rows], share), total)
            out.append(np.where(below[rows, piece], first, total - first).sum() / total.sum())
        return np.array(out)


def brute_cdf(case, prior, x):
    """Return the cdf at `x`, and how much it differs between two grids; NaN if there is none."""
    try:
        grid = Grid(case, prior)
    except np.linalg.LinAlgError:
        return np.full(len(x), np.nan), np.nan
    rough, fine = (
        grid.cdf(x, *pair) for pair in zip(NODES[len(grid.names)], (3.6, 4.0), strict=True)
    )
    return fine, np.abs(fine - rough).max()
