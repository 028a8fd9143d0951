"""Formulas, read by formulaic after a check that they hold nothing but columns and transforms."""

import ast
import keyword
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from objbayes.errors import DataError, ModelError, unknown_name
from objbayes.models.frames import categories, label
from objbayes.models.observations import name_rows
from objbayes.numerics.arrays import Array, quietly

MOST_COEFFICIENTS = 200
MOST_CELLS = 50_000_000  # rows times coefficients
_LONGEST = 10_000
_ELEMENTWISE = (
    *("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sin", "cos", "tanh"),
    *("square", "power", "maximum", "minimum", "floor", "where"),
)
_CONTRASTS = ("treatment", "sum", "helmert", "diff", "poly", "SAS")
_FUNCTIONS = (
    *("C", "I", "center", "scale", "standardize", "poly", "bs", "cr", "cc", "cs"),
    *_ELEMENTWISE,
)
_CALLS = {
    *_FUNCTIONS,
    *("Treatment", "Sum", "Helmert", "Diff", "Poly", "pi", "np.pi"),
    *(f"np.{name}" for name in _ELEMENTWISE),
    *(f"contr.{name}" for name in _CONTRASTS),
}
_CONTEXT = {"pi": np.pi, **{name: getattr(np, name) for name in _ELEMENTWISE}}
_SYNTAX = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant, ast.List, ast.Tuple, ast.keyword),
    *(ast.operator, ast.unaryop, ast.cmpop, ast.expr_context),
)


@dataclass(frozen=True)
class Side:
    """One side of a formula. formulaic sees each of `columns` only under its key, a plain name."""

    terms: Any
    columns: dict[str, str]

    @property
    def only_column(self) -> str | None:
        """The column, if this side is just that."""
        keys = [factor.expr for term in self.terms for factor in term.factors]
        return self.columns.get(keys[0]) if len(keys) == 1 else None


@lru_cache(maxsize=64)
def parse(text: str, columns: tuple[str, ...], spare: tuple[str, ...]) -> tuple[Side | None, Side]:
    """Return the two sides of a formula. A dot stands for the columns `spare`."""
    from formulaic import Formula

    if len(text) > _LONGEST:
        raise ModelError(f"The formula has {len(text)} characters; the limit is {_LONGEST}.")
    keys = {
        name: name if name.isidentifier() and not keyword.iskeyword(name) else f"_column{i}_"
        for i, name in enumerate(columns)
    }

    def rename(match: re.Match[str]) -> str:
        if match[1] is not None and match[1] not in keys:
            raise DataError(unknown_name("column", match[1], columns))
        word = match[0] if match[1] is None else match[1]
        return keys.get(word, word)

    plain = re.sub(r"""`([^`]*)`|"[^"]*"|'[^']*'|(?<![\w.])[^\W\d][\w.]*""", rename, text)
    try:
        available = {"__formulaic_variables_available__": [keys[name] for name in spare]}
        formula = Formula(plain, _context=available)
        sides = [getattr(formula, "lhs", None), getattr(formula, "rhs", formula)]
        factors = [[f for term in side or () for f in term.factors] for side in sides]
    except Exception as error:
        reason = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n")[0]
        reason = "parts split by | are not supported" if "|" in text else reason.rstrip(".")
        raise ModelError(
            f"The formula {text!r} cannot be read: {reason:.150}. Write it as in 'y ~ x + group', "
            "with backticks around a name that is not a plain word."
        ) from None
    names = {key: name for name, key in keys.items()}
    used = [{key: names[key] for f in side for key in _check(f, names)} for side in factors]
    return Side(sides[0], used[0]) if used[0] else None, Side(sides[1], used[1])


def _check(factor: Any, names: Mapping[str, str]) -> list[str]:
    """Return the columns of a factor, refusing all but arithmetic and the listed transforms."""
    found: list[str] = []

    def visit(node: ast.AST) -> None:
        children, before = list(ast.iter_child_nodes(node)), len(found)
        text = ast.unparse(node)
        if isinstance(node, ast.Name) and text in names:
            found.append(text)
        elif isinstance(node, ast.Name) and text not in _CALLS:
            raise DataError(unknown_name("column", text, names.values()))
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in _CALLS:
            children = children[1:]
        elif isinstance(node, ast.Name | ast.Attribute) and text in _CALLS:
            return
        elif not isinstance(node, _SYNTAX):
            raise ModelError(
                f"{text!r:.80} is not allowed in a formula. Use columns, arithmetic inside I(), "
                f"and these functions: {', '.join(_FUNCTIONS)}. Compute anything else as a column."
            )
        for child in children:
            visit(child)
        # Python's integers and sequences have no size limit.
        if isinstance(node, ast.BinOp) and len(found) == before:
            inner = list(ast.walk(node))
            powers = sum(isinstance(n, ast.Pow | ast.LShift) for n in inner)
            values = [getattr(n, "value", n) for n in inner]
            if any(isinstance(v, str | ast.List | ast.Tuple) for v in values) or (
                powers and (powers > 1 or any(isinstance(v, int) and v > 300 for v in values))
            ):
                raise ModelError(f"Write {text!r:.80} in the formula as a plain number.")

    if factor.eval_method.value == "lookup" and factor.expr not in names:
        raise DataError(unknown_name("column", factor.expr, names.values()))
    try:
        visit(ast.parse(factor.expr.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ModelError(f"The term {factor.expr!r:.80} of the formula cannot be read.") from None
    return found


class Encoder:
    """Turns columns into a matrix, and new rows likewise, with the same levels and centring."""

    def __init__(
        self, side: Side, cells: Mapping[str, Array], declared: Mapping[str, Any], rows: Array
    ) -> None:
        self.columns, self._terms = side.columns, side.terms
        self.levels: dict[str, list[str]] = {}
        for name, column in cells.items():
            if column.dtype.kind != "f" or declared.get(name) is not None:
                self.levels[name] = categories(column, declared.get(name))[0]
                _check_levels(name, column, self.levels[name], declared.get(name), rows)
        factors = [[factor.expr for factor in term.factors] for term in side.terms]
        counts = {name: len(levels) for name, levels in self.levels.items()}
        self._whole: set[str] = set()  # numbers used as categories, named with no decimal point
        for name in filter(None, map(self._declared_category, chain(*factors))):
            _check_count(name, counts.setdefault(name, len(categories(cells[name])[0])))
            if cells[name].dtype.kind == "f" and not (cells[name] % 1).any():
                self._whole.add(name)
        # Each term has at least this many columns, which is checked before any is made.
        widths = {key: len(self.levels.get(name, ())) - 1 for key, name in self.columns.items()}
        widths |= {f: counts[x] - 1 for f in chain(*factors) if (x := self._declared_category(f))}
        _check_size(sum(prod(max(widths.get(f, 1), 1) for f in t) for t in factors), len(rows))
        # Products of numbers need neither pandas nor formulaic, which take milliseconds.
        plain = not counts and all(f == "1" or f in self.columns for f in chain(*factors))
        self._products = [[f for f in term if f != "1"] for term in factors] if plain else None
        self.names = [":".join(term) or "Intercept" for term in self._products or ()]
        self.state = ""  # of transforms such as center

    def _declared_category(self, factor: str) -> str | None:
        """Return the column that a factor such as C(x) makes categorical."""
        key = re.match(r"C\((\w+)", factor)
        return self.columns.get(key[1]) if key else None

    def learn(self, cells: Mapping[str, Array], rows: Array) -> Array:
        """Return the matrix of the data, which fix its columns' `names` and transforms."""
        matrix = self._encode(cells, len(rows))
        if self._products is None:
            self._terms = spec = matrix.model_spec
            self.names, self.state = spec.column_names, repr(spec.transform_state)
        self.names = [
            re.sub(r"_column\d+_", lambda key: self.columns.get(key[0], key[0]), name)
            for name in self.names
        ]
        _check_size(len(self.names), len(rows))
        return self._finite(matrix, rows)

    @quietly
    def _encode(self, cells: Mapping[str, Array], size: int) -> Any:
        if self._products is not None:
            terms = ([cells[self.columns[key]] for key in term] for term in self._products)
            return np.column_stack([prod(term, start=np.ones(size)) for term in terms])

        import pandas as pd

        frame = {}
        for key, name in self.columns.items():
            column = cells[name]
            if name in self.levels:
                levels = self.levels[name]
                column = pd.Categorical([label(cell) for cell in column], levels)
                if name in self._whole:
                    column = column.rename_categories([int(level) for level in levels])
            elif name in self._whole and not (column % 1).any():
                column = column.astype(int)
            frame[key] = column
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", ".*categories outside")
                return self._terms.get_model_matrix(
                    pd.DataFrame(frame, index=range(size)),
                    context=_CONTEXT,
                    output="numpy",
                    na_action="ignore",
                )
        except Exception as error:
            raise DataError(
                f"The formula cannot be applied to these values. {error!s:.300}"
            ) from None

    def _finite(self, matrix: Any, rows: Array | None) -> Array:
        values = np.array(matrix, dtype=float)
        for j in np.flatnonzero(~np.isfinite(values).all(0)):
            bad = ~np.isfinite(values[:, j])
            place = "at these values" if rows is None else f"in {name_rows(rows[bad])}"
            raise DataError(
                f"The term {self.names[j]} is {values[bad, j][0]} {place}. Correct the values, or "
                "choose a transform that is defined for them."
            )
        return values

    def row(self, values: Mapping[str, Any]) -> Array:
        """Return the matrix's row for one value of each column."""
        cells = {}
        for name in self.columns.values():
            value = values[name]
            if name not in self.levels:
                value = as_setting(name, value)
            elif label(value) not in self.levels[name]:
                raise DataError(unknown_name(f"level of {name}", value, self.levels[name]))
            cells[name] = np.array([value])
        return np.asarray(self._finite(self._encode(cells, 1), None)[0])


def as_setting(name: str, value: Any) -> float:
    """Return a covariate's value as one finite number."""
    try:
        if np.ndim(value) == 0 and np.isfinite(float(value)):
            return float(value)
    except (TypeError, ValueError):
        pass
    raise DataError(f"{name} = {value!r:.60} cannot be used. Give one finite number.")


def _check_levels(
    name: str, column: Array, levels: Sequence[str], declared: Any, rows: Array
) -> None:
    """Refuse a column of numbers with a stray text, which would silently become categories."""
    words = [text for text in levels if not re.fullmatch(r"\s*[-+]?[\d.]+([eE][-+]?\d+)?\s*", text)]
    if declared is None and words and len(levels) > max(3 * len(words), 4):
        stray = rows[[label(cell) in words for cell in column]]
        raise DataError(
            f"Column {name!r} holds numbers, but also {words[0]!r:.40} ({name_rows(stray)}). "
            "Correct it, or make the column categorical."
        )
    _check_count(name, len(levels))


def _check_size(coefficients: int, rows: int) -> None:
    if not 0 < coefficients <= MOST_COEFFICIENTS:
        raise ModelError(
            f"The formula has {coefficients:,} coefficients{' or more' if coefficients else ''}. "
            f"Use 1 to {MOST_COEFFICIENTS}."
        )
    check_cells(rows, coefficients)


def check_cells(rows: int, coefficients: int) -> None:
    """Refuse a design that is too large to hold."""
    if rows * coefficients > MOST_CELLS:
        raise DataError(
            f"The design has {rows:,} rows and {coefficients} coefficients; the limit of their "
            f"product is {MOST_CELLS:,}. Merge equal rows with weights=, or remove terms."
        )


def _check_count(name: str, levels: int) -> None:
    if levels > MOST_COEFFICIENTS:
        raise DataError(
            f"Column {name!r} has {levels:,} categories, and the limit is {MOST_COEFFICIENTS} "
            "coefficients. Convert it to numbers, or merge categories."
        )
