"""The page's timeline and roofline, as SVG."""

import math
from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element

from armnn_cli.backends.protocol import Ceilings
from armnn_cli.profiling.grouping import grouped
from armnn_cli.profiling.records import Profile, Row, TimedPart, TimelineSpan
from armnn_cli.profiling.roofline import peak_gflops
from armnn_cli.reports import summary
from armnn_cli.reports.drawing import AxisScale, LogScale, round_steps, svg, svg_text
from armnn_cli.reports.markup import tag
from armnn_cli.reports.units import duration, percent, significant

COLOURS = 7
Palette = Mapping[str, str]
"""The CSS class of each family of rows that has a colour of its own."""

TIMELINE_WIDTH, LANE_HEIGHT, LANE_GAP, LANE_LABEL_WIDTH = 1160, 38, 6, 64
PLOT_WIDTH, PLOT_HEIGHT, PLOT_LEFT, PLOT_BOTTOM, MARGIN = 560, 280, 52, 38, 12
MIN_BAR_WIDTH = 0.4
CHARACTER_WIDTH = 7


def palette(profile: Profile) -> Palette:
    slowest = summary.totals_by_operator(profile)[:COLOURS]
    return {total.name: f"c{index}" for index, total in enumerate(slowest)}


def colour(colours: Palette, part: TimedPart) -> str:
    return colours.get(part.family, "other") if isinstance(part, Row) else "overhead"


def timeline(profile: Profile, colours: Palette) -> Element:
    """One run, with a lane for each backend."""
    lanes = grouped(profile.timeline, lambda span: span.part.backend)
    end_ms = max((span.end_ms for span in profile.timeline), default=0) or profile.latency_ms.median
    x = AxisScale(0, end_ms, LANE_LABEL_WIDTH, TIMELINE_WIDTH - MARGIN)
    bottom = len(lanes) * (LANE_HEIGHT + LANE_GAP)
    chart = svg("Timeline of one run", TIMELINE_WIDTH, bottom + 20)
    for tick in round_steps(end_ms):
        chart.append(tag("line", x1=x(tick), x2=x(tick), y1=0, y2=bottom + 2, class_="grid"))
        chart.append(svg_text(duration(tick) if tick else "0", x(tick), bottom + 15, "middle"))
    for lane, (backend, spans) in enumerate(lanes.items()):
        top = lane * (LANE_HEIGHT + LANE_GAP)
        chart.append(svg_text(backend, 0, top + LANE_HEIGHT / 2 + 4, "start"))
        for part, own in grouped(spans, lambda span: span.part).items():
            chart.append(_mark(profile, part, colours, *_bars(part, own, x, top)))
    return chart


def roofline(profile: Profile, rows: Sequence[Row], ceilings: Ceilings, colours: Palette) -> Element:
    """Rows that multiply, by their operations per byte and per second, under the device's ceilings."""
    peaks = {row.dtype: peak_gflops(ceilings, row.dtype) for row in rows}
    ridges = [peak / ceilings.gbytes_per_s for peak in peaks.values()]
    x = LogScale.around([*map(_intensity, rows), *ridges, min(ridges) / 2], PLOT_LEFT, PLOT_WIDTH - MARGIN)
    rates = [*(row.gflops for row in rows), *peaks.values(), x.low * ceilings.gbytes_per_s]
    y = LogScale.around(rates, PLOT_HEIGHT - PLOT_BOTTOM, MARGIN)
    chart = svg("Roofline", PLOT_WIDTH, PLOT_HEIGHT)
    chart.extend(_log_axes(x, y))
    for dtype, peak in peaks.items():
        corners = [
            (x.low, x.low * ceilings.gbytes_per_s),
            (peak / ceilings.gbytes_per_s, peak),
            (x.high, peak),
        ]
        points = " ".join(f"{x(across):.1f},{y(up):.1f}" for across, up in corners)
        chart.append(tag("polyline", points=points, class_="roof"))
        chart.append(svg_text(f"{dtype}: {significant(peak)} GFLOP/s", x.end - 4, y(peak) - 12, "end"))
    bandwidth = f"{significant(ceilings.gbytes_per_s)} GB/s"
    chart.append(svg_text(bandwidth, x(min(ridges)) - 16, y(min(peaks.values())) - 2, "end"))
    for row in sorted(rows, key=summary.SORT_KEYS["time"]):
        radius = 2.5 + 14 * math.sqrt(profile.share(row.time_ms))
        dot = tag("circle", cx=x(_intensity(row)), cy=y(row.gflops), r=radius)
        chart.append(_mark(profile, row, colours, dot))
    return chart


def _log_axes(x: LogScale, y: LogScale) -> Iterable[Element]:
    yield tag("rect", x=x.start, y=y.end, width=x.end - x.start, height=y.start - y.end, class_="grid")
    for tick in x.decades():
        yield tag("line", x1=x(tick), x2=x(tick), y1=y.start, y2=y.end, class_="grid")
        yield svg_text(f"{tick:g}", x(tick), y.start + 15, "middle")
    for tick in y.decades():
        yield tag("line", x1=x.start, x2=x.end, y1=y(tick), y2=y(tick), class_="grid")
        yield svg_text(f"{tick:g}", x.start - 6, y(tick) + 4, "end")
    yield svg_text("operations per byte", (x.start + x.end) / 2, PLOT_HEIGHT - 4, "middle")
    yield tag("g", svg_text("GFLOP/s", -(y.start + y.end) / 2, 11, "middle"), transform="rotate(-90)")


def _bars(part: TimedPart, spans: Sequence[TimelineSpan], x: AxisScale, top: float) -> Iterable[Element]:
    # A long loop has more spans than the chart has room for; those that coincide are drawn once.
    edges = dict.fromkeys((round(x(span.start_ms), 1), round(x(span.end_ms), 1)) for span in spans)
    boxes = (
        f"M{left} {top}h{max(right - left, MIN_BAR_WIDTH):.1f}v{LANE_HEIGHT}H{left}z" for left, right in edges
    )
    yield tag("path", d="".join(boxes))
    left, right = max(edges, key=lambda edge: edge[1] - edge[0])
    labels = [str(part.main), part.main.place] if isinstance(part, Row) else [part.name]
    if fitting := [label for label in labels if (len(label) + 1) * CHARACTER_WIDTH < right - left]:
        yield svg_text(fitting[0], (left + right) / 2, top + LANE_HEIGHT / 2 + 4, "middle")


def _mark(profile: Profile, part: TimedPart, colours: Palette, *shapes: Element) -> Element:
    """Shapes that tell what they stand for under the pointer, and lead to their row of the table."""
    facts = [
        part.short_name if isinstance(part, Row) else part.name,
        f"{duration(part.time_ms)}, {percent(profile.share(part.time_ms), 1)}",
    ]
    classes = f"mark {colour(colours, part)}"
    if not isinstance(part, Row):
        return tag("g", tag("title", " · ".join(facts)), *shapes, class_=classes)
    title = tag("title", " · ".join(filter(None, [part.title, *facts, summary.verdict(part)])))
    number = profile.layers.index(part)
    return tag("a", title, *shapes, href=f"#row{number}", class_=classes, data_row=number, tabindex=-1)


def _intensity(row: Row) -> float:
    return 2 * row.macs / row.bytes
