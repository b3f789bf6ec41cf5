"""The events of one profiled run."""

from collections.abc import Sequence

import numpy as np

from armnn_cli.backends.opencl.codegen.image import Call
from armnn_cli.backends.opencl.execution.structs import Struct
from armnn_cli.backends.protocol import Arrays, Event

TALLY = Struct("Tally", ticks="long", tiles="long")
"""What a kernel adds up for one step during a timed run, over all turns of the loops around it.

Whoever finishes tiles adds the time since anyone last did, so the steps' times add up to the launch's.
"""


class Timeline:
    """Events that follow one another without a gap."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.now = 0.0

    def overhead(self, end_ns: float, label: str) -> None:
        self.events.append(Event("launch", *self._until(end_ns), label=label))

    def transfer(self, end_ns: float, label: str, arrays: Arrays) -> None:
        moved = sum(array.nbytes for array in arrays)
        self.events.append(Event("transfer", *self._until(end_ns), label=label, bytes_moved=moved))

    def call(self, duration_ns: float, call: Call, repeats: int = 1) -> None:
        start, end = self._until(self.now + duration_ns)
        moved = call.bytes_moved * repeats
        if call.layers:
            self.events.append(Event("layer", start, end, call.layers, call.label, moved, repeats))
        else:
            self.events.append(Event("transfer", start, end, (), call.label, moved, repeats))

    def launch(
        self, end_ns: float, label: str, calls: Sequence[Call], tallies: np.ndarray, tick_ns: float
    ) -> None:
        """One launch of all the calls. What the kernel's clock did not see went on starting and ending it."""
        durations = np.maximum(tallies["ticks"], 0) * tick_ns
        self.overhead(end_ns - float(durations.sum()), label)
        for call, duration, tiles in zip(calls, durations.tolist(), tallies["tiles"].tolist(), strict=True):
            self.call(duration, call, tiles // max(call.tiles, 1))

    def _until(self, end_ns: float) -> tuple[float, float]:
        start, self.now = self.now, max(end_ns, self.now)
        return start, self.now
