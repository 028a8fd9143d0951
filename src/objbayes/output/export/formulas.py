"""Turns a SymPy formula into an expression, so that one printer serves every prior."""

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any

from objbayes.numerics.symbolic import Expr, constant, functions, special
from objbayes.output.export.pieces import NotWritable

_FUNCTIONS = {
    **{name: getattr(functions, name) for name in ("exp", "log", "sin", "cos", "tan", "tanh")},
    "Abs": functions.absolute,
    "Pow": functions.power,
    "loggamma": special.lgamma,
    "Add": lambda *terms: reduce(operator.add, terms),
    "Mul": lambda *factors: reduce(operator.mul, factors),
    "polygamma": lambda order, x: special.polygamma(int(order.value))(x),
    "besseli": lambda n, x: (special.i0e, special.i1e)[int(n.value)](x) * functions.exp(x),
}


def from_formula(formula: Any, symbols: Mapping[str, Expr]) -> Expr:
    """Return the expression of `formula`, given the expression of each of its symbols."""
    if formula.is_Symbol:
        return symbols[formula.name]
    if formula.is_number:
        return constant(formula)
    if (name := type(formula).__name__) not in _FUNCTIONS:
        raise NotWritable(f"its formula has the function {name}")
    args = formula.as_ordered_terms() if formula.is_Add else formula.args
    result: Expr = _FUNCTIONS[name](*(from_formula(a, symbols) for a in args))
    return result
