"""Watches every inference. Unless an option asks for more, it only looks for NaNs in the outputs."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from armnn_cli.backends.protocol import Arrays
from armnn_cli.cli.settings import Settings
from armnn_cli.runtime import Session
from armnn_cli.tensor_io.files import FileWriter

if TYPE_CHECKING:
    from armnn_cli.cli.inspecting import Inspector


class Debugger:
    def __init__(self, session: Session, settings: Settings, files: FileWriter) -> None:
        self._arguments = session, settings, files
        self._active = self._inspector if settings.debugs else None
        floats = [position for position, tensor in enumerate(session.outputs) if tensor.dtype.kind in "fcV"]
        self._watched = [] if settings.check_finite else floats

    @cached_property
    def _inspector(self) -> "Inspector":
        from armnn_cli.cli.inspecting import Inspector  # Slow to import, and most runs have no use for it.

        return Inspector(*self._arguments)

    def inspect(self, inputs: Arrays, outputs: Arrays) -> None:
        if self._active:
            self._active.inspect(inputs, outputs)
        for position in self._watched:
            if not np.isfinite(outputs[position]).all():
                self._inspector.explain_non_finite(inputs, outputs)
                self._watched = []  # Once is enough.
                break

    def reset(self) -> None:
        if self._active:
            self._active.reset()

    def finish(self) -> None:
        if self._active:
            self._active.finish()
