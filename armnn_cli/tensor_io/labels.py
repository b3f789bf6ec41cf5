"""Label files: a name on each line, numbered lines, or JSON."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from armnn_cli.errors import InputError
from armnn_cli.tensor_io.files import file_errors

_NUMBERED = re.compile(r"(\d{1,6})(?:\s*[,;:\t]\s*|\s+)(\S.*)")


def read_lines(path: Path) -> list[str]:
    """A text file's lines, stripped, without the empty ones at its end."""
    with file_errors("read", path):
        text = path.read_text("utf-8-sig", "replace")
    if "\0" in text:
        raise InputError(f"{path} is binary data or UTF-16; save it as UTF-8")
    return [line.strip() for line in text.rstrip().rstrip("\x1a").rstrip().split("\n")]


def unquoted(cell: str) -> str:
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def read_labels(path: Path) -> list[str]:
    """Item n names class n. It is empty for a class that has no name."""
    lines = read_lines(path)
    if not any(lines):
        raise InputError(f"{path} holds no labels")
    if any("\N{REPLACEMENT CHARACTER}" in line for line in lines):
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
    if path.suffix.lower() == ".json":
        return _from_json("\n".join(lines), path)
    return _from_numbered(lines) or [unquoted(line) for line in lines]


def labels_for_classes(labels: Sequence[str], count: int, origin: str) -> Sequence[str]:
    """Refuse labels that would be shifted against the classes, as a missing `background` does."""
    if len(labels) == count:
        return labels
    if len(named := [label for label in labels if label]) == count:
        return named
    hints = {count - 1: "; is a first line such as 'background' missing?", count + 1: "; is the first extra?"}
    hint = hints.get(len(labels), "")
    raise InputError(f"expected {count:,} labels, one for each class, but {origin} has {len(labels):,}{hint}")


def _from_numbered(lines: list[str]) -> list[str] | None:
    """Lines such as `3 cat`, perhaps under a header. Names like `20 km/h` do not count up from 0."""
    matches = [_NUMBERED.fullmatch(line) for line in lines if line]
    rows = [match for match in matches if match]
    numbers = [int(row[1]) for row in rows]
    if not rows or not all(matches[1:]) or min(numbers) > 1 or len(set(numbers)) < len(numbers):
        return None
    if max(numbers) >= 2 * len(numbers) or (not matches[0] and min(numbers) == 1):
        return None
    return _by_number({number: unquoted(row[2]) for number, row in zip(numbers, rows, strict=True)})


def _from_json(text: str, path: Path) -> list[str]:
    """A list of names, or names by number; Hugging Face's config.json keeps those under `id2label`."""
    try:
        names: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: invalid JSON: {error}") from error
    if isinstance(names, dict):
        names = names.get("id2label", names)
    if isinstance(names, dict) and names and all(re.fullmatch(r"\d{1,6}", key) for key in names):
        names = _by_number({int(key): name for key, name in names.items()})
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f'{path}: expected a list of names, or an object such as {{"0": "cat"}}')
    return names


def _by_number(names: dict[int, str]) -> list[str]:
    return [names.get(number, "") for number in range(max(names) + 1)]
