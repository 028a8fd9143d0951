"""The prior (37) of Berger, Sun and Song: as published, and made free of units and origin."""

from dataclasses import replace

import numpy as np

from objbayes.errors import ModelError
from objbayes.hierarchy.hyperpriors.base import Hyperprior, Point
from objbayes.hierarchy.inputs.units import Units
from objbayes.numerics.arrays import Array


class Shrinking(Hyperprior):
    """Flat in each eigenvalue of V to the power 1 / (2k), or in each tau if V is diagonal."""

    def _power(self, k: int) -> float:
        return 1 / (2 if self.diagonal else 2 * k)

    def log(self, point: Point) -> Array:
        return np.asarray(point.log_values.sum(0) * self._power(len(point.log_values)))

    def growth(self, directions: Array) -> float:
        k, r = map(int, directions.shape)
        return r * self._power(k)


def published(prior: Hyperprior, units: Units, rescale: str, levels: int) -> Hyperprior:
    """Give `prior` one scale for all the outcomes, and shrink every coefficient."""
    unit = _common_unit(units)
    stretch = _stretch(_own_rows(units) if levels == 3 else units.design[units.seen], rescale)
    basis = np.diag(stretch) / unit if levels == 3 else None
    return replace(prior, scale=np.full(units.k, unit), stretch=_if_several(stretch), basis=basis)


def invariant(prior: Hyperprior, units: Units, rescale: str, levels: int) -> Hyperprior:
    """Shrink only the centred slopes, with the outcomes in units of their standard errors."""
    if rescale == "none":
        raise ModelError("rescale='none' would tie the default prior to units. Use 'bss'.")
    if levels == 2:
        if (~units.intercepts).sum() < 2:
            return prior
        rows = (units.design / units.typical_se[:, None])[units.seen]
        return replace(prior, stretch=_centred_stretch(rows, units.intercepts, rescale))
    # The outcomes' coefficients are exchangeable, so all are standardised alike.
    rows = _own_rows(units) / _common_unit(units)
    intercepts = (rows == rows[0]).all(0)
    stretch = _centred_stretch(rows, intercepts, rescale)
    basis = np.diag(stretch)
    basis[intercepts] = rows.mean(0)
    return replace(prior, stretch=_if_several(stretch), basis=basis)


def _common_unit(units: Units) -> float:
    return float(np.exp(np.log(units.typical_se).mean()))


def _if_several(stretch: Array) -> Array:
    """The prior π(β) of (37) is flat in one dimension."""
    return stretch if np.count_nonzero(stretch) > 1 else 0 * stretch


def _own_rows(units: Units) -> Array:
    """Return each estimate's covariates, where each outcome has coefficients of its own."""
    m, k, size = units.design.shape
    p = size // k
    own = units.design[:, :, : k * p].reshape(m, k, k, p)[:, np.arange(k), np.arange(k)]
    if size != k * p or np.count_nonzero(own) != np.count_nonzero(units.design):
        raise ModelError(
            "A third level needs each outcome to have its own coefficients, on the same number of "
            "covariates. Pass covariates=, or a block-diagonal design."
        )
    return np.asarray(own[units.seen])


def _stretch(rows: Array, rescale: str) -> Array:
    """Apply the chapter's Method 1 or 2. Method 1 leaves a column with one non-zero value alone."""
    if rescale != "sd":
        return np.asarray(np.abs(rows).max(0)) if rescale == "max" else np.ones(rows.shape[1])
    entries = (column[column != 0] for column in rows.T)
    return np.array([e.std(ddof=1) if np.ptp(e) > 0 else 1.0 for e in entries])


def _centred_stretch(rows: Array, intercepts: Array, rescale: str) -> Array:
    """Measure each slope's column after centring it, over the outcomes that it bears on."""
    constant, columns = rows[:, intercepts], rows[:, ~intercepts]
    centred = columns - constant @ np.linalg.lstsq(constant, columns, rcond=None)[0]
    touched = (constant != 0) @ ((constant != 0).T @ (columns != 0)) | (columns != 0)
    stretch = np.zeros(rows.shape[1])
    stretch[~intercepts] = (
        np.abs(centred).max(0)
        if rescale == "max"
        else np.sqrt((centred**2).sum(0) / np.maximum(touched.sum(0) - 1, 1))
    )
    return stretch
