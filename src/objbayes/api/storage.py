"""Makes results picklable. Most are stored as the call that made them, which is made again.

Expressions, tables and compiled programs are never stored, so a file does not depend on them.
"""

import copy
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from objbayes.errors import ModelError

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Recipe(NamedTuple):
    """A call that can be made again."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Kept:
    """A result that is pickled by the names and values of its attributes."""

    def _recipe_to_store(self) -> Recipe:
        return Recipe(operator.getitem, ([self], 0), {})

    def __reduce__(self) -> tuple[Any, ...]:
        from objbayes.api.pickles import pack

        return restore, pack(self._recipe_to_store())


class Stored(Kept):
    """A result that is pickled as the call of the `recorded` function that returned it."""

    _recipe: Recipe | None = None

    def _recipe_to_store(self) -> Recipe:
        if self._recipe is None:
            raise ModelError(
                f"This {type(self).__name__} cannot be pickled by itself. Pickle the fit that it "
                "came from."
            )
        return self._recipe


def restore(*packed: Any) -> Any:
    """Return a pickled result. Stored files name this function, so it must not move."""
    from objbayes.api.pickles import unpack

    function, args, kwargs = unpack(*packed)
    return function(*args, **kwargs)


def recorded(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Make the results of a public function, method or property remember the call."""
    name = function.__name__

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        recipe = Recipe(call, _snapshot(args), _snapshot(kwargs))
        result = function(*args, **kwargs)
        if args and isinstance(args[0], Stored) and hasattr(type(args[0]), name):
            recipe = Recipe(member, (name, *recipe.args), recipe.kwargs)
        _remember(result, recipe)
        if isinstance(result, Stored):
            _remember(vars(result).get("prior"), Recipe(member, ("prior", result), {}))
        return result

    return call


def member(name: str, owner: Stored, /, *args: Any, **kwargs: Any) -> Any:
    """Return the result that an attribute holds, or that a method returns."""
    found = getattr(owner, name)
    return found if isinstance(found, Stored) else found(*args, **kwargs)


def _remember(result: object, recipe: Recipe) -> None:
    if isinstance(result, Stored) and result._recipe is None:
        object.__setattr__(result, "_recipe", recipe)


def _snapshot(value: Any) -> Any:
    """Copy the data in an argument, which its owner may change after the call."""
    if type(value) is dict:
        return {key: _snapshot(item) for key, item in value.items()}
    if type(value) is tuple:
        return tuple(map(_snapshot, value))
    if type(value) is list:
        return list(value if value and np.isscalar(value[0]) else map(_snapshot, value))
    if type(value).__name__ in ("Censored", "TypeI"):
        return replace(value, **_snapshot(vars(value)))
    if isinstance(value, np.ndarray | np.random.Generator) or hasattr(value, "to_numpy"):
        return copy.deepcopy(value)
    return np.array(value) if hasattr(value, "__jax_array__") or hasattr(value, "aval") else value
