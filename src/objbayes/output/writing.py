"""JSON and CSV text, and files that are whole or absent."""

import csv
import io
import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from objbayes.errors import DataError

PathLike: TypeAlias = str | os.PathLike[str]
Records: TypeAlias = Sequence[Mapping[str, Any]]


def write_whole(path: PathLike, content: str | bytes) -> Path:
    """Write a file beside `path` and rename it, so that a failure leaves any old file as it was."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"The path is {path!r:.60}. Give the name of a file to write.")
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    path = Path(path).expanduser()
    try:
        if path.exists() and not path.is_file():  # a pipe or device is not replaced
            path.write_bytes(data)
        else:
            _replace(path.resolve(), data)
    except OSError as error:
        raise DataError(
            f"{path} cannot be written: {error.strerror}. Name a file in a folder that exists and "
            "that you may write to."
        ) from None
    return path


def _replace(target: Path, data: bytes) -> None:
    draft = target.parent / f".{os.urandom(8).hex()}.part"
    try:
        with draft.open("xb") as file:
            if target.exists():
                target.open("ab").close()  # renaming would override a file's write protection
                draft.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def json_text(result: Any) -> str:
    """Return strict JSON, in which an infinite or undefined number is null."""

    def strict(item: Any) -> Any:
        if hasattr(item, "tolist"):
            item = item.tolist()
        if isinstance(item, Mapping):
            return {str(key): strict(value) for key, value in item.items()}
        if isinstance(item, list | tuple):
            return [strict(value) for value in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(strict(result), indent=2) + "\n"


def csv_text(records: Records) -> str:
    """Return CSV in which text that a spreadsheet would run as a formula starts with a quote."""

    def safe(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    names = list(dict.fromkeys(name for record in records for name in record))
    text = io.StringIO()
    # All text is quoted, so that it is not split by a spreadsheet that expects semicolons.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(safe, names))
    writer.writerows([safe(record.get(name, "")) for name in names] for record in records)
    return text.getvalue()
