"""Joint values of every quantity in a hierarchical model: posterior draws, or simulated truths."""

from collections.abc import Callable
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
        frame, b, seed = given.frame, given.draw_coefficients(rng), int(rng.integers(2**63))
        scale, outer = frame.scale[:, None], np.outer(frame.scale, frame.scale)[:, :, None]

        def theta(i: int) -> Array:
            drawn = given.draw_effects(b, np.array([i]), np.random.default_rng([seed, i]))
            return np.asarray(frame.fitted[i] + scale * drawn[..., 0])

        return cls(
            frame.origin + frame.transform @ b,
            given.v[..., 0] * outer,
            scale * given.draw_departures(1, rng)[..., 0],
            np.empty(0) if given.omega is None else given.omega,
            quietly(theta),
            lambda i: given.first_level(np.array([i]))[..., 0] * outer,
            lambda i: given.gain(np.array([i]))[..., 0],
        )
