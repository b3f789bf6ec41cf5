"""Label files: a name on each line, numbered lines, a class map, TensorFlow's label map, or JSON."""

import csv
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Any

from armnn_cli.errors import InputError
from armnn_cli.tensor_io.files import file_errors
from armnn_cli.tensor_io.tables import delimiter_of

_NUMBER = re.compile(r"\d{1,6}")
_NUMBERED = re.compile(r"(\d{1,6})(?:\s*[,;:\t]\s*|\s+)(\S.*)")
_NAME_COLUMNS = ("display_name", "displayname", "name", "class_name", "label", "class", "category")
_COLOURS = ("r", "g", "b", "red", "green", "blue")
_NO_CLASS = re.compile(r"\?*|_*(background|bg|unlabell?ed|n/a)_*", re.IGNORECASE)
_LABEL_MAP = re.compile(r"^item\s*:?\s*\{", re.MULTILINE)
_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_LABEL_MAP_TOKEN = re.compile(rf"#.*|([{{}}])|\b(\w+)\s*:\s*({_STRING}|\w+)")
_DICT_ITEM = re.compile(rf"\b(\d{{1,6}}):\s*({_STRING})")


@dataclass(frozen=True)
class Labels:
    names: Sequence[str]
    """Empty where a class has no name."""
    origin: str

    def for_classes(self, count: int) -> Sequence[str]:
        """Item n names class n. Labels that could be shifted against the classes are refused."""
        names = self.names
        if len(names) in (0, count):
            return names
        if len(names) == count + 1 and (_NO_CLASS.fullmatch(names[0]) or names[0].lower() in _NAME_COLUMNS):
            return names[1:]
        if len(named := [name for name in names if name]) == count:
            return named
        hints = {
            count - 1: "; is a first line such as 'background' missing?",
            count + 1: "; is the first extra?",
        }
        problem = f"expected {count:,} labels, one for each class, but {self.origin} has {len(names):,}"
        raise InputError(problem + hints.get(len(names), ""))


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


def read_labels(path: Path) -> Labels:
    """Where the file numbers its names, they stand at those numbers."""
    lines = read_lines(path)
    text, suffix = "\n".join(lines), path.suffix.lower()
    if not any(lines):
        raise InputError(f"{path} holds no labels")
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
    if suffix == ".json":
        return Labels(_from_json(text, path), str(path))
    if suffix == ".pbtxt" or _LABEL_MAP.search(text):
        return Labels(_from_label_map(text, path), str(path))
    names = (
        _from_printed_dict(text)
        or _from_class_map(lines, suffix in (".csv", ".tsv"))
        or _from_numbered(lines)
    )
    if suffix in (".yaml", ".yml") and not names:
        raise InputError(f"{path}: YAML is not read; save the names alone, one on each line")
    return Labels(names or [unquoted(line) for line in lines], str(path))


def table_rows(lines: Sequence[str]) -> dict[int, list[str]]:
    """By line number, without any titles above them. A table has at least two rows of two columns."""
    numbers = [number for number, line in enumerate(lines, 1) if line.strip(",;\t")]
    delimiter = delimiter_of(lines[numbers[-1] - 1]) if numbers else None
    if delimiter is None:
        return {}
    reader = csv.reader(
        (f"{lines[number - 1]}\n" for number in numbers), delimiter=delimiter, skipinitialspace=True
    )
    try:
        rows = [(numbers[reader.line_num - 1], [cell.strip() for cell in row]) for row in reader]
    except csv.Error:
        return {}
    width = len(rows[-1][1])
    table = dict(dropwhile(lambda row: len(row[1]) != width, rows))
    return table if width > 1 and len(table) > 1 and all(len(row) == width for row in table.values()) else {}


def title_key(cell: str) -> str:
    return cell.lower().replace(" ", "_")


def _from_class_map(lines: list[str], is_sheet: bool) -> list[str] | None:
    """A table such as YAMNet's `index,mid,display_name`. The names are under their title, or last."""
    rows = list(table_rows(lines).values())
    if not rows:
        return None
    titles, places = list(map(title_key, rows[0])), range(len(rows[0]))
    titled = [titles.index(title) for title in _NAME_COLUMNS if title in titles]
    numeric = [place for place in places if all(_NUMBER.fullmatch(row[place]) for row in rows[1:])]
    has_header = bool(titled) or not all(_NUMBER.fullmatch(titles[place]) for place in numeric)
    is_numbered = any(_count_classes([int(row[place]) for row in rows[1:]]) for place in numeric)
    # A name may hold a comma, as in `0,tench, Tinca tinca`, but then a space follows it.
    is_sheet = is_sheet or (is_numbered and not any(", " in line for line in lines))
    if not (has_header or (is_sheet and len(rows) == sum(map(bool, lines)))):
        return None
    columns = list(zip(*rows[has_header:], strict=True))
    candidates = [*titled, *(place for place in reversed(places) if any(columns[place])), places[-1]]
    chosen = min(candidates, key=lambda place: place in numeric)
    numbers = [
        list(map(int, columns[place]))
        for place in numeric
        if place != chosen and titles[place] not in _COLOURS
    ]
    indices = next(filter(_count_classes, numbers), range(len(columns[chosen])))
    return _by_number(dict(zip(indices, columns[chosen], strict=True)))


def _count_classes(numbers: list[int]) -> bool:
    """Class numbers start at 0 or 1, with no repeats and few gaps, unlike `20 km/h` and `30 km/h`."""
    return min(numbers) <= 1 and len(set(numbers)) == len(numbers) and max(numbers) <= 2 * len(numbers)


def _from_numbered(lines: list[str]) -> list[str] | None:
    """Lines such as `3 cat`, perhaps under a header."""
    matches = [_NUMBERED.fullmatch(line) for line in lines if line]
    rows = [match for match in matches if match]
    numbers = [int(row[1]) for row in rows]
    if (
        not rows
        or not all(matches[1:])
        or not _count_classes(numbers)
        or len({row[2] for row in rows}) == 1 < len(rows)  # As in `1 euro` and `2 euro`.
        or (not matches[0] and min(numbers) == 1)
    ):
        return None
    return _by_number({number: unquoted(row[2]) for number, row in zip(numbers, rows, strict=True)})


def _from_printed_dict(text: str) -> list[str] | None:
    """Python's `{0: 'tench', 1: 'goldfish'}`, in which ImageNet's names circulate."""
    items = _DICT_ITEM.findall(text) if re.match(r"\{\s*\d+:", text) else []
    return _by_number({int(number): _string(literal) for number, literal in items}) if items else None


def _string(literal: str) -> str:
    return re.sub(r"\\(['\"\\])", r"\1", literal[1:-1])


def _from_label_map(text: str, path: Path) -> list[str]:
    """The `item { id: 1 name: "cat" }` of TensorFlow's Object Detection API, where 0 is the background."""
    items: list[dict[str, str]] = []
    depth = 0
    for token in _LABEL_MAP_TOKEN.finditer(text):
        brace, field, value = token.groups()
        depth += {"{": 1, "}": -1}.get(brace, 0)
        if brace == "{" and depth == 1:
            items.append({})
        elif field and depth == 1:
            items[-1][field] = _string(value) if value[0] in "'\"" else value
    names = {item.get("id", ""): item.get("display_name") or item.get("name", "") for item in items}
    if depth or not names or not all(map(_NUMBER.fullmatch, names)) or len(names) < len(items):
        raise InputError(f"{path}: expected a label map whose items each have an id of their own")
    return _by_number({int(number): name for number, name in names.items()})


def _from_json(text: str, path: Path) -> list[str]:
    """A list of names, or names by number; Hugging Face's config.json keeps those under `id2label`."""
    try:
        names: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: invalid JSON: {error}") from error
    if isinstance(names, dict):
        names = names.get("id2label", names)
    if isinstance(names, dict) and all(isinstance(number, int) for number in names.values()):
        names = {str(number): name for name, number in names.items()}  # Keras's class_indices.
    if isinstance(names, dict) and names and all(map(_NUMBER.fullmatch, names)):
        # Keras's ImageNet index has pairs of an id and a name.
        last = {key: name[-1] if name and isinstance(name, list) else name for key, name in names.items()}
        names = _by_number({int(key): name for key, name in last.items()})
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f'{path}: expected a list of names, or an object such as {{"0": "cat"}}')
    return names


def _by_number(names: dict[int, str]) -> list[str]:
    return [names.get(number, "") for number in range(max(names) + 1)]
