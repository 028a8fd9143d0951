"""Records as a data frame."""

from typing import Any

from objbayes.errors import ModelError, unknown_name
from objbayes.output.writing import Records

_BACKENDS = ("pandas", "polars", "pyarrow")


def data_frame(records: Records, backend: Any) -> Any:
    """Return a frame of the library `backend`, with one row for each record."""
    import narwhals.stable.v2 as nw

    if backend not in _BACKENDS:
        raise ModelError(unknown_name("data frame library", backend, _BACKENDS))
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: [record.get(name) for record in records] for name in names}
    try:
        return nw.from_dict(columns, backend=backend).to_native()
    except ImportError:
        raise ModelError(f"{backend} is not installed. Install it, or use 'pandas'.") from None
