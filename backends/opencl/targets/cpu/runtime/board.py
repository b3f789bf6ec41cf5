"""What the host and the workers share while they run a program. scheduler.cl and roles.cl say how."""

from itertools import accumulate

import numpy as np

from armnn_cli.backends.opencl.codegen.image import Image
from armnn_cli.backends.opencl.execution.structs import Struct

COUNTER = Struct("Counter", value="ulong", padding=("ulong", 15))
"""Alone in its cache lines."""

JUMP = -1
"""In place of a function's number."""
TABLE_ROW = Struct("TableRow", function="int", tiles="uint", first_buffer="uint", jumps_to="uint")


def board_struct(workers: int) -> Struct:
    return Struct(
        "Board",
        runs=COUNTER,  # How many have begun.
        resume=COUNTER,  # The latest point of a run at which a worker can join it.
        last_tick=COUNTER,  # When tiles were last finished, in a timed run.
        leaders_core=COUNTER,
        helpers_coming=COUNTER,
        taken_seats=(COUNTER, workers),
        claimed=(COUNTER, workers),  # The next ticket of the worker's share.
        done=(COUNTER, workers),  # How many tiles the worker has run, of any share.
        # From the host:
        steps="global TableRow*",  # They end with one that has no tiles.
        buffers="global ulong*",  # The addresses of all steps' arguments, end to end.
        tallies="global Tally*",  # Null, unless the run is timed.
        scratch="global uchar*",
        scratch_bytes="ulong",  # For each worker.
        # For the host, from the kernel's first launch:
        own_address="ulong",
        entry="ulong",  # The address of `lead`.
        latest="global Counter*",  # Holds the board whose run began last.
        apart=("ulong", 8),
        # The leader's:
        is_resuming="ulong",
        last_start="ulong",
        last_end="ulong",
        linger_us="ulong",
        is_alone="ulong",
        meetings="ulong",  # In the last run with helpers.
        windows="ulong",  # How many have ended.
        window_start="ulong",
        window_runs="ulong",
        shortest=("ulong", 2),  # Of the runs in the last window with helpers, and in the last alone.
    )


def step_table(image: Image) -> np.ndarray:
    firsts = accumulate((len(call.arguments) for call in image.calls), initial=0)
    rows = [
        (call.function if call.jumps_to is None else JUMP, call.tiles, first, call.jumps_to or 0)
        for call, first in zip(image.calls, firsts, strict=False)
    ]
    return np.array([*rows, (0, 0, 0, 0)], TABLE_ROW.dtype)
