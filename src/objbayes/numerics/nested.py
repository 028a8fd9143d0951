"""The marginal density of the first coordinate of a batch of densities, by nested quadrature."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from objbayes.numerics.arrays import Array, quietly
from objbayes.numerics.curves import Curves, Nodes, stretch
from objbayes.numerics.lines import Accuracy, refine, visit
from objbayes.numerics.peaks import Batched, Peak
from objbayes.numerics.survey import (
    COARSE,
    DENSE,
    FINE,
    MEDIUM,
    SHORT,
    Survey,
    Texture,
    allowed_error,
    grid_for,
    survey,
)

_CALL = 500  # evaluations that take as long as the overhead of one call
_MOST_LINES = 4096  # at once, which bounds the memory
_AROUND_MODE = np.array([-4.0, -2.0, -1.0, 0.0, 1.0, 2.0, 4.0])[:, None]
_FAR = stretch(np.array([7.0, 9.0, 12.0, 16.0, 20.0, 25.0, 30.0]))[:, None]


class _ExhaustedError(Exception):
    """Every member has used up its evaluations."""


@dataclass(frozen=True)
class Nested:
    """Integrates exp(function) over all coordinates but the first, one inside another.

    Every line finds its own centre and scale, so curved ridges and funnels are followed. The
    normal approximation at `peak` gives only the first guess. `others` are further modes, of shape
    (modes, members, d) with NaN for none; every line visits them. A lone member that runs out of
    its `budget` of evaluations keeps the curve that it has by then, with that curve's error.
    """

    function: Batched
    members: Array
    peak: Peak
    accuracy: Accuracy
    texture: Texture
    others: Peak | None = None
    cheap: bool = False  # whether an evaluation costs little beside the overhead of a call
    budget: float = 2.5e6
    spent: Array = field(init=False)  # evaluations, by member

    def __post_init__(self) -> None:
        object.__setattr__(self, "spent", np.zeros(len(self.members)))

    @property
    def exhausted(self) -> Array:
        """Say which members ran out of evaluations. Their results are meaningless."""
        return np.asarray(self.spent > self.budget)

    def evaluate(self, member: Array, points: list[Array]) -> Array:
        """Call the function, giving NaN for members that have used up their budget."""
        each = len(points[-1]) + _CALL / len(member)
        self.spent[:] += each * np.bincount(member, minlength=len(self.spent))
        if self.spent.max() > self.budget and (exhausted := self.exhausted[member]).any():
            if self.exhausted.all():
                raise _ExhaustedError
            out = np.full(points[-1].shape, np.nan)
            if not exhausted.all():
                rest = [x[:, ~exhausted] for x in points]
                out[:, ~exhausted] = self.function(self.members[member[~exhausted]], rest)
            return out
        return self.function(self.members[member], points)

    @property
    def rough_log_mass(self) -> Array:
        """Laplace's approximation to the log of each integral."""
        return np.asarray(self.peak.value + np.linalg.slogdet(2.5 * self.peak.basis)[1])

    @quietly
    def marginal(self, log_mass: Array | None = None, far: bool = False) -> Curves:
        """Return the marginal densities. With `far`, look for mass far out in both tails.

        `log_mass`, the rough size of each integral, decides which parts need little accuracy.
        """
        count, d = self.peak.x.shape
        # Lower triangular, so that each coordinate is guessed from those outside it.
        root = np.asarray(np.linalg.qr(self.peak.basis.mT, mode="r")).mT
        sd = root[:, range(d), range(d)]
        slopes = (root / sd[:, None]).transpose(1, 2, 0)
        sd = np.abs(sd).T
        if log_mass is None:
            log_mass = self.rough_log_mass
        lines = np.arange(count)
        allowance = log_mass + np.log(self.accuracy.tolerance)
        # The notes: an error, then each inner coordinate's offset from its guess and log scale.
        notes = np.zeros((2 * d - 1, count))
        notes[2::2] = np.log(sd[1:])
        centre = self.peak.x[:, 0]
        level = _Level(self, slopes, lines, np.empty((0, count)), self.peak.x.T, allowance, sd[0])
        notes = notes[: 2 * d - 1 if d > 1 else 0]
        with suppress(_ExhaustedError):
            curves = self._outermost(level, notes, far)
            if count > 1 or not self.exhausted[0]:
                return curves
            if not curves.open.any():
                self.spent[:] = 0
                return curves
        blank = np.full((1, 2 * count), np.nan)
        nowhere = Nodes(np.repeat(lines, 2), np.tile([0.0, 1.0], count), blank)
        return Curves(nowhere, centre, sd[0], self.accuracy.depth)

    def _outermost(self, level: "_Level", notes: Array, far: bool) -> Curves:
        (count, d), lines = self.peak.x.shape, level.member
        exact = np.full(count, -np.inf)
        # Where nodes are costly, the tails are followed only as far as they prove to go.
        # Where they are cheap, spare ones cost less than another round.
        grid = DENSE if self.cheap else MEDIUM
        grid = SHORT if d > 2 else COARSE if self.accuracy.tolerance > 2e-5 else grid
        found = survey(level, level.guess[0], level.width, notes, exact, grid=grid, rounds=4)
        nodes = level.visit_modes(found, lines)
        if far:
            x = found.centre + found.scale * np.concatenate([-_FAR, _FAR])
            nodes = visit(level, found, nodes, x, np.full(x.shape, np.inf))
        accuracy = replace(self.accuracy, depth=17.0) if d > 2 else self.accuracy
        until = (_ExhaustedError,) if count == 1 and not far else ()
        return refine(level, found, nodes, exact, accuracy, until)


@dataclass(frozen=True)
class _Level:
    """The integrand of lines along one coordinate, with those outside it fixed."""

    whole: Nested
    slopes: Array  # (d, d, members): how the guesses follow the outer coordinates
    member: Array  # (lines,): positions in the batch
    fixed: Array  # (outer coordinates, lines)
    guess: Array  # (this and inner coordinates, lines)
    allowance: Array  # (lines,): log of the absolute error allowed
    width: Array  # (lines,)

    def __call__(self, lines: Array, x: Array, notes: Array) -> Array:
        whole, depth = self.whole, len(self.fixed)
        member = self.member[lines]
        if len(self.guess) == 1:
            return whole.evaluate(member, [*self.fixed[:, None, lines], x])[None]
        offset, reach = x - self.guess[0, lines], 8 * self.width[lines]
        guess = self.guess[1:, None, lines] + self.slopes[depth + 1 :, depth][
            :, None, member
        ] * np.clip(offset, -reach, reach)
        allowance = self.allowance[lines] - np.log(8 * (self.width[lines] + np.abs(offset)))
        outer = np.empty((depth + 1, *x.shape))
        outer[:depth], outer[depth] = self.fixed[:, None, lines], x
        notes = np.broadcast_to(notes, (len(notes), *x.shape)).reshape(len(notes), -1)
        member = np.tile(member, len(x))
        outer, guess = outer.reshape(depth + 1, -1), guess.reshape(len(guess), -1)
        out = np.empty((1 + len(notes), x.size))
        most = _MOST_LINES // 16 ** (len(guess) - 1)
        for start in range(0, x.size, most):
            part = slice(start, start + most)
            inner = _Level(
                whole,
                self.slopes,
                member[part],
                outer[:, part],
                guess[:, part],
                allowance.ravel()[part],
                np.exp(notes[2, part]),
            )
            out[:, part] = inner.integrate(notes[:, part])
        return out.reshape(-1, *x.shape)

    def integrate(self, hints: Array) -> Array:
        """Return each line's log mass and notes, starting from the notes of a neighbour."""
        whole = self.whole
        accuracy = replace(whole.accuracy, tolerance=0.2 * whole.accuracy.tolerance)
        notes = hints[2:] if len(self.guess) > 1 else hints[:0]
        centre = self.guess[0] + hints[1]
        wanted = None if whole.texture is Texture.ROUGH else accuracy.tolerance
        grid = grid_for(wanted) if wanted else COARSE
        found = survey(self, centre, self.width, notes, self.allowance, whole.texture, grid, wanted)
        log_mass, error = found.sum.log_mass, found.sum.error
        empty = log_mass == -np.inf
        allowed = allowed_error(log_mass, self.allowance, accuracy.tolerance)
        lines = np.flatnonzero((~(error <= allowed) & ~empty) | (whole.others is not None))
        if lines.size and whole.others is None and not len(notes):
            finer = FINE.sum(self, lines, *found.matched(lines), notes[:, lines], whole.texture)
            good = finer.error <= allowed[lines]
            log_mass[lines[good]], error[lines[good]] = finer.log_mass[good], finer.error[good]
            lines = lines[~good]
        if lines.size:
            curves = refine(self, found, self.visit_modes(found, lines), self.allowance, accuracy)
            unknown = curves.open.any(0) | (curves.relative_error > np.fmax(allowed[lines], 0.3))
            log_mass[lines] = np.where(unknown, np.nan, curves.log_mass)
            log_mass[lines[curves.peak == -np.inf]] = -np.inf
            error[lines] = curves.relative_error
        centre, scale = np.where(
            found.sum.spread > 0.3, found.matched(slice(None)), [found.centre, found.scale]
        )
        out = np.array([log_mass, error, centre - self.guess[0], np.log(scale)])
        if len(notes):
            out = np.concatenate([out, found.peak_notes(slice(None))[1:]])
        if empty.any():
            out[0, (log_mass == -np.inf) & np.isnan(found.sum.values[0]).any(0)] = np.nan
            out[2:, empty] = hints[1:, empty]
        return out

    def visit_modes(self, found: Survey, lines: Array) -> Nodes:
        """Return the grids of `lines`, with nodes around each known mode."""
        nodes, modes = found.nodes(lines), self.whole.others
        if modes is None:
            return nodes
        axis = len(self.fixed)
        centre = modes.x[:, self.member, axis]
        sd = np.linalg.norm(modes.basis[:, self.member, axis], axis=-1)
        x = (centre[:, None] + sd[:, None] * _AROUND_MODE).reshape(-1, len(self.member))
        return visit(self, found, nodes, x, np.repeat(sd, len(_AROUND_MODE), axis=0))
