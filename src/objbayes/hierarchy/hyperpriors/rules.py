"""Priors for (β, V).

A prior for V is a density in its log eigenvalues and its rotation, where (37) of the chapter is a
product of powers. A prior for β is flat, except that of (37) on some rescaled coefficients.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from objbayes.errors import ModelError, NoPriorError, unknown_name
from objbayes.hierarchy import algebra
from objbayes.hierarchy.hyperpriors.user import log_density_in_v
from objbayes.hierarchy.inputs.units import Units
from objbayes.numerics.arrays import Array

RULES = {
    "auto": "the prior of Berger, Sun and Song, made free of units and origin",
    "bss": "the prior of Berger, Sun and Song as published",
    "constant": "flat in the coefficients and in V (not in tau)",
    "jeffreys": "flat in the coefficients, and Jeffreys' rule for V in the marginal model",
    "reference": "the reference prior of the marginal model, with the coefficients first",
    "overall_jeffreys": "Jeffreys' rule for the coefficients and V together in the marginal model",
    "berger_deely": "flat in the coefficients, and the prior of Berger and Deely for V",
}
RESCALINGS = ("sd", "max", "none")
FROM_INFORMATION = ("jeffreys", "reference", "overall_jeffreys")
_MARGINAL = (*FROM_INFORMATION, "berger_deely")


@dataclass(frozen=True)
class Point:
    """Values of V, with what the likelihood has already computed there.

    Units that share Σ_i may appear once, with `counts` saying how many they are.
    """

    log_values: Array  # (k, ...)
    v: Array  # (k, k, ...)
    weights: Array  # the packed (Σ_i + V)⁻¹, of shape (entries, units, ...)
    counts: Array
    log_det: Array  # the sum of log det(Σ_i + V)
    half_log_information: Array  # about β
    vectors: Array | None = None  # V's eigenvectors, if it is not diagonal


@dataclass(eq=False)
class Hyperprior:
    """A prior for (β, V), stated for outcomes divided by `scale`.

    The coefficients whose `stretch` is positive, times that stretch, have the prior π(β) of (37).
    With a third level, the same holds for ξ, and `basis` takes each outcome's coefficients to the
    terms in which Ω has the prior of (37).
    """

    rule: str
    notes: tuple[str, ...]
    diagonal: bool
    scale: Array
    stretch: Array
    function: Callable[[Array], Array] | None = None
    basis: Array | None = None

    def __str__(self) -> str:
        return self.rule

    def __repr__(self) -> str:
        return "\n".join([f"{self.rule} prior", *self.notes])

    @property
    def shrunk(self) -> Array:
        """Which coefficients have the prior of (37), rather than a flat one."""
        return np.asarray(self.stretch > 0)

    def log(self, point: Point) -> Array:
        """Return the log density of V's log eigenvalues and rotation."""
        log_values, k = point.log_values, len(point.log_values)
        if self.rule in ("invariant_bss", "bss"):
            return np.asarray(log_values.sum(0) / (2 if self.diagonal else 2 * k))
        value = self.log_jacobian(log_values)
        if self.function is not None:
            return np.asarray(value + self.function(point.v))
        if self.rule == "berger_deely":
            power = 1 if self.diagonal else (k + 1) / 2
            return np.asarray(value - power * point.log_det / point.counts.sum())
        if self.rule in FROM_INFORMATION:
            value += _half_log_information(point, self.diagonal)
        if self.rule == "overall_jeffreys":
            value += point.half_log_information
        return value

    def log_jacobian(self, log_values: Array) -> Array:
        """Return the log density that is flat in the free entries of V."""
        value: Array = log_values.sum(0)
        if not self.diagonal:
            for first, second in combinations(np.exp(log_values), 2):
                value += np.log(np.abs(first - second))
        return value

    def growth(self, directions: Array, k: int) -> float:
        """Return the power of t in the density when V is t along `directions`, and bounded across.

        Positive t is large. The factor of "overall_jeffreys" for β is left out.
        """
        r = int(directions.shape[1])
        if self.function is not None:
            return self.slope(directions, 1.0)
        if self.rule in ("invariant_bss", "bss"):
            return r / (2 if self.diagonal else 2 * k)
        if self.rule == "constant":
            return r if self.diagonal else r * (r + 1) / 2 + r * (k - r)
        return 0.0 if self.diagonal else r * (k - r) / 2

    def slope(self, directions: Array, sign: float) -> float:
        """Measure the power of t in a user's density as t goes to infinity (+1) or to zero (-1)."""
        assert self.function is not None
        k, r = directions.shape
        vectors = np.linalg.qr(directions, mode="complete")[0][..., None]
        far = np.array([100.0, 120.0] if self.diagonal or r == k else [16.0, 20.0])
        log_values = 0.3 * np.arange(k)[:, None] + np.outer(np.arange(k) < r, sign * far)
        v = algebra.compose(log_values, vectors)
        near, beyond = self.function(v) + self.log_jacobian(log_values)
        return -sign * np.inf if beyond == -np.inf else sign * (beyond - near) / (far[1] - far[0])


def _half_log_information(point: Point, diagonal: bool) -> Array:
    """Return half the log determinant of the information about V's free entries."""
    k = len(point.log_values)
    rows, columns, place = algebra.packing(k)
    weights = point.weights
    if not diagonal and (o := point.vectors) is not None:
        # Along V's own axes the information is nearly diagonal, however unequal its eigenvalues.
        turn = o[rows][:, rows] * o[columns][:, columns] + o[columns][:, rows] * o[rows][:, columns]
        turn[rows == columns] /= 2
        weights = np.einsum("pqn,pin->qin", turn, weights)
    products = np.einsum("pi...,qi...,i->pq...", weights, weights, point.counts)
    a, b = (np.arange(k), np.arange(k)) if diagonal else (rows, columns)
    information = (
        products[place[a[:, None], a], place[b[:, None], b]]
        + products[place[a[:, None], b], place[b[:, None], a]]
    )
    return algebra.eliminate(information, len(a))


def hyperprior(
    units: Units, choice: Any, diagonal: bool = False, rescale: str = "sd", levels: int = 2
) -> Hyperprior:
    """Return the prior that a rule's name or a log density function means for these units."""
    if rescale not in RESCALINGS:
        raise ModelError(unknown_name("rescaling", rescale, RESCALINGS))
    diagonal, scale = diagonal or units.k == 1, units.typical_se
    flat = np.zeros(units.design.shape[2])
    if choice == "invariant_bss":
        choice = "auto"
    if not callable(choice) and (not isinstance(choice, str) or choice not in RULES):
        raise ModelError(unknown_name("prior", choice, RULES))
    if levels == 3 and choice not in ("auto", "bss"):
        raise NoPriorError("A third level needs prior='auto' or prior='bss', which suit any level.")
    if callable(choice):
        function = log_density_in_v(choice, scale, diagonal)
        notes = ("Flat in the coefficients, and the given density for V.",)
        return Hyperprior("user", notes, diagonal, scale, flat, function)
    notes = (f"{RULES[choice][0].upper()}{RULES[choice][1:]}.",)
    if choice == "auto":
        if rescale == "none":
            raise ModelError("rescale='none' would tie the default prior to units. Use 'bss'.")
        prior = Hyperprior("invariant_bss", notes, diagonal, scale, flat)
    elif choice == "bss":
        prior = Hyperprior("bss", notes, diagonal, np.full(units.k, _common(scale)), flat)
    else:
        _check_marginal(units, choice, diagonal)
        return Hyperprior(choice, notes, diagonal, scale, flat)
    if levels == 3:
        return _with_third_level(prior, units, rescale)
    rows = (units.design / (scale[:, None] if choice == "auto" else 1))[units.seen]
    if choice == "bss":
        return replace(prior, stretch=_at_least_two(_published_stretch(rows, rescale)))
    if (~units.intercepts).sum() < 2:
        return prior
    return replace(prior, stretch=_centred_stretch(rows, units.intercepts, rescale))


def _common(scale: Array) -> float:
    return float(np.exp(np.log(scale).mean()))


def _at_least_two(stretch: Array) -> Array:
    """The prior π(β) of (37) is flat in one dimension."""
    return stretch if np.count_nonzero(stretch) > 1 else 0 * stretch


def _check_marginal(units: Units, rule: str, diagonal: bool) -> None:
    if rule in _MARGINAL and units.noise is not None:
        raise NoPriorError(
            f"The {rule} prior is defined for known first-level variances. Use prior='auto', or "
            "plug in their estimates."
        )
    together = units.seen.T.astype(float) @ units.seen
    if rule in FROM_INFORMATION and not diagonal and not together.all():
        first, second = np.argwhere(together == 0)[0]
        raise NoPriorError(
            f"No unit reports both outcome {first} and outcome {second}, so the {rule} prior is "
            "zero. Use prior='auto', or a diagonal V."
        )
    if rule == "berger_deely" and not units.seen.all():
        raise NoPriorError(
            "The berger_deely prior needs every outcome in every unit. Use 'auto' or 'reference'."
        )


def _published_stretch(rows: Array, rescale: str) -> Array:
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


def _with_third_level(prior: Hyperprior, units: Units, rescale: str) -> Hyperprior:
    """Standardise the coefficients of every outcome alike, since they are exchangeable."""
    m, k, size = units.design.shape
    p = size // k
    blocks = units.design[:, :, : k * p].reshape(m, k, k, p)
    own = blocks[:, np.arange(k), np.arange(k)]
    if size != k * p or np.count_nonzero(own) != np.count_nonzero(units.design):
        raise ModelError(
            "A third level needs each outcome to have its own coefficients, on the same number of "
            "covariates. Pass covariates=, or a block-diagonal design."
        )
    rows, unit = own[units.seen], _common(units.typical_se)
    if prior.rule == "bss":
        stretch = _published_stretch(rows, rescale)
        return replace(prior, stretch=_at_least_two(stretch), basis=np.diag(stretch) / unit)
    intercepts = (rows == rows[0]).all(0)
    stretch = _centred_stretch(rows / unit, intercepts, rescale)
    basis = np.diag(stretch)
    basis[intercepts] = rows.mean(0) / unit
    return replace(prior, stretch=_at_least_two(stretch), basis=basis)
