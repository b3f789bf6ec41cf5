"""How the command ends when it cannot do what was asked: one line, and an exit status."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from armnn_cli.cli import console
from armnn_cli.errors import ArmnnError

FAULT, USAGE, CHECK_FAILED = 1, 2, 3
# What a shell reports for a process that SIGINT or SIGTERM has ended.
INTERRUPTED, TERMINATED = 130, 143


class CheckFailed(ArmnnError):
    """A comparison or a threshold failed."""


@contextmanager
def one_line_failures() -> Iterator[None]:
    try:
        yield
    except (click.exceptions.Exit, click.Abort):
        raise
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        # The reader has all that it wants, as with `| head`.
        console.discard(sys.stdout)
        sys.exit(0)
    except Exception as error:
        message, status = _explain(error)
        console.error(message)
        sys.exit(status)


@contextmanager
def orderly_termination() -> Iterator[None]:
    """Let SIGTERM unwind the stack, so that unfinished files are removed."""
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _explain(error: Exception) -> tuple[str, int]:
    match error:
        case click.UsageError():
            return error.format_message(), USAGE
        case CheckFailed():
            return str(error), CHECK_FAILED
        case ArmnnError():
            return str(error), FAULT
        case MemoryError():
            return f"out of memory. {error}".strip(), FAULT
        case OSError():
            place = f"{error.filename}: " if error.filename else ""
            return f"{place}{error.strerror or error}", FAULT
    if sys.flags.dev_mode:
        raise error
    return f"internal fault: {type(error).__name__}: {error}; `python -X dev -m armnn_cli` shows where", FAULT
