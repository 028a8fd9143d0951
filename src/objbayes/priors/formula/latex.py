"""Formulas in LaTeX."""

import re
from typing import Any

import sympy


def latex(formula: Any) -> str:
    """Typeset a SymPy expression whose symbols are named after parameters."""
    names = {symbol: _symbol(symbol.name) for symbol in formula.free_symbols}
    text: str = sympy.latex(formula, symbol_names=names, mul_symbol=r"\,")
    return text.replace(r"\operatorname{polygamma}{\left(1,", r"\psi_1{\left(")


def _symbol(name: str) -> str:
    """Set a parameter's name as a letter with an index if it is one, and otherwise upright."""
    if match := re.fullmatch(r"([A-Za-z]+)(?:_?(\d+)|\[(\d+)\])?", name):
        letter, index = sympy.latex(sympy.Symbol(match[1])), match[2] or match[3]
        if re.fullmatch(r"\w|\\[A-Za-z]+", letter):
            return f"{letter}_{{{index}}}" if index else str(letter)
    return rf"\mathrm{{{upright(name)}}}"


def upright(name: str) -> str:
    """Return a name as it may stand in \\mathrm, with anything that TeX would obey blanked."""
    return re.sub(r"[^A-Za-z0-9.,:=()+-]+", r"\\ ", name).removesuffix("\\ ")
