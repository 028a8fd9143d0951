"""Each unit's estimates with their covariance, checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from objbayes.errors import DataError
from objbayes.hierarchy.inputs.units import Noise
from objbayes.models.observations import MOST_ROWS, as_numbers
from objbayes.numerics.arrays import Array, quietly

MOST_OUTCOMES = 16
SMALLEST_SIZE = 1e-140  # of a standard error, or its reciprocal, so that squares fit in a float


@dataclass(frozen=True, eq=False)
class Estimates:
    """Estimates `x` (m, k), NaN where missing, and covariances (m, k, k), zero where missing.

    `labels` name the units and `outcomes` the columns; without them, positions serve.
    """

    x: Array
    cov: Array
    labels: Sequence[str] | None = None
    outcomes: Sequence[str] | None = None
    noise: Noise | None = None
    notes: tuple[str, ...] = ()

    def _plain(self, values: Array) -> Array:
        return values[:, 0] if values.shape[1] == 1 else values

    @property
    def estimates(self) -> Array:
        """The estimates, of shape (m,) for one outcome and (m, k) for more."""
        return self._plain(self.x).copy()

    @property
    def se(self) -> Array:
        """Their standard errors."""
        return self._plain(np.where(np.isnan(self.x), np.nan, np.sqrt(self.cov.diagonal(0, 1, 2))))


def first_true(faults: Any) -> int | None:
    """Return the first row that holds a true value, if any does."""
    return int(np.nonzero(faults)[0][0]) if faults.any() else None


def name_unit(labels: Sequence[str] | None, row: Any) -> str:
    """Name a unit for a message."""
    return f"unit {int(row)} (row {int(row) + 1})" if labels is None else f"unit {labels[row]!r}"


def as_labels(labels: Any, count: int, what: str = "labels") -> list[str] | None:
    """Return one text for each of `count` things, or None for None."""
    if labels is None:
        return None
    texts = [str(x) for x in labels] if np.iterable(labels) and not isinstance(labels, str) else []
    if len(texts) != count:
        raise DataError(f"There are {len(texts)} {what}, where {count} are needed.")
    return texts


@quietly
def checked(
    estimates: Any, se: Any = None, variance: Any = None, cov: Any = None, labels: Any = None
) -> Estimates:
    """Check estimates, with one of their standard errors, variances or covariance matrices."""
    x = as_numbers(estimates, "The estimates")
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or not x.size or x.shape[1] > MOST_OUTCOMES:
        raise DataError(
            f"The estimates have shape {np.shape(estimates)}. Give one number for each unit, or a "
            f"row of up to {MOST_OUTCOMES} outcomes."
        )
    (m, k), seen = x.shape, ~np.isnan(x)
    if m > (most := MOST_ROWS // k**2):
        raise DataError(f"There are {m:,} units; the limit with {k} outcome(s) is {most:,}.")
    names = as_labels(labels, m)
    if (row := first_true(np.isinf(x).any(1) | ~seen.any(1))) is not None:
        state = "infinite" if seen[row].any() else "missing"
        raise DataError(
            f"The estimate of {name_unit(names, row)} is {state}. Correct or remove it."
        )
    if (column := first_true(~seen.any(0))) is not None:
        raise DataError(f"No unit reports outcome {column}. Remove that column.")
    if sum(given is not None for given in (se, variance, cov)) != 1:
        raise DataError(
            "Give exactly one of se=, variance= and cov= with the estimates, or groups= with raw "
            "observations."
        )
    if cov is not None:
        matrices = _shaped(cov, "covariances", (m, k, k))
        what, spread = "variance", matrices.diagonal(0, 1, 2)
    else:
        what, given = ("variance", variance) if se is None else ("standard error", se)
        spread, matrices = _shaped(given, f"{what}s", (m, k)), np.zeros((m, k, k))
        matrices[:, range(k), range(k)] = spread if se is None else spread**2
    variances = matrices.diagonal(0, 1, 2)
    valid = (spread > 0) & (variances > SMALLEST_SIZE**2) & (variances < SMALLEST_SIZE**-2)
    if (bad := seen & ~valid).any():
        row, column = np.argwhere(bad)[0]
        outcome = f", outcome {column}," if k > 1 else ""
        raise DataError(
            f"The {what} of {name_unit(names, row)}{outcome} is {spread[row, column]:g}. It must "
            f"be a positive number, within {SMALLEST_SIZE:g} to {1 / SMALLEST_SIZE:g} as a "
            "standard error: correct it, or remove the unit."
        )
    if k > 1:
        reported = seen[:, :, None] & seen[:, None]
        matrices = _positive_definite(np.where(reported, matrices, 0), names)
    columns = getattr(estimates, "columns", None)
    return Estimates(x, matrices, names, None if columns is None else [str(c) for c in columns])


def with_freedom(data: Estimates, df: Any) -> Estimates:
    """Say that each unit's covariance is itself an estimate, on `df` degrees of freedom."""
    (m, k), given = data.x.shape, as_numbers(df, "The degrees of freedom")
    if given.shape not in ((1,), (m,)):
        raise DataError(
            f"df has shape {given.shape}. Give one number, or one for each of {m} units."
        )
    given = np.broadcast_to(given, m)
    if (row := first_true(~((given >= k) & (given < np.inf)))) is not None:
        raise DataError(
            f"The df of {name_unit(data.labels, row)} is {given[row]:g}. Give a finite number, at "
            f"least {k}."
        )
    if np.isnan(data.x).any():
        raise DataError("With df=, every unit must report every outcome. Leave df= out.")
    noise = Noise(given, data.se.reshape(m, k), sizes=np.ones(m) if k > 1 else None)
    return replace(data, noise=noise)


def _shaped(values: Any, what: str, shape: tuple[int, ...]) -> Array:
    """Accept `shape`, or what the units share: one number, or one covariance matrix."""
    array, (m, k, *matrix) = as_numbers(values, f"The {what}"), shape
    if array.shape == shape or (k == 1 and array.shape == (m,)):
        return array.reshape(shape)
    if (np.ndim(values) == 0 and (k == 1 or not matrix)) or (matrix and array.shape == (k, k)):
        return np.broadcast_to(array, shape).copy()
    wanted = shape if k > 1 else (m,)
    raise DataError(f"The {what} have shape {array.shape}, but the estimates need {wanted}.")


def _positive_definite(cov: Array, labels: Sequence[str] | None) -> Array:
    """Check symmetry and rank on the scale of correlations, so that units do not matter."""
    k = cov.shape[1]
    sd = np.sqrt(cov.diagonal(0, 1, 2))
    sd = np.where(sd > 0, sd, 1.0)
    correlation = cov / sd[:, None] / sd[:, :, None]
    correlation[:, range(k), range(k)] = 1.0
    if (row := first_true(~(np.abs(correlation - correlation.mT).max((1, 2)) < 1e-6))) is not None:
        state = "is not symmetric" if np.isfinite(cov[row]).all() else "has a missing entry"
        raise DataError(
            f"The covariance matrix of {name_unit(labels, row)} {state}: {cov[row].tolist()}. Give "
            "every covariance between the outcomes that it reports."
        )
    least = np.linalg.eigvalsh(correlation)[:, 0]
    if (row := first_true(least < 1e-10)) is not None:
        raise DataError(
            f"The covariance matrix of {name_unit(labels, row)} is not positive definite: its "
            f"correlation matrix has the eigenvalue {least[row]:.3g}. Check that it holds "
            "variances and covariances, and that every correlation is between -1 and 1."
        )
    return np.asarray((cov + cov.mT) / 2)
