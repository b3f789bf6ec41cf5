"""Which files the command reads: INPUT arguments, folders, lists of paths, and standard input."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

from armnn_cli.cli import console
from armnn_cli.cli.settings import STANDARD_STREAM, Settings
from armnn_cli.errors import InputError
from armnn_cli.tensor_io.files import FileWriter, file_errors
from armnn_cli.tensor_io.labels import read_lines, unquoted
from armnn_cli.text import counted

_STDIN_BUFFER_BYTES = 1 << 20


def standard_input() -> io.BufferedReader:
    """A reader apart from `sys.stdin`: Python aborts at exit if a thread is still waiting on that one."""
    if sys.stdin is None:
        raise InputError("standard input is closed")
    try:
        raw: io.RawIOBase = io.FileIO(sys.stdin.fileno(), closefd=False)
    except io.UnsupportedOperation:  # Called from Python, with something else in its place.
        raw = cast(io.RawIOBase, io.BytesIO(sys.stdin.buffer.read()))
    return io.BufferedReader(raw, _STDIN_BUFFER_BYTES)


class Sources:
    """The names of the INPUT files in order. `writer` is told of every file that the command reads."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        listing = settings.files_from
        self.is_open_ended = listing == STANDARD_STREAM or (
            listing is not None and not Path(listing).is_file()
        )
        """More names may yet come down a pipe."""
        named = [settings.compare_model, settings.labels, settings.ground_truth, settings.files_from]
        self._not_inputs = {os.path.realpath(path) for path in [settings.model, *named] if path}
        listed = []
        if listing is not None and not self.is_open_ended:
            listed = [unquoted(line) for line in read_lines(Path(listing)) if line]
        self.known = list(self._expanded([*settings.inputs, *listed]))

        self.writer = FileWriter()
        others = [settings.model, settings.baseline, *named, *settings.input_files, *settings.compare_files]
        for name in filter(None, [*self.known, *others]):
            self._protect(str(name))

    @property
    def is_one_stream(self) -> bool:
        return self.known == [STANDARD_STREAM] and not self.is_open_ended

    def __iter__(self) -> Iterator[str]:
        yield from self.known
        if self.is_open_ended:
            for name in self._expanded(self._arriving_names(str(self._settings.files_from))):
                if self._settings.output_files:
                    self._protect(name)
                yield name

    def _protect(self, name: str) -> None:
        self.writer.protect(0 if name == STANDARD_STREAM else Path(name))

    def _arriving_names(self, listing: str) -> Iterator[str]:
        with (
            file_errors("read", listing),
            standard_input() if listing == STANDARD_STREAM else open(listing, "rb") as stream,
        ):
            for line in io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape"):
                if "\0" in line:
                    raise InputError("--files-from expects one path on each line, and got a NUL byte")
                if name := unquoted(line.strip()):
                    yield name

    def _expanded(self, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            if name != STANDARD_STREAM and os.path.isdir(name):
                yield from self._files_in(name)
            else:
                yield name

    def _files_in(self, folder: str) -> list[str]:
        """Sorted, without hidden files, and without the model or the labels if they lie among them."""
        with file_errors("read", folder):
            entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
        if subfolders := sum(entry.is_dir() for entry in entries):
            console.note(f"left out {counted(subfolders, 'subfolder')} of {folder}")
        real_folder = os.path.realpath(folder)
        files = sorted(
            entry.path
            for entry in entries
            if not entry.is_dir() and os.path.join(real_folder, entry.name) not in self._not_inputs
        )
        if not files:
            raise InputError(f"the folder {folder} holds no input files")
        return files
