"""What every HTML page is made of. A page needs no other file and no network."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from importlib import resources
from xml.etree.ElementTree import Element, tostring

from armnn_cli import __version__
from armnn_cli.reports.markup import Content, tag
from armnn_cli.reports.tree import Item, Node
from armnn_cli.reports.units import amount


def document(title: str, content: Iterable[Content]) -> str:
    style, script = _asset("style", "page.css"), _asset("script", "page.js")
    digest = base64.b64encode(hashlib.sha256((script.text or "").encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("title", title),
        style,
    )
    body = tag("body", *content, tag("footer", f"armnn-run {__version__}"), script)
    page = tostring(tag("html", head, body, lang="en"), "unicode", method="html")
    # ElementTree leaves a `<` in an attribute. It is text to a browser, but may not be to a mail filter.
    page = re.sub(r'="[^">\n]*"', lambda value: value[0].replace("<", "&lt;"), page)
    return f"<!DOCTYPE html>\n{page}\n"


def _asset(name: str, file: str) -> Element:
    element = Element(name)
    element.text = resources.files(__package__).joinpath(file).read_text(encoding="utf-8")
    return element


def section(heading: str, *content: Content, remark: str = "", class_: str | None = None) -> Element:
    return tag(
        "section", tag("h2", heading, tag("span", remark) if remark else None), *content, class_=class_
    )


def tile(label: str, value: str, remark: str, mood: str | None = None) -> Element:
    return tag("div", tag("small", label), tag("strong", value, class_=mood), tag("small", remark))


def table(headings: Sequence[str], lines: Sequence[Element], identifier: str | None = None) -> Element:
    """A heading is aligned as the cells below it."""
    classes = [cell.get("class") for cell in lines[0]] if lines else []
    cells = [
        tag("th", tag("button", text), class_=kind) for text, kind in zip(headings, classes, strict=False)
    ]
    whole = tag("table", tag("thead", tag("tr", *cells)), tag("tbody", *lines), id=identifier)
    return tag("div", whole, class_="scroll")


def number_cell(text: str, key: float | None) -> Element:
    return tag("td", text, class_="number", data_key=key or 0)


def amount_cell(count: int) -> Element:
    return number_cell(amount(count) if count else "", count)


def fact_list(facts: Iterable[tuple[str, str]]) -> Element:
    return tag("dl", *(each for label, text in facts if text for each in (tag("dt", label), tag("dd", text))))


def filter_box() -> Element:
    """For the table whose identifier is `layers`."""
    return tag("input", type="search", id="filter", placeholder="Filter", aria_label="Filter the layers")


def tree(
    headings: Sequence[str],
    nodes: Sequence[Node[Item]],
    rows: Sequence[Item],
    cells: Callable[[Sequence[Item]], Sequence[Content]],
) -> Element:
    """Modules that open on a click, down to links to their `rows` in the table of layers."""
    numbers = {row: number for number, row in enumerate(rows)}

    def line(kind: str, name: Content, figures: Sequence[Content], depth: int) -> Element:
        first = tag("span", name, style=f"--depth:{depth}")
        return tag(kind, first, *(tag("span", figure) for figure in figures), class_="line")

    def leaf(row: Item, name: str, depth: int) -> Element:
        return line("div", tag("a", name, href=f"#row{numbers[row]}"), cells([row]), depth)

    def branch(node: Node[Item], depth: int) -> Element:
        if len(node.items) == 1:
            return leaf(node.items[0], node.title, depth)
        inside = [branch(child, depth + 1) for child in node.children] or [
            leaf(row, f"{row.short_name} · {row.title}", depth + 1) for row in node.items
        ]
        is_open = node.children and 2 * len(node.items) > len(rows)
        heading = line("summary", node.title, cells(node.items), depth)
        return tag("details", heading, *inside, open="" if is_open else None)

    lines = [line("header", headings[0], headings[1:], 0), *(branch(node, 0) for node in nodes)]
    content = tag("div", *lines, class_="tree scroll", style=f"--figures:{len(headings) - 1}")
    has_series = any("*" in (each.text or "") for each in content.iter("span"))
    remark = "A click opens a module." + " A name with * adds up a series of like ones." * has_series
    return section("By module", content, remark=remark, class_="long")
