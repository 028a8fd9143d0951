"""Where numbered tasks run: here, in threads, in a process pool or on a Dask cluster."""

import ctypes
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import islice
from typing import Any, TypeAlias, TypeVar

import numpy as np

from objbayes.calibration.experiment import check_count
from objbayes.calibration.processors import cores, one_blas_thread
from objbayes.errors import ModelError, ObjbayesError
from objbayes.numerics.arrays import keep_freed_memory

_MOST_THREADS = 4  # beyond this the interpreter's lock is the limit
_MOST_PROCESSES = 512
_PATIENCE = 0.2  # seconds
_AHEAD = 4  # tasks that are pending for each worker

_T = TypeVar("_T")
_Task: TypeAlias = Callable[[int], Any]
# A function that starts a task and returns its future, and the number of workers.
_Pool: TypeAlias = tuple[Callable[[int], Any], int]


def results(task: Callable[[int], _T], numbers: range, executor: Any) -> Generator[_T, None, None]:
    """Yield task(number) for each number, in order. Closing the generator stops the workers."""
    if executor == "serial" or (executor is None and min(len(numbers), cores()) < 2):
        with one_blas_thread:
            yield from map(task, numbers)
        return
    try:
        with one_blas_thread, _opened(task, executor) as (submit, workers):
            waiting = iter(numbers)
            pending = deque(map(submit, islice(waiting, _AHEAD * workers)))
            while pending:
                result = _awaited(pending.popleft())
                pending.extend(map(submit, islice(waiting, 1)))
                yield result
    except BrokenExecutor as error:
        raise ObjbayesError(
            "A worker process died. In a script, start the study under `if __name__ == "
            '"__main__":`. With checkpoint=, a repeated call resumes where this one stopped.'
        ) from error


def _awaited(future: Any) -> Any:
    """Return a future's result. On some systems an endless wait would not notice a signal."""
    while isinstance(future, Future) and wait([future], _PATIENCE).not_done:
        pass
    return future.result()


def _opened(task: _Task, executor: Any) -> AbstractContextManager[_Pool]:
    """Start and stop a pool of our own; leave the user's running."""
    if executor is None:
        return _own_threads(task)
    if isinstance(executor, int | np.integer):
        check_count("The number of processes", executor, _MOST_PROCESSES)
        return _processes(_pack(task), int(executor))
    if isinstance(executor, ThreadPoolExecutor):
        return _threads(task, executor)
    if hasattr(executor, "submit"):
        return _remote(_pack(task), executor)
    raise ModelError(
        f"The executor is {executor!r}. Give a number of processes, a concurrent.futures "
        "executor, a Dask client, or 'serial'."
    )


@contextmanager
def _own_threads(task: _Task) -> Iterator[_Pool]:
    with ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as own, _threads(task, own) as pool:
        yield pool


@contextmanager
def _threads(task: _Task, pool: ThreadPoolExecutor) -> Iterator[_Pool]:
    """Run in threads. Ctrl-C reaches only the main one, so leaving passes it on to the others."""
    busy, lock, stopped = set[int](), threading.Lock(), threading.Event()

    def interruptible(number: int) -> Any:
        try:
            with lock:
                if stopped.is_set():
                    raise CancelledError
                busy.add(threading.get_ident())
            return task(number)
        finally:
            with lock:
                busy.discard(threading.get_ident())

    keep_freed_memory()
    try:
        yield lambda number: pool.submit(interruptible, number), pool._max_workers
    finally:
        with lock:
            stopped.set()
            for thread in busy:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt)
                )


@contextmanager
def _processes(packed: bytes, count: int) -> Iterator[_Pool]:
    """Run in processes of our own, which end at once if the study stops or this process dies."""
    # JAX runs threads, which a forked process would inherit in a locked state.
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    with lifeline, ProcessPoolExecutor(count, context, _watch, (lifeline,)) as pool, held:

        def submit(number: int) -> Any:
            with _deaf():  # a new process inherits this, so it ignores Ctrl-C while it starts too
                return pool.submit(_run_packed, packed, number)

        yield submit, count
        pool.shutdown()


@contextmanager
def _deaf() -> Iterator[None]:
    """Hold back Ctrl-C from this thread, where the system can."""
    with ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _watch(lifeline: Any) -> None:
    """Leave Ctrl-C to the parent process, and exit when that lets go of the lifeline."""

    def follow() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()


@contextmanager
def _remote(packed: bytes, pool: Any) -> Iterator[_Pool]:
    """Run on the user's processes or Dask cluster. Each task is whole, so a worker may be lost."""
    dask = hasattr(pool, "nthreads")
    workers = sum(pool.nthreads().values()) if dask else getattr(pool, "_max_workers", cores())
    workers = max(workers, cores())  # a cluster may still be starting
    recent: deque[Any] = deque(maxlen=_AHEAD * workers)

    def submit(number: int) -> Any:
        recent.append(pool.submit(_run_packed, packed, number, **({"pure": False} if dask else {})))
        return recent[-1]

    try:
        yield submit, workers
    finally:
        for future in recent:
            future.cancel()


def _pack(task: _Task) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(task))
    except Exception as error:
        raise ModelError(
            f"The study cannot be sent to other processes: {error}. Keep open files and locks out "
            "of its functions, or leave out executor=."
        ) from error


@lru_cache(maxsize=2)
def _unpack(packed: bytes) -> _Task:
    """Rebuild a task once in each worker, which then keeps the priors that it derives."""
    import cloudpickle

    task: _Task = cloudpickle.loads(packed)
    return task


def _run_packed(packed: bytes, number: int) -> Any:
    with one_blas_thread:
        return _unpack(packed)(number)
