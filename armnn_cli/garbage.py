"""Keeps Python's cycle collector out of loading a model, a fifth of whose time it would take."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


@contextmanager
def seldom_collected() -> Iterator[None]:
    """For work whose objects mostly stay, as those of imports and of a model do."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _ALLOCATIONS_BETWEEN_COLLECTIONS:  # The program, or another thread, has seen to it.
        yield
        return
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def skip_last_collection() -> None:
    """The system takes all memory back anyway. Exit handlers still run."""
    atexit.register(gc.freeze)
