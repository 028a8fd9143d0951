"""Runs the chains until they have mixed, and holds their draws."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from objbayes.errors import AccuracyError, ModelError
from objbayes.hierarchy.hyperpriors.base import Hyperprior
from objbayes.hierarchy.inputs.units import Noise
from objbayes.hierarchy.normal.chains import Chains
from objbayes.hierarchy.normal.collapsed import SINGULAR, CollapsedDensity, State, taken
from objbayes.hierarchy.normal.conditionals import Conditionals
from objbayes.hierarchy.normal.first_level import FirstLevel
from objbayes.hierarchy.normal.frame import Frame
from objbayes.hierarchy.normal.mixing import FAMILIES, Mixing
from objbayes.numerics.arrays import Array, quietly

MOST_WORK = 1e12  # arithmetic operations, about ten minutes' worth
MOST_NUMBERS = 50_000_000  # in any one array
_WARM_UP, _LENGTH, _MOST_DOUBLINGS = 16, 64, 4
_LONGEST_MEMORY = 8  # kept draws for each effective one
_STEP_WORK = 7e5  # of one step of all the chains, enough to hide NumPy's overhead


class Sampler:
    """Runs the chains when it is made. `states` holds the draws, with chains varying fastest."""

    method = "collapsed slice sampler"

    @quietly
    def __init__(
        self,
        frame: Frame,
        prior: Hyperprior,
        noise: Noise | None,
        draws: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.chains, self._length, self._doublings = _plan(frame, noise, draws)
        self.density = CollapsedDensity(frame, prior)
        first_level = FirstLevel(frame, noise, self.chains) if noise else None
        self._run(Chains(self.density, first_level, self.chains, rng))

    def _run(self, chains: Chains) -> None:
        """Double the run, and its warm-up, until the chains have forgotten where they began."""
        length, self.warm_up = self._length, _WARM_UP
        for _ in range(_WARM_UP):
            chains.sweep(adapt=True)
        kept: list[State] = []
        for doubling in range(self._doublings + 1):
            thinning = 2**doubling
            while len(kept) < length:
                for _ in range(thinning):
                    chains.sweep()
                kept.append({name: part.copy() for name, part in chains.state.items()})
            self.states = {name: np.concatenate([s[name] for s in kept], -1) for name in kept[0]}
            self.mixing = Mixing.of(self._monitored().reshape(-1, length, self.chains))
            memory = length * self.chains / self.mixing.ess
            settled = self.mixing.forgotten and self.warm_up >= 2.5 * memory * thinning
            if settled and memory < _LONGEST_MEMORY:
                return
            if memory * thinning > _LONGEST_MEMORY * 2**self._doublings:
                break
            self.warm_up += length // 2 * thinning
            kept = kept[length // 2 + 1 :: 2]
        raise AccuracyError(
            f"The chains did not mix: the effective sample size is {self.mixing.ess:.0f} and R-hat "
            f"is {self.mixing.rhat:.2f}. The data say too little about some variance: use a "
            "diagonal V, fewer outcomes, or a proper prior."
        )

    def _monitored(self) -> Array:
        """Return the statistics whose mixing is checked: eigenvalues, variances, correlations."""
        states, parts = self.states, []
        for name in ("V", "Omega"):
            if f"{name}.log" in states:
                matrix = self.density.covariance(states, name)
                sd = np.sqrt(matrix.diagonal().T)
                parts += [np.sort(states[f"{name}.log"], 0), sd]
                if not self.density.diagonal(name):
                    parts.append((matrix / sd / sd[:, None])[np.tril_indices(len(sd), -1)])
        if "lambda.log" in states:
            parts.append(states["lambda.log"])
        if "cov" in states:
            some = np.flatnonzero(self.density.frame.seen.all(1))[:3]
            parts.append(states["cov"][:, some].reshape(-1, len(sd.T)))
        return np.array([row for row in np.concatenate(parts) if np.ptp(row) > 0])

    @quietly
    def conditionals(self) -> Conditionals:
        """Return the normal posteriors that every marginal of β and θ mixes."""
        return self.density.conditionals(self.states)

    @cached_property
    @quietly
    def error(self) -> Array:
        """Bound the mass of matrices that cannot be inverted by the share of draws near them."""
        v = self.density.covariance(self.states)
        strained = ~(self.density.conditioning(v) > 100 * SINGULAR)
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

    def sample(self, count: int, block: int, rng: np.random.Generator) -> Iterator[Conditionals]:
        """Condition on `count` of the draws, at random; they repeat if there are too few."""
        chosen = np.resize(rng.permutation(self.chains * self._length), count)
        for part in np.split(chosen, range(block, count, block)):
            yield self.density.conditionals(taken(self.states, part))


def _plan(frame: Frame, noise: Noise | None, draws: int | None) -> tuple[int, int, int]:
    """Choose the number of chains, their length, and how often the work allows it to be doubled."""
    m, k, size = frame.design.shape
    entries, equations = k * (k + 1) // 2, (size + 1) * (size + 2) // 2
    step = m * entries * (2 * k + equations / 8) + size**3
    chains = int(np.clip(2 ** np.floor(np.log2(_STEP_WORK / step)), 64, 512))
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
    return chains, length, min(int(np.log2(MOST_WORK / work)), _MOST_DOUBLINGS)
