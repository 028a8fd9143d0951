"""A collapsed slice sampler for V, run as many short independent chains.

It moves one log eigenvalue, all of them together, or the rotation in one plane. In these
coordinates the prior (37) has no singularity, and with θ integrated out a minute eigenvalue is no
obstacle. Eigenvalues move through the cdf of a Cauchy distribution fitted during warm-up, which
makes their line a closed path like a rotation, with no step size to tune.
"""

from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from objbayes.errors import AccuracyError, ModelError
from objbayes.hierarchy import algebra
from objbayes.hierarchy.hyperpriors.rules import Hyperprior
from objbayes.hierarchy.inputs.units import Frame, Noise
from objbayes.hierarchy.normal.collapsed import SINGULAR, CollapsedDensity
from objbayes.hierarchy.normal.conditionals import Conditionals
from objbayes.hierarchy.normal.first_level import FirstLevel
from objbayes.hierarchy.normal.slices import FAMILIES, Mixing, State, slice_step
from objbayes.numerics.arrays import Array, quietly

MOST_WORK = 1e12  # arithmetic operations, about ten minutes' worth
MOST_NUMBERS = 50_000_000  # in any one array
_WARM_UP, _LENGTH, _MOST_DOUBLINGS = 16, 64, 4


class Sampler:
    """Runs the chains when it is made. `states` holds the draws, with chains varying fastest."""

    method = "collapsed slice sampler"

    def __init__(
        self,
        frame: Frame,
        prior: Hyperprior,
        noise: Noise | None,
        draws: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.chains, self._length = _plan(frame, noise, draws)
        self.density, self.prior, self._rng = CollapsedDensity(frame, prior), prior, rng
        self.frame = self.density.frame
        self._first_level = FirstLevel(frame, noise, self.chains) if noise else None
        self._placements: dict[tuple[str, int | None], tuple[float, float]] = {}
        self._run()

    @quietly
    def _run(self) -> None:
        """Double the run, and its warm-up, until the chains have forgotten where they began."""
        length, self.warm_up = self._length, _WARM_UP
        shared = np.arange(self.chains) % FAMILIES
        state = {name: part.take(shared, -1) for name, part in self._start().items()}
        for _ in range(_WARM_UP):
            self._sweep(state, adapt=True)
        kept: list[State] = []
        for doubling in range(_MOST_DOUBLINGS + 1):
            while len(kept) < length:
                for _ in range(2**doubling):
                    self._sweep(state, adapt=False)
                kept.append({name: part.copy() for name, part in state.items()})
            self.states = {name: np.concatenate([s[name] for s in kept], -1) for name in state}
            self.mixing = Mixing.of(self._monitored().reshape(-1, length, self.chains))
            memory = length * self.chains / self.mixing.ess
            settled = self.mixing.forgotten and self.warm_up >= 2.5 * memory * 2**doubling
            if settled and memory < 8:
                return
            if memory > 8 * 2 ** (_MOST_DOUBLINGS - doubling):
                break
            self.warm_up += length // 2 * 2**doubling
            kept = kept[length // 2 + 1 :: 2]
        raise AccuracyError(
            f"The chains did not mix: the effective sample size is {self.mixing.ess:.0f} and R-hat "
            f"is {self.mixing.rhat:.2f}. The data say too little about some variance: use a "
            "diagonal V, fewer outcomes, or a proper prior."
        )

    def _start(self) -> State:
        """Scatter the chains about a moment estimate."""
        density, frame, chains = self.density, self.frame, self.chains
        y, counts = frame.y[:, :, 0], np.sqrt(frame.seen.sum(0))
        total = (y.T @ y + 0.5 * frame.cov.sum(0) * np.eye(density.k)) / counts / counts[:, None]
        state = self._scattered("V", np.diag(np.diag(total)) if self.prior.diagonal else total)
        if self.prior.basis is not None:
            own = frame.origin.reshape(-1, len(self.prior.basis))
            departures = (own[:-1] - own[-1]) @ self.prior.basis.T
            spread = departures.T @ departures / density.k + np.eye(len(own.T)) / density.m
            state |= self._scattered("Omega", spread)
        if density.shrunk:
            size = np.log1p(np.trace(density.penalty) / density.shrunk)
            state["lambda.log"] = size + self._rng.normal(size=(1, chains))
        if self._first_level:
            state["cov"] = np.repeat(density.cov, chains, 2)
        for _ in range(30):
            density.refresh(state)
            state["log"] = density.log(state)
            if (valid := np.isfinite(state["log"])).any():
                copies = np.where(valid, np.arange(chains), self._rng.choice(np.flatnonzero(valid)))
                return {name: part.take(copies, -1) for name, part in state.items()}
            state["V.log"] += self._rng.normal(size=chains) * 3
        raise AccuracyError(
            "The posterior density is zero or cannot be computed near the data's own spread. Check "
            "the data for a misplaced exponent, and a prior of your own for NaN."
        )

    def _scattered(self, name: str, matrix: Array) -> State:
        diagonal = name == "V" and self.prior.diagonal
        values, vectors = (
            (np.diag(matrix), np.eye(len(matrix))) if diagonal else np.linalg.eigh(matrix)
        )
        vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(0), range(len(vectors))])
        noise = self._rng.normal(size=(len(values), self.chains))
        return {
            f"{name}.log": np.log(np.maximum(values, 1e-14 * values.max()))[:, None] + noise,
            f"{name}.vectors": np.repeat(vectors[:, :, None], self.chains, 2),
        }

    def _sweep(self, state: State, adapt: bool) -> None:
        for name in ("V", "Omega", "lambda"):
            if f"{name}.log" not in state:
                continue
            size = len(state[f"{name}.log"])
            for row in [*range(size), *[None] * (size > 1)]:
                self._stretch(state, name, row, adapt)
            if name != "V" or not self.prior.diagonal:
                for i, j in combinations(range(size), 2):
                    self._turn(state, name, i, j)
        if self._first_level:
            given, rng = self.density.conditionals(state), self._rng
            theta = given.draw_effects(given.draw_coefficients(rng), np.arange(self.density.m), rng)
            state["cov"] = self._first_level.draw(theta, rng)
            self._evaluate(state, "V")

    def _evaluate(self, state: State, changed: str) -> Array:
        if changed == "V":
            self.density.refresh(state)
        state["log"] = self.density.log(state)
        return state["log"]

    def _stretch(self, state: State, name: str, row: int | None, adapt: bool) -> None:
        """Update one log eigenvalue or, if `row` is None, shift them all."""
        key, rows = f"{name}.log", slice(None) if row is None else slice(row, row + 1)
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
        slice_step(state, move, state["log"] + np.log1p(z * z), self._rng)

    def _turn(self, state: State, name: str, i: int, j: int) -> None:
        def move(trial: State, angle: Array) -> Array:
            algebra.rotate(trial[f"{name}.vectors"], i, j, angle)
            return self._evaluate(trial, name)

        slice_step(state, move, state["log"], self._rng)

    def _monitored(self) -> Array:
        """Return the statistics whose mixing is checked: eigenvalues, variances, correlations."""
        states, parts = self.states, []
        for name in ("V", "Omega"):
            if f"{name}.log" in states:
                matrix = self.density.covariance(states, name)
                sd = np.sqrt(matrix.diagonal().T)
                parts += [np.sort(states[f"{name}.log"], 0), sd]
                if name != "V" or not self.prior.diagonal:
                    parts.append((matrix / sd / sd[:, None])[np.tril_indices(len(sd), -1)])
        if "lambda.log" in states:
            parts.append(states["lambda.log"])
        if "cov" in states:
            parts.append(states["cov"][:, self.frame.seen.all(1)][:, :3].reshape(-1, len(sd.T)))
        return np.array([row for row in np.concatenate(parts) if np.ptp(row) > 0])

    @cached_property
    @quietly
    def conditionals(self) -> Conditionals:
        """The normal posteriors that every marginal of β and θ mixes."""
        return self.density.conditionals(self.states)

    @cached_property
    @quietly
    def error(self) -> Array:
        """Bound the mass of matrices that cannot be inverted by the share of draws near them."""
        strained = ~(
            self.density.conditioning(self.density.covariance(self.states)) > 100 * SINGULAR
        )
        if "Omega.log" in self.states:
            strained |= self.states["Omega.log"].max(0) > 28
        return np.array([2 * strained.mean()])

    def check(self) -> None:
        """Refuse a posterior that lies largely beyond double precision."""
        if self.error[0] > 0.05:
            raise AccuracyError(
                "The posterior of V has much of its mass on matrices too close to singular to "
                "invert. Remove an outcome that the others determine, or use a diagonal V."
            )

    @property
    def diagnostics(self) -> dict[str, Any]:
        """What the accuracy rests on."""
        return {
            "chains": self.chains,
            "draws": self.chains * self._length,
            "warm_up": self.warm_up,
            "ess": self.mixing.ess,
            "rhat": self.mixing.rhat,
        }

    @quietly
    def sample(self, count: int, rng: np.random.Generator) -> Conditionals:
        """Condition on `count` of the draws, at random; they repeat if there are too few."""
        chosen = np.resize(rng.permutation(self.chains * self._length), count)
        states = {name: part.take(chosen, -1) for name, part in self.states.items()}
        return self.density.conditionals(states)


def _plan(frame: Frame, noise: Noise | None, draws: int | None) -> tuple[int, int]:
    """Choose the number of chains and their length, so that one step is a fair amount of work."""
    m, k, size = frame.design.shape
    entries, equations = k * (k + 1) // 2, (size + 1) * (size + 2) // 2
    step = m * entries * (2 * k + equations / 8) + size**3
    chains = int(np.clip(2 ** np.floor(np.log2(7e5 / step)), 64, 512))
    if draws is not None:
        chains = int(np.clip(draws // 32, 32, 2 * chains))
    chains -= chains % FAMILIES
    length = _LENGTH if draws is None else max(-(-draws // chains), 16)
    stored = chains * length * (2 * size**2 + k * k + m * entries * (noise is not None))
    work = step * 3 * (entries + 2) * chains * (length + _WARM_UP)
    if work > MOST_WORK or max(stored, m * entries * equations) > MOST_NUMBERS:
        raise ModelError(
            f"Sampling {chains * length:,} draws for {m:,} units with {k} outcome(s) and "
            f"{size} coefficients would take over ten minutes or 400 MB in one array. Ask for "
            "fewer draws, fit fewer outcomes together, or plug in the first-level variances."
        )
    return chains, length
