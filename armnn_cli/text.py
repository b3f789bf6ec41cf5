"""Showing text that comes from a model or a user."""


def printable(text: str) -> str:
    """`text` on one line, with escapes in place of what a terminal would obey rather than show."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, noun: str) -> str:
    """As in `1 file` and `1,024 files`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
