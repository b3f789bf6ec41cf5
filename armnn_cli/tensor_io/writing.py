"""The files of `-w`: which result goes to which file, and what a file of several results looks like."""

import logging
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import Tensor
from armnn_cli.tensor_io import encoding
from armnn_cli.tensor_io.files import FileWriter, file_errors
from armnn_cli.tensor_io.layout import PixelMeaning
from armnn_cli.tensor_io.spec import Arrays

log = logging.getLogger("armnn_cli")

_FORMAT_OF_EXTENSION = {
    **{f".{name}": name for name in ("npy", "npz", "csv", "json", "png", "raw")},
    ".jsonl": "json",
    ".ndjson": "json",
    ".bin": "raw",
}
_OTHER_PICTURES = (".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_HOLD_EVERY_OUTPUT = ("npz", "json")
_SPOOL_BYTES = 1 << 24


@dataclass(frozen=True)
class Result:
    """Some or all of the outputs of one inference."""

    source: str
    tensors: Sequence[Tensor]
    arrays: Arrays
    record: Callable[[], dict[str, Any]]
    """Makes what `--json` prints."""
    pixel_meaning: Callable[[Tensor, np.ndarray], PixelMeaning]

    def only(self, position: int) -> "Result":
        return replace(self, tensors=[self.tensors[position]], arrays=[self.arrays[position]])


def format_of_output(name: str, chosen: str | None) -> str:
    suffix = Path(name).suffix.lower()
    if not chosen and suffix in _OTHER_PICTURES:
        raise InputError(f"cannot write {name}: pictures are written as .png")
    return chosen or _FORMAT_OF_EXTENSION.get(suffix, "text")


def encode(result: Result, form: str) -> bytes:
    """The result in any format but .npz. Results of one format can follow each other in a stream."""
    pairs = list(zip(result.tensors, result.arrays, strict=True))
    match form:
        case "npy":
            return b"".join(map(encoding.npy_bytes, result.arrays))
        case "raw":
            return b"".join(map(encoding.raw_bytes, result.arrays))
        case "png":
            from armnn_cli.tensor_io.png import png_bytes  # Slow to import: it brings in Pillow.

            if len(pairs) > 1:
                raise InputError(f"a PNG holds one output, and there are {len(pairs)}; choose one with -o")
            return png_bytes(*pairs[0], result.pixel_meaning(*pairs[0]))
        case "json":
            text = encoding.json_line(result.record())
        case "csv":
            text = encoding.csv_row(result.arrays)
        case _:
            text = "\n".join(encoding.saved_text_line(tensor, array) for tensor, array in pairs)
    return f"{text}\n".encode()


class Stack:
    """Results as .npy or .npz, with a new first axis if there are several. Many of them wait on disk."""

    def __init__(self, file: IO[bytes], form: str, resources: ExitStack) -> None:
        self._file, self._form, self._resources = file, form, resources
        self._first: Arrays = []
        self._spools: dict[str, IO[bytes]] = {}
        self._count = 0

    def add(self, result: Result) -> None:
        arrays = list(map(encoding.storable, result.arrays))
        if not self._count:
            self._first = arrays
            for tensor in result.tensors:
                self._spools[tensor.name] = self._new_spool()
        for array, first, spool in zip(arrays, self._first, self._spools.values(), strict=True):
            if (array.shape, array.dtype) != (first.shape, first.dtype):
                raise InputError("results of different shapes cannot share a file; put {index} in its name")
            spool.write(array.tobytes())
        self._count += 1

    def finish(self) -> None:
        if self._form == "npy":
            for name, first in zip(self._spools, self._first, strict=True):
                self._write_array(self._file, name, first)
            return
        with zipfile.ZipFile(self._file, "w") as archive:
            for name, first in zip(self._spools, self._first, strict=True):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    self._write_array(member, name, first)

    def _new_spool(self) -> IO[bytes]:
        return self._resources.enter_context(tempfile.SpooledTemporaryFile(_SPOOL_BYTES))

    def _write_array(self, file: IO[bytes], name: str, first: np.ndarray) -> None:
        shape = first.shape if self._count == 1 else (self._count, *first.shape)
        file.write(encoding.npy_header(shape, first.dtype))
        self._spools[name].seek(0)
        shutil.copyfileobj(self._spools[name], file)


class _Concatenation:
    """Results one after another."""

    def __init__(self, file: IO[bytes], form: str) -> None:
        self._file, self._form = file, form
        self._is_empty = True

    def add(self, result: Result) -> None:
        if self._form == "png" and not self._is_empty:
            raise InputError("a PNG holds one result; put {stem} or {index} in the file's name")
        self._file.write(encode(result, self._form))
        self._is_empty = False

    def finish(self) -> None:
        self._file.flush()


def is_template(name: str) -> bool:
    return "{stem}" in name or "{index}" in name


def file_sets(names: Sequence[str], form: str | None, outputs: int) -> list[Sequence[str]]:
    """The names in groups, each of which takes all the outputs of one inference."""
    if all(format_of_output(name, form) in _HOLD_EVERY_OUTPUT for name in names):
        return [[name] for name in names]
    if not outputs or len(names) % outputs:
        raise InputError(
            f"expected a file for each of {outputs} outputs, got {len(names)}; "
            "one .npz or .json holds them all, and -o picks outputs"
        )
    sets: list[Sequence[str]] = [names[start : start + outputs] for start in range(0, len(names), outputs)]
    if any(len(set(files)) < len(files) for files in sets):
        raise InputError("two outputs cannot go to one file; one .npz or .json holds them all")
    return sets


class TemplateNames:
    """Fills in `{stem}` and `{index}`, and sees that no result takes the place of another."""

    def __init__(self, keeps_existing: bool) -> None:
        """With `keeps_existing`, a name replaces no file, which may be an input."""
        self._keeps_existing = keeps_existing
        self._taken: set[Path] = set()

    def path(self, template: str, index: int, source: str) -> Path:
        stem = "stdin" if source == "-" else Path(source).stem
        path = Path(template.replace("{index}", str(index)).replace("{stem}", stem))
        if "{index}" not in template:
            if path in self._taken:
                raise InputError(f"two results would be written to {path}; put {{index}} in the name")
            self._taken.add(path)
        if self._keeps_existing and is_template(template) and path.exists():
            raise InputError(f"will not write over {path}: the list of inputs has not ended, and may name it")
        return path


class OutputFiles:
    """Inference k goes to set k of the files, wrapping round. Files appear when `resources` closes."""

    def __init__(
        self,
        sets: list[Sequence[str]],
        form: str | None,
        writer: FileWriter,
        resources: ExitStack,
        names: TemplateNames,
    ) -> None:
        self._names = names
        self._sets, self._form, self._writer, self._resources = sets, form, writer, resources
        self._open: dict[Path, Stack | _Concatenation] = {}
        self._latest: dict[Path, Result] = {}

    def collect(self, index: int, result: Result) -> None:
        """Add the result to whatever its files already hold."""
        for path, part in self._fixed_files(index, result):
            if path not in self._open:
                self._open[path] = self._start(path, self._resources)
            with file_errors("write", path):
                self._open[path].add(part)

    def replace(self, index: int, result: Result) -> None:
        """As in ExecuteNetwork, a file keeps only the last result that is sent to it."""
        for path, part in self._fixed_files(index, result):
            if path in self._latest and self._latest[path].source != part.source:
                log.warning(
                    f"{path} keeps only the last result; give more files, or put {{index}} in its name"
                )
            self._latest[path] = part

    def finish(self) -> None:
        for path, result in self._latest.items():
            self._open[path] = self._start(path, self._resources)
            with file_errors("write", path):
                self._open[path].add(result)
        for path, content in self._open.items():
            with file_errors("write", path):
                content.finish()

    def _fixed_files(self, index: int, result: Result) -> list[tuple[Path, Result]]:
        """Write the files that are named after this result, and return what is for the others."""
        names = self._sets[index % len(self._sets)]
        fixed = []
        for position, name in enumerate(names):
            part = result if len(names) == 1 else result.only(position)
            if is_template(name):
                self._write_now(self._names.path(name, index, result.source), part)
            else:
                fixed.append((Path(name), part))
        return fixed

    def _write_now(self, path: Path, result: Result) -> None:
        with ExitStack() as resources:
            content = self._start(path, resources)
            content.add(result)
            content.finish()

    def _start(self, path: Path, resources: ExitStack) -> Stack | _Concatenation:
        form = format_of_output(str(path), self._form)
        file = resources.enter_context(self._writer.open(path))
        return Stack(file, form, resources) if form in ("npy", "npz") else _Concatenation(file, form)
