"""Calls users' own interval functions and conditioning statistics on simulated data sets."""

import inspect
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from objbayes.calibration.experiment import Trial
from objbayes.calibration.tally import Limits, reason
from objbayes.errors import ModelError
from objbayes.models.likelihood import Likelihood
from objbayes.numerics.arrays import Array

MOST_GROUPS = 50
_DEFAULT_BINS = 4
_FEW_VALUES = 12


def _calls(
    function: Callable[..., Any], likelihood: Likelihood, **offered: Any
) -> Iterator[tuple[Array, dict[str, Any]]]:
    """Yield each data set as y, with those of `event` and `offered` that the function names."""
    form = likelihood.design.model.law.form
    rows = np.repeat(np.arange(len(likelihood.weights)), likelihood.weights.astype(int))
    y = form.to_y(likelihood.z).T[:, rows]
    exact = (
        np.ones(y.shape[:2], bool)
        if likelihood.limits is None
        else likelihood.limits.kind.T[:, rows] == 0
    )
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        signature = inspect.signature(lambda y: y)
    names = [name for name in list(signature.parameters)[1:] if name in ("event", *offered)]
    try:
        signature.bind(None, **dict.fromkeys(names))
    except TypeError as error:
        raise ModelError(
            f"The function {getattr(function, '__name__', function)} cannot be called: {error}. It "
            f"must take the data first, and may also take {', '.join(['event', *offered])}."
        ) from None
    for values, event in zip(y if form.is_vector else y[..., 0], exact, strict=True):
        available = {"event": event, **offered}
        yield values, {name: available[name] for name in names}


def interval_limits(
    function: Callable[..., Any], trial: Trial, level: float, rng: np.random.Generator
) -> Limits:
    """Apply function(y) -> (low, high) to each data set. An exception is a failed replicate."""
    limits, failures = np.full((len(trial.data), 2), np.nan), {}
    for i, (y, named) in enumerate(_calls(function, trial.data.likelihood, level=level, rng=rng)):
        try:
            answer = function(y, **named)
        except Exception as error:
            failures[i] = reason(error)
            continue
        try:
            low, high = (np.nan, np.nan) if answer is None else answer
            limits[i] = np.asarray(low, dtype=float).item(), np.asarray(high, dtype=float).item()
        except (TypeError, ValueError):
            raise ModelError(
                f"The interval function returned {answer!r:.60}. Return two numbers, (low, high). "
                "To give a log prior instead, name its arguments as the parameters."
            ) from None
        if limits[i, 0] > limits[i, 1]:
            failures[i] = "The lower limit exceeds the upper."
    return Limits(limits[:, 0], limits[:, 1], failures=failures)


def _statistics(function: Callable[..., Any], likelihood: Likelihood) -> list[Any]:
    """Return a statistic of each data set: text, a truth value, or a number to 12 figures."""
    values = []
    for y, named in _calls(function, likelihood):
        try:
            value = np.asarray(function(y, **named)).item()
        except Exception as error:
            raise ModelError(
                f"The statistic given= raised {type(error).__name__}: {error!s:.200}. It must "
                "return one number or label for each data set."
            ) from error
        if not isinstance(value, str | int | float) or value != value:
            raise ModelError(
                f"The statistic given= returned {value!r}. Return a number or a label."
            )
        values.append(float(f"{value:.12g}") + 0.0 if isinstance(value, float) else value)
    return values


@dataclass(frozen=True)
class Grouping:
    """Sorts data sets by a statistic: by its value, or by the range (low, high] that holds it."""

    function: Callable[..., Any]
    edges: list[float] | None

    @staticmethod
    def of(function: Any, bins: Any, pilot: Likelihood) -> "Grouping":
        """Group by value if the `pilot` data show few values, and otherwise by its quantiles."""
        if not callable(function):
            raise ModelError(f"given is {function!r}. Give a function of the data, such as np.ptp.")
        values = _statistics(function, pilot)
        if isinstance(values[0], str) or (bins is None and len(set(values)) <= _FEW_VALUES):
            return Grouping(function, None)
        if bins is None or (isinstance(bins, int | np.integer) and 1 < bins <= MOST_GROUPS):
            count = bins or _DEFAULT_BINS
            bins = np.quantile(np.array(values, float), np.arange(1, count) / count, method="lower")
        numbers = np.iterable(bins) and all(isinstance(x, Real) and x == x for x in bins)
        if not numbers or len(bins) >= MOST_GROUPS:
            raise ModelError(
                f"bins is {bins!r}. Give a number of groups from 2 to {MOST_GROUPS}, or a list of "
                "the values that divide them."
            )
        return Grouping(function, sorted({-np.inf, *map(float, bins), np.inf}))

    def __call__(self, likelihood: Likelihood) -> Array:
        """Return each data set's group, in JSON."""
        values = _statistics(self.function, likelihood)
        if self.edges is not None:
            places = np.searchsorted(self.edges, values).clip(1)
            values = [self.edges[i - 1 : i + 1] for i in places]
        labels = [json.dumps(value) for value in values]
        if len(set(labels)) > MOST_GROUPS:
            raise ModelError(
                f"The statistic given= takes more than {MOST_GROUPS} values. Return a number, and "
                "set bins=."
            )
        return np.array(labels)


def ignores_order(function: Callable[..., Any], likelihood: Likelihood) -> bool:
    """Say whether a function gives the same answers, twice over, when the rows are shuffled."""
    rng = np.random.default_rng(0)

    def answer(y: Array, named: dict[str, Any]) -> Any:
        try:
            return np.asarray(function(y, **named), dtype=float)
        except Exception:  # it is reported, or counted, when the study runs
            return np.nan

    for y, named in _calls(function, likelihood, level=0.95, rng=rng):
        order = rng.permutation(len(y)) if likelihood.design.identical else np.arange(len(y))
        if not np.allclose(answer(y.copy(), named), answer(y[order], named), 1e-9, 0, True):
            return False
    return True
