"""The total mass of a prior, the directions in which it is infinite, and its quantiles."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from objbayes.models.design import Design
from objbayes.models.fences import fences
from objbayes.models.space import Space
from objbayes.numerics.arrays import Array, Points, quietly, scatter, stack
from objbayes.numerics.curves import Curves
from objbayes.numerics.lines import Accuracy
from objbayes.numerics.nested import Nested
from objbayes.numerics.peaks import climb
from objbayes.numerics.survey import Texture
from objbayes.numerics.symbolic import Program
from objbayes.priors.blocks import CENTRE, independent_blocks
from objbayes.priors.density import Density

_RADII = 2.0 ** np.array([2, 3, 4, 5, 6, 8, 10, 14, 20, 28, 36])
_MOST_INTEGRATED = 2  # dependent coordinates


@dataclass(frozen=True)
class Mass:
    """`proper` is None where it cannot be decided; `log_mass` is then NaN."""

    proper: bool | None
    log_mass: float
    divergences: tuple[str, ...] = ()


class Measure:
    """A prior as a function to integrate, one block of independent coordinates at a time."""

    def __init__(self, space: Space, density: Density) -> None:
        self.space, self._smooth = space, density.log.smooth
        self._program = Program([density.log], space.u)
        self._angles = [i for i, domain in enumerate(space.domains) if domain.periodic]
        self.blocks = independent_blocks(space, density)
        self.origin = np.full(len(space), CENTRE)
        if not np.isfinite(self(self.origin)):
            self.origin = self._inside(density)

    def __call__(self, u: Points) -> Array:
        """Return the log density in u, with one turn of each angle."""
        value = stack([*self._program(*u), *u])[0]
        for i in self._angles:
            value = np.where(np.abs(u[i]) <= np.pi, value, -np.inf)
        return np.asarray(value)

    def _inside(self, density: Density) -> Array:
        """Find a point between the limits of a truncated prior."""
        from scipy.optimize import minimize

        limits = fences(density.log)
        gaps = Program([high - low for low, high in limits], self.space.u)
        u = self.origin
        for margin in 10.0 ** -np.arange(0, 12, 2) if limits else ():
            u = minimize(
                lambda x, m=margin: np.log1p(np.maximum(1 - stack(gaps(*x)) / m, 0)).sum(),
                u,
                method="Powell",
            ).x
            if np.isfinite(self(u)):
                break
        return np.asarray(u)

    def divergences(self, block: list[int]) -> list[str]:
        """Follow rays along the axes, and along diagonals if those all converge."""
        axes = np.eye(len(self.origin))[block]
        pairs = list(combinations(axes, 2)) if len(block) <= 4 else []
        for half in (axes, [a + sign * b for a, b in pairs for sign in (1, -1)]):
            rays = np.array([sign * ray for ray in half for sign in (-1, 1)])
            if len(rays) and (found := [self._word(ray) for ray in rays[self._endless(rays)]]):
                return found
        return []

    def _endless(self, rays: Array) -> Array:
        start = self.origin + 1e-9 * scatter(len(self.origin), 1)[:, 0]
        values = self(start[:, None, None] + rays.T[:, None] * _RADII[:, None])
        known = np.logical_and.accumulate(~np.isnan(values), axis=0).sum(0)
        last, ray = np.maximum(known - 1, 1), np.arange(len(rays))
        fall = values[last - 1, ray] - values[last, ray]
        # The tail must fall faster than 1 / r; an overflow to inf is a rise.
        slow = (fall < 1.001 * np.log(_RADII[last] / _RADII[last - 1])) & (known > 1)
        return np.asarray(slow | (values[last, ray] == np.inf))

    def _word(self, ray: Array) -> str:
        parts = [
            f"{name} -> "
            + f"{domain.high if step > 0 else domain.low:g}".replace("inf", "infinity")
            for name, domain, step in zip(self.space.names, self.space.domains, ray, strict=True)
            if step
        ]
        return " and ".join(parts)

    def marginal(self, free: list[int], given: Array) -> Curves:
        """Integrate over `free` at each column of `given`, returning the density of free[0]."""

        def function(members: Array, x: Points) -> Array:
            moved = dict(zip(free, x, strict=True))
            return self([moved.get(i, row[members]) for i, row in enumerate(given)])

        members = np.arange(given.shape[1])
        eye = np.tile(np.eye(len(free)), (len(members), 1, 1))
        peak = climb(function, members, given[free].T, eye)
        # A flat top, or one against a wall, says nothing about the width.
        lost = ~peak.converged
        peak.x[lost], peak.basis[lost] = given[free].T[lost], eye[0]
        peak.value[:] = function(members, peak.x.T[:, None])[0]
        smooth = self._smooth and not self._angles
        return Nested(
            function, members, peak, Accuracy(1e-6), Texture.SMOOTH if smooth else Texture.ROUGH
        ).marginal()

    @quietly
    def quantiles(self, p: Array) -> Array:
        """Map points of the unit cube (d, N) to u, each coordinate given those before it."""
        u = np.repeat(self.origin[:, None], p.shape[1], axis=1)
        for block in self.blocks:
            first = self.marginal(block, self.origin[:, None])
            u[block[0]] = first.quantile(p[block[0], :, None])[:, 0]
            for k, i in enumerate(block[1:], 1):
                u[i] = self.marginal(block[k:], u).quantile(p[i][None])[0]
        return u


def prior_mass(design: Design, density: Density) -> Mass:
    """Return the prior's total mass, or say where it diverges."""
    return design.memo.get(("mass", density), lambda: _mass(design.space, density))


@quietly
def _mass(space: Space, density: Density) -> Mass:
    measure = Measure(space, density)
    if found := [where for block in measure.blocks for where in measure.divergences(block)]:
        return Mass(False, np.inf, tuple(found))
    if max(map(len, measure.blocks)) > _MOST_INTEGRATED:
        return Mass(None, np.nan)
    height = total = float(measure(measure.origin))
    for block in measure.blocks:
        curves = measure.marginal(block, measure.origin[:, None])
        if not curves.relative_error[0] < 1e-2 or curves.open.any():
            return Mass(None, np.nan)
        total += float(curves.log_mass[0]) - height
    return Mass(True, total)
