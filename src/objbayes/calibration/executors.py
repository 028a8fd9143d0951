"""Where chunks run: here, in threads, in a process pool or on a Dask cluster."""

import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from typing import Any

from objbayes.calibration.experiment import Plan, Tallies, check_count
from objbayes.errors import ModelError, ObjbayesError

_MOST_THREADS = 4  # beyond this the interpreter's lock is the limit
_MOST_PROCESSES = 512


def results(plan: Plan, start: int, executor: Any) -> Generator[Tallies, None, None]:
    """Yield the result of each chunk from `start` on, in order, with few of them pending."""
    numbers = iter(range(start, len(plan)))
    if executor == "serial" or (executor is None and len(plan) - start < 2):
        yield from map(plan, numbers)
        return
    with _opened(executor) as pool:
        submit, ahead = _submitter(pool, plan)
        pending = deque(map(submit, islice(numbers, ahead)))
        try:
            while pending:
                result = pending[0].result()
                pending.popleft()
                pending.extend(map(submit, islice(numbers, 1)))
                yield result
        except BrokenExecutor as error:
            raise ObjbayesError(
                "A worker process died. In a script, start the study under `if __name__ == "
                '"__main__":`. With checkpoint=, a repeated call resumes where this one stopped.'
            ) from error
        finally:
            for future in pending:
                future.cancel()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _opened(executor: Any) -> Iterator[Any]:
    """Start and stop a pool of our own; leave the user's running."""
    if executor is None:
        with ThreadPoolExecutor(min(_cores(), _MOST_THREADS)) as threads:
            yield threads
    elif isinstance(executor, int):
        check_count("The number of processes", executor, _MOST_PROCESSES)
        # JAX runs threads, which a forked process would inherit in a locked state.
        with ProcessPoolExecutor(executor, multiprocessing.get_context("spawn")) as processes:
            yield processes
    elif hasattr(executor, "submit"):
        yield executor
    else:
        raise ModelError(
            f"The executor is {executor!r}. Give a number of processes, a concurrent.futures "
            "executor, a Dask client, or 'serial'."
        )


def _submitter(pool: Any, plan: Plan) -> tuple[Callable[[int], Any], int]:
    """Return a function that starts a chunk, and how many chunks keep the pool busy."""
    ahead = 4 * getattr(pool, "_max_workers", _cores())
    if isinstance(pool, ThreadPoolExecutor):
        return lambda number: pool.submit(plan, number), ahead
    packed = _pack(plan)
    if hasattr(pool, "nthreads"):  # Dask: each task carries the plan, so a lost worker loses none
        ahead = 4 * max(sum(pool.nthreads().values()), 4)
        return lambda number: pool.submit(_run_packed, packed, number, pure=False), ahead
    return lambda number: pool.submit(_run_packed, packed, number), ahead


def _pack(plan: Plan) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(plan))
    except Exception as error:
        raise ModelError(
            f"The study cannot be sent to other processes: {error}. Keep open files and locks out "
            "of its functions, or leave out executor=."
        ) from error


@lru_cache(maxsize=2)
def _unpack(packed: bytes) -> Plan:
    """Rebuild a plan once in each worker, which then keeps the priors that it derives."""
    import cloudpickle

    plan: Plan = cloudpickle.loads(packed)
    return plan


def _run_packed(packed: bytes, number: int) -> Tallies:
    return _unpack(packed)(number)
