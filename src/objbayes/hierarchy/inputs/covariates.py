"""From the units' covariates to the matrices Z_i of (35)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from objbayes.errors import DataError, ImproperPosteriorError, ModelError, unknown_name
from objbayes.hierarchy.inputs.estimates import SMALLEST_SIZE, Estimates, first_true
from objbayes.hierarchy.inputs.units import Units
from objbayes.models.observations import as_numbers, name_rows, require_finite
from objbayes.numerics.arrays import Array, quietly

MOST_COEFFICIENTS = 200
_MOST_ENTRIES = 100_000_000  # of all the Z_i together
RESERVED = ("mu", "tau", "V", "rho", "theta", "shrinkage", "I2", "new", "sigma", "xi", "omega")


def named_columns(table: Any) -> dict[str, Array]:
    """Return the columns of a mapping, data frame or array. An array's are x, or x0, x1, ..."""
    if table is None:
        return {}
    if isinstance(table, Mapping):
        return {str(name): as_column(values) for name, values in table.items()}
    if (names := getattr(table, "column_names", getattr(table, "columns", None))) is not None:
        return {str(name): as_column(table[name]) for name in names}
    array = as_column(table)
    if array.ndim <= 1:
        return {str(getattr(table, "name", None) or "x"): array}
    return {f"x{j}": array[..., j] for j in range(array.shape[-1])}


def as_column(values: Any, what: str = "covariates") -> Array:
    """Copy numbers or text to an array."""
    try:
        return np.array(values)
    except ValueError:
        raise DataError(f"The {what} must be in rows of equal length.") from None


@dataclass(frozen=True)
class Coding:
    """The covariates' names, each with its sorted levels if it is a category, or None."""

    levels: Mapping[str, list[str] | None]

    @classmethod
    def of(cls, columns: Mapping[str, Array]) -> "Coding":
        """Take columns of text as categories."""
        levels: dict[str, list[str] | None] = {}
        for name, values in columns.items():
            if name in RESERVED:
                raise ModelError(f"A covariate is named {name!r}, like a parameter. Rename it.")
            levels[name] = _levels(name, values) if values.dtype.kind in "OUT" else None
        return cls(levels)

    @property
    def names(self) -> list[str]:
        """One name for each column: a category has one for each level after the first."""
        return [
            full
            for name, levels in self.levels.items()
            for full in ([name] if levels is None else [f"{name}[{x}]" for x in levels[1:]])
        ]

    def matrix(self, columns: Mapping[str, Any], m: int, k: int) -> Array:
        """Return a column of ones and then the covariates, of shape (m, k, 1 + columns)."""
        if extra := columns.keys() - self.levels.keys():
            raise ModelError(unknown_name("covariate", min(extra), self.levels))
        size, most = k * (1 + len(self.names)), min(MOST_COEFFICIENTS, _MOST_ENTRIES // (m * k))
        if size > most:
            raise ModelError(
                f"The covariates make {size:,} coefficients; the limit for these data is {most}. "
                "A column of text counts once for each distinct value."
            )
        parts = [np.ones((m, k))]
        for name, levels in self.levels.items():
            if name not in columns:
                raise ModelError(f"No value is given for {name!r}. Give {', '.join(self.levels)}.")
            what = f"The values of the covariate {name!r}"
            values = np.array(columns[name], str) if levels else as_numbers(columns[name], what)
            if values.shape not in ((m,), (m, k)):
                each = f", or {k} for each" if k > 1 else ""
                raise DataError(
                    f"{what} have shape {values.shape}. Give one for each of {m} units{each}."
                )
            values = np.broadcast_to(values.reshape(m, -1), (m, k))
            if levels is None:
                require_finite(values, what)
                parts.append(values)
            elif new := set(values.flat) - set(levels):
                raise ModelError(unknown_name(f"level of {name}", str(min(new)), levels))
            else:
                parts += [values == level for level in levels[1:]]
        return np.stack(parts, axis=2).astype(float)


def _levels(name: str, values: Array) -> list[str] | None:
    text = np.array([isinstance(x, str) for x in values.flat]).reshape(values.shape)
    if not text.any():
        return None
    if not text.all():
        rows = np.unique(np.nonzero(~text)[0])
        raise DataError(f"The category {name!r} has no text in {name_rows(rows)}. Fill it in.")
    if len(levels := sorted(set(map(str, values.flat)))) < 2:
        raise DataError(f"The covariate {name!r} is always {levels[0]!r}. Remove it.")
    return levels


def stacked(own: Array) -> Array:
    """Give each outcome coefficients of its own, on its covariates `own` (m, k, p), as in (35)."""
    m, k, _ = own.shape
    return np.asarray((own[:, :, None] * np.eye(k)[:, :, None]).reshape(m, k, -1))


def build(
    data: Estimates, columns: Mapping[str, Array], design: Any
) -> tuple[Units, Coding | None]:
    """Return the units, with the covariates' coding unless the design is given outright."""
    m, k = data.x.shape
    if design is None:
        coding = Coding.of(columns)
        matrices = stacked(coding.matrix(columns, m, k))
        names = [f"{n}[{j}]" if k > 1 else n for j in range(k) for n in ("mu", *coding.names)]
    else:
        if columns:
            raise ModelError("Give covariates= or design=, not both: a design holds every column.")
        coding, matrices = None, as_numbers(design, "The entries of the design")
        matrices = matrices[:, None] if matrices.ndim == 2 and k == 1 else matrices
        if matrices.shape[:-1] != (m, k) or not 0 < matrices.shape[2] <= MOST_COEFFICIENTS:
            raise DataError(
                f"The design has shape {np.shape(design)}. Give ({m}, {k}, l): a matrix for each "
                f"unit, with a row for each outcome and up to {MOST_COEFFICIENTS} columns."
            )
        require_finite(matrices, "The entries of the design")
        names = [f"beta[{j}]" for j in range(matrices.shape[2])]
    units = Units(data.x, data.cov, matrices, names, data.noise)
    if columns or design is not None:
        _require_full_rank(units)
    return units, coding


@quietly
def _require_full_rank(units: Units) -> None:
    rows = (units.design / units.typical_se[:, None])[units.seen]
    count, size = rows.shape
    if count < size:
        raise ImproperPosteriorError(
            f"{count} estimates cannot determine {size} coefficients: it needs at least "
            f"{-(-size // units.k)} units, and more to learn their spread. Use fewer covariates."
        )
    sizes = np.abs(rows).max(0)
    sizes[sizes == 0] = 1.0
    if (column := first_true((sizes < SMALLEST_SIZE) | (sizes > 1 / SMALLEST_SIZE))) is not None:
        raise DataError(
            f"The column of {units.coefficients[column]} is {sizes[column]:.0e} times the standard "
            f"errors, and must be within a factor of {1 / SMALLEST_SIZE:.0e}. Change its units."
        )
    left = np.abs(np.diag(np.linalg.qr(rows / sizes, mode="r")))
    if (column := first_true(left <= 1e-11 * np.sqrt(count))) is not None:
        raise DataError(
            f"The column of {units.coefficients[column]} is constant, or a combination of earlier "
            "columns, so its coefficient cannot be estimated. Remove it; with covariates= the "
            "intercept is automatic."
        )
