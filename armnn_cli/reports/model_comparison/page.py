"""A comparison of two models as one HTML page."""

import math
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

from armnn_cli.profiling.model_comparison.records import LayerError, ModelComparison
from armnn_cli.reports.drawing import AxisScale, round_steps, svg, svg_text
from armnn_cli.reports.markup import Content, tag
from armnn_cli.reports.model_comparison import summary
from armnn_cli.reports.page_parts import document, filter_box, number_cell, section, table, tree
from armnn_cli.reports.tree import module_tree

WIDTH, HEIGHT, LEFT, BOTTOM, MARGIN = 1160, 300, 48, 36, 14
MOST_DB, LEAST_DB, DB_STEP = 90, -30, 10
"""Layers beyond these are drawn at the chart's edge."""
NO_ERROR_DB = 1000.0
"""Where a layer without an error sorts."""
CHART_REMARK = (
    "The line is the error so far, and each dot a layer's own. Lower is worse; suspects are numbered."
)


def comparison_page(comparison: ModelComparison) -> str:
    layers, title = (
        [*comparison.inputs, *comparison.layers],
        f"{comparison.model} against {comparison.original}",
    )
    headings = [heading.capitalize() for heading in summary.LAYER_HEADINGS]
    lines = [
        tag("tr", *_layer_cells(number, layer), id=f"row{number}", data_row=number)
        for number, layer in enumerate(layers)
    ]
    listed = table(["#", "Layer", "Type", *headings, "Cause"], lines, "layers")
    content = [
        tag("header", tag("h1", title), tag("p", f"{summary.coverage(comparison)}. {summary.LEGEND}")),
        section("Error along the network", _chart(layers, comparison.suspects), remark=CHART_REMARK),
        tag("div", _suspects(layers, comparison.suspects), _outputs(comparison), class_="pair"),
        tree(["Module", *headings], module_tree(layers, folds=False), layers, summary.layer_figures),
        section("Layers", filter_box(), listed, class_="long"),
    ]
    return document(title, content)


def _outputs(comparison: ModelComparison) -> Element:
    lines = []
    for output in comparison.outputs:
        keys = (output.sqnr_db, output.relative_error, output.cosine, output.top1_agreement)
        lines.append(
            tag("tr", tag("td", output.name), *map(number_cell, summary.output_figures(output), keys))
        )
    note = summary.rounding_note(comparison)
    listed = table(["Name", *summary.OUTPUT_HEADINGS], lines)
    return section("Outputs", listed, tag("p", note) if note else None, class_="short")


def _suspects(layers: list[LayerError], suspects: Sequence[LayerError]) -> Element:
    items = [
        tag(
            "li",
            tag("a", summary.suspect_heading(layer), href=f"#row{layers.index(layer)}"),
            tag("div", summary.verdict(layer)),
        )
        for layer in suspects
    ]
    return section("Most to blame", tag("ol", *items) if items else summary.NO_SUSPECTS)


def _layer_cells(number: int, layer: LayerError) -> list[Content]:
    keys = (NO_ERROR_DB if value is None else value for value in summary.layer_values([layer])[:3])
    name = tag("small", layer.short_name, title=layer.name)
    return [
        number_cell(layer.main.place, number),
        tag("td", f"{layer.family} {layer.main.part}".strip(), name, data_key=layer.family, class_="layer"),
        tag("td", layer.dtype),
        *map(number_cell, summary.layer_figures([layer]), [*keys, layer.clipped, layer.range_used]),
        tag("td", tag("span", layer.cause, class_="badge") if layer.cause else None, title=layer.explanation),
    ]


def _chart(layers: Sequence[LayerError], suspects: Sequence[LayerError]) -> Element:
    def shown(ratio: float) -> float:
        return min(max(ratio, LEAST_DB), MOST_DB)

    ratios = [shown(db) for layer in layers for db in (layer.sqnr_db, layer.own_sqnr_db) if db is not None]
    low = math.floor(min([0, *ratios]) / DB_STEP) * DB_STEP
    high = math.ceil(max([DB_STEP, *ratios]) / DB_STEP) * DB_STEP
    x, y = (
        AxisScale(-0.5, max(len(layers), 1) - 0.5, LEFT, WIDTH - MARGIN),
        AxisScale(low, high, HEIGHT - BOTTOM, MARGIN),
    )
    chart = svg("Error along the network", WIDTH, HEIGHT)
    chart.extend(_axes(layers, x, y))
    so_far = ((number, layer.sqnr_db) for number, layer in enumerate(layers) if layer.sqnr_db is not None)
    points = " ".join(f"{x(number):.1f},{y(shown(ratio)):.1f}" for number, ratio in so_far)
    chart.append(tag("polyline", points=points, class_="roof"))
    dots = {
        layer: _dot(layer, number, x(number), y(shown(layer.own_sqnr_db)), suspects)
        for number, layer in enumerate(layers)
        if layer.own_sqnr_db is not None
    }
    chart.extend(dot for layer, dot in dots.items() if layer not in suspects)
    chart.extend(dots[layer] for layer in reversed(suspects) if layer in dots)  # On top, the worst uppermost.
    return chart


def _axes(layers: Sequence[LayerError], x: AxisScale, y: AxisScale) -> Iterable[Element]:
    for ratio in range(int(y.low), int(y.high) + 1, DB_STEP):
        yield tag("line", x1=x.start, x2=x.end, y1=y(ratio), y2=y(ratio), class_="grid")
        yield svg_text(f"{ratio} dB", x.start - 6, y(ratio) + 4, "end")
    for number in sorted(set(map(int, round_steps(len(layers)))) if layers else ()):
        yield svg_text(layers[number].main.place, x(number), y.start + 15, "middle")
    yield svg_text("operator", (x.start + x.end) / 2, HEIGHT - 4, "middle")


def _dot(layer: LayerError, number: int, x: float, y: float, suspects: Sequence[LayerError]) -> Element:
    rank = suspects.index(layer) + 1 if layer in suspects else 0
    return tag(
        "a",
        tag("title", f"{summary.suspect_heading(layer)}. {summary.verdict(layer)}"),
        tag("circle", cx=x, cy=y, r=8 if rank else 3),
        svg_text(str(rank), x, y + 4, "middle") if rank else None,
        href=f"#row{number}",
        class_=f"mark {'c4' if rank else 'c0'}",
        data_row=number,
        tabindex=-1,
    )
