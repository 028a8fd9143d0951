"""The file from which an interrupted study resumes."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from objbayes.calibration.experiment import Plan, Tallies
from objbayes.calibration.tally import Tally
from objbayes.errors import DataError

FORMAT, VERSION = "objbayes coverage checkpoint", 1


class Checkpoint:
    """JSON that holds what the study is, how many of its chunks are done, and their totals."""

    def __init__(self, path: str | os.PathLike[str], plan: Plan) -> None:
        self.path, self._chunks = Path(path), len(plan)
        self._study = json.loads(json.dumps(plan.description()))
        self._probe = plan.probe()

    def load(self) -> tuple[int, Tallies]:
        """Return the number of chunks done and their totals, starting the file if there is none."""
        if not self.path.exists() or (self.path.is_file() and not self.path.stat().st_size):
            self.save(0, {})
        try:
            stored = json.loads(self.path.read_text(encoding="utf-8"))
            self._check(stored)
            totals = {tuple(key): Tally.from_json(parts) for key, parts in stored["totals"]}
            if stored["done"] not in range(self._chunks + 1):
                raise ValueError(stored["done"])
        except DataError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DataError(
                f"{self.path} cannot be read as a checkpoint: it is damaged, or is another kind of "
                "file. It has been left as it is; choose another path."
            ) from error
        return stored["done"], totals

    def _check(self, stored: Any) -> None:
        if stored["format"] != FORMAT:
            raise ValueError(stored["format"])
        if stored["version"] != VERSION:
            raise DataError(
                f"The checkpoint {self.path} has format version {stored['version']}, and this "
                f"objbayes reads version {VERSION}. Use the release that wrote it, or a new path."
            )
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
        draft = self.path.with_name(f"{self.path.name}.{os.getpid()}.part")
        try:
            with draft.open("w", encoding="utf-8") as file:
                file.write(json.dumps(content))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        except OSError as error:
            raise DataError(
                f"The checkpoint {self.path} cannot be written: {error.strerror}. Choose a path in "
                "a folder that exists and has room."
            ) from None
        finally:
            if draft.exists():
                draft.unlink()
