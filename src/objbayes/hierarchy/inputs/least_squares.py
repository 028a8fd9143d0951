"""Each unit's estimates from a linear model with known errors (Remark 0.1 of the chapter)."""

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np

from objbayes.errors import DataError
from objbayes.hierarchy.inputs.estimates import Estimates, checked, name_unit
from objbayes.models.observations import as_numbers, require_finite
from objbayes.numerics.arrays import Array


def least_squares(y: Sequence[Any], designs: Sequence[Any], cov: Sequence[Any]) -> Estimates:
    """Return the estimates of Remark 0.1 for linear models y_i ~ N(B_i θ_i, Λ_i), with Λ_i known.

    Each argument has one item for each unit, and the units may have different numbers of rows.
    """
    counts = [len(given) if isinstance(given, Sized) else 0 for given in (y, designs, cov)]
    if len(set(counts)) > 1 or not counts[0]:
        raise DataError(
            f"There are {counts[0]} responses, {counts[1]} designs and {counts[2]} covariances. "
            "Give a list of each, with an item for every unit."
        )
    estimates, covariances = list[Array](), list[Array]()
    for i, given in enumerate(zip(y, designs, cov, strict=True)):
        unit = name_unit(None, i)
        response, design, errors = (as_numbers(x, f"The data of {unit}") for x in given)
        n, k = len(response), len(estimates[0]) if estimates else design.shape[-1]
        if (response.shape, design.shape, errors.shape) != ((n,), (n, k), (n, n)):
            raise DataError(
                f"For {n} responses, {unit} needs a ({n}, {k}) design and a ({n}, {n}) covariance."
            )
        require_finite(np.column_stack([response, design, errors]), f"The data of {unit}")
        if not np.allclose(errors, errors.T, atol=0) or np.linalg.eigvalsh(errors)[0] <= 0:
            raise DataError(
                f"The covariance matrix of {unit} is not symmetric and positive definite."
            )
        root = np.linalg.cholesky(errors)
        whitened = np.linalg.solve(root, design)
        size = np.maximum(np.linalg.norm(whitened, axis=0), 1e-300)
        if np.linalg.matrix_rank(whitened / size) < k:
            raise DataError(
                f"The design of {unit} has rank below {k}. Remove the unit, or a column."
            )
        inverse = np.linalg.pinv(whitened / size) / size[:, None]
        estimates.append(inverse @ np.linalg.solve(root, response))
        covariances.append(inverse @ inverse.T)
    return checked(estimates, cov=covariances)
