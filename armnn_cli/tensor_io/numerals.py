"""Numbers as people save and type them. What could be misread is refused by name."""

import re

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.tensor_io.spec import SampleSpec
from armnn_cli.tensor_io.values import is_quantized

_TO_SPACES = str.maketrans({**dict.fromkeys(",;:\t\n[](){}\"'\x1a\ufeff", " "), "\N{MINUS SIGN}": "-"})
_PIECE = re.compile(r"\S.{0,16384}\S*", re.DOTALL)
_TENSOR_NAME = re.compile(r"^(.*): ", re.MULTILINE)
_ACCOUNTING_NEGATIVE = re.compile(r"\(\d[\d.]*\)")
_QUOTED_CELL = re.compile(r'"([^"\n]*)"')
_FIELD_WITH_COMMA = re.compile(r"(?<![^\s;:\"'])[^\s;:\"',]+,[^\s;:\"']+")
_NUMBER_WITH_COMMA = re.compile(
    r"[-+\N{MINUS SIGN}]?((\d+|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?|\d{1,3}(,\d{3})+\.\d+)"
)
_PAIR_OF_INTEGERS = re.compile(r"\s*(?!-0,)-?\d+,(0|[1-9]\d*)\s*")


def words(text: str) -> list[str]:
    """What stands between the separators, brackets and quotes."""
    return text.translate(_TO_SPACES).split()


def is_numbers(text: str) -> bool:
    try:
        _numbers(text)
    except ValueError:
        return False
    return True


def without_tensor_names(text: str) -> str:
    """Our own lines and ExecuteNetwork's start with `name: `, but a colon may also separate numbers."""
    if ":" not in text:
        return text
    return _TENSOR_NAME.sub(lambda name: name[0] * (is_numbers(name[1]) and not name[1].isdecimal()), text)


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:37] + "...")


def _numbers(text: str) -> np.ndarray:
    """Integers if every number is written as one, and otherwise floats. Raises ValueError."""
    spaced = text.translate(_TO_SPACES)
    if not spaced or spaced.isspace():
        return np.empty(0, np.int64)
    # NumPy's integer parser looks each character up in a table for ASCII, and can crash on others.
    if not spaced.isascii() and not "".join(spaced.split()).isascii():
        raise ValueError("a character that no number has")
    try:
        return _loaded(spaced, np.int64)
    except ValueError:
        return _loaded(spaced.lower().replace("true", "1").replace("false", "0"), np.float64)


def _loaded(spaced: str, dtype: type) -> np.ndarray:
    """In pieces: NumPy reads one long line several times slower."""
    return np.concatenate(
        [np.loadtxt([piece], dtype, comments=None, ndmin=1) for piece in _PIECE.findall(spaced)]
    )


class NumberParser:
    """Parses the blocks of one text in turn. Commas separate once one stands where no decimal comma could."""

    def __init__(self, spec: SampleSpec, commas_separate: bool) -> None:
        takes_integers = all(t.dtype.kind in "biu" and not is_quantized(t) for t in spec.tensors)
        self._commas_separate = commas_separate or takes_integers
        self._has_two_columns = spec.size == 2 or spec.tensors[0].shape[-1:] == (2,)

    def parse(self, block: str, first_line: int) -> np.ndarray:
        try:
            fault = _formatted_number(block) or self._decimal_comma(block)
            if not fault:
                return _numbers(block)
        except ValueError:
            fault = _bad_number(block)
        offset, problem = fault
        line = first_line + block.count("\n", 0, offset)
        raise InputError(f"line {line}: {problem}")

    def _decimal_comma(self, block: str) -> tuple[int, str] | None:
        if self._commas_separate or "," not in block:
            return None
        suspect = None
        for field in _FIELD_WITH_COMMA.finditer(block):
            text = field[0].rstrip(",")
            is_bracketed = text[0] in "[({" and text[-1] in "])}"
            if is_bracketed or not _NUMBER_WITH_COMMA.fullmatch(text.strip("[](){}")):
                self._commas_separate = True
                return None
            suspect = suspect or field
        rows = filter(str.strip, block.split("\n"))
        if not suspect or (self._has_two_columns and all(map(_PAIR_OF_INTEGERS.fullmatch, rows))):
            return None
        return _comma_in_number(suspect)


def _formatted_number(block: str) -> tuple[int, str] | None:
    """Where the first number is that a spreadsheet has written for display, and what is wrong with it."""
    if "(" in block and (negative := _ACCOUNTING_NEGATIVE.search(block)):
        fix = "write it with a minus sign or without brackets"
        return negative.start(), f"{excerpt(negative[0])} may be negative; {fix}"
    for cell in _QUOTED_CELL.finditer(block) if '"' in block else ():
        if _NUMBER_WITH_COMMA.fullmatch(cell[1]):
            return _comma_in_number(cell)
    return None


def _comma_in_number(number: re.Match[str]) -> tuple[int, str]:
    problem = f"{excerpt(number[0])} may hold a decimal comma or a thousands separator"
    return (
        number.start(),
        f"{problem}; write 1.5 for a fraction, 1234 for thousands, and 1, 5 for two numbers",
    )


def _bad_number(block: str) -> tuple[int, str]:
    bad = next(
        token for token in re.finditer(r"\S+", block.translate(_TO_SPACES)) if not is_numbers(token[0])
    )
    if "\N{REPLACEMENT CHARACTER}" in bad[0]:
        return bad.start(), "this is not text; for raw values, pass --input-format raw"
    return bad.start(), f"{excerpt(bad[0])} is not a number"
