"""The rows and columns of a table, and whether they make whole samples."""

import csv
import re
from collections.abc import Iterator, Sequence

from armnn_cli.errors import InputError
from armnn_cli.network import Tensor
from armnn_cli.tensor_io.numerals import words
from armnn_cli.tensor_io.spec import SampleSpec, describe
from armnn_cli.tensor_io.values import regroups
from armnn_cli.text import counted

DELIMITERS = "\t;,"

_CONVERTERS_AFFIXES = re.compile(r"^serving_default_|:\d+$")
_NOT_A_FEATURE = re.compile(
    r"|idx|index|unnamed_0|row|sample|frame|(\w+_)?(id|class|label)|target|category|gesture|activity"
    r"|user|subject|time(stamp)?(_\w+)?"
)
_PLAIN_TEXT_HINT = "--input-format text reads numbers whatever the lines"

Row = list[str]


def delimiter_of(line: str) -> str | None:
    commonest = max(DELIMITERS, key=line.count)
    return commonest if commonest in line else None


def split_rows(lines: Sequence[str], delimiter: str | None) -> Iterator[Row]:
    """One row for each line. Without a delimiter, spaces separate the cells."""
    if delimiter is None:
        yield from map(words, lines)
        return
    try:
        for line in lines:
            yield next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"cannot read it as a table: {error}; {_PLAIN_TEXT_HINT}") from error


class TableChecker:
    """Checks the rows of one table as they arrive.

    The first fault is kept, and not raised: it does no harm if the whole text turns out to be one sample.
    """

    def __init__(
        self, spec: SampleSpec, delimiter: str | None, headings: Sequence[str], lines: Sequence[str]
    ) -> None:
        """`headings` are the lines before the numbers, and `lines` are the first few of those."""
        self._spec, self._delimiter, self._first_lines = spec, delimiter, lines
        *above, first_row = split_rows([*(line.lstrip("# ") for line in headings), lines[0]], delimiter)
        self.columns = next(filter(None, (_named_columns(row, spec) for row in reversed(above))), None)
        """For each input, the columns that are named after it; None if they are taken in their order."""
        titled = [row for row, line in zip(above, headings, strict=True) if self.columns or line[0] != "#"]
        self.header = _trimmed(titled[-1]) if titled else []
        if len(self.header) == len(first_row) == 1 < len(spec.tensors):
            _refuse_one_inputs_column(self.header[0], spec)
        self._width = max(len(self.header), len(_trimmed(first_row)))
        self.row_size = sum(map(len, self.columns)) if self.columns else self._width
        if self.row_size != spec.size and not self.columns and self._misfit(len(first_row)) is None:
            self._width = self.row_size = max(self._width, len(first_row))  # The last column may be empty.
        self._has_named_cells = bool(self.columns) or len(self.header) == len(first_row) > 1
        self.fault: InputError | None = None
        self.rows = 0
        self._is_double_spaced = False
        self._gap_line = self._full_rows = 0

    @property
    def may_be_wrapped(self) -> bool:
        """Whether the rows may be one wrapped sample: not if cells have names, or each row holds a sample."""
        return not self._has_named_cells and not 1 < self._full_rows == self.rows

    def check(self, block: str, first_line: int) -> str:
        """The block's text, with only those cells that go to the inputs."""
        lines = block.removesuffix("\n").split("\n") if block else []
        for place, row in enumerate(split_rows(lines, self._delimiter)):
            if cells := _trimmed(row):
                self.fault = self.fault or self._fault_in(row, cells, first_line + place)
                self.rows += 1
                self._full_rows += len(row) == self._spec.size
                self._gap_line = 0
            elif lines[place].strip() == '""':  # How pandas and `csv` write an empty cell that is alone.
                self.fault = self.fault or InputError(f"line {first_line + place}: a cell is empty")
            elif self.rows == 1:
                self._is_double_spaced = True
            elif self.rows * self.row_size % self._spec.size and not self._is_double_spaced:
                self._gap_line = self._gap_line or first_line + place
            if self.columns:
                lines[place] = "\t".join(f'"{cell}"' for cell in self._chosen(row)) if cells else ""
        return "\n".join(lines) if self.columns else block

    def check_count(self, values: int) -> None:
        """`values` is how many numbers the rows so far have given."""
        if values != self.rows * self.row_size and not self.fault:
            self.fault = InputError(f"a cell holds several numbers, or none; {_PLAIN_TEXT_HINT}")

    def _chosen(self, row: Row) -> Row:
        if not self.columns:
            return row[: self._width]
        return [row[column] for group in self.columns for column in group if column < len(row)]

    def _fault_in(self, row: Row, cells: Row, line: int) -> InputError | None:
        if self._gap_line:
            return InputError(f"line {self._gap_line}: an empty row lies within a sample")
        if not all(map(str.strip, self._chosen(row))):
            return InputError(f"line {line}: a cell is empty")
        if len(row) < self._width or len(cells) > self._width:
            came = counted(len(cells), "cell")
            return InputError(f"line {line}: the row has {came}, but the table has {self._width} columns")
        misfit = None if self.rows or self.columns else self._misfit(self._width)
        return InputError(f"line {line}: {misfit}") if misfit else None

    def _misfit(self, width: int) -> str | None:
        """Why rows of this many columns, taken in their order, are not the model's samples."""
        size, tensors = self._spec.size, self._spec.tensors
        if width == size:
            return None
        fix = "leave out any index, time or label column"
        if size % width or not all(_is_made_of_rows(tensor, width) for tensor in tensors):
            samples = f"the {size:,} values of {self._spec.describe()}"
            problem = f"the table has {counted(width, 'column')}, which do not make up {samples}"
            return f"{problem}; {fix} ({_PLAIN_TEXT_HINT})"
        extra = next((name for name in self.header if _NOT_A_FEATURE.fullmatch(_key(name))), None)
        if extra is None and not self.header and (edge := self._edge_of_whole_numbers(width)):
            return (
                f"the {edge} column, of whole numbers, would be taken for values; {fix} ({_PLAIN_TEXT_HINT})"
            )
        if extra is None or width == 1:
            return None
        return f"the column '{extra}' would be taken for values; {fix}, or rename it if it is a feature"

    def _edge_of_whole_numbers(self, width: int) -> str | None:
        """Without a header, a class or an index shows as the one column that has no fractions."""
        rows = [row for row in map(words, self._first_lines) if len(row) == width]
        if width < 3 or len(rows) < 4 or self._spec.size % (width - 1):
            return None
        whole = [place for place in range(width) if not any("." in row[place] for row in rows)]
        return "first" if whole == [0] else "last" if whole == [width - 1] else None


def _is_made_of_rows(tensor: Tensor, width: int) -> bool:
    return tensor.size % width == 0 and regroups((tensor.size // width, width), tensor.shape)


def _trimmed(row: Row) -> Row:
    """Without the empty cells at its end."""
    end = len(row)
    while end and not row[end - 1].strip(" \x1a"):
        end -= 1
    return row[:end]


def _key(name: str) -> str:
    """Converters change the case and the punctuation of a feature's name."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def _named_columns(header: Row, spec: SampleSpec) -> list[list[int]] | None:
    """An input's columns have its name, which a number may follow, as in `x_0` or `x[1]`."""
    keys = list(map(_key, _trimmed(header)))
    columns = [_columns_of(tensor, keys, spec) for tensor in spec.tensors]
    pairs = list(zip(spec.tensors, columns, strict=True))
    named = [column for group in columns for column in group]
    if len(set(named)) == len(named):
        if all(len(group) == tensor.size for tensor, group in pairs):
            return columns
        heights = {tensor.size / len(group) if group else 0.5 for tensor, group in pairs}
        if len(pairs) > 1 and len(named) == len(keys) and len(heights) == 1 and heights.pop().is_integer():
            return columns
    if len(pairs) == 1 or not named or len(keys) == 1:
        return None
    tensor, group = next((pair for pair in pairs if len(pair[1]) != pair[0].size), pairs[0])
    raise InputError(
        f"the header names some of the inputs, but has {counted(len(group), 'column')} for "
        f"{describe(tensor)}; name each column after its input, or none"
    )


def _refuse_one_inputs_column(title: str, spec: SampleSpec) -> None:
    if any(_columns_of(tensor, [_key(title)], spec) for tensor in spec.tensors):
        raise InputError(f"the table has only the column '{title}', and the model takes {spec.describe()}")


def _columns_of(tensor: Tensor, keys: Sequence[str], spec: SampleSpec) -> list[int]:
    names = {_key(form) for name in spec.names(tensor) for form in (name, _CONVERTERS_AFFIXES.sub("", name))}
    if exact := [column for column, key in enumerate(keys) if key and key in names]:
        return exact
    numbered = re.compile(f"(?:{'|'.join(map(re.escape, names))})_?([0-9]{{1,9}})")
    found = [(int(match[1]), column) for column, key in enumerate(keys) if (match := numbered.fullmatch(key))]
    return [column for _, column in sorted(found)]
