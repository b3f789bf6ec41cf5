"""Parsing short integers, as quantized inputs have, several times faster than NumPy's text reader."""

import numpy as np

_MOST_DIGITS = 4
_MARGIN = b" " * (_MOST_DIGITS + 1)
_SEPARATORS = b" ,\n"


def small_integers(text: str) -> np.ndarray | None:
    """The numbers, if the text holds only integers of up to four digits, spaces, commas and line ends."""
    content = _MARGIN + text.encode(errors="replace") + b" "
    if content.translate(None, b"-0123456789" + _SEPARATORS):
        return None
    characters = np.frombuffer(content, np.uint8)
    is_digit, is_minus = characters >= ord("0"), characters == ord("-")
    if (is_minus[1:-1] & (is_digit[:-2] | ~is_digit[2:])).any():
        return None
    digits = (characters - ord("0")).astype(np.int16)

    # Every character is taken as a number's last, and the real last ones are picked out at the end.
    def before(array: np.ndarray, distance: int) -> np.ndarray:
        return array[len(_MARGIN) - distance : -1 - distance]

    continues = before(is_digit, 0).copy()
    values, is_negative = before(digits, 0).copy(), np.zeros_like(continues)
    for place in range(1, _MOST_DIGITS + 1):
        is_negative |= continues & before(is_minus, place)
        continues &= before(is_digit, place)
        if not continues.any():
            values *= 1 - 2 * is_negative.view(np.int8)
            return values.take(np.flatnonzero(before(is_digit, 0) & ~is_digit[len(_MARGIN) + 1 :]))
        values += before(digits, place) * continues * 10**place
    return None
