"""Text and tables, cut into samples by the inputs' element counts."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from itertools import accumulate, chain

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.tensor_io.numerals import NumberParser, excerpt, is_numbers, without_tensor_names, words
from armnn_cli.tensor_io.spec import Arrays, SampleSpec
from armnn_cli.tensor_io.tables import DELIMITERS, TableChecker, delimiter_of
from armnn_cli.tensor_io.values import OneKindOfNumber, fit_type, is_text

log = logging.getLogger("armnn_cli")

_BLOCK_BYTES = 1 << 20
_PIPE_BYTES = 1 << 16
"""What a pipe holds. Asking for more would only allocate it."""
_MOST_PIECES_OF_A_LINE = 16
_COMMENT = re.compile(r"(?<!\S)#(?![A-Z][A-Z/])(?!(?<=[^\W\d] #)[^\s,;]+[,;\t]).*")
"""Not a spreadsheet's #N/A or #DIV/0!, nor a part of a cell such as `Flat #2`."""
_MISSING = re.compile(r"NA|#?N/A|NULL|null|None|\?")
_ROWS_LOOKED_AT = 16
_CELL_BORDER = re.compile(f"[{DELIMITERS}]")
_EMPTY_CELL = re.compile(r"(^|[,;]) *[,;][ ,;]*[-+.\d]", re.MULTILINE)


def read_text(stream: io.BufferedReader, spec: SampleSpec, form: str) -> Iterator[Arrays]:
    """The form `csv` is a table, and `text` is not. For `txt` and `unnamed`, the first row decides."""
    if any(is_text(tensor.dtype) or tensor.dtype.kind == "c" for tensor in spec.tensors):
        raise InputError(f"text cannot hold {spec.describe()}; use JSON or .npy")
    spec.require_sizes()
    blocks = _blocks_of_lines(stream)
    headings, line, first = _split_headings(blocks)
    table = _table(spec, form, headings, first)
    if not (table and table.columns):
        for heading in (heading for heading in headings if heading[0] != "#"):
            log.warning(f"skipped the header {excerpt(heading)}")
    is_sheet = form == "csv" or bool(table and (table.header or form == "unnamed"))
    whole_numbers = spec.whole_numbers or (None if is_sheet else "as written")
    parser = NumberParser(spec, commas_separate=bool(table and len(table.header) > 1 and "," in headings[-1]))
    kind = OneKindOfNumber(spec.tensors, whole_numbers)

    def samples(values: np.ndarray) -> Iterator[Arrays]:
        columns = [
            fit_type(part.reshape(-1, *tensor.shape), tensor, whole_numbers)
            for tensor, part in zip(spec.tensors, _by_input(kind.of(values), spec, table), strict=True)
        ]
        for row in range(len(columns[0])):
            yield [column[row, ...] for column in columns]

    pending: list[np.ndarray] = []
    total = taken = 0
    for block in chain([first], blocks):
        text = _COMMENT.sub("", block) if "#" in block else block
        pending.append(parser.parse(table.check(text, line) if table else without_tensor_names(text), line))
        total += pending[-1].size
        if table:
            table.check_count(total)
        elif (taken or total > spec.size) and (gap := _empty_cell(text)):
            line += text.count("\n", 0, gap.start())
            raise InputError(f"line {line}: a cell is empty")
        line += block.count("\n")
        if table and table.fault:
            if total > spec.size or taken:
                raise table.fault
        elif whole := (total - taken) // spec.size * spec.size:
            values = np.concatenate(pending)
            pending, taken = [values[whole:]], taken + whole
            yield from samples(values[:whole])
    if table and table.fault:
        if total != spec.size or not table.may_be_wrapped:
            raise table.fault
        yield from samples(np.concatenate(pending))
    elif total != taken:
        leftover = f", which leaves {total % spec.size:,} over" if total > spec.size else ""
        raise InputError(f"expected {spec.size:,} values for {spec.describe()}, got {total:,}{leftover}")


def _empty_cell(text: str) -> re.Match[str] | None:
    return _EMPTY_CELL.search(text) if "," in text or ";" in text else None


def _by_input(values: np.ndarray, spec: SampleSpec, table: TableChecker | None) -> list[np.ndarray]:
    widths = list(map(len, table.columns)) if table and table.columns else [t.size for t in spec.tensors]
    return np.split(values.reshape(-1, sum(widths)), list(accumulate(widths))[:-1], axis=1)


def _blocks_of_lines(stream: io.BufferedReader) -> Iterator[str]:
    """Whole lines, as many as have arrived: a live pipe must not be waited on for more."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("replace"), True)
    pieces: list[str] = []
    size = _BLOCK_BYTES if stream.seekable() else _PIPE_BYTES
    while chunk := stream.read1(size):
        if b"\0" in chunk:
            raise InputError(
                "this is binary data or UTF-16; save text as UTF-8, or pass --input-format raw for raw values"
            )
        text = decoder.decode(chunk)
        end = 0 if stream.seekable() and not stream.peek(1) else text.rfind("\n") + 1
        if not end and len(pieces) > _MOST_PIECES_OF_A_LINE and not delimiter_of(text):
            end = text.rfind(" ") + 1  # Plain text may be one endless line.
        if end:
            yield "".join([*pieces, text[:end]])
            pieces = []
        pieces.append(text[end:])
    yield "".join([*pieces, decoder.decode(b"", final=True)])


def _split_headings(blocks: Iterator[str]) -> tuple[list[str], int, str]:
    """The titles, headers and comments; the number of the first line of values; and the rest of its block."""
    headings: list[str] = []
    number = 1
    for block in blocks:
        for found in re.finditer(r".*\n|.+", block):
            line = found[0].rstrip("\n")
            if line.lstrip("[ \t").startswith(('{"', "{ ")) and '":' in line:
                raise InputError(f"line {number}: this is JSON; pass --input-format json")
            uncommented = _COMMENT.sub("", line)
            if words(values := without_tensor_names(uncommented)):
                if is_numbers(values) or not all(map(_is_words, _CELL_BORDER.split(uncommented))):
                    return headings, number, block[found.start() :]
                headings.append(uncommented)
            elif line.startswith("#"):
                headings.append(line)
            number += 1
    return headings, number, ""


def _is_words(cell: str) -> bool:
    """As in `score` or `Sensor 2`, but not a missing value, or a mistyped `1O` or `x 2 3`."""
    if _MISSING.fullmatch(cell.strip()):
        return False
    numeric = [word.lstrip("+-.")[:1].isdecimal() or is_numbers(word) for word in words(cell)]
    return not numeric or (not numeric[0] and 2 * sum(numeric) <= len(numeric))


def _table(spec: SampleSpec, form: str, headings: list[str], block: str) -> TableChecker | None:
    rows = [_COMMENT.sub("", line) for line in block.split("\n", _ROWS_LOOKED_AT)[:_ROWS_LOOKED_AT]]
    first, second, *_ = *rows, ""
    is_printed = first.lstrip().startswith(("[", "(", "{")) or without_tensor_names(first) != first
    if form == "text" or not first or (is_printed and not (form == "csv" and headings)):
        return None
    delimiter = delimiter_of(first if form == "csv" or "\t" in second.strip() else first.strip())
    width = len(words(first))
    if form != "csv" and not (headings and width == len(words(headings[-1].lstrip("#")))):
        is_one_line_of_samples = width > spec.size and width % spec.size == 0 and not second.strip()
        if is_one_line_of_samples or not (delimiter or _has_extra_column(rows, spec.size)):
            return None
    if not headings and width > 1 and first.split(delimiter) == list(map(str, range(width))):
        _refuse_column_numbers(width, second)
    return TableChecker(spec, delimiter or (delimiter_of(headings[-1]) if headings else None), headings, rows)


def _has_extra_column(rows: list[str], size: int) -> bool:
    """Line after line is a sample and one number more, as when `np.savetxt` has saved the classes too."""
    widths = [width for row in rows if (width := len(words(row)))]
    return size > 2 and len(widths) > 2 and set(widths) == {size + 1}


def _refuse_column_numbers(width: int, second_row: str) -> None:
    """pandas heads its columns 0, 1, 2 and so on by default. A few small integers may well be values."""
    if "." in second_row or (width >= 8 and words(second_row)[:1] not in ([], [str(width)])):
        problem = f"0 to {width - 1} may be column numbers; delete the line, or write its 0 as 0.0"
        raise InputError(f"the first row of {problem}")
