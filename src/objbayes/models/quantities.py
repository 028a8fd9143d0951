"""Quantities of interest, from a function or from text that is parsed and never executed."""

import ast
import keyword
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from objbayes.errors import ModelError, unknown_name
from objbayes.models import functionals
from objbayes.models.coefficients import CoefficientSpace, unit_combination
from objbayes.models.functions import trace_scalar
from objbayes.models.model import Model
from objbayes.models.scales import Scale, V, straighten
from objbayes.models.space import Space
from objbayes.numerics.symbolic import Expr, affine_slopes, constant, substitute
from objbayes.numerics.symbolic import expression as e
from objbayes.numerics.symbolic import functions as f

LONGEST_TEXT = 1000
DEEPEST_TEXT = 60

_OPERATORS: dict[type, Callable[..., Expr]] = {
    ast.Add: e.add,
    ast.Sub: e.sub,
    ast.Mult: e.mul,
    ast.Div: e.div,
    ast.Pow: f.power,
    ast.USub: e.neg,
    ast.UAdd: lambda x: x,
}
_FUNCTIONS: dict[str, Callable[[Expr], Expr]] = {
    "exp": f.exp,
    "log": f.log,
    "log10": lambda x: f.log(x) / math.log(10),
    "sqrt": f.sqrt,
    "abs": f.absolute,
    "logit": f.logit,
    "expit": f.sigmoid,
    "sin": f.sin,
    "cos": f.cos,
}


def _return_level(law: Any, period: float) -> Expr:
    if not period > 1:
        raise ModelError(f"return_level({period:g}) needs a period greater than 1.")
    return functionals.quantile(law, 1 - 1 / period)


_SUMMARIES: dict[str, Callable[..., Expr]] = {
    "mean": functionals.mean,
    "sd": functionals.sd,
    "median": lambda law: functionals.quantile(law, 0.5),
}
_SUMMARIES_AT: dict[str, Callable[..., Expr]] = {
    "quantile": functionals.quantile,
    "cdf": lambda law, x: functionals.tail(law, x, upper=False),
    "sf": lambda law, x: functionals.tail(law, x, upper=True),
    "return_level": _return_level,
}
SUMMARY_NAMES = tuple(_SUMMARIES)


@dataclass(frozen=True, eq=False)
class Quantity:
    """A function of the parameters: `value` = scale(`v`), both expressions of u."""

    name: str
    value: Expr
    v: Expr
    scale: Scale

    @classmethod
    def of(cls, name: str, value: Expr, space: Space) -> "Quantity":
        """Make a quantity from its expression."""
        if not value.depends_on(*space.u):
            shown = "undefined" if value.value != value.value else value
            raise ModelError(
                f"The quantity {name} is {shown}, whatever the parameters are. Choose one that "
                f"depends on {', '.join(space.parameters)}."
            )
        v, scale = straighten(value, space.u)
        if isinstance(space, CoefficientSpace):  # a contrast is kept on the scale of u
            slopes = affine_slopes(v, space.u)
            if slopes and not 0.1 < np.abs(np.array(slopes)).max() < 10:
                shift = substitute(v, dict.fromkeys(space.u, 0.0))
                line = shift + unit_combination(np.array(slopes), space.u)
                v, scale = straighten(substitute(scale.forward, {V: line}), space.u)
        return cls(name, value, v, scale)


@dataclass(frozen=True)
class Scope:
    """What the names in a quantity mean.

    `given` holds the model's unconstrained parameters and covariates as expressions of the
    coordinates of `space`; it is None where summaries such as the mean differ between rows.
    `extra` holds further names, and `parts` makes the scope of each group, as in "mean[a]".
    """

    space: Space
    model: Model
    given: Sequence[Expr] | None
    extra: Mapping[str, Any] = field(default_factory=dict)
    parts: Mapping[str, Callable[[], "Scope"]] = field(default_factory=dict)

    def quantity(self, request: str | Callable[..., Any]) -> Quantity:
        """Return the quantity that a text or a function of the parameters describes."""
        if callable(request):
            name = getattr(request, "__name__", "<lambda>").replace("<lambda>", "quantity")
            named = {**self.space.values, **self.extra}
            value = trace_scalar(request, "quantity", named, known=self.model.fixed)
            return Quantity.of(name, value, self.space)
        if not isinstance(request, str):
            raise ModelError(
                f"A quantity is a text or a function of the parameters, not {request!r}."
            )
        return Quantity.of(request, self.parse(request), self.space)

    def parse(self, text: str) -> Expr:
        """Return the expression that `text` describes."""
        if isinstance(whole := self._names().get(text.strip()), Expr):
            return whole
        if len(text) > LONGEST_TEXT:
            raise ModelError(
                f"The quantity has {len(text)} characters; the limit is {LONGEST_TEXT}."
            )
        plain, held = self._set_aside(text)
        try:
            tree = ast.parse(plain.strip().replace("^", "**"), mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ModelError(
                f"The quantity {text!r} cannot be read. Write arithmetic on the names "
                f"{', '.join(self.space.parameters)}, or a summary such as quantile(0.1)."
            ) from error
        return replace(self, extra={**self.extra, **held})._read(tree.body, 0)

    def _set_aside(self, text: str) -> tuple[str, dict[str, Expr]]:
        """Put plain words for names such as "x:z" and "g[T.b]", and positions for groups."""
        names, held = self._names(), dict[str, Expr]()

        def hold(match: re.Match[str]) -> str:
            held[key := f"_name{len(held)}_"] = self._name(match[0].strip("`"))
            return key

        odd = [n for n in names if n in text and (not n.isidentifier() or keyword.iskeyword(n))]
        patterns = [rf"(?<![\w.]){re.escape(n)}(?!\w)" for n in sorted(odd, key=len, reverse=True)]
        text = re.sub("|".join(["`[^`]*`", *patterns]), hold, text)
        if not self.parts:
            return text, held

        def position(match: re.Match[str]) -> str:
            if (group := match[1].strip("'\" ")) not in self.parts:
                raise ModelError(unknown_name("group", group, self.parts))
            return f"[{list(self.parts).index(group)}]"

        return re.sub(r"\[([^\]]*)\]", position, text), held

    def _names(self) -> dict[str, Any]:
        fixed = {name: constant(value) for name, value in self.model.fixed.items()}
        return {**fixed, **self.space.values, **self.space.scalars, **self.extra}

    def _read(self, node: ast.expr, depth: int) -> Expr:
        if depth > DEEPEST_TEXT:
            raise ModelError(
                f"The quantity is nested more than {DEEPEST_TEXT} deep. Use a function."
            )
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e308:
                return constant(number)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](
                    self._read(left, depth + 1), self._read(right, depth + 1)
                )
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._read(operand, depth + 1))
            case ast.Subscript(inner, ast.Constant(int() as i)) if self.parts:
                part = list(self.parts.values())[i]()
                return replace(part, extra={**self.extra, **part.extra})._read(inner, depth + 1)
            case ast.Name() | ast.Subscript(ast.Name(), ast.Constant() | ast.Name()):
                return self._name(ast.unparse(node))
            case ast.Call(ast.Name(name), [argument], []):
                return self._call(name, self._read(argument, depth + 1))
        raise ModelError(
            f"{ast.unparse(node)!r} is not allowed in a quantity. Use numbers, names, + - * / **, "
            f"and these functions of one argument: {', '.join([*_SUMMARIES_AT, *_FUNCTIONS])}."
        )

    def _name(self, name: str) -> Expr:
        names = self._names()
        if isinstance(value := names.get(name), Expr):
            return value
        if value is not None:
            first = next(iter(self.parts), "Intercept" if name == "coef" else 0)
            raise ModelError(f"{name} is a vector. Choose one item, such as {name}[{first}].")
        if name in self.model.parameters:
            raise self._varies(name)
        if name in _SUMMARIES:
            return self._summary(name, _SUMMARIES[name])
        if name == "pi":
            return constant(math.pi)
        shown = (n for n in names if not n.startswith(("_name", "coef[")) or n in self.space.values)
        choices = [*shown, *_SUMMARIES, "quantile(p)", "cdf(x)", "sf(x)", "return_level(T)"]
        raise ModelError(unknown_name("quantity", name, choices))

    def _call(self, name: str, argument: Expr) -> Expr:
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](argument)
        if name not in _SUMMARIES_AT:
            raise ModelError(unknown_name("function", name, [*_SUMMARIES_AT, *_FUNCTIONS]))
        if argument.value is None:
            raise ModelError(f"The argument of {name} must be a number, not a parameter.")
        return self._summary(name, _SUMMARIES_AT[name], argument.value)

    def _summary(self, name: str, make: Callable[..., Expr], *at: float) -> Expr:
        if self.given is None:
            raise self._varies(name + "".join(f"({x:g})" for x in at))
        law = self.model.law
        value = self.model.memo.get((name, *at), lambda: make(law, *at))
        return substitute(value, dict(zip([*law.form.u, *law.form.c], self.given, strict=True)))

    def _varies(self, name: str) -> ModelError:
        if self.parts:
            first, *_, last = *self.parts, *list(self.parts)[-1:]
            return ModelError(
                f"Each group has its own {name}. Name one, as in {name}[{first}], or compare two, "
                f"as in {name}[{first}] - {name}[{last}]."
            )
        return ModelError(
            f"{name} depends on the covariates. Choose their values with .at(), or with --at."
        )
