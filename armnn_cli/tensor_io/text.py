"""Numbers as people save and type them, cut into samples by the inputs' element counts."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.tensor_io.small_integers import small_integers
from armnn_cli.tensor_io.spec import Arrays, SampleSpec
from armnn_cli.tensor_io.values import fit_type, is_quantized, is_text

log = logging.getLogger("armnn_cli")

_BLOCK_BYTES = 1 << 20
_TO_SPACES = str.maketrans({**dict.fromkeys(",;:\t\n[](){}\"'\x1a\ufeff", " "), "\N{MINUS SIGN}": "-"})
_BORDERS_TO_COMMAS = bytes.maketrans(b";\n", b",,")
_COMMENT = re.compile(r"(?<!\S)#(?![A-Z][A-Z/]).*")  # Not a spreadsheet's #N/A or #DIV/0!
_ACCOUNTING_NEGATIVE = re.compile(r"\(\d[\d.]*\)")
_QUOTED_CELL = re.compile(r'"([^"\n]*)"')
_TENSOR_NAME = re.compile(r"^(.*): ", re.MULTILINE)
_CELL_BORDER = re.compile(r"[,;\t]")
_EMPTY_CELL = re.compile(r"(^|[,;]) *[,;][ ,;]*[-+.\d]", re.MULTILINE)
_FIELD_WITH_COMMA = re.compile(r"(?<![^\s;:\"'])[^\s;:\"',]+,[^\s;:\"']+")
_NUMBER_WITH_COMMA = re.compile(
    r"[-+\N{MINUS SIGN}]?((\d+|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?|\d{1,3}(,\d{3})+\.\d+)"
)
_PAIR_OF_INTEGERS = re.compile(r"\s*(?!-0,)-?\d+,(0|[1-9]\d*)\s*")


def read_text(stream: io.BufferedReader, spec: SampleSpec) -> Iterator[Arrays]:
    if any(is_text(tensor.dtype) or tensor.dtype.kind == "c" for tensor in spec.tensors):
        raise InputError(f"text cannot hold {spec.describe()}; use JSON or .npy")
    ends = list(accumulate(tensor.size for tensor in spec.tensors))
    size = max(ends[-1], 1)
    parser = _NumberParser(spec, size)
    pending: list[np.ndarray] = []
    total = taken = 0
    for block in _blocks_of_lines(stream):
        values = parser.parse(block)
        pending.append(values)
        total += values.size
        if whole := (total - taken) // size * size:
            values = np.concatenate(pending)
            pending, taken = [values[whole:]], taken + whole
            yield from _samples(values[:whole].reshape(-1, size), ends, spec)
            parser.has_given_samples = True
    if total != taken:
        raise InputError(
            f"expected {size:,} values for {spec.describe()}, got {total:,}{_leftover(total, size)}"
        )


def _leftover(total: int, size: int) -> str:
    return f", which leaves {total % size:,} over" if total > size else ""


def _samples(rows: np.ndarray, ends: list[int], spec: SampleSpec) -> Iterator[Arrays]:
    columns = [
        fit_type(rows[:, end - tensor.size : end].reshape(len(rows), *tensor.shape), tensor, spec.quantize)
        for tensor, end in zip(spec.tensors, ends, strict=True)
    ]
    for row in range(len(rows)):
        yield [column[row, ...] for column in columns]


def _blocks_of_lines(stream: io.BufferedReader) -> Iterator[str]:
    """Whole lines, as many as have arrived: a live pipe must not be waited on for more."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("replace"), True)
    rest = ""
    is_file = stream.seekable()
    # Once it has freed a large block, glibc stops handing each block's scratch memory back to the system.
    # Faulting that memory in again would take longer than the parsing does.
    np.empty(16 * _BLOCK_BYTES, np.uint8)
    while chunk := stream.read(_BLOCK_BYTES) if is_file else stream.read1(_BLOCK_BYTES):
        text = rest + decoder.decode(chunk)
        end = 0 if is_file and not stream.peek(1) else _end_of_whole_lines(text)
        if end:
            yield text[:end]
        rest = text[end:]
    yield rest + decoder.decode(b"", final=True)


def _end_of_whole_lines(text: str) -> int:
    """A line that is too long to hold is cut between two numbers."""
    end = text.rfind("\n") + 1
    if not end and len(text) > _BLOCK_BYTES:
        return max(map(text.rfind, " ,;\t")) + 1 or len(text)
    return end


def _numbers(text: str) -> np.ndarray:
    """Integers if every number is written as one, and otherwise floats. Raises ValueError."""
    if (integers := small_integers(text)) is not None:
        return integers
    spaced = text.translate(_TO_SPACES)
    if not spaced or spaced.isspace():
        return np.empty(0, np.int64)
    # NumPy's integer parser looks each character up in a table for ASCII, and can crash on others.
    if not spaced.isascii() and not "".join(spaced.split()).isascii():
        raise ValueError("a character that no number has")
    try:
        return np.loadtxt([spaced], np.int64, comments=None, ndmin=1)
    except ValueError:
        spaced = spaced.lower().replace("true", "1").replace("false", "0")
        return np.loadtxt([spaced], np.float64, comments=None, ndmin=1)


def _is_numbers(text: str) -> bool:
    try:
        _numbers(text)
    except ValueError:
        return False
    return True


def _without_tensor_name(line_start: re.Match[str]) -> str:
    """Our own output and ExecuteNetwork's start with `name: `, but a colon may also separate numbers."""
    name = line_start[1]
    return "" if name.isdecimal() or not _is_numbers(name) else line_start[0]


def _is_words(cell: str) -> bool:
    """As in `score` or `Sensor 2`, but not a mistyped `1O` or `x 2 3`."""
    tokens = cell.translate(_TO_SPACES).split()
    numeric = [token.lstrip("+-.")[:1].isdecimal() or _is_numbers(token) for token in tokens]
    return not tokens or (not numeric[0] and 2 * sum(numeric) <= len(tokens))


def _excerpt(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:37] + "...")


class _NumberParser:
    """Parses the blocks of one text in turn. What an earlier block has settled holds for the later ones."""

    def __init__(self, spec: SampleSpec, sample_size: int) -> None:
        self._spec, self._sample_size = spec, sample_size
        self._first_line = 1
        self._in_header = True
        self._header_columns = 0
        self._commas_separate = all(t.dtype.kind in "biu" and not is_quantized(t) for t in spec.tensors)
        self._has_floats = False
        self.has_given_samples = False

    def parse(self, block: str) -> np.ndarray:
        if "\0" in block:
            raise InputError(
                "this is binary data or UTF-16; save text as UTF-8, or pass --input-format raw for raw values"
            )
        if "#" in block:
            block = _COMMENT.sub("", block)
        if self._in_header:
            block = self._skip_header(block)
        if ":" in block:
            block = _TENSOR_NAME.sub(_without_tensor_name, block)
        self._refuse_formatted_numbers(block)
        if "," in block and not self._commas_separate:
            self._refuse_decimal_commas(block)
        try:
            values = self._of_one_kind(_numbers(block))
        except ValueError:
            raise self._bad_number(block) from None
        if values.size != self._sample_size and ("," in block or ";" in block):
            self._refuse_empty_cells(block)
        self._first_line += block.count("\n")
        return values

    def _error(self, block: str, offset: int, problem: str) -> InputError:
        line = self._first_line + block.count("\n", 0, offset)
        return InputError(f"line {line}: {problem}")

    def _skip_header(self, block: str) -> str:
        while block:
            line, _, rest = block.partition("\n")
            if line.lstrip("[ \t").startswith(('{"', "{ ")) and '":' in line:
                raise self._error(block, 0, "this is JSON; pass --input-format json")
            values = _TENSOR_NAME.sub(_without_tensor_name, line)
            cells = _CELL_BORDER.split(line)
            if values.translate(_TO_SPACES).strip():
                if _is_numbers(values) or not all(map(_is_words, cells)):
                    self._in_header = False
                    self._check_columns(cells, rest)
                    break
                log.warning(f"skipped the header {_excerpt(line)}")
                self._header_columns = len(cells)
            self._first_line += 1
            block = rest
        return block

    def _check_columns(self, first_row: list[str], rest: str) -> None:
        """Refuse a table whose column of labels, or row of column numbers, would pass for values."""
        columns = sum(1 for cell in first_row if cell.strip())
        if columns == self._header_columns and self._sample_size % columns:
            raise InputError(
                f"the table has {columns} columns, which do not make up the {self._sample_size:,} values "
                f"of {self._spec.describe()}; leave out any index, time or label column"
            )
        is_numbered = columns > 1 and first_row == [str(column) for column in range(columns)]
        if is_numbered and not self._header_columns and rest.partition("\n")[0].count(".") == columns:
            problem = f"0 to {columns - 1} may be column numbers; delete the line, or write its 0 as 0.0"
            raise self._error("", 0, problem)

    def _refuse_formatted_numbers(self, block: str) -> None:
        """What a spreadsheet writes for display."""
        if "(" in block and (negative := _ACCOUNTING_NEGATIVE.search(block)):
            problem = (
                f"{_excerpt(negative[0])} may be negative; write it with a minus sign or without brackets"
            )
            raise self._error(block, negative.start(), problem)
        for cell in _QUOTED_CELL.finditer(block) if '"' in block else ():
            if _NUMBER_WITH_COMMA.fullmatch(cell[1]):
                raise self._comma_in_number(block, cell)

    def _comma_in_number(self, block: str, number: re.Match[str]) -> InputError:
        problem = f"{_excerpt(number[0])} may hold a decimal comma or a thousands separator"
        fix = "write 1.5 for a fraction, 1234 for thousands, and 1, 5 for two numbers"
        return self._error(block, number.start(), f"{problem}; {fix}")

    def _refuse_decimal_commas(self, block: str) -> None:
        """Commas are taken as separators once one stands where no decimal comma could."""
        suspect = None
        for field in _FIELD_WITH_COMMA.finditer(block):
            text = field[0].rstrip(",")
            is_bracketed = text[0] in "[({" and text[-1] in "])}"
            if is_bracketed or not _NUMBER_WITH_COMMA.fullmatch(text.strip("[](){}")):
                self._commas_separate = True
                return
            suspect = suspect or field
        if suspect and not self._is_rows_of_two(block):
            raise self._comma_in_number(block, suspect)

    def _is_rows_of_two(self, block: str) -> bool:
        has_two_columns = self._sample_size == 2 or self._spec.tensors[0].shape[-1:] == (2,)
        rows = filter(str.strip, block.split("\n"))
        return has_two_columns and all(map(_PAIR_OF_INTEGERS.fullmatch, rows))

    def _refuse_empty_cells(self, block: str) -> None:
        """Skipping one would shift every later sample."""
        # A search with a pattern would take longer than the parsing does.
        packed = ("," + block).encode(errors="replace").translate(_BORDERS_TO_COMMAS, b" ")
        is_border = np.frombuffer(packed, np.uint8) == ord(",")
        if (is_border[1:] & is_border[:-1]).any() and (gap := _EMPTY_CELL.search(block)):
            raise self._error(block, gap.start(), "a cell is empty")

    def _of_one_kind(self, values: np.ndarray) -> np.ndarray:
        """In a text that has a float, 1 means 1.0: it is not a quantized input's raw value."""
        if values.dtype.kind != "f":
            return values.astype(np.float64) if self._has_floats else values
        were_raw = any(map(is_quantized, self._spec.tensors)) and not self._spec.quantize
        if were_raw and self.has_given_samples and not self._has_floats:
            problem = "floats follow integers that were taken as raw values; pass -q if all are real values"
            raise InputError(f"from line {self._first_line}, {problem}")
        self._has_floats = True
        return values

    def _bad_number(self, block: str) -> InputError:
        spaced = block.translate(_TO_SPACES)
        bad = next(token for token in re.finditer(r"\S+", spaced) if not _is_numbers(token[0]))
        if "\N{REPLACEMENT CHARACTER}" in bad[0]:
            return self._error(
                block, bad.start(), "this is not text; for raw values, pass --input-format raw"
            )
        return self._error(block, bad.start(), f"{_excerpt(bad[0])} is not a number")
