"""Groups of transformations of the data that carry any parameter value to any other."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from objbayes.models.design import Design
from objbayes.models.form import Form
from objbayes.numerics.arrays import Array, quietly, scatter, stack
from objbayes.numerics.symbolic import Expr, Program, constant, derivative, substitute
from objbayes.numerics.symbolic.functions import log

Motion = tuple[int, Expr]  # an item of z, and its velocity as an expression of z
_FAR = 12.0  # in u: beyond this the equations lose too many digits to be checked


@dataclass(frozen=True)
class Group:
    """A location-scale group whose right Haar measure is flat in the coordinates u.

    The left Haar measure has log density -modulus @ u.
    """

    modulus: Array


def affine_group(design: Design) -> Group | None:
    """Return the design's location, scale, location-scale or regression group, if it has one."""
    return design.memo.get("affine group", lambda: _affine_group(design))


def _affine_group(design: Design) -> Group | None:
    symmetry, loadings = design.model.law.symmetry, design.loadings
    form, modulus = symmetry.form, np.zeros(len(design.space))
    # How fast each row's location and log scale move with each of the model's coordinates.
    shifts = np.zeros((len(form.z), *loadings.shape[:2]))
    dilations = np.zeros_like(shifts)
    for g in symmetry.generators:
        (dilations if g.dilates else shifts)[g.item, :, g.pivot] = 1 / g.rate[g.pivot]
    for j in symmetry.shapes:
        if (speed := _shift_by_covariates(design, j)) is None:
            return None
        shifts[0, :, j] = speed
    if design.identical:  # any motion of other coordinates is a shear, which preserves volume
        for g in symmetry.generators:
            modulus[g.pivot] += g.power.sum() / g.rate[g.pivot]
        return Group(modulus)
    if any(np.count_nonzero(g.rate) > 1 for g in symmetry.generators):
        return None
    location, scale = (
        np.einsum("knj,njd->knd", speeds, loadings).reshape(-1, len(modulus))
        for speeds in (shifts, dilations)
    )
    if not (location.any() and scale.any()):
        return Group(modulus)
    # Rows with the same scale are rescaled together, so no location may be shared beyond them.
    blocks, block = np.unique(scale, axis=0, return_inverse=True)
    if len(blocks) > len(modulus) + 1 or _rank(blocks) < blocks.any(1).sum():
        return None
    ranks = np.array([_rank(location[block.ravel() == b]) for b in range(len(blocks))])
    if ranks.sum() != _rank(location) or ranks.sum() + _rank(blocks) != len(modulus):
        return None
    return Group(ranks @ blocks)


def _rank(matrix: Array) -> int:
    size = np.abs(matrix).max(0)
    return int(np.linalg.matrix_rank(matrix / np.where(size > 0, size, 1.0)))


@quietly
def _shift_by_covariates(design: Design, j: int) -> Array | None:
    """Return the speed, in each row, at which coordinate j shifts z, if that is all it does."""
    form = design.model.law.form
    if not form.c or form.is_vector or form.discrete or form.moving:
        return None
    slope = derivative(form.logpdf + form.log_jacobian, form.z[0])
    points = scatter(1 + len(form.u), 8)[:, :, None]
    ratio = Program([-form.score[j] / slope], form.inputs)(*points, *design.covariates)[0]
    ratio = np.broadcast_to(ratio, (8, len(design.loadings)))
    return ratio[0] if np.allclose(ratio, ratio[0], rtol=1e-9, atol=0) else None


def moving_frame(design: Design) -> tuple[Motion, ...] | None:
    """Return motions of z that the parameters follow, however they are written, and that span u.

    They are shifts, dilations and, for a vector, the shears of a triangular matrix.
    """

    def find() -> tuple[Motion, ...] | None:
        form, d = design.model.law.form, len(design.space)
        if not design.identical or any(domain.discrete for domain in form.domains):
            return None
        k, u = len(form.z), 1.2 * scatter(d, 4)
        trials = [(i, constant(1)) for i in range(k)] + list(enumerate(form.z))
        trials += [(j, form.z[i]) for i, j in combinations(range(k), 2)]
        if form.bounds is not None and form.bounds[0].value == 0:  # z is y: take powers of it
            trials.append((0, form.z[0] * log(form.z[0])))
        if d > len(trials):
            return None
        followed = np.isfinite(_velocities(design, tuple(trials), u)).all((0, 1))
        motions = tuple(motion for motion, yes in zip(trials, followed, strict=True) if yes)
        spans = len(motions) == d and np.isfinite(log_volume(design, motions, u)).all()
        return motions if spans else None

    return design.memo.get("moving frame", find)


@quietly
def log_volume(design: Design, motions: tuple[Motion, ...], u: Array) -> Array:
    """Return log |det| of the velocities of u under `motions`: minus the log right Haar density."""
    volume = np.linalg.slogdet(_velocities(design, motions, u))[1]
    return np.where((np.abs(u) < _FAR).all(0), volume, np.nan)


@quietly
def _velocities(design: Design, motions: tuple[Motion, ...], u: Array) -> Array:
    """Solve for the motion of u, of shape (P, d, motions), that offsets each of z; NaN if none."""
    law, d = design.model.law, len(u)
    program = design.memo.get(("motions", motions), lambda: _equations(law.form, motions))
    parts = []
    for given in law.blocks(u):
        standard, location, scale = law.standardised(given)
        rule = law.rule(standard)
        count = min(len(rule.log_weight), 40)
        chosen = np.argsort(-np.nan_to_num(rule.log_weight, nan=-np.inf), axis=0)[: 8 * count]
        z = np.take_along_axis(rule.z, chosen[None, :: max(len(chosen) // count, 1)], axis=1)
        z = location[:, None] + scale[:, None] * z
        table = stack(program(*z, *given), z[0].shape).reshape(-1, d + len(motions), *z[0].shape)
        table = np.concatenate(table.transpose(0, 3, 2, 1), axis=1)
        table = np.where(np.isfinite(table).all(2, keepdims=True), table, 0.0)
        size = np.linalg.norm(table, axis=1, keepdims=True) + 1e-300
        score, change = np.split(table / size, [d], axis=2)
        solution = np.linalg.pinv(score) @ change
        misfit = np.abs(score @ solution - change).max(1, keepdims=True)
        exact = (misfit < 1e-9) & (np.abs(solution).max(1, keepdims=True) < 1e7)
        parts.append(np.where(exact, solution * size[:, :, d:] / size[:, :, :d].mT, np.nan))
    return np.concatenate(parts)


def _equations(form: Form, motions: tuple[Motion, ...]) -> Program:
    """Compute, for the density and each bound, its gradient in u and then its rates of change."""
    density = form.logpdf + form.log_jacobian
    outputs = list(form.score)
    for item, speed in motions:
        z = form.z[item]
        outputs.append(-(speed * derivative(density, z) + derivative(speed, z)))
    for bound in form.bounds or ():
        outputs += [derivative(bound, u) for u in form.u]
        outputs += [substitute(speed, {form.z[0]: bound}) for _, speed in motions]
    return Program(outputs, form.inputs)
