"""The form that every part of a running graph has."""

from collections.abc import Callable
from dataclasses import dataclass

from armnn_cli.backends.protocol import Arrays
from armnn_cli.runtime.state import Values
from armnn_cli.runtime.tracing import Recorder


@dataclass(slots=True)
class Context:
    """What belongs to one run."""

    state: Values
    recorder: Recorder | None = None
    iterations: int = 0


HostStep = Callable[[Arrays, Context], Arrays]
