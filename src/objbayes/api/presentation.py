"""How results leave the library: tables, files, plots and reports. Result classes inherit these.

The modules that do the work are imported when they are first used.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from objbayes.api import sharing
from objbayes.api.storage import Kept, Stored
from objbayes.output.frames import data_frame
from objbayes.output.writing import PathLike, Records, csv_text, json_text, write_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Tabular(Kept):
    """A result with `to_dict`. These methods pass their further arguments on to it."""

    def _records(self: Any, *args: Any, **options: Any) -> Records:
        plain = self.to_dict(*args, **options)
        shared = {key: plain[key] for key in ("level", "kind") if key in plain}
        return [
            _flat({"quantity": name, **entry, **shared})
            for name, entry in plain["quantities"].items()
        ]

    def to_frame(self, *args: Any, backend: str = "pandas", **options: Any) -> Any:
        """Return the summary as a data frame of "pandas", "polars" or "pyarrow"."""
        return data_frame(self._records(*args, **options), backend)

    def to_json(self: Any, path: PathLike | None = None, **options: Any) -> str:
        """Return the summary as strict JSON, and write it to `path` if there is one."""
        return _deliver(json_text(self.to_dict(**options)), path)

    def to_csv(self, path: PathLike | None = None, **options: Any) -> str:
        """Return the summary as CSV, and write it to `path` if there is one."""
        return _deliver(csv_text(self._records(**options)), path)


def _deliver(text: str, path: PathLike | None) -> str:
    if path is not None:
        write_whole(path, text)
    return text


def _flat(entry: dict[str, Any]) -> dict[str, Any]:
    """Spread an interval over two columns, join notes, and leave out what is nested."""
    record: dict[str, Any] = {}
    for key, value in entry.items():
        if key == "interval":
            record["low"], record["high"] = value
        elif key == "notes":
            record[key] = " ".join(value)
        elif not isinstance(value, dict | list | tuple):
            record[key] = value
    return record


class MarginalOutput(Tabular, Stored):
    """For the posterior of one quantity."""

    def _records(self: Any, level: float = 0.95, *args: Any, **options: Any) -> Records:
        return [
            _flat({"quantity": self.name, **self.to_dict(level, *args, **options), "level": level})
        ]

    def plot(
        self: Any, level: float = 0.95, *, kind: str = "equal-tailed", ax: Axes | None = None
    ) -> Axes:
        """Draw the posterior with its interval shaded, and the prior's shape where it has one."""
        return sharing.pictures.posterior(self, level, kind, ax)


class FitOutput(Tabular, Stored):
    """For a model fitted to data."""

    def plot(self, kind: str = "posterior", *, ax: Any = None, **options: Any) -> Any:
        """Draw a picture on `ax` or on new axes, and return the axes.

        `kind` is "posterior" (of=, level=), "priors" (of=, priors=), "joint" (of=, levels=),
        "probability" (level=), "return_level" (level=), "coverage" (of=) or "significance" (of=).
        """
        return sharing.pictures.draw(self, kind, ax, options)

    def report(
        self,
        path: PathLike,
        of: Sequence[Any] | str | None = None,
        *,
        level: float = 0.95,
        kind: str = "equal-tailed",
        title: str | None = None,
        replicates: int | None = None,
        rng: Any = 0,
    ) -> Path:
        """Write one self-contained HTML page on the quantities `of`, by default the parameters.

        Coverage is measured on `replicates` simulated data sets: by default as many as take a few
        seconds, and 0 leaves it out.
        """
        page = sharing.reports.page(self, of, level, kind, title, replicates, rng)
        return write_whole(path, page)

    def to_arviz(self, draws: int = 4000, *, rng: Any = 0) -> Any:
        """Return equally weighted draws from the joint posterior, as ArviZ's `DataTree`."""
        return sharing.inference_data.tree(self, draws, rng)


class HierarchyOutput(FitOutput):
    """For a hierarchical fit."""

    def plot(self, kind: str = "forest", *, ax: Any = None, **options: Any) -> Any:
        """Draw a picture on `ax` or on new axes, and return the axes.

        `kind` is "forest" (level=, outcome=), "shrinkage" (outcome=), "posterior" (of=, level=)
        or "priors" (of=, priors=).
        """
        return sharing.pictures.draw(self, kind, ax, options)


class MultinomialOutput(Tabular, Stored):
    """For the probabilities of many cells."""

    def plot(
        self, of: Sequence[str] | None = None, level: float = 0.95, *, ax: Axes | None = None
    ) -> Axes:
        """Draw the median and interval of the quantities `of`, by default the cells."""
        records = [r for r in self._records(of, level) if of or r["quantity"] != "a"]
        return sharing.pictures.summary(records, level, ax)


class JointOutput(Stored):
    """For a joint posterior."""

    def plot(
        self,
        of: Sequence[str] | None = None,
        levels: Sequence[float] = (0.5, 0.8, 0.95),
        *,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the highest-density regions of two parameters, by default the first two."""
        return sharing.pictures.joint(self, of, levels, ax)


class StudyOutput(Tabular):
    """For a coverage study."""

    def _records(self: Any) -> Records:
        return [
            _flat({**point["setting"], "method": method, **figures})
            for point in self.to_dict()["points"]
            for method, figures in point["methods"].items()
        ]

    def plot(self: Any, x: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw each method's coverage against the setting `x`, by default the one that varies.

        A study of one point has its coverage drawn against the nominal level.
        """
        return sharing.pictures.coverage(self, x, ax)


class SignificanceOutput(Stored):
    """For a significance function."""

    def plot(self, level: float = 0.95, *, ax: Axes | None = None) -> Axes:
        """Draw the p-value against the hypothesised value, and mark the interval."""
        return sharing.pictures.significance([self], level, ax)


class PriorOutput(Stored):
    """For a prior."""

    def export(self: Any, target: str, path: PathLike | None = None) -> str:
        """Return self-contained source for "stan", "pymc" or "numpyro", and write it to `path`."""
        return _deliver(sharing.exports.source(self, target), path)

    def numpyro(self: Any) -> dict[str, Any]:
        """Inside a NumPyro model, declare the parameters under this prior, and return them."""
        return sharing.exports.in_numpyro(self)
