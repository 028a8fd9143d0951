"""Draws in the form that ArviZ reads."""

from typing import Any

import numpy as np

import objbayes
from objbayes.api.fit import Fit
from objbayes.errors import ModelError
from objbayes.numerics.arrays import Array, quietly, stack

_MOST_POINTWISE = 20_000_000  # values in the log_likelihood group


@quietly
def _pointwise(fit: Fit, draws: dict[str, Array], count: int) -> dict[str, dict[str, Array]]:
    """Return each observation and its log likelihood, unless weights make that meaningless."""
    likelihood, weights = fit.likelihood, fit.likelihood.weights
    if (weights % 1).any() or likelihood.size * count > _MOST_POINTWISE:
        return {}
    rows = np.repeat(np.arange(len(weights)), weights.astype(int))
    inputs = likelihood.by_row(np.zeros(count, int), fit.design.space.unconstrain(draws))
    log = stack(likelihood.term.each(*inputs), (len(weights), count))[0]
    y = fit.model.law.form.to_y(likelihood.z[:, rows, 0]).T
    return {
        "log_likelihood": {"y": log[rows].T[None]},
        "observed_data": {"y": y[:, 0] if y.shape[1] == 1 else y},
    }


def tree(fit: Any, count: int, rng: Any) -> Any:
    """Return `count` draws of a fit or of a hierarchical fit as one chain of a `DataTree`."""
    try:
        from arviz_base import from_dict
    except ImportError:
        raise ModelError("ArviZ is not installed. Run: pip install arviz-base") from None
    whole = fit.joint if isinstance(fit, Fit) else fit
    draws = whole.draws(count, rng=rng)
    # A DataTree keeps "/" for its paths, and "chain" and "draw" for its dimensions.
    safe = {k: k.replace("/", "\u2215") + "_" * (k in ("chain", "draw")) for k in draws}
    groups = {"posterior": {safe[name]: np.asarray(x)[None] for name, x in draws.items()}}
    if isinstance(fit, Fit):
        groups |= _pointwise(fit, draws, count)
    else:
        groups["observed_data"] = {"estimate": fit.estimates}
        groups["constant_data"] = {"se": fit.se}
    result = from_dict(groups)
    result["posterior"].attrs.update(
        inference_library="objbayes",
        inference_library_version=objbayes.__version__,
        prior=whole.prior.rule,
    )
    return result
