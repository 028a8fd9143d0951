"""Linear algebra on many small matrices, held with the batch on the last axes.

LAPACK pays a call for each matrix and raises when one fails. These loop over the entries instead,
and give NaN for a matrix that is not positive definite.
"""

from functools import cache

import numpy as np

from objbayes.numerics.arrays import Array


@cache
def packing(size: int) -> tuple[Array, Array, Array]:
    """Return the rows and columns of a lower triangle, and every entry's place in that list."""
    rows, columns = np.tril_indices(size)
    place = np.empty((size, size), dtype=int)
    place[rows, columns] = place[columns, rows] = np.arange(len(rows))
    return rows, columns, place


def invert_packed(matrix: Array, size: int) -> Array:
    """Replace packed symmetric matrices by their inverses, and return their determinants."""
    place = packing(size)[2].tolist()
    determinant: Array = np.ones_like(matrix[0])
    for p in range(size):
        pivot = matrix[place[p][p]]
        determinant *= np.maximum(pivot, 0.0)
        np.divide(-1.0, pivot, out=pivot)
        others = [i for i in range(size) if i != p]
        for n, i in enumerate(others):
            ratio = matrix[place[i][p]] * pivot
            for j in others[n:]:
                matrix[place[i][j]] += ratio * matrix[place[j][p]]
            np.negative(ratio, out=matrix[place[i][p]])
    np.negative(matrix, out=matrix)
    return determinant


def eliminate(matrix: Array, count: int) -> Array:
    """Turn the first `count` columns into those of the Cholesky factor, in place.

    The rest of the lower triangle is then the Schur complement. Return half the log determinant
    of the leading block. The upper triangle is left meaningless.
    """
    half_log_det = np.zeros(matrix.shape[2:])
    for j in range(count):
        root = np.sqrt(matrix[j, j])
        half_log_det += np.log(root)
        matrix[j:, j] /= root
        column = matrix[j + 1 :, j]
        matrix[j + 1 :, j + 1 :] -= column[:, None] * column
    return half_log_det


def solution(factor: Array) -> tuple[Array, Array]:
    """Return A⁻¹b, and an upper triangular R with RR' = A⁻¹, from eliminated [[A, b], [b', c]]."""
    size = len(factor) - 1
    root = np.zeros((size, size, *factor.shape[2:]))
    for j in range(size):
        root[j, j] = 1 / factor[j, j]
        if j:
            root[:j, j] = -(root[:j, :j] * factor[j, :j]).sum(1) * root[j, j]
    return (root * factor[size, :size]).sum(1), root


def compose(log_values: Array, vectors: Array) -> Array:
    """Return the matrices with these log eigenvalues, and these eigenvectors as columns."""
    return np.asarray(np.einsum("aj...,bj...->ab...", vectors * np.exp(log_values), vectors))


def rotate(vectors: Array, i: int, j: int, angle: Array) -> None:
    """Turn columns i and j in their own plane, in place."""
    cos, sin, first, second = np.cos(angle), np.sin(angle), vectors[:, i], vectors[:, j]
    vectors[:, i], vectors[:, j] = cos * first + sin * second, cos * second - sin * first


def square_root(matrix: Array) -> Array:
    """Return the symmetric square roots of matrices (k, k, ...) that may be singular."""
    if len(matrix) == 1:
        return np.asarray(np.sqrt(matrix))
    values, vectors = np.linalg.eigh(np.moveaxis(matrix, (0, 1), (-2, -1)))
    root = (vectors * np.sqrt(values.clip(0))[..., None, :]) @ vectors.swapaxes(-1, -2)
    return np.asarray(np.moveaxis(root, (-2, -1), (0, 1)))


def apply(matrix: Array, vector: Array) -> Array:
    """Multiply vectors (b, ...) by matrices (a, b, ...)."""
    return np.asarray((matrix * vector).sum(1))
