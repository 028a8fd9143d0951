"""Starting values, placed by the data so that they follow its units and origin."""

from itertools import permutations

import numpy as np

from objbayes.models.design import Design
from objbayes.models.domains import positive
from objbayes.models.likelihood import Likelihood
from objbayes.models.scales import V
from objbayes.numerics.arrays import Array, scatter, stack
from objbayes.numerics.symbolic import Program


def candidates(likelihood: Likelihood, wide: bool) -> tuple[Array, Array]:
    """Return points u of shape (d, C, members), and step sizes of shape (d, members).

    The first point is the standard member moved onto the data. With `wide`, many more follow.
    """
    design, law = likelihood.design, likelihood.design.model.law
    d = len(law.form.u)
    centre, spread = likelihood.summary
    own = None
    if (fitted := _by_least_squares(likelihood)) is not None:
        spread, own = fitted[0], fitted[1:]
    standard = np.full((d, 1), 0.01)
    if wide:
        standard = np.hstack([standard, scatter(d, 24 * d) * np.repeat([1.5, 4.0, 12.0], 8 * d)])
    if design.identical and (usual := _standard_summary(design)) is not None:
        spread = spread / usual[1]
        centre = centre - spread * usual[0]
    placed = law.symmetry.placement(*standard[:, :, None], *centre, *np.log(spread))
    u = stack(placed[:d], (standard.shape[1], centre.shape[1]))
    steps = np.abs(stack(placed[d:], u[0].shape)[:, 0]) / np.sqrt(likelihood.size)
    if wide and law.symmetry.shapes:
        u = np.hstack([u, _from_data(likelihood, u[:, :1]), *_on_cluster(likelihood, u[:, :1])])
    if wide and law.symmetry.shapes and np.ptp(design.covariates, axis=1).any():
        y = law.form.to_y(likelihood.typical)[0]
        sizes = np.array([np.abs(y).max(0), np.ptp(y, axis=0) / 4])
        count = min(100 * 3 ** len(law.symmetry.shapes), 4000, 20 + 2_000_000 // y.size)
        sized = sized_points(design, sizes, count)
        for g in law.symmetry.generators:
            sized[g.pivot] = u[g.pivot, 0]
        u = np.concatenate([u, sized], axis=1)
    if None not in design.shared and len(design.space) == d:
        return u, steps
    # Project onto the design: every row as near as it can be to its own parameters.
    solve, rows = _projection(design), len(design.loadings)
    shift = np.einsum("pnj,nj->p", solve, design.offsets)[:, None, None]
    if own is not None:
        moved = stack(law.symmetry.placement(*standard[:, 0], *own)[:d], own[0].shape)
        shift = shift - np.tensordot(solve, moved - u[:, :1], ([2, 1], [0, 1]))[:, None]
    variance = rows * (solve**2).sum(1) @ steps**2
    return np.tensordot(solve.sum(1), u, 1) - shift, np.sqrt(variance)


def _standard_summary(design: Design) -> tuple[Array, Array] | None:
    """Return the centre and spread of typical data from a standard location-scale member."""

    def make() -> tuple[Array, Array] | None:
        law = design.model.law
        if not law.symmetry.location_scale or law.symmetry.shapes or law.form.moving:
            return None
        z = law.quantile((np.arange(20.0)[:, None] + 0.5) / 20, np.zeros((2, 1)))
        return Likelihood(design, z[None], np.ones(len(z))).summary

    return design.memo.get("standard summary", make)


def _projection(design: Design) -> Array:
    """Return the matrix (d, rows, k) that fits u to the model's coordinates in every row."""

    def make() -> Array:
        flat = design.loadings.reshape(-1, len(design.space))
        return np.linalg.solve(flat.T @ flat, flat.T).reshape(-1, *design.offsets.shape)

    return design.memo.get(("projection", len(design.loadings)), make)


def _by_least_squares(likelihood: Likelihood) -> tuple[Array, Array, Array] | None:
    """Return a pooled spread, and each row's centre and log spread, where rows differ in place."""
    design, law = likelihood.design, likelihood.design.model.law
    varying = [j for j, i in enumerate(design.shared) if i is None]
    placed = [g for g in law.symmetry.generators if g.rate[varying].any() or g.power[varying].any()]
    if not placed or law.form.is_vector or law.form.domains[0].periodic:
        return None
    z, root = likelihood.typical[0], np.sqrt(likelihood.weights)[:, None]

    def fitted(j: int, values: Array) -> Array:
        columns = design.loadings[:, j, design.loadings[:, j].any(0)]
        return np.asarray(columns @ np.linalg.lstsq(root * columns, root * values)[0])

    first = placed[0]
    known = 0.0 if first.dilates else design.offsets[:, first.pivot, None] / first.rate[first.pivot]
    centre = (
        likelihood.summary[0] + 0 * z if first.dilates else known + fitted(first.pivot, z - known)
    )
    size = 1.25 * np.abs(z - centre)
    pooled = likelihood.weights @ size / likelihood.size
    pooled = np.where(pooled > 1e-13 * likelihood.summary[1][0], pooled, likelihood.summary[1][0])
    log_spread = np.log(pooled) + 0 * z
    if placed[-1].dilates and placed[-1].pivot in varying:
        log_spread = 0.4 + fitted(placed[-1].pivot, np.log(np.where(size > 0, size, pooled)))
    return pooled[None], centre, log_spread


def _from_data(likelihood: Likelihood, first: Array) -> Array:
    """Try the sizes seen in the data for the parameters that no symmetry places."""
    law = likelihood.design.model.law
    y = law.form.to_y(likelihood.typical)[0]
    low, middle, high = np.quantile(
        y, [0.2, 0.5, 0.8], axis=0, method="inverted_cdf", weights=likelihood.weights
    )
    size, width = (np.log(np.where(x > 0, x, 1.0)) for x in (np.abs(middle), high - low))
    on_log_scale = np.array([0 * size, size, -size, width, -width, 2 * width, -2 * width])
    as_they_are = np.array([0 * size + 0.01, low, middle, high, size, -size, -middle])
    count = min(7 ** len(law.symmetry.shapes), 120)
    choices = (
        np.indices((7,) * len(law.symmetry.shapes)).reshape(-1, count)
        if count < 120
        else (3.5 * (1 + scatter(len(law.symmetry.shapes), count))).astype(int)
    )
    u = np.repeat(first, count, axis=1)
    for i, choice in zip(law.symmetry.shapes, choices, strict=True):
        u[i] = (on_log_scale if law.form.space.domains[i].transformed else as_they_are)[choice]
    return u


def _on_cluster(likelihood: Likelihood, first: Array) -> list[Array]:
    """Put a location, and perhaps a width, on the tightest cluster, as for a narrow component."""
    law = likelihood.design.model.law
    shapes, domains = law.symmetry.shapes, law.form.space.domains
    if len(shapes) < 2 or len(likelihood.weights) < 10 or law.form.discrete:
        return []
    y, k = law.form.to_y(likelihood.typical)[0], 2 + len(likelihood.weights) // 50
    order = np.argsort(y, axis=0)
    y, counts = np.take_along_axis(y, order, axis=0), np.cumsum(likelihood.weights[order], axis=0)
    widths = np.where(y[k:] > y[:-k], y[k:] - y[:-k], np.inf)
    start, each = ((counts[k:] - counts[:-k]) / widths).argmax(0), likelihood.members
    centre, log_width = y[start + k // 2, each], np.log(widths[start, each])
    points = []
    for i, j in permutations(shapes[:6], 2):
        if domains[j] == positive:
            points.append(u := first.copy())
            u[i], u[j] = Program([domains[i].unconstrain(V)], [V]).first(centre), log_width
    return [np.where(np.isfinite(u), u, first) for u in points]


def sized_points(design: Design, sizes: Array, count: int) -> Array:
    """Return points (d, count, members) of the model whose parameters have plausible units.

    Each is one of the response's `sizes` (S, members), or 1, times a power of a covariate's size.
    """
    domains, x = design.model.space.domains, np.abs(design.covariates)
    typical = [np.quantile(item[item > 0], [0.3, 0.7]) for item in x if item.any()]
    spans = np.concatenate(
        [*typical, [span for span in np.ptp(design.covariates, axis=1) / 4 if span]]
    )
    factors = np.concatenate([np.ones(2 * len(spans) or 1), spans, 1 / spans])
    sizes = np.vstack([np.ones((len(sizes) or 1, sizes.shape[1])), np.where(sizes > 0, sizes, 1.0)])
    # A generator with a fixed seed, so that the same data always get the same points.
    pick = np.random.default_rng(0).integers(1 << 30, size=(3, len(domains), count))
    values = sizes[pick[0] % len(sizes)] * factors[pick[1] % len(factors), None]
    signs = np.where(pick[2] % 3, 1.0, -1.0)[:, :, None]
    half_line = np.array([d.transformed and np.isinf(d.high - d.low) for d in domains])[
        :, None, None
    ]
    bounded = np.array([d.transformed for d in domains])[:, None, None]
    return np.where(half_line, np.log(values), signs * np.where(bounded, 0.7, values))
