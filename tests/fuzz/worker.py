"""The process that tries the cases, under a cap on memory and on each case's time."""

import faulthandler
import logging
import resource
import signal
import traceback
import warnings

import numpy as np

from armnn_cli.cli.console import readers_silenced
from armnn_cli.errors import ArmnnError, DeviceError
from tests.fuzz.inputs import try_input
from tests.fuzz.models import try_command, try_model

TARGETS = {"models": try_model, "command": try_command, "inputs": try_input}
MEMORY_BYTES = 2 << 30
CPU_SECONDS = 10
"""Processor time, so that a busy machine fails no case."""


def restrict():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, all_threads=False, chain=True)
    logging.getLogger("armnn_cli").setLevel(logging.ERROR)
    warnings.filterwarnings("error", module="armnn_cli|numpy")
    warnings.filterwarnings("ignore", "Data type alias")  # For a mutated .npy header; Python hides it.


def attempt(target, number, compute):
    """The outcome, and what went wrong if the case failed."""
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        with readers_silenced():
            TARGETS[target](np.random.default_rng(number), compute)
    except ArmnnError as error:
        # A kernel that does not build is our fault, however neatly it is reported.
        is_our_fault = isinstance(error, DeviceError) and "memory" not in str(error)
        return ("failed", repr(error)) if is_our_fault or not str(error).isprintable() else ("refused", None)
    except MemoryError:  # Of a reader, which the command reports in one line.
        return ("refused", None) if target == "inputs" else ("failed", "MemoryError")
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        place = [frame for frame in frames if "site-packages" not in frame.filename] or frames
        return "failed", f"{place[-1].filename}:{place[-1].lineno}: {error!r:.200}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "ran", None
