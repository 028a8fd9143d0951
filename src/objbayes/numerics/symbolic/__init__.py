"""Scalar expressions, traced from JAX functions and evaluated by NumPy.

A function is traced once. Its expression is simplified so that it stays finite far into the
tails, can be differentiated to any order, and runs on arrays of any shape with no compilation.
"""

from objbayes.numerics.symbolic.expression import (
    Expr,
    Operation,
    affine_slopes,
    constant,
    derivative,
    substitute,
    variable,
    variables,
)
from objbayes.numerics.symbolic.program import Program

__all__ = [
    "Expr",
    "Operation",
    "Program",
    "affine_slopes",
    "constant",
    "derivative",
    "substitute",
    "variable",
    "variables",
]
