"""The format of pickled results, which every later release must read.

A pickle calls `storage.restore` with the format's number, the release, the version of Python if
there is code in it, a checksum, and an inner pickle of a call. The inner one knows this library's
functions and classes by their bare names, so that modules may move.
"""

import copyreg
import io
import pickle
import sys
import zlib
from dataclasses import fields
from functools import partial
from pkgutil import resolve_name
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

import objbayes
from objbayes.api.storage import Kept, Recipe, Stored
from objbayes.errors import DataError, ModelError
from objbayes.models import families
from objbayes.models.model import Model

FORMAT = 1
_PYTHON = "{}.{}".format(*sys.version_info)
# Where the names that are not public are now. Keep every key, whatever is moved or renamed.
PLACES = {
    "member": "api.storage:member",
    "Domain": "models.domains:Domain",
    "Simplex": "models.domains:Simplex",
    "Vector": "models.domains:Vector",
    "Plan": "models.readings:Plan",
    "Estimates": "hierarchy.inputs.estimates:Estimates",
    "Noise": "hierarchy.inputs.units:Noise",
    "Point": "api.study:Point",
    "Tally": "calibration.tally:Tally",
    "Finding": "api.propriety:Finding",
    "Propriety": "api.propriety:Propriety",
}
_NAMES = {place: name for name, place in PLACES.items()}


def _find(name: str) -> Any:
    return resolve_name(f"objbayes.{PLACES[name]}") if name in PLACES else getattr(objbayes, name)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    holds_code = False

    def persistent_id(self, item: Any) -> str | None:
        if isinstance(item, type | FunctionType) and str(item.__module__).startswith("objbayes."):
            name, module = item.__name__, item.__module__.removeprefix("objbayes.")
            if getattr(objbayes, name, None) is item:
                return name
            if f"{module}:{name}" in _NAMES:
                return _NAMES[f"{module}:{name}"]
        self.holds_code |= isinstance(item, CodeType)
        return None

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, Model):
            return _declaration(item), ()
        if isinstance(item, Stored):
            function, args, kwargs = item._recipe_to_store()
            return partial(function, **kwargs), args
        if isinstance(item, Kept):
            return copyreg.__newobj__, (type(item),), vars(item)  # type: ignore[attr-defined]
        return super().reducer_override(item)


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> Any:
        return _find(name)


def _declaration(model: Model) -> partial[Model]:
    """Return the public call that makes a model: a family goes by name, and others by code."""
    if model.name in families.names() and families.family(model.name).logpdf is model.logpdf:
        by_name = partial(families.family, model.name, **model.fixed)
        if by_name() is model:
            return by_name
    given = ((f.name, getattr(model, f.name), f.default) for f in fields(model) if f.init)
    return partial(Model, **{name: value for name, value, usual in given if value is not usual})


def pack(recipe: Recipe) -> tuple[int, str, str | None, int, bytes]:
    """Return the arguments of `unpack`."""
    file = io.BytesIO()
    pickler = _Pickler(file, protocol=5)
    try:
        pickler.dump(tuple(recipe))
    except (pickle.PicklingError, TypeError) as error:
        raise ModelError(
            f"This result cannot be pickled: {error}. Keep open files and locks out of the "
            "functions that it was given."
        ) from error
    call, python = file.getvalue(), _PYTHON if pickler.holds_code else None
    return FORMAT, objbayes.__version__, python, zlib.crc32(call), call


def unpack(version: int, release: str, *content: Any) -> Recipe:
    """Return the call that was packed."""
    if version != FORMAT:
        raise DataError(
            f"This result was stored in format {version} by objbayes {release}, and objbayes "
            f"{objbayes.__version__} reads format {FORMAT}. Use that release, or fit again."
        )
    python, checksum, call = content
    if zlib.crc32(call) != checksum:
        raise DataError("This stored result is damaged. Copy the file again, or fit again.")
    if python not in (None, _PYTHON):  # running another version's bytecode can crash Python
        raise DataError(
            f"This result holds functions that were compiled by Python {python}, and this is "
            f"{_PYTHON}. Load it there, or define the functions in a module and fit again."
        )
    try:
        return Recipe(*_Unpickler(io.BytesIO(call)).load())
    except (ImportError, AttributeError) as error:
        raise DataError(
            f"This stored result needs code that is not here: {error}. Install or import what it "
            "was made with."
        ) from error
