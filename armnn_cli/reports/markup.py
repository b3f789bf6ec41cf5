"""HTML and SVG built as a tree, so that text can never become markup."""

from xml.etree.ElementTree import Element

from armnn_cli.text import printable

Content = Element | str | None


def tag(name: str, /, *content: Content, **attributes: str | float | None) -> Element:
    """`data_row=3` is `data-row="3"` and `class_` is `class`. Whatever is None is left out."""
    element = Element(name)
    for key, value in attributes.items():
        if value is not None:
            text = f"{value:.6g}" if isinstance(value, float) else printable(str(value))
            element.set(key.rstrip("_").replace("_", "-"), text)
    for item in content:
        if isinstance(item, Element):
            element.append(item)
        elif item and len(element):
            element[-1].tail = (element[-1].tail or "") + printable(item)
        elif item:
            element.text = (element.text or "") + printable(item)
    return element
