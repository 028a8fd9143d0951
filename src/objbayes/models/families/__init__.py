"""The built-in families. Each is an ordinary `Model`, in a module of its own name."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib import import_module
from inspect import signature
from pkgutil import iter_modules
from typing import Any

from objbayes.errors import ModelError, unknown_name
from objbayes.models.families._counterparts import COUNTERPARTS, foreign_name
from objbayes.models.model import Model


def names() -> list[str]:
    """List the built-in families."""
    return [module.name for module in iter_modules(__path__) if not module.name.startswith("_")]


_NAMES = frozenset(names())


def family(name: Any, /, **fixed: float) -> Model:
    """Return a built-in family, with any parameters or covariates held at known values.

    `name` may also be a distribution of scipy.stats or NumPyro. The result then has the parameters
    of the matching family, and a name that shows how they correspond.
    """
    if foreign := foreign_name(name):
        model = _counterpart(foreign)
    else:
        key = str(name).strip().lower().replace("-", "_").replace(" ", "_")
        if key not in _NAMES:
            raise ModelError(unknown_name("family", name, names()))
        module = import_module(f"{__name__}.{key}")
        if fixed and hasattr(module, "build"):  # its parameters depend on the options
            return _built(module.build, fixed)
        model = module.MODEL
    return model.fix(**fixed) if fixed else model


def _built(build: Callable[..., Model], options: dict[str, float]) -> Model:
    taken = signature(build).parameters
    for name in options.keys() - taken.keys():
        raise ModelError(unknown_name("option of this family", name, taken))
    return build(**options)


@cache
def _counterpart(foreign: str) -> Model:
    name, arguments = COUNTERPARTS[foreign]
    return replace(family(name), name=f"{foreign}({arguments}) = {name}")


def as_model(model: Any) -> Model:
    """Return a model, or the family of that name or of that SciPy or NumPyro distribution."""
    if isinstance(model, Model):
        return model
    if isinstance(model, str) or foreign_name(model):
        return family(model)
    raise ModelError(
        f"The model is {model!r}. Give a family's name, ob.family(...), an ob.Model, or a "
        "distribution of scipy.stats or NumPyro."
    )
