"""The file from which an interrupted study resumes."""

import hashlib
import json
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from objbayes.calibration.experiment import Plan, Tallies
from objbayes.calibration.tally import Tally
from objbayes.errors import DataError, ModelError
from objbayes.output.writing import write_whole

FORMAT, VERSION = "objbayes coverage checkpoint", 1
_OPENING = json.dumps({"format": FORMAT})[:-1].encode()


class Checkpoint:
    """JSON that holds what the study is, how many of its chunks are done, and their totals."""

    def __init__(self, path: str | os.PathLike[str], plan: Plan) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ModelError(f"checkpoint is {path!r:.60}. Give the path of a file.")
        self.path = Path(path)
        self._study = json.loads(json.dumps(plan.description()))
        self._probe = plan.probe()

    def load(self) -> tuple[int, Tallies]:
        """Return the number of chunks done and their totals, starting afresh if there are none."""
        if text := self._read():
            if (stored := self._intact(text)) is not None:
                self._check(stored)
                totals = {tuple(key): Tally.from_json(parts) for key, parts in stored["totals"]}
                return stored["done"], totals
            warnings.warn(f"{self.path} is damaged, so the study starts again.", stacklevel=2)
        self.save(0, {})
        return 0, {}

    def _read(self) -> bytes:
        """Return the file, if it begins as a checkpoint does. Any other must not be replaced."""
        try:
            if not self.path.exists():
                return b""
            if self.path.is_file():
                with self.path.open("rb") as file:
                    if _OPENING.startswith(opening := file.read(len(_OPENING))):
                        return opening + file.read()
            cause = "it is another kind of file"
        except (OSError, ValueError) as error:
            cause = str(error)
        raise DataError(
            f"{self.path} cannot be read as a checkpoint: {cause}. It has been left as it is; "
            "choose another path."
        )

    def _intact(self, text: bytes) -> dict[str, Any] | None:
        try:
            stored: dict[str, Any] = json.loads(text)
        except (ValueError, RecursionError):
            return None
        if stored.get("version", VERSION) != VERSION:
            raise DataError(
                f"The checkpoint {self.path} has format version {stored['version']}, and this "
                f"objbayes reads version {VERSION}. Use the release that wrote it, or a new path."
            )
        return stored if stored.pop("checksum", None) == _checksum(stored) else None

    def _check(self, stored: dict[str, Any]) -> None:
        changed = [key for key, value in self._study.items() if stored["study"][key] != value]
        if not changed and not (
            len(stored["probe"]) == len(self._probe)
            and np.allclose(stored["probe"], self._probe, rtol=1e-3, atol=0, equal_nan=True)
        ):
            changed = ["results on the first replicates, so a function or the design has changed"]
        if changed:
            raise DataError(
                f"The checkpoint {self.path} belongs to another study. It differs in its "
                f"{'; '.join(changed)}. Repeat the original call, or choose another path."
            )

    def save(self, done: int, totals: Tallies) -> None:
        """Replace the file in one step, so that an interruption leaves the old one whole."""
        content = {
            "format": FORMAT,
            "version": VERSION,
            "study": self._study,
            "probe": self._probe,
            "done": done,
            "totals": [[key, total.to_json()] for key, total in totals.items()],
        }
        write_whole(self.path, json.dumps(content | {"checksum": _checksum(content)}))


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
