"""A small thread-safe cache for results that are costly to derive."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, TypeVar

_T = TypeVar("_T")


class Memo:
    """Keeps the `size` most recently used results. It is emptied by pickling."""

    def __init__(self, size: int = 256) -> None:
        self._size, self._lock = size, Lock()
        self._results: OrderedDict[Hashable, Any] = OrderedDict()

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, (self._size,)

    def get(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """Return the result stored under `key`, calling `make` if there is none."""
        with self._lock:
            if key in self._results:
                self._results.move_to_end(key)
                return self._results[key]  # type: ignore[no-any-return]
        result = make()
        with self._lock:
            result = self._results.setdefault(key, result)
            if len(self._results) > self._size:
                self._results.popitem(last=False)
        return result
