"""Pickling. A result is stored as the call that made it, and computed again when it is loaded.

Expressions, tables and compiled programs are never stored, so a file does not depend on them.
"""

import copy
import io
import pickle
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

import objbayes
from objbayes.errors import DataError, ModelError
from objbayes.models import families
from objbayes.models.model import Model

FORMAT = 1

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Recipe(NamedTuple):
    """A call that can be made again."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Stored:
    """A result that can be pickled, once a `recorded` function has returned it."""

    _recipe: Recipe | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        if self._recipe is None:
            raise ModelError(
                f"This {type(self).__name__} cannot be pickled by itself. Pickle the fit that it "
                "came from."
            )
        return restore, (FORMAT, objbayes.__version__, _dumps(tuple(self._recipe)))


def recorded(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Make the results of a public function, method or property remember the call."""

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        recipe = Recipe(call, _snapshot(args), _snapshot(kwargs))
        result = function(*args, **kwargs)
        if args and isinstance(args[0], Stored) and hasattr(type(args[0]), function.__name__):
            recipe = recipe._replace(function=_member, args=(function.__name__, *recipe.args))
        _remember(result, recipe)
        if isinstance(result, Stored):
            _remember(vars(result).get("prior"), Recipe(getattr, (result, "prior"), {}))
        return result

    return call


def _remember(result: object, recipe: Recipe) -> None:
    if isinstance(result, Stored) and result._recipe is None:
        object.__setattr__(result, "_recipe", recipe)


def _member(name: str, owner: Stored, /, *args: Any, **kwargs: Any) -> Any:
    member = getattr(owner, name)
    return member if isinstance(member, Stored) else member(*args, **kwargs)


def _snapshot(value: Any) -> Any:
    """Copy the data in an argument, which its owner may change after the call."""
    if type(value) is dict:
        return {key: _snapshot(item) for key, item in value.items()}
    if type(value) is tuple:
        return tuple(map(_snapshot, value))
    if type(value) is list:
        return list(value if value and np.isscalar(value[0]) else map(_snapshot, value))
    if isinstance(value, np.ndarray | np.random.Generator) or hasattr(value, "to_numpy"):
        return copy.deepcopy(value)
    return np.array(value) if hasattr(value, "__jax_array__") or hasattr(value, "aval") else value


def _family(name: str, fixed: dict[str, float]) -> Model:
    return families.family(name, **fixed)


def _dumps(call: Any) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            if isinstance(item, Model):  # a family goes by name, and other models by their code
                module = sys.modules.get(f"{families.__name__}.{item.name}")
                if module and hasattr(module, "MODEL") and module.MODEL.logpdf is item.logpdf:
                    fixed = dict(item.fixed)
                    if _family(item.name, fixed) is item:
                        return _family, (item.name, fixed)
            return super().reducer_override(item)

    file = io.BytesIO()
    Pickler(file, protocol=5).dump(call)
    return file.getvalue()


def restore(version: int, release: str, stored: bytes) -> Any:
    """Make a stored call again. Stored files name this function, so it must not move."""
    if version != FORMAT:
        raise DataError(
            f"This result was stored in format {version} by objbayes {release}, and objbayes "
            f"{objbayes.__version__} reads format {FORMAT}. Use that release, or fit again."
        )
    function, args, kwargs = pickle.loads(stored)
    return function(*args, **kwargs)
