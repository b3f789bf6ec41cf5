"""Working memories, of which each concurrent run needs its own."""

from collections.abc import Callable
from typing import Generic, TypeVar

Memory = TypeVar("Memory")


class Pool(Generic[Memory]):
    """Holds as many as have ever been in use at once. A list's `pop` and `append` need no lock."""

    def __init__(self, make: Callable[[], Memory]) -> None:
        self._make, self._idle = make, [make()]
        self.give_back = self._idle.append

    def take(self) -> Memory:
        try:
            return self._idle.pop()
        except IndexError:
            return self._make()
