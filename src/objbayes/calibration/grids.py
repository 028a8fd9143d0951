"""The true values and sample sizes of a study."""

from collections.abc import Mapping
from itertools import product
from math import prod
from typing import Any

import numpy as np

from objbayes.calibration.experiment import check_count
from objbayes.errors import ModelError
from objbayes.models.space import Space

MOST_POINTS = 10_000
MOST_OBSERVATIONS = 1_000_000


def true_values(space: Space, at: Any) -> list[dict[str, Any]]:
    """Return each point of a grid: every combination of a mapping's lists, or a list of points."""
    if isinstance(at, list | tuple) and at and all(isinstance(item, Mapping) for item in at):
        return [point for item in at for point in true_values(space, item)]
    if not isinstance(at, Mapping):
        raise ModelError(
            f"at is {at!r:.60}. Map each of {', '.join(space.parameters)} to its true value, or to "
            "a list of values."
        )
    axes = {}
    for name, given in at.items():
        depth = int(isinstance(space.values.get(name), list))
        try:
            values = np.array(given, dtype=float, ndmin=depth + 1)
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.ndim > depth + 1 or not values.size:
            raise ModelError(f"{name} = {given!r:.60} is not a true value or a list of them.")
        axes[name] = list(dict.fromkeys(map(tuple, values.tolist()) if depth else values.tolist()))
    if (count := prod(map(len, axes.values()))) > MOST_POINTS:
        raise ModelError(f"The grid has {count:,} points; the limit is {MOST_POINTS:,}.")
    points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    for point in points:
        space.point(point)
    return [{name: point[name] for name in space.parameters} for point in points]


def sample_sizes(n: Any) -> list[int]:
    """Return one sample size, or several, as a list."""
    sizes = list(n) if np.iterable(n) and not isinstance(n, str) else [n]
    sizes = [int(x) if isinstance(x, float) and x.is_integer() else x for x in sizes]
    for size in sizes or [n]:
        check_count("n", size, MOST_OBSERVATIONS)
    return list(dict.fromkeys(map(int, sizes)))
