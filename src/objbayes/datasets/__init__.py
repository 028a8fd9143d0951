"""Small published data sets. Each is NAME.csv, with its description and citation in NAME.txt."""

import csv
from importlib.resources import files
from typing import Any

from objbayes.errors import DataError, unknown_name


def names() -> list[str]:
    """List the data sets."""
    return sorted(f.name[:-4] for f in files(__name__).iterdir() if f.name.endswith(".csv"))


def _read(name: str, suffix: str) -> str:
    if name not in names():
        raise DataError(unknown_name("data set", name, names()))
    return files(__name__).joinpath(name + suffix).read_text(encoding="utf-8")


def text(name: str) -> str:
    """Return a data set as CSV."""
    return _read(name, ".csv")


def describe(name: str) -> str:
    """Return what a data set holds, and its citation."""
    return " ".join(_read(name, ".txt").split())


def load(name: str) -> dict[str, Any]:
    """Return a data set's columns as NumPy arrays, of floats where they hold numbers."""
    import numpy as np

    columns = {}
    for header, *cells in zip(*csv.reader(text(name).splitlines()), strict=True):
        try:
            columns[header] = np.array([cell or "nan" for cell in cells], dtype=float)
        except ValueError:
            columns[header] = np.array(cells)
    return columns
