"""Prints an expression as assignments in Stan, or in Python with jax.numpy or PyTensor."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from objbayes.numerics.symbolic import Expr
from objbayes.numerics.symbolic.expression import ordered
from objbayes.output.export.pieces import NotWritable, Pieces, pieces_of

TARGETS = ("stan", "pymc", "numpyro")
_SUM, _PRODUCT, _ATOM = range(3)
_INFIX = {"add": ("+", _SUM), "sub": ("-", _SUM), "mul": ("*", _PRODUCT), "div": ("/", _PRODUCT)}
_LONGEST = 70  # characters of a part that is not given a name
_MOST_NODES = 20_000

# How each target calls an operation. A bare name is a function of all its arguments.
_CALLS: dict[str, tuple[str | None, ...]] = {
    **{
        name: (name, f"pt.{name}", f"jnp.{name}")
        for name in "exp expm1 log log1p sqrt square abs floor sin cos tan sinh cosh tanh".split()  # noqa: SIM905
    },
    **{
        name: (name, f"pt.arc{name[1:]}", f"jnp.arc{name[1:]}")
        for name in ("asin", "acos", "atan", "asinh", "atanh")
    },
    "power": ("pow", "pt.power", "jnp.power"),
    "maximum": ("fmax", "pt.maximum", "jnp.maximum"),
    "minimum": ("fmin", "pt.minimum", "jnp.minimum"),
    "nearest": ("round", "pt.round", "jnp.round"),
    "sigmoid": ("inv_logit", "pt.sigmoid", "special.expit"),
    "softplus": ("log1p_exp", "pt.softplus", "jnp.logaddexp({0}, 0.0)"),
    "logaddexp": ("log_sum_exp", "pt.logaddexp", "jnp.logaddexp"),
    "where": ("({0} != 0 ? {1} : {2})", "pt.switch", "jnp.where"),
    "less": ("({0} < {1} ? 1.0 : 0.0)", "(1.0 * pt.lt({0}, {1}))", "(1.0 * ({0} < {1}))"),
    "less_equal": ("({0} <= {1} ? 1.0 : 0.0)", "(1.0 * pt.le({0}, {1}))", "(1.0 * ({0} <= {1}))"),
    "equal": ("({0} == {1} ? 1.0 : 0.0)", "(1.0 * pt.eq({0}, {1}))", "(1.0 * ({0} == {1}))"),
    "sign": ("({0} > 0 ? 1.0 : ({0} < 0 ? -1.0 : 0.0))", "pt.sign", "jnp.sign"),
    "lgamma": ("lgamma", "pt.gammaln", "special.gammaln"),
    "betaln": (
        "lbeta",
        "pt.special.betaln",
        "(special.gammaln({0}) + special.gammaln({1}) - special.gammaln({0} + {1}))",
    ),
    "polygamma0": ("digamma", "pt.digamma", "special.digamma"),
    "polygamma1": ("trigamma", "pt.polygamma(1, {0})", "special.polygamma(1, {0})"),
    "polygamma2": (None, "pt.polygamma(2, {0})", "special.polygamma(2, {0})"),
    "erf": ("erf", "pt.erf", "special.erf"),
    "ndtr": ("Phi", "(0.5 * pt.erfc(-0.7071067811865476 * ({0})))", "special.ndtr"),
    "ndtri": ("inv_Phi", "(-1.4142135623730951 * pt.erfcinv(2.0 * ({0})))", "special.ndtri"),
    "log_ndtr": ("std_normal_lcdf({0} |)", "pm.logcdf(pm.Normal.dist(), {0})", "special.log_ndtr"),
    **{
        f"i{n}e": (
            f"exp(log_modified_bessel_first_kind({n}, {{0}}) - ({{0}}))",
            f"pt.ive({n}, {{0}})",
            f"special.i{n}e",
        )
        for n in (0, 1)
    },
}
_INFINITY = ("positive_infinity()", "float('inf')", "jnp.inf")
UNDEFINED = ("not_a_number()", "float('nan')", "jnp.nan")
USED_NAMES = frozenset(re.findall(r"\w+", " ".join(c[0] or "" for c in _CALLS.values())))


@dataclass(frozen=True)
class Code:
    """`result` in terms of named `steps`. `tables[i]` is called as factor1, factor2, ..."""

    steps: dict[str, str]
    result: str
    tables: list[Pieces]


def _as_minimum(node: Expr) -> tuple[Expr, ...] | None:
    """Return a and b if the node is -maximum(-a, -b), which is how a minimum is held."""
    if node.op and node.op.name == "neg" and (op := node.args[0].op) and op.name == "maximum":
        return tuple(-a for a in node.args[0].args)
    return None


class _Printer:
    def __init__(self, expression: Expr, names: Mapping[Expr, str], target: str) -> None:
        self.target, self.column = target, TARGETS.index(target)
        nodes = ordered([expression])
        if len(nodes) > _MOST_NODES:
            raise NotWritable(f"its expression has more than {_MOST_NODES:,} steps")
        self.uses = Counter(a for node in nodes for a in node.args)
        self.text = {node: (name, _ATOM) for node, name in names.items()}
        self.steps: dict[str, str] = {}
        self.tables: list[Pieces] = []
        skipped = {node.args[0] for node in nodes if _as_minimum(node)}
        for node in nodes:  # in order, so that recursion stays shallow
            if node not in skipped and not (node.op and node.op.name == "neg"):
                self.write(node)

    def write(self, node: Expr, least: int = _SUM) -> str:
        if node not in self.text:
            text, rank = self._spell(node)
            if (
                node.op
                and self.uses[node]
                and len(text) > (12 if self.uses[node] > 1 else _LONGEST)
            ):
                self.steps[name := f"t{len(self.steps) + 1}"] = text
                text, rank = name, _ATOM
            self.text[node] = text, rank
        text, rank = self.text[node]
        return text if rank >= least else f"({text})"

    def _spell(self, node: Expr) -> tuple[str, int]:
        if node.op is None:
            assert node.value is not None
            if math.isnan(node.value):
                return UNDEFINED[self.column], _ATOM
            size = _INFINITY[self.column] if math.isinf(node.value) else repr(abs(node.value))
            return (f"-{size}", _PRODUCT) if node.value < 0 else (size, _ATOM)
        name, args = node.op.name, node.args
        if smaller := _as_minimum(node):
            name, args = "minimum", smaller
        if name in _INFIX:
            sign, rank = _INFIX[name]
            left, right = self.write(args[0], rank), self.write(args[1], rank + 1)
            if rank == _SUM and right.startswith("-"):
                sign, right = "+-"[sign == "+"], right[1:]
            return f"{left} {sign} {right}", rank
        if name == "neg":
            return f"-{self.write(args[0], _ATOM)}", _PRODUCT
        if name == "seamless":
            return self.write(args[0], _ATOM), _ATOM
        if name not in _CALLS:
            self.tables.append(pieces_of(node))
            return f"factor{len(self.tables)}({self.write(args[0])})", _ATOM
        if (call := _CALLS[name][self.column]) is None:
            raise NotWritable(f"{self.target} lacks the function {name}")
        parts = [self.write(a) for a in args]
        return call.format(*parts) if "{" in call else f"{call}({', '.join(parts)})", _ATOM


def print_code(expression: Expr, names: Mapping[Expr, str], target: str) -> Code:
    """Return the code that computes `expression`, whose variables are called `names`."""
    printer = _Printer(expression, names, target)
    return Code(printer.steps, printer.write(expression), printer.tables)
