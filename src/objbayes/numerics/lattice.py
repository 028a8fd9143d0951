"""Randomly shifted rank-1 lattice rules, for quasi-Monte Carlo integration."""

from functools import lru_cache

import numpy as np

from objbayes.numerics.arrays import Array

# Primes, each about twice the last, with a primitive root.
_ROOTS = {127: 3, 257: 3, 509: 2, 1021: 10, 2039: 7, 4093: 2, 8191: 17, 16381: 2, 32749: 2}
_ROOTS |= {65521: 17, 131071: 3}
SIZES = tuple(_ROOTS)


@lru_cache(64)
def _generator(size: int, dimension: int) -> Array:
    """Choose the generating vector by Nuyens and Cools' fast component-by-component search."""
    powers = np.ones(1, dtype=np.int64)
    while len(powers) < size - 1:
        powers = np.append(powers, powers * pow(_ROOTS[size], len(powers), size) % size)
    powers = powers[: size - 1]
    x = powers / size
    kernel = 2 * np.pi**2 * (x * x - x + 1 / 6)
    spectrum, product, index = np.fft.rfft(kernel), np.ones(size - 1), np.arange(size - 1)
    chosen: list[int] = []
    for _ in range(dimension):
        error = np.fft.irfft(spectrum * np.fft.rfft(product), size - 1)[: size // 2]
        # Symmetry makes exact ties, which rounding must not be left to break.
        best = int((error <= error.min() + 1e-9).argmax())
        chosen.append(powers[best])
        product *= 1 + min(0.5, 1.5 / dimension) * kernel[(best - index) % (size - 1)]
    return np.array(chosen)


def normal_points(size: int, dimension: int, shifts: int, rng: np.random.Generator) -> Array:
    """Return standard normal points of shape (dimension, size, shifts); `size` is in SIZES.

    Each shift gives an unbiased rule, independent of the others.
    """
    from scipy.special import ndtri

    lattice = (_generator(size, dimension)[:, None] * np.arange(size) % size) / size
    points = lattice[:, :, None] + rng.random((dimension, 1, shifts))
    points -= points >= 1
    return np.asarray(ndtri(points.clip(1e-16, 1 - 1e-16)))
