"""Top-1 and top-5 accuracy over a labelled set."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path, PurePath

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.tensor_io.files import file_errors
from armnn_cli.tensor_io.labels import read_lines, table_rows, title_key, unquoted
from armnn_cli.text import counted

_NAME_AND_CLASS = [
    re.compile(pattern) for pattern in (r'(".+?"|.+?)\s*[,;\t]\s*(.+)', r"(.+?\.\w+)\s+(.+)", r"(\S+)\s+(.+)")
]
_DIGITS = re.compile(r"([0-9]+)")
_CLASS_TITLE = re.compile(r"(?<![a-z])(name|index)\W*$", re.IGNORECASE)
_CLASS_NUMBER = re.compile(r"\d{1,9}(\.0*|\.\d+e\+0\d)?")
_TITLES = (("file", "filename", "file_name", "path", "image"), ("class", "label", "category", "target"))

_Row = tuple[int, str, str | None, str | None]
"""A line's number and text, the file that it names, and its class as it is written."""


class Accuracy:
    """The true classes, by file name or in the samples' order, and the tally against them."""

    def __init__(self, path: Path, labels: Sequence[str], class_count: int) -> None:
        self._path, self._class_count = path, class_count
        self._labels = labels
        self._by_label = {label: index for index, label in enumerate(labels) if label}
        self._in_order: list[int] = []
        self._by_name: dict[str, int] = {}
        self._read()
        self.samples = self.top1 = self.top5 = 0

    def check_order(self, names: Sequence[str]) -> None:
        """Classes without names may follow the order of the names' characters, or of their numbers."""
        for earlier, later in pairwise(names) if self._in_order else ():
            parts = zip(_DIGITS.split(earlier), _DIGITS.split(later), strict=False)
            first, second = next((pair for pair in parts if pair[0] != pair[1]), ("", ""))
            if (
                first.isdecimal()
                and second.isdecimal()
                and int(first) > int(second)
                and first <= f"{second}~"
            ):
                raise InputError(
                    f"{earlier} comes before {later}, which may not be the order of {self._path}; "
                    "put a file name before each class, or give the order with --files-from"
                )

    def add(self, name: str, position: int, ranked: Sequence[int]) -> None:
        """Count the sample at `position` in the whole set, whose best classes are `ranked`."""
        truth = self._truth(name, position)
        if self._labels:  # ImageNet has two classes named `crane`.
            label = self._labels[truth]
            ranked = [truth if label and self._labels[index] == label else index for index in ranked]
        self.samples += 1
        self.top1 += truth in ranked[:1]
        self.top5 += truth in ranked[:5]

    def check_length(self, samples: int) -> None:
        if self._in_order and samples != len(self._in_order):
            raise InputError(
                f"{self._path} has {len(self._in_order):,} classes for {counted(samples, 'sample')}"
            )

    def _truth(self, name: str, position: int) -> int:
        if self._in_order:
            if position >= len(self._in_order):
                raise InputError(
                    f"{self._path} has {len(self._in_order):,} classes, but there are more samples"
                )
            return self._in_order[position]
        path = PurePath(name)
        endings = ["/".join(path.parts[start:]) for start in range(len(path.parts))]
        for key in (path.as_posix(), *endings, path.stem):
            if key in self._by_name:
                return self._by_name[key]
        raise InputError(f"{self._path} has no class for {name}")

    def _read(self) -> None:
        lines = _lines_of_array(self._path) if self._path.suffix == ".npy" else read_lines(self._path)
        header, rows = self._titled_rows(lines) or self._plain_rows(lines)
        for number, line, _, cell in rows:
            if cell is None:
                expected = "a class number or a known label"
                raise InputError(f"{self._path}: line {number}: expected {expected}, got {line[:60]!r}")
        are_labels = self._are_labels([str(row[3]) for row in rows], header)
        for number, _, name, cell in rows:
            place, index = f"{self._path}: line {number}", _index(str(cell))
            truth = self._by_label.get(str(cell)) if are_labels or index is None else index
            if truth is None:
                raise InputError(f"{place}: there is no label {cell!r}")
            if truth >= self._class_count:
                raise InputError(f"{place}: expected a class in 0..{self._class_count - 1}, got {truth}")
            if name is None:
                self._in_order.append(truth)
            elif self._by_name.setdefault(name, truth) != truth:
                raise InputError(f"{place}: {name} has two classes")
        if bool(self._in_order) == bool(self._by_name):
            raise InputError(f"{self._path}: expected a class on every line, or a file name and a class")

    def _titled_rows(self, lines: list[str]) -> tuple[str, list[_Row]] | None:
        """The class column's title and the rows, if a header names the columns of files and classes."""
        table = list(table_rows(lines).items())
        titles = list(map(title_key, table[0][1])) if table else []
        files, classes = (
            next((titles.index(title) for title in known if title in titles), None) for known in _TITLES
        )
        if files is None or classes is None:
            return None
        return titles[classes], [
            (number, row[classes], _file_name(row[files]), self._class(row[classes]))
            for number, row in table[1:]
        ]

    def _plain_rows(self, lines: list[str]) -> tuple[str, list[_Row]]:
        filled = [(number, line.rstrip(",; ")) for number, line in enumerate(lines, 1) if line.strip(",; ")]
        rows = [(number, line, *self._parse(line)) for number, line in filled]
        return (rows[0][1], rows[1:]) if len(rows) > 1 and rows[0][3] is None else ("", rows)

    def _are_labels(self, cells: list[str], header: str) -> bool:
        """Whether the numerals among the true classes are labels, as those of a model of digits may be."""
        indices = {cell: index for cell in cells if (index := _index(cell)) is not None}
        if all(self._by_label.get(cell, index) == index for cell, index in indices.items()):
            return False
        if title := _CLASS_TITLE.search(header):
            return title[1].lower() == "name"
        if not all(cell in self._by_label for cell in indices):
            return False
        if len(set(cells)) > len(indices) or max(indices.values()) >= self._class_count:
            return True
        raise InputError(
            f"{self._path}: its numbers may be labels or indices, as some labels are numerals; "
            "put a header above them: 'name' for labels, or 'index'"
        )

    def _parse(self, line: str) -> tuple[str | None, str | None]:
        """The file's name, if there is one, and the class as it is written."""
        if (cell := self._class(line)) is not None:
            return None, cell
        for pattern in _NAME_AND_CLASS:
            if (row := pattern.fullmatch(line)) and (cell := self._class(row[2])) is not None:
                return _file_name(unquoted(row[1])), cell
        return None, None

    def _class(self, cell: str) -> str | None:
        cell = unquoted(cell)
        if cell in self._by_label:
            return cell
        return None if (index := _index(cell)) is None else str(index)


def _file_name(cell: str) -> str:
    return PurePath(cell.replace("\\", "/")).as_posix()


def _index(cell: str) -> int | None:
    """`np.savetxt` writes 12 as 1.2000e+01."""
    return int(float(cell)) if _CLASS_NUMBER.fullmatch(cell) and float(cell).is_integer() else None


def _lines_of_array(path: Path) -> list[str]:
    try:
        with file_errors("read", path):
            classes = np.load(path)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path}: {error}") from error
    if max(classes.shape, default=1) != classes.size:
        raise InputError(f"{path}: expected one class for each sample, got the shape {list(classes.shape)}")
    return list(map(str, (classes.view(np.uint8) if classes.dtype == bool else classes).ravel().tolist()))
