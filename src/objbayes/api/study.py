"""The result of a coverage study, as users hold it."""

import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from objbayes.api.levels import check_level
from objbayes.api.presentation import StudyOutput
from objbayes.api.runner import run
from objbayes.calibration.experiment import EVERY, Experiment, Plan, seed_of
from objbayes.calibration.summary import Coverage
from objbayes.calibration.tally import Tally
from objbayes.errors import ModelError, unknown_name
from objbayes.output.tables import Table


@dataclass(frozen=True)
class Point:
    """Each method's record at one `setting` of the true values and the sample size."""

    setting: Mapping[str, Any]
    results: Mapping[str, Coverage]


class CoverageGrid(list[Coverage]):
    """One method's `Coverage` at each point of a grid. Its figures are arrays over the points."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        values = [getattr(item, name) for item in self]
        return np.array(values) if isinstance(values[0], int | float) else values


class Study(StudyOutput):
    """The coverage of several methods. `study[method]` gives the figures for one of them."""

    def __init__(self, title: str, level: float, points: Sequence[Point]) -> None:
        self.title, self.level, self.points = title, level, list(points)
        self.methods = list(points[0].results)

    def __getitem__(self, method: str) -> Any:
        if method not in self.methods and "auto" in self.methods:
            used = {rule for point in self.points for rule in point.results["auto"].priors}
            method = "auto" if used == {method} else method
        if method not in self.methods:
            raise ModelError(unknown_name("method in this study", method, self.methods))
        found = CoverageGrid(point.results[method] for point in self.points)
        return found if len(found) > 1 else found[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self.methods)

    def at(self, **setting: Any) -> "Study":
        """Return the part of a grid with these true values or this sample size `n`."""
        for name in setting.keys() - self.points[0].setting.keys():
            raise ModelError(unknown_name("setting", name, self.points[0].setting))
        points = [
            point
            for point in self.points
            if all(np.array_equal(point.setting[name], x) for name, x in setting.items())
        ]
        if not points:
            held = {name: _distinct([p.setting[name] for p in self.points]) for name in setting}
            raise ModelError(f"The study has no point with {_words(setting)}. It has {held}.")
        return Study(self.title, self.level, points)

    def sample_size(self, length: float, method: str | None = None) -> int:
        """Return the least n at which the median length is at most `length` at every true value.

        It interpolates log length in log n, within the range of the sizes that were studied.
        """
        if not isinstance(length, int | float | np.number) or not length > 0:
            raise ModelError(f"The length is {length!r}. Give a positive number.")
        method = method or self.methods[0]
        sizes = sorted({point.setting.get("n", 0) for point in self.points})
        if len(sizes) < 2:
            raise ModelError("The study has one sample size. Run it with several: n=[10, 20, 40].")
        worst = [float(np.max(self.at(n=n)[method].length)) for n in sizes]
        last = max((i for i, x in enumerate(worst) if not x <= length), default=-1)
        if last == len(sizes) - 1:
            guess = sizes[-1] * (worst[-1] / length) ** 2
            raise ModelError(
                f"The median length is still {worst[-1]:.4g} at n = {sizes[-1]}, the largest size "
                f"studied. Add larger sizes{f', up to {guess:.0f}' if guess < 1e9 else ''}."
            )
        if last < 0 or not math.isfinite(worst[last]) or not worst[last + 1]:
            return int(sizes[last + 1])
        part = math.log(worst[last] / length) / math.log(worst[last] / worst[last + 1])
        return math.ceil(float(sizes[last] * (sizes[last + 1] / sizes[last]) ** part) - 1e-9)

    def to_dict(self) -> dict[str, Any]:
        """Return every figure as plain Python. A study of one point also has them in `methods`."""
        points = [
            {"setting": dict(p.setting), "methods": {m: r.to_dict() for m, r in p.results.items()}}
            for p in self.points
        ]
        single = points[0] if len(points) == 1 else {}
        return {"study": self.title, "level": self.level, **single, "points": points}

    def summary(self) -> Table:
        """Tabulate the study, in per cent."""
        first = self.points[0].setting
        varied = [k for k in first if any(p.setting[k] != first[k] for p in self.points)]
        rows, notes = [], []
        for point in self.points:
            where = {name: point.setting[name] for name in varied}
            for method, whole in point.results.items():
                parts = {f"  given {_range(value)}": part for value, part in whole.given.items()}
                for label, part in {method: whole, **parts}.items():
                    rows.append([*map(_number, where.values()), label, *_cells(part)])
                name = f"{method} at {_words(where)}" if where else method
                notes += [f"{name}: {n:,} failed. {why}" for why, n in whole.failures.items()]
        for method in self.methods:
            used = sum((Counter(p.results[method].priors) for p in self.points), Counter[str]())
            if set(used) - {method}:
                counts = ", ".join(f"{rule} in {n:,}" for rule, n in used.items())
                notes.append(f"{method}: the prior was {counts}.")
        header = [*varied, "method", *_HEADER]
        fixed = _words({name: x for name, x in first.items() if name not in varied})
        aim = f"Each of below and above (where the truth fell) should be {50 - 50 * self.level:g}%."
        return Table(
            f"{100 * self.level:g}% intervals for {self.title}{' at ' * bool(fixed)}{fixed}",
            header,
            rows,
            [i for i in range(len(header)) if i != len(varied)],
            [aim, *notes],
        )

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html()


_HEADER = ("coverage %", "below %", "above %", "median length", "cdf gap", "failed", "replicates")


def _cells(result: Coverage) -> list[str]:
    pairs = (
        (result.coverage, result.se),
        (result.below, result.below_se),
        (result.above, result.above_se),
    )
    gap = result.uniformity.distance
    return [
        *(f"{100 * x:.2f}" + ("" if result.exact else f" ({100 * se:.2f})") for x, se in pairs),
        f"{result.length:.4g}",
        "" if math.isnan(gap) else f"{gap:.3f}",
        f"{result.failed:,}"
        + (f" ({result.failed_share:.2%})" if result.exact and result.failed else ""),
        f"{'all ' * result.exact}{result.replicates:,}",
    ]


def _distinct(values: list[Any]) -> list[Any]:
    return [x for i, x in enumerate(values) if x not in values[:i]]


def _number(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _range(value: Any) -> str:
    return " to ".join(map(_number, value)) if isinstance(value, tuple) else _number(value)


def _words(setting: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {_number(value)}" for name, value in setting.items())


def _coverage(method: str, groups: dict[str, Tally], exact: bool) -> Coverage:
    """Gather one method's tallies, of all the replicates and of each group."""
    whole = groups.pop(EVERY)
    parts = {_group(label): tally for label, tally in groups.items()}
    given = {
        value: Coverage(method, tally, exact, {}, tally.sums["weight"] / whole.sums["weight"])
        for value, tally in sorted(parts.items(), key=lambda item: (str(type(item[0])), item[0]))
    }
    return Coverage(method, whole, exact, given)


def _group(label: str) -> Any:
    value = json.loads(label)
    return tuple(value) if isinstance(value, list) else value


def run_study(
    title: str,
    experiments: Sequence[Experiment],
    *,
    level: float = 0.95,
    rng: Any = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Study:
    """Run experiments that share their methods' labels, and collect the results."""
    check_level(level)
    totals = run(Plan(title, experiments, level, seed_of(rng)), executor, checkpoint, progress)
    groups: dict[tuple[int, str], dict[str, Tally]] = defaultdict(dict)
    for (position, method, group), tally in totals.items():
        groups[position, method][group] = tally
    points = [
        Point(e.setting, {m: _coverage(m, groups[position, m], e.exact) for m in e.methods})
        for position, e in enumerate(experiments)
    ]
    return Study(title, level, points)
