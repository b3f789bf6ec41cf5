"""Reading in a thread, so that decoding overlaps inference and a pause in a pipe can be seen."""

import threading
from collections import deque
from collections.abc import Iterable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class ReadAhead(Generic[Item]):
    """Holds at most twice `limit` items. They change hands in lots, since waking a thread is slow."""

    def __init__(self, items: Iterable[Item], limit: int) -> None:
        self._limit = limit
        self._ready: deque[Item] = deque()
        self._arriving: list[Item] = []
        self._changed = threading.Condition()
        self._has_ended = self._is_closed = False
        self._failure: Exception | None = None
        # A daemon, because nothing can wake a thread that waits on a silent pipe.
        threading.Thread(target=self._read, args=(items,), daemon=True).start()

    def wait(self, timeout: float | None = None) -> bool:
        """Whether there is an item to take. There is none after the last, or once `timeout` has passed."""
        if not self._ready:
            with self._changed:
                self._changed.wait_for(lambda: self._arriving or self._has_ended, timeout)
                self._ready.extend(self._arriving)
                self._arriving.clear()
                self._changed.notify()
        return bool(self._ready)

    def peek(self) -> Item:
        return self._ready[0]

    def take(self) -> Item:
        return self._ready.popleft()

    def raise_failure(self) -> None:
        """Raise the error that ended the reading, if one did."""
        if self._failure:
            raise self._failure

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _read(self, items: Iterable[Item]) -> None:
        try:
            for item in items:
                with self._changed:
                    self._arriving.append(item)
                    self._changed.notify()
                    while len(self._arriving) >= self._limit and not self._is_closed:
                        self._changed.wait()
                    if self._is_closed:
                        return
        except Exception as error:
            self._failure = error
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify()
