"""A small thread-safe cache for results that are costly to derive."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock, RLock
from typing import Any, TypeVar

_T = TypeVar("_T")


class Memo:
    """Keeps the `size` most recently used results. It is emptied by pickling."""

    def __init__(self, size: int = 256) -> None:
        self._size, self._lock = size, Lock()
        self._results: OrderedDict[Hashable, Any] = OrderedDict()
        self._making: dict[Hashable, RLock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, (self._size,)

    def get(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """Return the result stored under `key`, calling `make` in one thread if there is none."""
        with self._lock:
            if (result := self._results.get(key, self)) is not self:
                self._results.move_to_end(key)
                return result  # type: ignore[no-any-return]
            making = self._making.setdefault(key, RLock())
        try:
            with making:
                if (result := self._results.get(key, self)) is self:
                    result = make()
                with self._lock:
                    self._results[key] = result
                    if len(self._results) > self._size:
                        self._results.popitem(last=False)
                return result  # type: ignore[no-any-return]
        finally:
            self._making.pop(key, None)
