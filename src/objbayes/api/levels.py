"""The levels, probabilities and kinds of interval that users ask for."""

from typing import Any

import numpy as np

from objbayes.errors import ModelError, unknown_name
from objbayes.models.observations import as_numbers
from objbayes.numerics.arrays import Array


def check_level(level: float) -> None:
    """Refuse a level that is not a probability."""
    if not isinstance(level, int | float | np.number) or not 0 < level < 1:
        raise ModelError(
            f"The level is {level!r}. Give a probability between 0 and 1, such as 0.95."
        )


def as_probabilities(p: Any) -> Array:
    """Return `p` as an array of its own shape, refusing anything but numbers from 0 to 1."""
    values = as_numbers(p, "The probabilities").reshape(np.shape(p))
    if not ((values >= 0) & (values <= 1)).all():
        raise ModelError(f"ppf takes probabilities from 0 to 1, not {values}.")
    return values


def interval_ends(level: float, kind: str, *other_kinds: str) -> Array:
    """Return the probabilities below an interval's ends. `other_kinds` are named in a refusal."""
    check_level(level)
    tail = (1 - level) / 2
    ends = {"equal-tailed": [tail, 1 - tail], "lower": [1 - level, 1.0], "upper": [0.0, level]}
    if kind not in ends:
        raise ModelError(unknown_name("kind of interval", kind, [*ends, *other_kinds]))
    return np.array(ends[kind])


def interval_heading(level: float, kind: str) -> str:
    """Name an interval for the head of a column."""
    return f"{100 * level:g}% {'' if kind == 'equal-tailed' else kind + ' '}interval"
