"""Models as microcontroller projects keep them: arrays of bytes in C source, as `xxd -i` writes them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from armnn_cli.errors import ModelError
from armnn_cli.network.model_file import Member
from armnn_cli.parsers.schema import is_tflite

_IGNORED = re.compile(rb'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"?|\\\r?\n', re.DOTALL)
"""Comments, strings, and the line joins of a macro."""
_BRACES = re.compile(rb"(\{|\A)([^{}]{15,}+)(\}|\Z)")
"""Around enough for eight numbers. From standard input, `xxd -i` writes the numbers alone."""
_NAME = re.compile(rb"\b([A-Za-z_]\w*)\s*\[")
_LONGEST_DECLARATION = 400
_NUMBER = re.compile(rb"(-?)(?:0x([0-9a-f]+)|(0[0-7]*)|([1-9][0-9]{0,2}))u?", re.IGNORECASE)
_SOME_NUMBERS = re.compile(rb".{1,100000}(?:,|\Z)|.+", re.DOTALL)


def c_array_members(data: memoryview) -> Iterator[Member]:
    """The arrays that begin as a model does, under their names."""
    text = _IGNORED.sub(b" ", data)
    for array in _BRACES.finditer(text):
        opening, numbers, closing = array.groups()
        if not _begins_a_model(numbers):
            continue
        names = _NAME.findall(text, max(array.start() - _LONGEST_DECLARATION, 0), array.start())
        name = names[-1].decode() if names else "model"
        if opening and not closing:
            raise ModelError(f"the array {name!r} is cut short")
        model = _bytes(numbers)
        yield Member(name, len(model), True, memoryview(model).toreadonly)


def _begins_a_model(numbers: bytes) -> bool:
    with suppress(ModelError):
        return is_tflite(bytes(map(_byte, numbers.split(b",", 8)[:8])))
    return False


def _bytes(numbers: bytes) -> bytes:
    """Piece by piece, since a list of all the numbers would take 50 times the model's size."""
    pieces = _SOME_NUMBERS.finditer(numbers.rstrip())
    return b"".join(bytes(map(_byte, piece[0].removesuffix(b",").split(b","))) for piece in pieces)


@lru_cache(4096)
def _byte(literal: bytes) -> int:
    if number := _NUMBER.fullmatch(literal.strip()):
        sign, hexadecimal, octal, decimal = number.groups()
        value = int(sign + (hexadecimal or octal or decimal), 16 if hexadecimal else 8 if octal else 10)
        if -128 <= value < 256:
            return value % 256
    raise ModelError(
        f"its array holds {literal.strip()[:40].decode(errors='replace')!r}, which is not a byte"
    )
