"""Approximately normal estimates, and their variances, from counts, means and correlations."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import poch

from objbayes.errors import DataError, ModelError, unknown_name
from objbayes.hierarchy.inputs.estimates import Estimates, as_labels, checked, first_true, name_unit
from objbayes.models.observations import as_numbers
from objbayes.numerics.arrays import Array, quietly

Pair = tuple[Array, Array]


def _log_odds_ratio(events1: Array, total1: Array, events2: Array, total2: Array) -> Pair:
    first, second = _logit(events1, total1), _logit(events2, total2)
    return first[0] - second[0], first[1] + second[1]


def _log_risk_ratio(events1: Array, total1: Array, events2: Array, total2: Array) -> Pair:
    variance = 1 / events1 - 1 / total1 + 1 / events2 - 1 / total2
    return np.log(events1 / total1 * total2 / events2), variance


def _risk_difference(events1: Array, total1: Array, events2: Array, total2: Array) -> Pair:
    p, q = events1 / total1, events2 / total2
    return p - q, p * (1 - p) / total1 + q * (1 - q) / total2


def _logit(events: Array, total: Array) -> Pair:
    return np.log(events / (total - events)), 1 / events + 1 / (total - events)


def _arcsine(events: Array, total: Array) -> Pair:
    return np.arcsin(np.sqrt(events / total)), 1 / (4 * total)


def _mean(mean: Array, sd: Array, n: Array) -> Pair:
    return mean, sd**2 / n


def _mean_difference(
    mean1: Array, sd1: Array, n1: Array, mean2: Array, sd2: Array, n2: Array
) -> Pair:
    return mean1 - mean2, sd1**2 / n1 + sd2**2 / n2


def _hedges_g(mean1: Array, sd1: Array, n1: Array, mean2: Array, sd2: Array, n2: Array) -> Pair:
    df = n1 + n2 - 2
    unbiased = poch((df - 1) / 2, 0.5) / np.sqrt(df / 2)
    g = unbiased * (mean1 - mean2) / np.sqrt(((n1 - 1) * sd1**2 + (n2 - 1) * sd2**2) / df)
    return g, 1 / n1 + 1 / n2 + g**2 / (2 * (n1 + n2))


def _fisher_z(r: Array, n: Array) -> Pair:
    return np.arctanh(r), 1 / (n - 3)


MEASURES: dict[str, Callable[..., Pair]] = {
    "log_odds_ratio": _log_odds_ratio,
    "log_risk_ratio": _log_risk_ratio,
    "risk_difference": _risk_difference,
    "logit": _logit,
    "arcsine": _arcsine,
    "mean": _mean,
    "mean_difference": _mean_difference,
    "hedges_g": _hedges_g,
    "fisher_z": _fisher_z,
}
_LEAST_SIZE = {"hedges_g": 2, "fisher_z": 4}


def inputs_of(measure: str) -> list[str]:
    """Return the names of the columns that a measure is computed from."""
    if not isinstance(measure, str) or measure not in MEASURES:
        raise ModelError(unknown_name("measure", measure, MEASURES))
    return list(inspect.signature(MEASURES[measure]).parameters)


@quietly
def effect_sizes(measure: str, *, labels: Any = None, **columns: Any) -> Estimates:
    """Compute each unit's estimate and standard error, to pass to `hierarchical`.

    - "log_odds_ratio", "log_risk_ratio", "risk_difference": events1, total1, events2, total2
    - "logit", "arcsine": events, total
    - "mean_difference", "hedges_g": mean1, sd1, n1, mean2, sd2, n2
    - "mean": mean, sd, n; "fisher_z": r, n

    `non_events` may replace each `total`. Comparisons are of group 1 with group 2. Except for the
    arcsine, a table with an empty cell has 0.5 added to all its cells, and the result says so.
    """
    wanted = inputs_of(measure)
    if sorted(name.replace("non_events", "total") for name in columns) != sorted(wanted):
        raise ModelError(
            f"{measure} needs {', '.join(wanted)}, but has {', '.join(columns) or 'none'}."
        )
    given = {name: as_numbers(x, f"The values of {name}") for name, x in columns.items()}
    m = max(map(len, given.values()))
    names = as_labels(labels, m)
    for name, values in given.items():
        if values.shape not in ((1,), (m,)):
            raise DataError(
                f"{name} has shape {values.shape}. Give one number, or one for each of {m} units."
            )
        given[name] = np.broadcast_to(values, m)
        _require(name, given[name], names, *_rule(measure, name, given[name]))
    corrected = _complete_tables(given, names, correct=measure != "arcsine")
    estimates, variances = MEASURES[measure](**given)
    found = checked(estimates, variance=variances, labels=names)
    note = f"0.5 was added to every cell of {corrected} table(s) with an empty cell."
    return replace(found, notes=(note,)) if corrected else found


def _rule(measure: str, name: str, x: Array) -> tuple[Any, str]:
    """Return which values of an input are valid, and the rule in words."""
    kind, least = name.rstrip("12"), 0 if "events" in name else _LEAST_SIZE.get(measure, 1)
    if kind == "mean":
        return np.isfinite(x), "finite"
    if kind == "sd":
        return x > 0, "positive"
    if kind == "r":
        return np.abs(x) < 1, "strictly between -1 and 1"
    return (x >= least) & (x == np.round(x)), f"a whole number, at least {least}"


def _require(name: str, x: Array, labels: list[str] | None, valid: Array, rule: str) -> None:
    if (row := first_true(~(valid & np.isfinite(x)))) is not None:
        raise DataError(f"{name} of {name_unit(labels, row)} is {x[row]:g}. It must be {rule}.")


def _complete_tables(given: dict[str, Array], labels: list[str] | None, correct: bool) -> int:
    """Give each arm a total, and `correct` the tables with an empty cell. Return their number."""
    arms = [(name, name.replace("events", "total")) for name in given if name.startswith("events")]
    empty: Any = False
    for events, total in arms:
        if total not in given:
            given[total] = given[events] + given.pop(f"non_{events}")
        enough = given[total] >= np.maximum(given[events], 1)
        _require(total, given[total], labels, enough, f"positive, and at least {events}")
        empty |= correct & ((given[events] == 0) | (given[events] == given[total]))
    for events, total in arms:
        given[events], given[total] = given[events] + 0.5 * empty, given[total] + empty
    return int(np.sum(empty))
