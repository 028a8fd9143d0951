"""A study as independent chunks: simulate a chunk, apply each method, tally."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from objbayes.calibration.tally import Limits, Tally, tally
from objbayes.errors import ModelError
from objbayes.numerics.arrays import Array

MOST_REPLICATES = 10**9

# Tallies by the position of the experiment, the label of the method, and the group of replicates.
Tallies: TypeAlias = dict[tuple[int, str, str], Tally]
EVERY = ""  # the group of all replicates


@dataclass(frozen=True)
class Trial:
    """A chunk of replicates: `data` in whatever form the methods take, and the true value(s).

    `weights` are the probabilities of enumerated replicates. `groups` label each replicate, in
    JSON, for conditional coverage.
    """

    data: Any
    truth: Array | float
    weights: Array | None = None
    groups: Array | None = None


# method(trial, level, rng) answers for every replicate. It reads the truth only to report its cdf.
Method: TypeAlias = Callable[[Trial, float, np.random.Generator], Limits]


# source(start, count, rng) makes `count` replicates. Only an enumeration needs `start`.
Source: TypeAlias = Callable[[int, int, np.random.Generator], Trial]


@dataclass(frozen=True)
class Experiment:
    """Methods to be tried on the same `replicates` data sets, `chunk` at a time.

    `setting` holds the true values and sizes, as plain Python. `exact` says that the source
    enumerates every possible data set.
    """

    setting: Mapping[str, Any]
    source: Source
    methods: Mapping[str, Method]
    replicates: int
    chunk: int = 1000
    exact: bool = False

    def __post_init__(self) -> None:
        check_count("replicates", self.replicates, MOST_REPLICATES)


def check_count(name: str, value: Any, most: int) -> None:
    """Refuse a value that is not a whole number from 1 to `most`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 0 < value <= most:
        raise ModelError(f"{name} is {value!r}. Give a whole number from 1 to {most:,}.")


def seed_of(rng: Any) -> int:
    """Return one integer for a seed or a generator. Without either, the seed is fixed."""
    try:
        return int(np.random.default_rng(0 if rng is None else rng).integers(2**63))
    except (TypeError, ValueError):
        raise ModelError(
            f"rng is {rng!r}. Give an integer that is not negative, or a NumPy Generator."
        ) from None


@dataclass(frozen=True)
class Plan:
    """Numbered chunks, each with a seed of its own, so that they can run anywhere in any order."""

    title: str
    experiments: Sequence[Experiment]
    level: float
    seed: int

    @cached_property
    def _firsts(self) -> list[int]:
        """The number of each experiment's first chunk, and then the number of chunks."""
        return [0, *accumulate(-(-e.replicates // e.chunk) for e in self.experiments)]

    def __len__(self) -> int:
        return self._firsts[-1]

    def __call__(self, number: int) -> Tallies:
        """Run one chunk."""
        position = bisect_right(self._firsts, number) - 1
        experiment = self.experiments[position]
        start = (number - self._firsts[position]) * experiment.chunk
        return self._run(position, start, min(experiment.chunk, experiment.replicates - start))

    def _run(self, position: int, start: int, count: int) -> Tallies:
        def stream(number: int) -> np.random.Generator:
            return np.random.default_rng([self.seed, position, start, number])

        experiment = self.experiments[position]
        trial = experiment.source(start, count, stream(0))
        weights = np.ones(count) if trial.weights is None else trial.weights
        groups = {EVERY: np.ones(count, dtype=bool)}
        if trial.groups is not None:
            groups |= {str(name): trial.groups == name for name in np.unique(trial.groups)}
        out: Tallies = {}
        for label, method in experiment.methods.items():
            limits = method(trial, self.level, stream(1))
            for name, chosen in groups.items():
                out[position, label, name] = tally(limits, trial.truth, weights, chosen)
        return out

    def description(self) -> dict[str, Any]:
        """Return what tells this study from another, as far as names and settings can."""
        return {
            "model and quantity": self.title,
            "true values or sizes": [dict(e.setting) for e in self.experiments],
            "methods": [list(e.methods) for e in self.experiments],
            "replicates": [[int(e.replicates), int(e.chunk)] for e in self.experiments],
            "level": float(self.level),
            "seed": self.seed,
        }

    def probe(self) -> list[float]:
        """Run a few replicates: what they give tells apart functions and designs of one name."""
        count = min(16, self.experiments[0].replicates)
        tallies = self._run(0, 0, count).values()
        return [
            t.sums.get(key, 0.0)
            for t in tallies
            for key in ("count", "length", "error2", "below", "above")
        ]
