"""Standard error: notes, errors, and on a terminal one line of progress below them."""

import logging
import os
import shutil
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from armnn_cli.tensor_io.files import file_errors
from armnn_cli.text import printable

_ERASE_LINE = "\r\x1b[K"
_REDRAW_S = 0.25
_BAR_WIDTH = 24


class _Status:
    """The line of progress. A thread draws it, since a compile holds the main one for seconds."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.drawn = False
        self.begin("")

    def begin(self, activity: str, total: int | None = None) -> None:
        self.activity, self.total = activity, total
        self.done = 0
        self.started = time.monotonic()

    def draw(self) -> None:
        elapsed = time.monotonic() - self.started
        with self.lock:
            if self.activity and elapsed >= _REDRAW_S:
                width = shutil.get_terminal_size().columns - 1
                sys.stderr.write(_ERASE_LINE + self._text(elapsed)[:width])
                sys.stderr.flush()
                self.drawn = True

    def erase(self) -> None:
        with self.lock:
            if self.drawn:
                sys.stderr.write(_ERASE_LINE)
                sys.stderr.flush()
                self.drawn = False

    def _text(self, elapsed: float) -> str:
        if not self.done:
            return f"{self.activity} ... {elapsed:.0f} s"
        rate = self.done / elapsed
        if not self.total or self.done > self.total:
            return f"{self.done:,} done, {rate:,.1f}/s"
        bar = "#" * (_BAR_WIDTH * self.done // self.total)
        left = (self.total - self.done) / rate
        return f"[{bar:.<{_BAR_WIDTH}}] {self.done:,}/{self.total:,}, {rate:,.1f}/s, {left:.0f} s left"


_status = _Status()


def say(text: str) -> None:
    """One line on standard error."""
    with _status.lock:
        _status.erase()
        try:
            print(printable(text), file=sys.stderr, flush=True)
        except BrokenPipeError:  # No one reads the notes any more, but the results may still be wanted.
            discard(sys.stderr)


def note(text: str) -> None:
    say(f"Note: {text}")


def error(text: str) -> None:
    say(f"Error: {text}")


def show(content: str | bytes) -> None:
    """Put data on standard output at once. Text gets a line end, and is not made printable here."""
    if isinstance(content, str):
        content = (content + "\n").encode(errors="backslashreplace")
    with _status.lock, file_errors("write", "standard output"):
        if _status.drawn and sys.stdout.isatty():
            _status.erase()
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()


def discard(stream: TextIO) -> None:
    """For when the reader has gone: Python flushes the stream at exit, and would report that again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def begin_progress(activity: str, total: int | None = None) -> None:
    """Name the work in hand, which has `total` steps if that is known; an empty name shows nothing."""
    with _status.lock:
        _status.erase()
        _status.begin(printable(activity), total)


def advance_progress() -> None:
    _status.done += 1


class _LibraryMessages(logging.Handler):
    """Warnings become notes, each said once; announcements of slow work become the line of progress."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.WARNING:
            if not _status.done:
                begin_progress(message, _status.total)
        elif message not in self._said:
            self._said.add(message)
            note(message)


@contextmanager
def readers_silenced() -> Iterator[None]:
    """Pillow remarks on a damaged picture before its error, and NumPy on a valid file from Python 2."""
    logging.getLogger("PIL").setLevel(logging.CRITICAL)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        warnings.filterwarnings("ignore", ".* created on Python 2")
        yield


@contextmanager
def attached() -> Iterator[None]:
    """Show the library's messages, and progress if standard error is a terminal."""
    # Python has None for a stream that the shell has closed.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    library, handler = logging.getLogger("armnn_cli"), _LibraryMessages()
    library.addHandler(handler)
    compiles = logging.getLogger("armnn_cli.progress")
    compiles.setLevel(logging.INFO)
    finished = threading.Event()

    def keep_drawing() -> None:
        while not finished.wait(_REDRAW_S):
            _status.draw()

    if sys.stderr.isatty():
        threading.Thread(target=keep_drawing, daemon=True).start()
    try:
        with readers_silenced():
            yield
    finally:
        finished.set()
        begin_progress("")
        library.removeHandler(handler)
        compiles.setLevel(logging.NOTSET)
