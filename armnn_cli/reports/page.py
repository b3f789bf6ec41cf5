"""A profile as one HTML page that needs no other file and no network."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from importlib import resources
from xml.etree.ElementTree import Element, tostring

from armnn_cli import __version__
from armnn_cli.profiling.baseline import Changes, LayerChange
from armnn_cli.profiling.records import Profile, Row
from armnn_cli.reports import charts, summary
from armnn_cli.reports.markup import Content, tag
from armnn_cli.reports.units import TimeUnit, amount, duration, percent, significant, size
from armnn_cli.text import counted

TIMELINE_REMARK = "A click on a bar leads to its layer. Transfers and launches are light grey."


def profile_page(profile: Profile, changes: Changes | None = None) -> str:
    style, script = _asset("style", "page.css"), _asset("script", "page.js")
    digest = base64.b64encode(hashlib.sha256((script.text or "").encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("title", f"Profile of {profile.model}"),
        style,
    )
    body = tag("body", *_Page(profile).content(changes), script)
    return f"<!DOCTYPE html>\n{tostring(tag('html', head, body, lang='en'), 'unicode', method='html')}\n"


class _Page:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._colours = charts.palette(profile)
        self._unit = TimeUnit.for_parts_of(profile.latency_ms.median)

    def content(self, changes: Changes | None) -> list[Content]:
        profile = self._profile
        devices = " · ".join(f"{backend}: {device}" for backend, device in profile.devices.items())
        timeline = charts.timeline(profile, self._colours)
        by_operator = self._totals("By operator", summary.totals_by_operator(profile))
        by_backend = self._totals("By backend", summary.totals_by_backend(profile))
        return [
            tag("header", tag("h1", profile.model), tag("p", devices)),
            tag("div", *self._tiles(changes), class_="tiles"),
            _section("Timeline of one run", timeline, remark=TIMELINE_REMARK),
            tag("div", *self._rooflines(), by_operator, class_="pair"),
            self._changes(changes) if changes else None,
            self._layers(),
            tag("div", self._budget(), by_backend, self._facts(), class_="pair"),
            tag("footer", f"armnn-run {__version__}"),
        ]

    def _tiles(self, changes: Changes | None) -> Iterable[Element]:
        profile, latency = self._profile, self._profile.latency_ms
        runs = f"median of {counted(profile.runs, 'run')}"
        yield _tile("Latency", duration(latency.median), runs)
        if changes:
            total = changes.total
            remark = f"from {duration(changes.baseline.latency_ms)}; noise {summary.noise_text(total)}"
            yield _tile("Against the baseline", summary.change_text(total), remark, total.verdict)
        coverage = f"{percent(profile.sum_ms / latency.median)} of the latency"
        yield _tile("Sum of the parts", duration(profile.sum_ms), coverage)
        if profile.layers:
            slowest = max(profile.layers, key=lambda row: row.time_ms)
            yield _tile("Slowest layer", duration(slowest.time_ms), slowest.title)
        macs = profile.macs
        yield _tile("Work", f"{amount(macs)} MACs", f"{significant(2 * macs / latency.median / 1e6)} GFLOP/s")
        yield _tile("Arena", size(profile.arena_bytes), f"and {size(profile.weight_bytes)} of weights")

    def _rooflines(self) -> Iterable[Element]:
        profile = self._profile
        for backend, ceilings in profile.ceilings.items():
            rows = [row for row in profile.layers if row.backend == backend and row.gflops and row.bytes]
            if rows:
                chart = charts.roofline(profile, rows, ceilings, self._colours)
                yield _section(
                    f"Roofline of {backend}", chart, remark="A dot's area grows with its layer's time."
                )

    def _layers(self) -> Element:
        headings = ["#", "Layer", "Shapes", "Backend", self._unit.name, "±", "Share", "MACs", "Bytes"]
        headings += ["GFLOP/s", "GB/s", "Bound", "Of roof"]
        rows = self._profile.layers
        longest = max((row.time_ms for row in rows), default=0)
        lines = [
            tag("tr", *self._layer_cells(number, row, longest), id=f"row{number}", data_row=number)
            for number, row in enumerate(rows)
        ]
        search = tag(
            "input", type="search", id="filter", placeholder="Filter", aria_label="Filter the layers"
        )
        remark = "± is half the interquartile range. Bound is the ceiling that limits the layer."
        return _section("Layers", search, _table(headings, lines, "layers"), remark=remark)

    def _layer_cells(self, number: int, row: Row, longest_ms: float) -> list[Element]:
        others = summary.operator_list(row.other_operators)
        title: list[Content] = [
            self._swatch(row.family),
            row.main.type,
            tag("span", f" + {others}") if others else None,
        ]
        method = f"{row.calls:,} calls, {row.method}" if row.calls > 1 else row.method
        return [
            _number(row.main.place, number),
            tag("td", *title, tag("small", row.name, title=row.name), data_key=row.main.type, class_="layer"),
            tag("td", " ".join(row.inputs), tag("small", "→ ", " ".join(row.outputs)), class_="shapes"),
            tag("td", row.backend, tag("small", method, title=method), class_="backend"),
            _number(self._unit.number(row.time_ms), row.time_ms),
            _number(percent(row.relative_spread), row.relative_spread),
            self._share(row.time_ms, longest_ms, row.family),
            _amount(row.macs),
            _amount(row.bytes),
            _number(significant(row.gflops) if row.macs else "", row.gflops),
            _number(significant(row.gbytes_per_s) if row.bytes else "", row.gbytes_per_s),
            tag("td", tag("span", row.bound, class_="badge") if row.bound else None),
            _number(percent(row.efficiency), row.efficiency),
        ]

    def _totals(self, heading: str, totals: Sequence[summary.Total]) -> Element:
        lines = [
            tag(
                "tr",
                tag("td", self._swatch(total.name) if total.name in self._colours else None, total.name),
                _amount(total.rows),
                _number(self._unit.number(total.time_ms), total.time_ms),
                self._share(total.time_ms, totals[0].time_ms, total.name),
                _amount(total.macs),
            )
            for total in totals
        ]
        return _section(
            heading, _table(["Name", "Rows", self._unit.name, "Share", "MACs"], lines), class_="short"
        )

    def _budget(self) -> Element:
        overheads = [
            (part.name, part.time_ms, f"{part.kind} on {part.backend}") for part in self._profile.overheads
        ]
        *kinds, total, difference, latency = summary.time_budget(self._profile)
        lines = [
            tag("tr", tag("td", label), _number(duration(time_ms), time_ms), tag("td", tag("span", remark)))
            for label, time_ms, remark in (*kinds[:1], *overheads, total, difference, latency)
        ]
        return _section("Where the time goes", tag("table", tag("tbody", *lines)))

    def _facts(self) -> Element:
        profile = self._profile
        facts = [
            *summary.profile_facts(profile),
            *(("Fallback", note) for note in summary.fallback_notes(profile.fallbacks)),
            ("Folded away", summary.operator_list(profile.folded)),
            ("Not run", summary.operator_list(profile.not_run)),
        ]
        entries = [entry for label, text in facts if text for entry in (tag("dt", label), tag("dd", text))]
        return _section("Load, device and fallbacks", tag("dl", *entries))

    def _changes(self, changes: Changes) -> Element:
        unit = self._unit.name
        headings = [
            "Layer",
            f"Before, {unit}",
            f"Now, {unit}",
            f"Change, {unit}",
            "Change",
            "Noise",
            "Verdict",
        ]
        table = _table(
            headings, [tag("tr", *self._change_cells(change)) for change in summary.largest_first(changes)]
        )
        remark = " ".join(summary.change_notes(changes, self._profile))
        return _section("Against the baseline", table, remark=remark, class_="short")

    def _change_cells(self, change: LayerChange) -> list[Element]:
        times = (change.before_ms, change.after_ms, change.delta_ms)
        return [
            tag("td", f"{change.main} ", tag("span", change.name), class_="changed"),
            *(_number("" if time_ms is None else self._unit.number(time_ms), time_ms) for time_ms in times),
            _number(summary.change_text(change), change.percent),
            _number(summary.noise_text(change), change.noise_percent),
            tag("td", change.verdict, class_=change.verdict),
        ]

    def _share(self, time_ms: float, longest_ms: float, family: str) -> Element:
        width = percent(time_ms / longest_ms if longest_ms else 0, 1)
        bar = tag("i", style=f"width:{width}", class_=self._colours.get(family, "other"))
        text = percent(self._profile.share(time_ms), 1)
        return tag("td", text, tag("span", bar, class_="bar"), class_="number", data_key=time_ms)

    def _swatch(self, family: str) -> Element:
        return tag("i", class_=f"swatch {self._colours.get(family, 'other')}")


def _asset(name: str, file: str) -> Element:
    element = Element(name)
    element.text = resources.files(__package__).joinpath(file).read_text(encoding="utf-8")
    return element


def _section(heading: str, *content: Content, remark: str = "", class_: str | None = None) -> Element:
    return tag(
        "section", tag("h2", heading, tag("span", remark) if remark else None), *content, class_=class_
    )


def _tile(label: str, value: str, remark: str, mood: str | None = None) -> Element:
    return tag("div", tag("small", label), tag("strong", value, class_=mood), tag("small", remark))


def _table(headings: Sequence[str], lines: Sequence[Element], identifier: str | None = None) -> Element:
    """A heading is aligned as the cells below it."""
    classes = [cell.get("class") for cell in lines[0]] if lines else []
    cells = [
        tag("th", tag("button", text), class_=kind) for text, kind in zip(headings, classes, strict=False)
    ]
    table = tag("table", tag("thead", tag("tr", *cells)), tag("tbody", *lines), id=identifier)
    return tag("div", table, class_="scroll")


def _number(text: str, key: float | None) -> Element:
    return tag("td", text, class_="number", data_key=key or 0)


def _amount(count: int) -> Element:
    return _number(amount(count) if count else "", count)
