"""Slice sampling of V, and of any other variances, in many chains at once.

A step moves one log eigenvalue, all of them together, or the rotation in one plane. In these
coordinates the prior (37) has no singularity, and with θ integrated out a minute eigenvalue is no
obstacle. Eigenvalues move through the cdf of a Cauchy distribution fitted during warm-up, which
makes their line a closed path like a rotation, with no step size to tune.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from objbayes.errors import AccuracyError
from objbayes.hierarchy import algebra
from objbayes.hierarchy.normal.collapsed import CollapsedDensity, State, taken
from objbayes.hierarchy.normal.first_level import FirstLevel
from objbayes.hierarchy.normal.mixing import FAMILIES
from objbayes.numerics.arrays import Array

_MOST_TRIALS, _MOST_STARTS = 60, 30


class Chains:
    """`count` independent chains, whose present values are `state`."""

    def __init__(
        self,
        density: CollapsedDensity,
        first_level: FirstLevel | None,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self.density, self.count, self._first_level, self._rng = density, count, first_level, rng
        self._placements: dict[tuple[str, int | None], tuple[float, float]] = {}
        self.state = taken(self._start(), np.arange(count) % FAMILIES)

    def sweep(self, adapt: bool = False) -> None:
        """Update everything once. To `adapt` is valid only during warm-up."""
        state, density, rng = self.state, self.density, self._rng
        for name in ("V", "Omega", "lambda"):
            size = len(state.get(f"{name}.log", ()))
            for row in range(size):
                self._stretch(name, row, adapt)
            if size > 1:
                self._stretch(name, None, adapt)
            if not density.diagonal(name):
                for i, j in combinations(range(size), 2):
                    self._turn(name, i, j)
        if self._first_level:
            given = density.conditionals(state)
            b = given.draw_coefficients(rng)
            theta = given.variances.draw_effects(b, np.arange(density.m), rng)
            state["cov"] = self._first_level.draw(theta, rng)
            self._evaluate(state, "V")

    def _start(self) -> State:
        """Scatter the chains about a moment estimate."""
        density, frame, chains = self.density, self.density.frame, self.count
        y, counts = frame.y[:, :, 0], np.sqrt(frame.seen.sum(0))
        total = (y.T @ y + 0.5 * frame.cov.sum(0) * np.eye(density.k)) / counts / counts[:, None]
        state = self._scattered("V", np.diag(np.diag(total)) if density.diagonal("V") else total)
        if (basis := density.prior.basis) is not None:
            own = frame.origin.reshape(-1, len(basis))
            departures = (own[:-1] - own[-1]) @ basis.T
            spread = departures.T @ departures / density.k + np.eye(len(own.T)) / density.m
            state |= self._scattered("Omega", spread)
        if density.shrunk:
            size = np.log1p(np.trace(density.penalty) / density.shrunk)
            state["lambda.log"] = size + self._rng.normal(size=(1, chains))
        if self._first_level:
            state["cov"] = np.repeat(density.cov, chains, 2)
        for _ in range(_MOST_STARTS):
            if (valid := np.isfinite(self._evaluate(state, "V"))).any():
                copies = np.where(valid, np.arange(chains), self._rng.choice(np.flatnonzero(valid)))
                return taken(state, copies)
            state["V.log"] += self._rng.normal(size=chains) * 3
        raise AccuracyError(
            "The posterior density is zero or cannot be computed near the data's own spread. Check "
            "the data for a misplaced exponent, and a prior of your own for NaN."
        )

    def _scattered(self, name: str, matrix: Array) -> State:
        diagonal = self.density.diagonal(name)
        values, vectors = (
            (np.diag(matrix), np.eye(len(matrix))) if diagonal else np.linalg.eigh(matrix)
        )
        vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(0), range(len(vectors))])
        noise = self._rng.normal(size=(len(values), self.count))
        return {
            f"{name}.log": np.log(np.maximum(values, 1e-14 * values.max()))[:, None] + noise,
            f"{name}.vectors": np.repeat(vectors[:, :, None], self.count, 2),
        }

    def _evaluate(self, state: State, changed: str) -> Array:
        if changed == "V":
            self.density.refresh(state)
        state["log"] = self.density.log(state)
        return state["log"]

    def _stretch(self, name: str, row: int | None, adapt: bool) -> None:
        """Update one log eigenvalue or, if `row` is None, shift them all."""
        state, key = self.state, f"{name}.log"
        rows = slice(None) if row is None else slice(row, row + 1)
        if adapt:
            low, middle, high = np.quantile(state[key][rows].max(0), [0.2, 0.5, 0.8])
            self._placements[name, row] = middle, 0.5 * (high - low) + 1e-6
        centre, scale = self._placements[name, row]

        def move(trial: State, angle: Array) -> Array:
            z = (trial[key][rows].max(0) - centre) / scale
            moved = np.tan(np.arctan(z) + angle)
            trial[key][rows] += scale * (moved - z)
            return np.asarray(self._evaluate(trial, name) + np.log1p(moved * moved))

        z = (state[key][rows].max(0) - centre) / scale
        _slice_step(state, move, state["log"] + np.log1p(z * z), self._rng)

    def _turn(self, name: str, i: int, j: int) -> None:
        def move(trial: State, angle: Array) -> Array:
            algebra.rotate(trial[f"{name}.vectors"], i, j, angle)
            return self._evaluate(trial, name)

        _slice_step(self.state, move, self.state["log"], self._rng)


def _slice_step(
    state: State, move: Callable[[State, Array], Array], height: Array, rng: np.random.Generator
) -> None:
    """Update every chain along a closed path of length π, by shrinking a bracket about its start.

    `move(state, angle)` changes the state that it is given and returns the log density on the path,
    which is `height` at the start. The last few chains stay where they are rather than hold up the
    rest. That is valid because a chain's own trials do not decide when the others have finished.
    """
    count = len(height)
    level = height - rng.standard_exponential(count)
    low = -np.pi * rng.random(count)
    high, active = low + np.pi, np.arange(count)
    for _ in range(_MOST_TRIALS):
        angle = low + (high - low) * rng.random(len(active))
        trial = taken(state, active)
        accepted = move(trial, angle) > level
        where, moved = np.flatnonzero(accepted), active[accepted]
        for name, part in trial.items():
            state[name][..., moved] = part.take(where, -1)
        left = ~accepted
        active, level, angle = active[left], level[left], angle[left]
        if len(active) <= count // 10:
            break
        low, high = np.where(angle < 0, angle, low[left]), np.where(angle < 0, high[left], angle)
