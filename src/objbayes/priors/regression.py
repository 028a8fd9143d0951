"""Priors for regression and for stated censoring, where the general rules would be slow."""

from dataclasses import replace

import numpy as np

from objbayes.errors import NoPriorError
from objbayes.models.coefficients import combination
from objbayes.models.design import Design
from objbayes.models.indices import through_index
from objbayes.models.information import is_flat
from objbayes.models.layouts import Groups, Regression
from objbayes.models.quantities import Quantity
from objbayes.models.starts import sized_points
from objbayes.numerics.arrays import Array, quietly, scatter
from objbayes.numerics.separable import NO_INTERACTION, additive, interaction, section, term
from objbayes.numerics.symbolic import Expr, affine_slopes, substitute
from objbayes.priors.density import Density
from objbayes.priors.determinant import log_root_determinant
from objbayes.priors.information import TABLE_ERROR, anchor, log_pivots
from objbayes.priors.nonregular import is_regular, require_regular
from objbayes.priors.reference import reference_prior
from objbayes.priors.reference.frames import frames
from objbayes.priors.reference.ordering import Ordering

_MOST_PROBED = 60  # rows, where only the form of the information is in question


def _is_timed(design: Design) -> bool:
    """Say whether the design censors or truncates at fixed values."""
    return design.scheme is not None and design.scheme.failures is None


def _is_varied(design: Design) -> bool:
    """Say whether the information varies with a regression's parameters from row to row."""
    layout = design.layout
    if layout is None or isinstance(layout, Groups) or is_flat(design):
        return False
    return len(design.space) > 1 and len(design.patterns[0].loadings) > 1


def auto_order(design: Design, quantity: Quantity) -> tuple[str, ...] | None:
    """Return the rules that "auto" tries for this design, or None for the usual ones."""
    if not (_is_timed(design) or _is_varied(design)) or not is_regular(design):
        return None
    if len(design.space) == 1:
        return ("reference",)
    # Truncated data also fit a limit of the family, on the way to which only Jeffreys' prior falls.
    truncated = design.scheme is not None and np.isfinite(design.scheme.window).any()
    if truncated or not _dispersion(design):
        return ("jeffreys",)
    # Jeffreys' prior covers better in one censored sample, but each coefficient adds to its bias.
    order = ("grouped_reference", "jeffreys")
    return order[::-1] if design.identical else order


def shortcut(design: Design, rule: str, quantity: Quantity) -> Density | None:
    """Return the prior of a named rule by a quicker route, or None to take the general one."""
    if rule not in ("jeffreys", "reference") or (design.layout is None and not _is_timed(design)):
        return None
    if rule == "reference" and isinstance(design.layout, Groups) and not _is_timed(design):
        _require_factors(design, quantity)
    if is_flat(design):
        return _flat_jeffreys(design) if rule == "jeffreys" else flat_reference(design, quantity)
    if not (_is_timed(design) or _is_varied(design)) or not is_regular(design):
        return None
    if rule == "jeffreys" or len(design.space) == 1:
        found = log_root_determinant(design, range(len(design.space)), {})
        return None if found is None else Density(rule, found[0], error=TABLE_ERROR + found[1])
    if not _is_timed(design):
        return None
    if [quantity.v] == [design.space.u[i] for i in _dispersion(design)]:
        return replace(grouped_reference_prior(design), rule="reference", notes=())
    raise NoPriorError(
        f"The reference prior for {quantity.name} is out of reach under {design.scheme}, because "
        "its limit changes abruptly at the limits of observation. Use prior='auto'."
    )


def _require_factors(design: Design, quantity: Quantity) -> None:
    """Refuse a comparison whose reference prior would be a slow table of many variables."""
    d = len(design.space)
    if d <= 2 or not is_regular(design):
        return
    splits = [[1] * d, [1, d - 1]]
    found = frames(design, [quantity])
    if not any(Ordering(frame, split).factorises for frame in found for split in splits):
        raise NoPriorError(
            f"The reference prior for {quantity.name} is out of reach, because it does not "
            "factorise and ties the groups' parameters together. Use prior='auto'."
        )


def _flat_jeffreys(design: Design) -> Density:
    require_regular(design, "Jeffreys")
    others = list(range(len(design.space) - len(design.model.space) + 1, len(design.space)))
    point = anchor(design)
    function = section(lambda u: log_pivots(design, u).sum(0), point, others)
    log = additive(function, point[others], [design.space.u[i] for i in others], cheap=True)
    return Density("jeffreys", log, error=TABLE_ERROR)


def flat_reference(design: Design, quantity: Quantity) -> Density | None:
    """Reduce a contrast, or a common parameter, to its counterpart in one sample.

    The result does not depend on the values of the covariates.
    """
    layout, u, model = design.layout, design.space.u, design.model
    assert isinstance(layout, Regression)
    p, sample = len(layout.names), Design.sample(model)
    slopes = affine_slopes(quantity.v, u)
    if slopes and not any(slopes[p:]):
        name = layout.link.target
    elif quantity.v in u[p:] and ("Intercept" in layout.names or len(u) == p + 1):
        name = design.space.names[u.index(quantity.v)]
    else:
        return None
    counterpart = sample.quantity(name)
    one = sample.memo.get(("one", counterpart), lambda: reference_prior(sample, counterpart))
    at_zero = [combination(row[p:], u[p:]) for row in design.loadings[0]]
    log = substitute(one.log, dict(zip(model.space.u, at_zero, strict=True)))
    # Quantities with the same prior share one object, and with it the work on the posterior.
    return design.memo.get(
        ("flat", log, one.notes), lambda: replace(one, log=log, chart=None, in_chart=None)
    )


def _complete(design: Design) -> Design:
    """Return the design without its censoring, and with a spread of its rows if there are many."""

    def make() -> Design:
        plain = replace(design, scheme=None)
        if design.counts is None or is_flat(plain):
            return plain
        distinct = plain.patterns[0]
        rows, most = len(distinct.loadings), _MOST_PROBED * len(design.space)
        index = np.unique(np.linspace(0, rows - 1, min(rows, most)).astype(int))
        return distinct if rows <= most else distinct.rows(index, np.ones(len(index)))

    return design.memo.get("complete", make)


def _informative(design: Design) -> Array:
    """Return a few points (d, P) at which the information is far from singular.

    Where a nonlinear model is informative depends on the units of its covariates.
    """

    @quietly
    def find() -> Array:
        complete, d = _complete(design), len(design.space)
        points = 0.2 + 0.5 * scatter(d, 3)
        if _is_nonlinear(design):
            sized = sized_points(design, np.empty((0, 1)), 30)[:, :, 0]
            # Often a single parameter has the covariate's units.
            singly = [np.where(alone[:, None], sized[:, :12], 0.4) for alone in np.eye(d) > 0]
            points = np.hstack([points, sized, *singly])
        root, error = complete.information_root(points)
        unit = np.nan_to_num(root / np.linalg.norm(root, axis=1, keepdims=True))
        least = np.where(error < 1e-6, np.linalg.svd(unit, compute_uv=False)[:, -1], 0.0)
        good = np.flatnonzero(least > max(0.03 * least.max(), 1e-6))
        good = good[np.argsort(np.abs(np.arcsinh(points[:, good])).sum(0), kind="stable")]
        return points[:, good[:3]] if good.size else anchor(complete)[:, None]

    return design.memo.get("informative", find)


def _is_nonlinear(design: Design) -> bool:
    return bool(len(design.covariates)) and not isinstance(design.layout, Regression | Groups)


def _dispersion(design: Design) -> list[int]:
    """Return the coordinates that set the spread and shape of a regression's errors.

    Without censoring, they are those about which every row is equally informative.
    """

    @quietly
    def find() -> list[int]:
        law, d = design.model.law, len(design.space)
        if not (_is_timed(design) or _is_varied(design)):
            return []
        if _is_timed(design) and not _is_nonlinear(design):
            generators = law.symmetry.generators
            if not generators or np.count_nonzero(generators[0].rate) > 1:
                return []
            others = np.delete(design.loadings, generators[0].pivot, axis=1).any((0, 1))
            found = np.flatnonzero(others).tolist()
            return found if len(found) < d else []
        given = _complete(design).given(_informative(design))
        given = given[:, np.linspace(0, given.shape[1] - 1, 7).astype(int)]
        root = law.information_root(given.reshape(len(given), -1))[0]
        sizes = np.linalg.norm(root, axis=1).reshape(7, -1, len(law.form.u))
        even = (np.ptp(sizes, axis=0) < 1e-6 * sizes.max(0)).all(0)
        # What enters the curve, its intercept too, belongs to the regression.
        if _is_nonlinear(design) and (indexed := through_index(law.form)) is not None:
            even &= [not indexed[0].depends_on(u) for u in law.form.u]
        even[[g.pivot for g in law.symmetry.generators if not g.dilates]] = False
        found = [i for i, yes in zip(design.shared, even, strict=True) if yes and i is not None]
        return found if len(found) < d else []

    return design.memo.get("dispersion", find)


def grouped_reference_prior(design: Design) -> Density:
    """Return the reference prior with the errors' parameters first, and the rest as one group.

    It is the Jeffreys prior of that group given the others, less its factor in them alone, times
    their own reference prior. For a normal nonlinear regression it is sqrt(det J'J) / sigma.
    """
    require_regular(design, "grouped reference")
    first, u = _dispersion(design), design.space.u
    rest = [i for i in range(len(u)) if i not in first]
    refusal = NoPriorError(
        f"There is no grouped reference prior for {design.model!r} in this design, because its "
        "information does not split into a regression and its errors. Use prior='jeffreys'."
    )
    if not first:
        raise refusal
    complete, points = _complete(design), _informative(design)
    point = points[:, 0]

    def pivots(x: Array) -> Array:
        each = log_pivots(complete, x, order=[*first, *rest])
        return np.vstack([each[: len(first)], each[len(first) :].sum(0)])

    # Each pivot must change in the same way with the errors' parameters, whatever the others are.
    trials = np.repeat(points[:, :, None], 4, axis=2)
    trials[first] = point[first, None, None] + scatter(len(first), 4)[:, None]
    values = pivots(trials.reshape(len(u), -1)).reshape(-1, *trials.shape[1:])
    if not np.ptp(values - values[:, :1], axis=2).max() < NO_INTERACTION:
        raise refusal
    for g, i in enumerate(first if len(first) > 1 else ()):
        tied = interaction(pivots, point, [i], [j for j in first if j != i])
        if max(tied[g], tied[-1]) > NO_INTERACTION:
            raise refusal
    timed = _is_timed(design)
    found = log_root_determinant(design, rest, {} if timed else {i: float(point[i]) for i in first})
    if found is None:
        raise refusal

    def factor(g: int) -> Expr:
        return term(lambda x: pivots(x)[g] - timed * pivots(x)[-1], point, [first[g]], u)

    names = ", ".join(design.space.names[i] for i in first)
    note = f"This is the reference prior with {names} first and the other parameters as one group."
    log = sum(map(factor, range(len(first))), found[0])
    return Density("grouped_reference", log, error=TABLE_ERROR + found[1], notes=(note,))
