"""Tracing of users' functions, with their arguments matched by name."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from objbayes.errors import ModelError, ObjbayesError, unknown_name
from objbayes.numerics.arrays import Array
from objbayes.numerics.symbolic import Expr


def trace_named(
    function: Callable[..., Any],
    role: str,
    named: Mapping[str, Any],
    *leading: Any,
    known: Mapping[str, float] | None = None,
) -> Array:
    """Trace `function(*leading, **named, **known)`, passing only the names that it asks for."""
    import jax

    from objbayes.numerics.symbolic.tracing import trace

    wanted = _arguments(function, role, len(leading), [*named, *(known or {})])

    def call(*args: Any) -> Any:
        given = {**dict(zip(named, args[len(leading) :], strict=True)), **(known or {})}
        return function(*args[: len(leading)], **{key: given[name] for key, name in wanted.items()})

    try:
        return trace(call, *leading, *named.values())
    except jax.errors.TracerBoolConversionError as error:
        raise ModelError(
            f"The {role} branches on a value with `if`, `and`, `or`, `min` or `max`, which cannot "
            "be differentiated. Use jnp.where(condition, a, b), `&` and `|` instead."
        ) from error
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
        raise ModelError(
            f"The {role} calls NumPy, SciPy or `math` on its arguments, which cannot be "
            "differentiated. Write it with jax.numpy and jax.scipy: jnp.log in place of np.log."
        ) from error
    except ObjbayesError:
        raise
    except Exception as error:
        raise ModelError(
            f"The {role} raised {type(error).__name__}: {error!s:.200}. "
            "It must take scalars (or the declared vectors) and use jax.numpy."
        ) from error


def trace_scalar(
    function: Callable[..., Any],
    role: str,
    named: Mapping[str, Any],
    *leading: Any,
    known: Mapping[str, float] | None = None,
) -> Expr:
    """Trace a function that returns one number."""
    result = trace_named(function, role, named, *leading, known=known)
    if result.size != 1:
        raise ModelError(
            f"The {role} returns an array of shape {result.shape}, where one number is needed. "
            "Sum over the items of a vector."
        )
    expression: Expr = result.item()
    return expression


def _arguments(function: Any, role: str, skip: int, names: list[str]) -> dict[str, str]:
    """Map the function's own argument names to ours."""
    try:
        arguments = list(inspect.signature(function).parameters.values())[skip:]
    except (TypeError, ValueError) as error:
        raise ModelError(f"The {role} is {function!r}; give a Python function.") from error
    if any(a.kind is a.VAR_KEYWORD for a in arguments):
        return {name: name for name in names}
    required = [
        a.name for a in arguments if a.default is a.empty and a.kind is not a.VAR_POSITIONAL
    ]
    if len(required) == len(names) and not set(required) & set(names):
        return dict(zip(required, names, strict=True))
    for name in required:
        if name not in names:
            raise ModelError(
                f"In the arguments of the {role}: {unknown_name('parameter', name, names)}"
            )
    return {a.name: a.name for a in arguments if a.name in names}
