"""Coordinates split into ordered groups, and which of them the information ties together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from objbayes.numerics import grids
from objbayes.numerics.arrays import Array
from objbayes.numerics.separable import NO_INTERACTION, additive, interaction, section
from objbayes.numerics.symbolic import Expr, constant
from objbayes.numerics.tables import Costly
from objbayes.priors.information import cost_per_point
from objbayes.priors.reference.frames import Frame


@dataclass(frozen=True, eq=False)
class Ordering:
    """The coordinates of `frame`, in consecutive groups of `sizes`, the most important first."""

    frame: Frame
    sizes: Sequence[int]

    @cached_property
    def groups(self) -> list[int]:
        """The group of each coordinate."""
        return [g for g, size in enumerate(self.sizes) for _ in range(size)]

    def members(self, group: int) -> list[int]:
        """Return the coordinates of a group."""
        return [i for i, g in enumerate(self.groups) if g == group]

    def pivots(self, w: Array) -> Array:
        """Return log sqrt(det h_j) for each group j, of shape (groups, P)."""
        return np.add.reduceat(self.frame.pivots(w), np.cumsum([0, *self.sizes[:-1]]))

    def pivot(self, group: int) -> Costly:
        """Return one group's row of `pivots`, as a function."""
        return lambda w: self.pivots(w)[group]

    def _tied(self, first: Sequence[int], second: Sequence[int]) -> Array:
        return interaction(self.pivots, self.frame.anchor, first, second) > NO_INTERACTION

    def _factorises(self, group: int) -> bool:
        others = [i for i, g in enumerate(self.groups) if g != group]
        return not (others and self._tied(self.members(group), others)[group])

    @cached_property
    def factorises(self) -> bool:
        """Say whether each det h_j is a function of group j times one of the other groups."""
        return all(self._factorises(g) for g in range(len(self.sizes)))

    def coupled(self, most: int) -> list[int] | None:
        """Return the coordinates that the limit involves, or None if there are over `most`."""
        found: set[int] = set()
        everything = range(len(self.groups))
        for g in range(len(self.sizes)):
            if not self._factorises(g):
                others = [i for i in everything if self.groups[i] != g]
                found.update(i for i in self.members(g) if self._tied([i], others)[g])
            if len(found) > most:
                return None
        while True:
            touched, before = [self.groups[i] for i in found], sorted(found)
            for i in everything:
                if i not in before and before and self._tied([i], before)[touched].any():
                    found.add(i)
                if len(found) > most:
                    return None
            if len(found) == len(before):
                return before if len(before) > 1 else None

    def factors(self, skip: Sequence[int] = ()) -> Expr:
        """Add up each group's own factor of log sqrt(det h_j), but for the coordinates `skip`."""
        frame, log = self.frame, constant(0)
        cheap = cost_per_point(frame.design) == 1
        for g in range(len(self.sizes)):
            if own := [i for i in self.members(g) if i not in skip]:
                function = section(self.pivot(g), frame.anchor, own)
                log += additive(
                    function, frame.anchor[own], [frame.variables[i] for i in own], cheap
                )
        return log

    def straightened(self, coordinates: Sequence[int]) -> "Ordering":
        """Stretch those real `coordinates` in which the pivots do not have straight tails."""
        frame, probes = self.frame, np.array([[-1], [1]]) * grids.nodes(2)[[-13, -7, -1]]
        for i in coordinates:
            if not frame.bounded[i]:
                values = section(self.pivots, self.frame.anchor, [i])(probes.reshape(1, -1))
                if not np.abs(np.diff(values.reshape(-1, 3), 2)).max() < 0.01:
                    frame = frame.stretched(i)
        return Ordering(frame, self.sizes)
