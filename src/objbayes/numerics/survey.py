"""Finding the mass of many one-dimensional log densities with moving grids.

For a smooth, light-tailed line the grid's trapezoid sum is already the integral.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cache

import numpy as np

from objbayes.numerics.arrays import Array
from objbayes.numerics.curves import Nodes, log_stretch, stretch

# integrand(lines (L,), x (K, L), notes (q, K or 1, L)) returns (1 + q, K, L): the log density, then
# its notes. Notes are passed back at nearby points; the first is a relative error.
Integrand = Callable[[Array, Array, Array], Array]

_LOOSEST = 1e-3
_NEGLIGIBLE = 25.0  # a line this far (in logs) below its allowance is not worth locating


class Texture(Enum):
    """What is known of an integrand, which decides how far a trapezoid sum is trusted."""

    SMOOTH = "smooth everywhere"
    FADING = "smooth until it fades to zero at an edge"
    ROUGH = "perhaps with kinks or jumps"


@dataclass(frozen=True)
class Sum:
    """A grid's values on each line, its trapezoid sum, and the mean and spread of t."""

    values: Array
    log_mass: Array
    error: Array
    mean: Array
    spread: Array


class Grid:
    """Equally spaced nodes in t, `half` on each side of 0."""

    def __init__(self, step: float, half: int) -> None:
        self.step, self.t = step, step * np.arange(-half, half + 1.0)
        self.x, self.log_jacobian = stretch(self.t)[:, None], log_stretch(self.t)[:, None]
        t, phase = self.t, 0.8 * np.pi * self.t / step
        self._moments = np.array([t**0, t, t**2, np.cos(phase), np.sin(phase), abs(t) > t[-2]])

    def sum(
        self,
        integrand: Integrand,
        lines: Array,
        centre: Array,
        scale: Array,
        notes: Array,
        texture: Texture,
    ) -> Sum:
        """Lay the grid on each of `lines`."""
        values = integrand(lines, centre + scale * self.x, notes[:, None])
        values[0] += self.log_jacobian
        height = np.fmax(values[0], -np.inf)
        top = height.max(0)
        share = np.exp(height - top)
        moments = self._moments @ share
        total, (mean, second, real, imaginary, ends) = moments[0], moments[1:] / moments[0]
        log_mass = np.where(top > -np.inf, top + np.log(self.step * total * scale), top)
        # A smooth function's spectrum decays exponentially, so its value at 0.4 of the sampling
        # frequency, squared, bounds the aliasing. A kink or jump needs a few times the value.
        ripple = real * real + imaginary * imaginary
        if texture is Texture.FADING:
            dead = height == -np.inf
            edge = (share[1:] * dead[:-1] + share[:-1] * dead[1:]).sum(0) / total
            ripple = ripple**0.85 + edge
        error = (3 * np.sqrt(ripple) if texture is Texture.ROUGH else ripple) + ends / self.step
        # Mass at the ends may go on for any distance.
        error = np.where(ends > 1e-5, 1 + 300 * ends, error)
        if len(values) > 1:
            error += np.where(share > 0, share * values[1], 0.0).sum(0) / total
        return Sum(values, log_mass, error, mean, np.sqrt(np.maximum(second - mean * mean, 0)))


SHORT, COARSE, MEDIUM = Grid(0.4, 8), Grid(0.45, 12), Grid(0.29, 21)
FINE, DENSE = Grid(0.22, 38), Grid(0.17, 42)


@cache
def grid_for(tolerance: float) -> Grid:
    """Return the coarsest grid whose sum of a light-tailed bump is trusted to `tolerance`."""
    step = min(5.6 / np.log(10 / tolerance), COARSE.step)
    return Grid(step, round(5.2 / step))


@dataclass(frozen=True)
class Survey:
    """Where each line's grid came to rest, and what it found."""

    grid: Grid
    centre: Array
    scale: Array
    sum: Sum

    def nodes(self, lines: Array) -> Nodes:
        """Return the grids of `lines`, to be refined."""
        values, t = self.sum.values, self.grid.t
        flat = values[:, :, lines].transpose(0, 2, 1).reshape(len(values), -1)
        return Nodes(np.repeat(lines, len(t)), np.tile(t, len(lines)), flat)

    def matched(self, lines: Array | slice) -> tuple[Array, Array]:
        """Return the centres and scales that match the moments of `lines`."""
        shift, factor = _match(self.sum.mean[lines], self.sum.spread[lines])
        return self.centre[lines] + self.scale[lines] * shift, self.scale[lines] * factor

    def peak_notes(self, lines: Array | slice) -> Array:
        """Return the notes at the highest node of each of `lines`."""
        values = self.sum.values[:, :, lines]
        best = np.fmax(values[0], -np.inf).argmax(0)
        return np.asarray(values[1:, best, np.arange(len(best))])


def allowed_error(log_mass: Array, allowance: Array, tolerance: float) -> Array:
    """Turn the log of an absolute `allowance` into a relative error of at least `tolerance`.

    A faint line gets less than its allowance, as it also shapes the curve through its neighbours.
    """
    spare = allowance - log_mass
    faint = _LOOSEST * np.exp(0.4 * np.maximum(spare, 0))
    return np.asarray(np.fmax(np.fmin(np.exp(spare), np.fmin(faint, 2.0)), tolerance))


def survey(
    integrand: Integrand,
    centre: Array,
    scale: Array,
    notes: Array,
    allowance: Array,
    texture: Texture = Texture.ROUGH,
    grid: Grid = COARSE,
    tolerance: float | None = None,
    rounds: int = 60,
) -> Survey:
    """Move and resize a grid on each line, from a first guess, until it resolves the mass.

    A grid whose sum misses `tolerance` is also moved if it fits only loosely.
    """
    active, nudges = np.arange(len(centre)), np.zeros(len(centre))
    now = grid.sum(integrand, active, centre, scale, notes, texture)
    found = Survey(grid, centre.copy(), scale.copy(), now)
    for _ in range(rounds):
        fits = (np.abs(now.mean) < 2) & (np.abs(now.spread - 1.2) < 0.85)
        if tolerance is not None:
            snug = (np.abs(now.mean) < 0.5) & (np.abs(now.spread - 1.15) < 0.3)
            fits &= snug | (now.error <= allowed_error(now.log_mass, allowance[active], tolerance))
        rough = np.flatnonzero(~fits)
        if not rough.size:
            break
        active, centre, scale = active[rough], centre[rough], scale[rough]
        density = np.fmax(now.values[0][:, rough], -np.inf) - grid.log_jacobian
        best = density.argmax(0)
        shift, factor, bound = _aim(grid.x[:, 0], density, best, now.mean[rough], now.spread[rough])
        settled = (now.spread[rough] > 0.3) & np.isfinite(bound)
        nudges[active] += np.where(now.log_mass[rough] > -np.inf, settled, 0.25)
        negligible = bound + np.log(scale) < allowance[active] - _NEGLIGIBLE
        found.sum.error[active[negligible]] = 0.0
        moving = (nudges[active] <= 2) & ~negligible & (scale * factor > 1e-15 * np.abs(centre))
        if not moving.any():
            break
        notes = now.values[1:, best, rough][:, moving]
        active, centre, scale = (
            active[moving],
            (centre + scale * shift)[moving],
            (scale * factor)[moving],
        )
        now = grid.sum(integrand, active, centre, scale, notes, texture)
        found.centre[active], found.scale[active] = centre, scale
        for name, value in vars(now).items():
            getattr(found.sum, name)[..., active] = value
    return found


def _match(mean: Array, spread: Array) -> tuple[Array, Array]:
    return stretch(mean), (stretch(mean + spread) - stretch(mean - spread)) / 1.9


def _aim(
    x: Array, density: Array, best: Array, mean: Array, spread: Array
) -> tuple[Array, Array, Array]:
    """Choose the next grid's centre and scale, in units of this one's, and bound the peak."""
    column = np.arange(len(best))
    middle = np.minimum(np.maximum(best, 1), len(x) - 2)
    top = density[best, column]
    left, right = x[middle] - x[middle - 1], x[middle + 1] - x[middle]
    rise = (density[middle, column] - density[middle - 1, column]) / left
    fall = (density[middle, column] - density[middle + 1, column]) / right
    curvature = 2 * (rise + fall) / (left + right)
    # Too coarse: zoom in on the best node as a parabola suggests, but keep its neighbours.
    # Resolved: match the moments.
    zoom = x[best], np.fmax(np.fmin(curvature**-0.5, right), (left + right) / 24)
    shift, factor = np.where(spread > 0.3, _match(mean, spread), zoom)
    # Still rising at an end, or nothing seen: widen.
    outside, empty = middle != best, top == -np.inf
    vertex = x[middle] - left / 2 + rise / curvature
    ahead = np.where(curvature > 0, np.fmin(abs(vertex - x[best]), 1e3) / 8, 8.0)
    shift = np.where(empty, 0.0, np.where(outside, x[best], shift))
    factor = np.where(empty, 30.0, np.where(outside, np.fmax(ahead, 5.0), factor))
    bound = np.where(outside, np.inf, top + np.fmin(np.maximum(rise, fall) * (left + right), 1e300))
    return shift, factor, bound
