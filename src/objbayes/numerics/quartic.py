"""A quartic polynomial that stands in for a nearly quadratic function that is costly."""

from dataclasses import dataclass

import numpy as np

from objbayes.numerics.arrays import Array

_BLOCK = 400_000  # numbers at once


@dataclass(frozen=True)
class Quartic:
    """A Taylor polynomial about y = 0, without the terms in four different coordinates."""

    gradient: Array  # (d,)
    hessian: Array  # (d, d)
    higher: Array  # (2 d, d, d): the quadratic forms that multiply each y[j], then each y[j] ** 2

    @staticmethod
    def from_hessians(gradient: Array, hessians: Array, step: float) -> "Quartic":
        """Take differences of Hessians (1 + 2 d, d, d): at 0, then `step` up and down each axis."""
        d, middle = len(gradient), hessians[0]
        up, down = hessians[1 : d + 1], hessians[d + 1 :]
        # In the full sum, a term occurs this many times more often than among these.
        j, a, b = np.indices((d, d, d))
        on_axis = (a == j).astype(int) + (b == j)
        repeats = np.select([on_axis == 2, on_axis == 1, a == b], [1, 2, 3], 6)
        third, fourth = (up - down) / (2 * step), (up + down - 2 * middle) / step**2
        return Quartic(gradient, middle, np.concatenate([third / 6, fourth * repeats / 24]))

    def __call__(self, y: Array) -> Array:
        """Return the values at points (d, N). Far out, where it means nothing, it still falls."""
        d, parts = len(y), []
        # These terms are small, so single precision is ample for them.
        forms = self.higher.reshape(2 * d, -1).astype(np.float32)
        for block in np.array_split(y.T.astype(np.float32), y.size * d // _BLOCK + 1):
            bend = np.hstack([block, block * block]) @ forms
            parts.append(((bend.reshape(-1, d, d) @ block[:, :, None])[:, :, 0] * block).sum(1))
        quadratic = (self.hessian @ y * y).sum(0) / 2
        higher = np.clip(np.concatenate(parts), quadratic / 2, -quadratic / 2)
        return np.asarray(self.gradient @ y + quadratic + higher)
