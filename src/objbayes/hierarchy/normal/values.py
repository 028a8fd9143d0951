"""Joint values of every quantity in a hierarchical model: posterior draws, or simulated truths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from objbayes.hierarchy.normal.conditionals import Conditionals
from objbayes.numerics.arrays import Array, quietly


@dataclass(frozen=True, eq=False)
class Values:
    """Values in the data's own units, with the draws on the last axis.

    `theta`, `cov` and `gain` give θ_i, Σ_i and V(Σ_i + V)⁻¹, the last up to the outcomes' scales.
    `fresh` is a new unit's departure from Zβ.
    """

    beta: Array
    v: Array
    fresh: Array
    omega: Array
    theta: Callable[[int], Array]
    cov: Callable[[int], Array]
    gain: Callable[[int], Array]

    @classmethod
    @quietly
    def drawn(cls, given: Conditionals, rng: np.random.Generator) -> "Values":
        """Draw once at each node. A unit's θ is drawn on demand, from a stream of its own."""
        at, b, seed = given.variances, given.draw_coefficients(rng), int(rng.integers(2**63))
        frame = at.frame
        scale, outer = frame.scale[:, None], np.outer(frame.scale, frame.scale)[:, :, None]

        def theta(i: int) -> Array:
            drawn = at.draw_effects(b, np.array([i]), np.random.default_rng([seed, i]))
            return np.asarray(frame.fitted[i] + scale * drawn[..., 0])

        return cls(
            frame.origin + frame.transform @ b,
            at.v[..., 0] * outer,
            scale * at.draw_departures(1, rng)[..., 0],
            np.empty(0) if at.omega is None else at.omega,
            quietly(theta),
            lambda i: at.first_level(np.array([i]))[..., 0] * outer,
            lambda i: at.gain(np.array([i]))[..., 0],
        )

    @classmethod
    def joined(cls, parts: Sequence["Values"]) -> "Values":
        """Put sets of draws end to end."""

        def join(name: str) -> Array:
            return np.concatenate([getattr(part, name) for part in parts], -1)

        def by_unit(name: str) -> Callable[[int], Array]:
            return lambda i: np.concatenate([getattr(part, name)(i) for part in parts], -1)

        arrays = join("beta"), join("v"), join("fresh"), join("omega")
        return cls(*arrays, by_unit("theta"), by_unit("cov"), by_unit("gain"))
