"""From raw observations to each group's estimates (Remark 0.1 of the chapter)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from objbayes.errors import DataError, ImproperPosteriorError, ModelError
from objbayes.hierarchy.inputs.covariates import Coding, as_column
from objbayes.hierarchy.inputs.estimates import MOST_OUTCOMES, Estimates, checked, first_true
from objbayes.hierarchy.inputs.units import Noise
from objbayes.models.observations import name_rows, require_finite
from objbayes.numerics.arrays import Array, quietly

_MISSING = ("None", "nan", "<NA>")


class Grouping:
    """The rows of each group, with the groups in sorted order."""

    def __init__(self, groups: Any, rows: int) -> None:
        labels = as_column(groups, "groups")
        if labels.shape != (rows,):
            raise DataError(
                f"The groups have shape {labels.shape}. Give one for each of {rows} rows."
            )
        if labels.dtype.kind in "fO":
            missing = [i for i, x in enumerate(labels.tolist()) if str(x) in _MISSING]
            if missing:
                raise DataError(f"The group is missing in {name_rows(np.array(missing))}. Give it.")
            labels = labels.astype(str) if labels.dtype.kind == "O" else labels
        distinct, self.first, self.index, self.sizes = np.unique(
            labels, return_index=True, return_inverse=True, return_counts=True
        )
        self.labels = [f"{x:.15g}" if isinstance(x, float) else str(x) for x in distinct.tolist()]

    def total(self, values: Array) -> Array:
        """Sum `values` (rows, ...) within each group."""
        columns = values.reshape(len(values), -1).T
        sums = np.array([np.bincount(self.index, column) for column in columns])
        return np.asarray(sums.T.reshape(-1, *values.shape[1:]))

    def products(self, left: Array, right: Array) -> Array:
        """Sum the outer products of the rows within each group."""
        return np.stack([self.total(column[:, None] * right) for column in left.T], 1)

    def per_group(self, columns: Mapping[str, Array]) -> dict[str, Array]:
        """Reduce covariates that have a value for each row to one for each group."""
        for name, values in columns.items():
            if values.shape[:1] != self.index.shape:
                raise DataError(
                    f"The covariate {name!r} has shape {values.shape}. With groups=, give a value "
                    f"for each of the {len(self.index)} rows."
                )
            if values.dtype.kind == "f":
                require_finite(values, f"The values of the covariate {name!r}")
            if (row := first_true(values != values[self.first][self.index])) is not None:
                raise DataError(
                    f"The covariate {name!r} varies within group {self.labels[self.index[row]]!r}. "
                    "Pass it as within=, which gives each group a slope of its own."
                )
        return {name: values[self.first] for name, values in columns.items()}


def summarise(
    y: Array, grouping: Grouping, within: Mapping[str, Array], sd: Any, pooled: bool
) -> Estimates:
    """Return each group's mean vector, or its regression on `within`.

    `sd` are the rows' known standard deviations. Without them the result's `noise` says how well
    the variances are estimated, for each group or `pooled`.
    """
    require_finite(y)
    if y.ndim == 2 and y.shape[1] > 1:
        if y.shape[1] > MOST_OUTCOMES:
            raise DataError(f"The data have {y.shape[1]:,} columns; the limit is {MOST_OUTCOMES}.")
        if within or sd is not None:
            raise ModelError("Observations with several columns take neither within= nor se=.")
        return _mean_vectors(y, grouping, pooled)
    if y.ndim > 2 or not y.size:
        raise DataError(
            f"The data have shape {y.shape}. Give a number or a row for each observation."
        )
    return _regressions(y.ravel(), grouping, within, sd, pooled)


def _mean_vectors(y: Array, grouping: Grouping, pooled: bool) -> Estimates:
    sizes, k = grouping.sizes.astype(float), y.shape[1]
    means = grouping.total(y) / sizes[:, None]
    residual = y - means[grouping.index]
    scatter, df = grouping.products(residual, residual), sizes - 1
    _require_freedom(df, k, grouping, pooled)
    within = scatter.sum(0)[None] / df.sum() if pooled else scatter / df[:, None, None]
    _require_spread(within.diagonal(0, 1, 2), np.abs(y).max(0), grouping, pooled)
    found = checked(means, cov=within / sizes[:, None, None], labels=grouping.labels)
    sd = np.broadcast_to(np.sqrt(within.diagonal(0, 1, 2)), means.shape)
    return replace(found, noise=Noise(df, sd, pooled, sizes))


@quietly
def _regressions(
    y: Array, grouping: Grouping, within: Mapping[str, Array], sd: Any, pooled: bool
) -> Estimates:
    coding, index = Coding.of(within), grouping.index
    design = coding.matrix(within, len(y), 1)[:, 0]
    k = design.shape[1]
    if k > MOST_OUTCOMES:
        raise ModelError(
            f"within= gives each group {k} coefficients; the limit is {MOST_OUTCOMES}."
        )
    weights = np.ones(len(y)) if sd is None else checked(y, se=sd).cov[:, 0, 0] ** -1
    # Solve about each group's own centre, so that a distant origin costs no digits.
    both = np.column_stack([design, y])
    centre = grouping.total(weights[:, None] * both) / grouping.total(weights)[:, None]
    centre[:, 0] = 0.0
    both -= centre[index]
    gram = grouping.products(weights[:, None] * both, both)
    inverse = _inverse(gram[:, :k, :k], centre[:, :k], grouping)
    local = (inverse @ gram[:, :k, k:])[..., 0]
    back = np.tile(np.eye(k), (len(local), 1, 1))
    back[:, 0] -= centre[:, :k]
    x, cov, noise = (back @ local[..., None])[..., 0], back @ inverse @ back.mT, None
    x[:, 0] += centre[:, k]
    if sd is None:
        df = grouping.sizes - float(k)
        _require_freedom(df, 1, grouping, pooled)
        squares = grouping.total((both[:, k] - (both[:, :k] * local[index]).sum(1)) ** 2)
        variance = (np.full(len(df), squares.sum() / df.sum()) if pooled else squares / df)[:, None]
        _require_spread(variance, np.abs(y).max(), grouping, pooled)
        cov, noise = cov * variance[..., None], Noise(df, np.sqrt(variance), pooled)
    found = checked(x, cov=cov, labels=grouping.labels)
    return replace(found, noise=noise, outcomes=["Intercept", *coding.names] if k > 1 else None)


def _inverse(gram: Array, centre: Array, grouping: Grouping) -> Array:
    """Invert each group's centred normal equations, on the scale of correlations."""
    size = np.sqrt(gram.diagonal(0, 1, 2))
    outer = size[:, None] * size[:, :, None]
    constant: Any = (size <= 1e-13 * np.abs(centre) * size[:, :1]).any(1)  # but for rounding
    correlation = np.where(constant[:, None, None], 0, gram / outer)
    if (group := first_true(np.linalg.eigvalsh(correlation)[:, 0] < 1e-10)) is not None:
        raise DataError(
            f"The {grouping.sizes[group]} rows of group {grouping.labels[group]!r} cannot "
            f"determine its {len(size.T)} coefficients. Remove the group, or use fewer covariates "
            "in within=."
        )
    return np.asarray(np.linalg.inv(correlation) / outer)


def _require_freedom(df: Array, least: int, grouping: Grouping, pooled: bool) -> None:
    if pooled and df.sum() < least:
        raise ImproperPosteriorError(
            f"The groups leave {df.sum():g} degrees of freedom for the variance within them, which "
            f"needs {least}. Add replicates, or give their known standard deviations as se=."
        )
    if (group := first_true(df < (0 if pooled else least))) is not None:
        raise ImproperPosteriorError(
            f"Group {grouping.labels[group]!r} has {grouping.sizes[group]} row(s), and needs "
            f"{grouping.sizes[group] + least - df[group]:g} for a variance of its own. Use "
            "pooled=True, or remove it."
        )


def _require_spread(variances: Array, size: Any, grouping: Grouping, pooled: bool) -> None:
    if (group := first_true((np.sqrt(variances) <= 1e-15 * size).any(1))) is not None:
        where = "any group" if pooled else f"group {grouping.labels[group]!r}"
        raise ImproperPosteriorError(
            f"The observations leave no residual variation within {where}, so the posterior "
            f"diverges as sigma approaches 0. {'Give se=' if pooled else 'Use pooled=True'}."
        )
