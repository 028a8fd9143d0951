"""Runs a plan to its end, with a checkpoint and a progress bar."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from objbayes.api.checkpoint import Checkpoint
from objbayes.calibration.executors import results
from objbayes.calibration.experiment import Plan, Tallies

_PATIENCE = 1.5  # seconds before a progress bar appears unasked
_SAVING_SHARE = 0.05  # of the time, at most, goes on writing checkpoints


def run(
    plan: Plan,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Tallies:
    """Add up the chunks in their own order, so that no sum depends on who ran them, or when."""
    store = None if checkpoint is None else Checkpoint(checkpoint, plan)
    state: tuple[int, Tallies] = (0, {}) if store is None else store.load()
    saved, due = state[0], 0.0
    chunks = results(plan, range(saved, len(plan)), executor)
    try:
        with _bar(len(plan), progress) as show, closing(chunks):
            for chunk in chunks:
                done, totals = state
                added = {key: totals[key] + t if key in totals else t for key, t in chunk.items()}
                state = done + 1, totals | added  # one assignment, which no interrupt can split
                show(state[0])
                if store is not None and (now := time.monotonic()) >= due:
                    store.save(*state)
                    saved, due = state[0], now + (time.monotonic() - now) / _SAVING_SHARE
    finally:
        if store is not None and state[0] > saved:
            store.save(*state)
    return state[1]


@contextmanager
def _bar(total: int, wanted: bool | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that reports the chunks done. By default only long runs on a screen show."""
    watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    if not (watched if wanted is None else wanted):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=not wanted, redirect_stdout=False)
    task = bar.add_task("Coverage", total=total)
    appears = time.monotonic() + (0.0 if wanted else _PATIENCE)

    def show(done: int) -> None:
        bar.update(task, completed=done)
        if time.monotonic() >= appears:
            bar.start()

    try:
        show(0)
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
