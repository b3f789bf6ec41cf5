"""Text laid out for a terminal. Whatever passes through here is made printable."""

import shutil
import textwrap
import unicodedata
from collections.abc import Callable, Sequence

from armnn_cli.text import printable

DEFAULT_WIDTH, MIN_WIDTH = 80, 60
INDENT = "  "
ELLIPSIS = "..."
MIN_ELASTIC_WIDTH = 12
MAX_LINES = 200
MIN_LISTING_LINES = 20


def terminal_width() -> int:
    return max(shutil.get_terminal_size((DEFAULT_WIDTH, 0)).columns, MIN_WIDTH)


def columns_of(text: str) -> int:
    """How many columns printable text takes: two for each wide character."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def shortened(text: str, width: int) -> str:
    """Cut in the middle, since the ends of a layer's name tell most."""
    text = printable(text)
    if columns_of(text) <= width:
        return text
    # The converter joins the names of all that it has fused with semicolons; the first is the layer's own.
    if (own := text.partition(";")[0]) not in ("", text):
        return shortened(own, width)
    for kept in range(width - len(ELLIPSIS), 1, -1):
        short = text[: kept // 3] + ELLIPSIS + text[kept // 3 - kept :]
        if columns_of(short) <= width:
            return short
    return ELLIPSIS


def wrapped(text: str, width: int, indent: str = INDENT, hanging: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=indent,
        subsequent_indent=indent + hanging,
        break_on_hyphens=False,
    )


def tabulated(rows: Sequence[Sequence[str]], alignment: str, width: int) -> list[str]:
    """One line for each row. `alignment` has `<` or `>` for each column, and `*` for those that give way."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(columns_of, column)) for column in zip(*cells, strict=True)]
    elastic = [index for index, kind in enumerate(alignment) if kind == "*"]

    def excess(gap: int) -> int:
        return sum(widths) + gap * (len(widths) - 1) - width

    # Narrow gaps are a last resort in a table that ends with free text, and a first one elsewhere.
    gap = 1 if excess(2) > 0 and not alignment.endswith("*") else 2
    for index in sorted(elastic, key=widths.__getitem__, reverse=True):
        widths[index] = min(widths[index], max(widths[index] - excess(gap), MIN_ELASTIC_WIDTH))
    return [(" " * gap).join(map(_cell, row, alignment, widths)).rstrip() for row in cells]


def headed_table(heading: list[str], rows: Sequence[list[str]], alignment: str, width: int) -> list[str]:
    """The first column is indented under its heading. With no rows, there is no heading either."""
    indented = [[INDENT + first, *rest] for first, *rest in rows]
    return tabulated([heading, *indented], alignment, width) if rows else []


def note_section(heading: str, notes: Sequence[str], width: int) -> list[str]:
    lines = [line for note in notes for line in wrapped(note, width, hanging=INDENT)]
    return [heading, *lines] if lines else []


def fact_lines(facts: Sequence[tuple[str, str]], width: int) -> list[str]:
    """Labels in a margin, each with its text wrapped beside it."""
    margin = max(len(label) for label, _ in facts) + len(INDENT)
    lines = []
    for label, text in facts:
        first, *rest = wrapped(text, width, " " * margin) or [""]
        lines += [label + first[len(label) :], *rest]
    return lines


def sections(*parts: Sequence[str]) -> str:
    """The parts that have any lines, with a blank line between them."""
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def fitted(report: Callable[[str, int], str], group_by: str | None) -> str:
    """A report with every row if that fits in `MAX_LINES`, and else by module, unless `group_by` chooses.

    `report` takes the grouping, and the lines that its list of modules may fill.
    """
    if group_by in (None, "none"):
        whole = report("none", 0)
        if group_by or whole.count("\n") < MAX_LINES:
            return whole
    group_by = group_by or "module"
    spare = MAX_LINES - 1 - report(group_by, 1).count("\n")
    return report(group_by, max(spare, MIN_LISTING_LINES))


def _cell(text: str, alignment: str, width: int) -> str:
    text = shortened(text, width)
    padding = " " * (width - columns_of(text))
    return padding + text if alignment == ">" else text + padding
