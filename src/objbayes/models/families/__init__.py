"""The built-in families. Each is an ordinary `Model`, in a module of its own name."""

from importlib import import_module
from pkgutil import iter_modules

from objbayes.errors import ModelError, unknown_name
from objbayes.models.model import Model


def names() -> list[str]:
    """List the built-in families."""
    return [module.name for module in iter_modules(__path__) if not module.name.startswith("_")]


_NAMES = frozenset(names())


def family(name: str, /, **fixed: float) -> Model:
    """Return a built-in family, with any parameters or covariates held at known values."""
    key = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    if key not in _NAMES:
        raise ModelError(unknown_name("family", name, names()))
    model: Model = import_module(f"{__name__}.{key}").MODEL
    return model.fix(**fixed) if fixed else model


def as_model(model: Model | str) -> Model:
    """Return a model, or the family of that name."""
    if isinstance(model, Model):
        return model
    if isinstance(model, str):
        return family(model)
    raise ModelError(
        f"The model is {model!r}. Give a family's name, ob.family(...) or an ob.Model."
    )
