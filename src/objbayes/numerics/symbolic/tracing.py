"""The one door into JAX: turns a function written in jax.numpy into expressions.

JAX is entered in float64 locally, and its settings are never changed. A function that uses a
primitive with no translation (a loop, say) is compiled by XLA as a whole instead.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from objbayes.numerics.arrays import Array, stack
from objbayes.numerics.symbolic.expression import Expr, Operation, constant, ordered, substitute
from objbayes.numerics.symbolic.functions import maximum
from objbayes.numerics.symbolic.primitives import (
    LIBRARY_FUNCTIONS,
    PRIMITIVES,
    UntranslatableError,
    elementwise,
)
from objbayes.numerics.symbolic.special import betaln, lgamma

_LARGEST_ARRAY = 2_000
_INDEXING = {"gather": 1, "dynamic_slice": 1, "dynamic_update_slice": 2, "scatter": 3}
_XLA_BATCH = 2048


def trace(function: Callable[..., Any], *arguments: Any) -> Array:
    """Apply `function` to expressions, or nested lists of them, and return an object array."""
    inputs = [np.array(argument, dtype=object) for argument in arguments]

    def as_array(*args: Any) -> Any:
        return jnp.asarray(function(*args), dtype=float)

    with jax.enable_x64(True):
        shapes = [np.zeros(x.shape) for x in inputs]
        closed = jax.make_jaxpr(as_array)(*shapes)
        try:
            return elementwise(_with_exact_betaln, _translate(closed, inputs)[0])
        except UntranslatableError:
            return _compiled(as_array, inputs, closed.out_avals[0].shape)


def _with_exact_betaln(expression: Expr) -> Expr:
    """Replace the approximation that JAX 0.10 inlines for betaln, which jumps by 1e-6 at 8."""
    larger = [node for node in ordered([expression]) if node.op is lgamma]
    pairs = [node.args[0].args for node in larger if node.args[0].op is maximum]
    if not pairs:
        return expression
    from jax.scipy.special import betaln as inlined

    closed = jax.make_jaxpr(inlined)(0.0, 0.0)
    for pair in pairs:
        for a, b in (pair, pair[::-1]):
            approximation = _translate(closed, [np.array(x, dtype=object) for x in (a, b)])[0]
            expression = substitute(expression, {approximation.item(): betaln(a, b)})
    return expression


def _constants(value: Any) -> Array:
    numbers = np.asarray(value)
    if numbers.size > _LARGEST_ARRAY or numbers.dtype.kind not in "biuf":
        raise UntranslatableError
    return elementwise(constant, numbers.astype(object))


def _translate(closed: Any, inputs: Sequence[Array]) -> list[Array]:
    jaxpr = getattr(closed, "jaxpr", closed)
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    known.update(zip(jaxpr.constvars, map(_constants, getattr(closed, "consts", ())), strict=True))

    def read(atom: Any) -> Array:
        return _constants(atom.val) if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        results = _equation(equation, [read(atom) for atom in equation.invars])
        for target, result in zip(equation.outvars, results, strict=True):
            if target.aval.size > _LARGEST_ARRAY:
                raise UntranslatableError
            known[target] = np.broadcast_to(np.asarray(result, dtype=object), target.aval.shape)
    return [read(atom) for atom in jaxpr.outvars]


def _equation(equation: Any, args: list[Array]) -> Sequence[Any]:
    name, params = equation.primitive.name, equation.params
    if name in ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint"):
        inner = params.get("jaxpr") or params["call_jaxpr"]
        source = getattr(inner, "jaxpr", inner).debug_info.func_src_info.replace("\\", "/")
        rule = LIBRARY_FUNCTIONS.get(source.split(" ")[0].lstrip("_"))
        trusted = "/jax/_src/" in source or "/numerics/jax_special.py" in source
        if rule is not None and trusted and len(args) == rule[0]:
            return [elementwise(rule[1], *args)]
        return _translate(inner, args)
    if name in ("cond", "platform_index"):
        return _branch(params, args) if name == "cond" else [constant(0)]
    integral = name in ("div", "rem") and equation.outvars[0].aval.dtype.kind != "f"
    if name in PRIMITIVES and not integral:
        result = PRIMITIVES[name](*args, **params)
        return result if equation.primitive.multiple_results else [result]
    return _by_jax(equation, args)


def _branch(params: dict[str, Any], args: list[Array]) -> Sequence[Array]:
    index, *operands = args
    if (fixed := index.item().value) is not None:
        return _translate(params["branches"][int(fixed)], operands)
    outcomes = [_translate(branch, operands) for branch in params["branches"]]
    return [PRIMITIVES["select_n"](index, *cases) for cases in zip(*outcomes, strict=True)]


def _by_jax(equation: Any, args: list[Array]) -> Sequence[Array]:
    """Let JAX run an equation on constants, or on the positions of the items that it moves."""
    name = equation.primitive.name
    moved = [0, 2] if name == "scatter" else range(_INDEXING.get(name, 0))
    items: list[Expr] = []
    numbers = []
    for i, (atom, arg) in enumerate(zip(equation.invars, args, strict=True)):
        if i in moved:
            values = len(items) + np.arange(arg.size)
            items.extend(arg.flat)
        elif all(item.value is not None for item in arg.flat):
            values = np.array([item.value for item in arg.flat])
        else:
            raise UntranslatableError
        numbers.append(values.reshape(arg.shape).astype(atom.aval.dtype))
    if moved and equation.invars[0].aval.dtype == bool:
        raise UntranslatableError
    out = equation.primitive.bind(*numbers, **equation.params)
    if moved:
        if not np.isfinite(out).all():
            raise UntranslatableError
        return [np.array(items, dtype=object)[np.asarray(out).astype(int)]]
    return [_constants(x) for x in (out if equation.primitive.multiple_results else [out])]


def _compiled(function: Callable[..., Any], inputs: list[Array], shape: tuple[int, ...]) -> Array:
    """Wrap each output of `function` as one operation that XLA evaluates."""
    flat = [item for x in inputs for item in x.flat]
    ends = np.cumsum([x.size for x in inputs])[:-1]

    def component(index: int) -> Expr:
        def scalar(vector: Any) -> Any:
            parts = zip(jnp.split(vector, ends), inputs, strict=True)
            return function(*(part.reshape(x.shape) for part, x in parts)).ravel()[index]

        return _xla_operation(scalar, len(flat))(*flat)

    return np.array([component(i) for i in range(int(np.prod(shape)))], dtype=object).reshape(shape)


def _xla_operation(scalar: Callable[[Any], Any], count: int) -> Operation:
    kernel = jax.jit(jax.vmap(scalar, 1))

    def evaluate(*args: Any) -> Array:
        points = stack(args)
        size = points[0].size
        padded = np.pad(points.reshape(count, size), [(0, 0), (0, -size % _XLA_BATCH)], "edge")
        with jax.enable_x64(True):
            parts = [kernel(padded[:, i : i + _XLA_BATCH]) for i in range(0, size, _XLA_BATCH)]
            return np.concatenate([np.empty(0), *parts])[:size].reshape(points.shape[1:])

    @cache
    def partial(i: int) -> Operation:
        return _xla_operation(lambda x: jax.jvp(scalar, (x,), (jnp.eye(count)[i],))[1], count)

    slopes = [lambda r, *args, i=i: partial(i)(*args) for i in range(count)]
    return Operation("compiled", evaluate, slopes, smooth=False)
