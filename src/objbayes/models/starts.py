"""Starting values, placed by the data so that they follow its units and origin."""

import numpy as np

from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array, scatter, stack


def candidates(likelihood: Likelihood, wide: bool) -> tuple[Array, Array]:
    """Return points u of shape (d, C, members), and step sizes of shape (d, members).

    The first point is the standard member moved onto the data. With `wide`, many more follow.
    """
    design, law = likelihood.design, likelihood.design.model.law
    d = len(law.form.u)
    centre, spread = likelihood.summary
    standard = np.full((d, 1), 0.01)
    if wide:
        standard = np.hstack([standard, scatter(d, 24 * d) * np.repeat([1.5, 4.0, 12.0], 8 * d)])
    placed = law.symmetry.placement(*standard[:, :, None], *centre, *np.log(spread))
    u = stack(placed[:d], (standard.shape[1], centre.shape[1]))
    steps = np.abs(stack(placed[d:], u[0].shape)[:, 0]) / np.sqrt(likelihood.size)
    if wide and law.symmetry.shapes:
        u = np.concatenate([u, _from_data(likelihood, u[:, :1])], axis=1)
    if design.space is design.model.space:
        return u, steps
    # Project onto the design: every row as near as it can be to the same parameters.
    flat = design.loadings.reshape(-1, len(design.space))
    norms = np.linalg.norm(flat, axis=0)
    solve = (np.linalg.pinv(flat / norms) / norms[:, None]).reshape(len(norms), -1, d)
    shift = np.einsum("pnj,nj->p", solve, design.offsets)[:, None, None]
    variance = len(design.loadings) * (solve**2).sum(1) @ steps**2
    return np.tensordot(solve.sum(1), u, 1) - shift, np.sqrt(variance)


def _from_data(likelihood: Likelihood, first: Array) -> Array:
    """Try the sizes seen in the data for the parameters that no symmetry places."""
    law = likelihood.design.model.law
    y = law.form.to_y(likelihood.z)[0]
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
