"""A profile as one HTML page that needs no other file and no network."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

from armnn_cli.profiling.baseline import Changes, LayerChange
from armnn_cli.profiling.records import Profile, Row
from armnn_cli.reports import charts, summary
from armnn_cli.reports.markup import Content, tag
from armnn_cli.reports.page_parts import (
    amount_cell,
    document,
    fact_list,
    filter_box,
    number_cell,
    section,
    table,
    tile,
    tree,
)
from armnn_cli.reports.tree import module_tree
from armnn_cli.reports.units import TimeUnit, amount, duration, percent, significant, size
from armnn_cli.text import counted

TIMELINE_REMARK = "A click on a bar leads to its layer. Transfers and launches are light grey."


def profile_page(profile: Profile, changes: Changes | None = None) -> str:
    return document(f"Profile of {profile.model}", _Page(profile).content(changes))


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
            section("Timeline of one run", timeline, remark=TIMELINE_REMARK),
            tag("div", *self._rooflines(), by_operator, class_="pair"),
            self._changes(changes) if changes else None,
            self._modules(),
            self._layers(),
            tag("div", self._budget(), by_backend, self._facts(), class_="pair"),
        ]

    def _tiles(self, changes: Changes | None) -> Iterable[Element]:
        profile, latency = self._profile, self._profile.latency_ms
        runs = f"median of {counted(profile.runs, 'run')}"
        yield tile("Latency", duration(latency.median), runs)
        if changes:
            total = changes.total
            remark = f"from {duration(changes.baseline.latency_ms)}; noise {summary.noise_text(total)}"
            yield tile("Against the baseline", summary.change_text(total), remark, total.verdict)
        coverage = f"{percent(profile.sum_ms / latency.median)} of the latency"
        yield tile("Sum of the parts", duration(profile.sum_ms), coverage)
        if profile.layers:
            slowest = max(profile.layers, key=lambda row: row.time_ms)
            yield tile("Slowest layer", duration(slowest.time_ms), slowest.title)
        macs = profile.macs
        yield tile("Work", f"{amount(macs)} MACs", f"{significant(2 * macs / latency.median / 1e6)} GFLOP/s")
        yield tile("Arena", size(profile.arena_bytes), f"and {size(profile.weight_bytes)} of weights")

    def _rooflines(self) -> Iterable[Element]:
        profile = self._profile
        for backend, ceilings in profile.ceilings.items():
            rows = [row for row in profile.layers if row.backend == backend and row.gflops and row.bytes]
            if rows:
                chart = charts.roofline(profile, rows, ceilings, self._colours)
                yield section(
                    f"Roofline of {backend}", chart, remark="A dot's area grows with its layer's time."
                )

    def _modules(self) -> Element:
        def cells(rows: Sequence[Row]) -> list[Content]:
            total = summary.total_of(rows)
            share = self._profile.share(total.time_ms)
            return [
                f"{total.rows:,}",
                self._unit.number(total.time_ms),
                tag("span", percent(share, 1), _bar(share, "c0")),
                amount(total.macs) if total.macs else "",
                amount(total.bytes) if total.bytes else "",
                percent(summary.efficiency(rows)),
            ]

        headings = ["Module", "Rows", self._unit.name, "Share", "MACs", "Bytes", "Of roof"]
        rows = self._profile.layers
        return tree(headings, module_tree(rows), rows, cells)

    def _layers(self) -> Element:
        headings = ["#", "Layer", "Shapes", "Backend", self._unit.name, "±", "Share", "MACs", "Bytes"]
        headings += ["GFLOP/s", "GB/s", "Bound", "Of roof"]
        rows = self._profile.layers
        longest = max((row.time_ms for row in rows), default=0)
        lines = [
            tag("tr", *self._layer_cells(number, row, longest), id=f"row{number}", data_row=number)
            for number, row in enumerate(rows)
        ]
        remark = "± is half the interquartile range. Bound is the ceiling that limits the layer."
        return section("Layers", filter_box(), table(headings, lines, "layers"), remark=remark, class_="long")

    def _layer_cells(self, number: int, row: Row, longest_ms: float) -> list[Element]:
        others = summary.operator_list(row.other_operators)
        title: list[Content] = [
            self._swatch(row.family),
            row.main.label,
            tag("span", f" {row.main.part}") if row.main.part else None,
            tag("span", f" + {others}") if others else None,
        ]
        method = f"{row.calls:,} calls, {row.method}" if row.calls > 1 else row.method
        return [
            number_cell(row.main.place, number),
            tag(
                "td",
                *title,
                tag("small", row.short_name, title=row.name),
                data_key=row.main.label,
                class_="layer",
            ),
            tag("td", " ".join(row.inputs), tag("small", "→ ", " ".join(row.outputs)), class_="shapes"),
            tag("td", row.backend, tag("small", method, title=method), class_="backend"),
            number_cell(self._unit.number(row.time_ms), row.time_ms),
            number_cell(percent(row.relative_spread), row.relative_spread),
            self._share(row.time_ms, longest_ms, row.family),
            amount_cell(row.macs),
            amount_cell(row.bytes),
            number_cell(significant(row.gflops) if row.macs else "", row.gflops),
            number_cell(significant(row.gbytes_per_s) if row.bytes else "", row.gbytes_per_s),
            tag("td", tag("span", row.bound, class_="badge") if row.bound else None),
            number_cell(percent(row.efficiency), row.efficiency),
        ]

    def _totals(self, heading: str, totals: Sequence[summary.Total]) -> Element:
        lines = [
            tag(
                "tr",
                tag("td", self._swatch(total.name) if total.name in self._colours else None, total.name),
                amount_cell(total.rows),
                number_cell(self._unit.number(total.time_ms), total.time_ms),
                self._share(total.time_ms, totals[0].time_ms, total.name),
                amount_cell(total.macs),
            )
            for total in totals
        ]
        return section(
            heading, table(["Name", "Rows", self._unit.name, "Share", "MACs"], lines), class_="short"
        )

    def _budget(self) -> Element:
        overheads = [
            (part.name, part.time_ms, f"{part.kind} on {part.backend}") for part in self._profile.overheads
        ]
        *kinds, total, difference, latency = summary.time_budget(self._profile)
        lines = [
            tag(
                "tr",
                tag("td", label),
                number_cell(duration(time_ms), time_ms),
                tag("td", tag("span", remark)),
            )
            for label, time_ms, remark in (*kinds[:1], *overheads, total, difference, latency)
        ]
        return section("Where the time goes", tag("table", tag("tbody", *lines)))

    def _facts(self) -> Element:
        profile = self._profile
        facts = [
            *summary.profile_facts(profile),
            *(("Fallback", note) for note in summary.fallback_notes(profile.fallbacks)),
            ("Folded away", summary.operator_list(profile.folded)),
            ("Not run", summary.operator_list(profile.not_run)),
        ]
        return section("Load, device and fallbacks", fact_list(facts))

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
        listed = table(
            headings, [tag("tr", *self._change_cells(change)) for change in summary.largest_first(changes)]
        )
        remark = " ".join(summary.change_notes(changes, self._profile))
        return section("Against the baseline", listed, remark=remark, class_="short")

    def _change_cells(self, change: LayerChange) -> list[Element]:
        times = (change.before_ms, change.after_ms, change.delta_ms)
        return [
            tag("td", f"{change.main} ", tag("span", change.short_name), class_="changed"),
            *(
                number_cell("" if time_ms is None else self._unit.number(time_ms), time_ms)
                for time_ms in times
            ),
            number_cell(summary.change_text(change), change.percent),
            number_cell(summary.noise_text(change), change.noise_percent),
            tag("td", change.verdict, class_=change.verdict),
        ]

    def _share(self, time_ms: float, longest_ms: float, family: str) -> Element:
        bar = _bar(time_ms / longest_ms if longest_ms else 0, self._colours.get(family, "other"))
        text = percent(self._profile.share(time_ms), 1)
        return tag("td", text, bar, class_="number", data_key=time_ms)

    def _swatch(self, family: str) -> Element:
        return tag("i", class_=f"swatch {self._colours.get(family, 'other')}")


def _bar(fraction: float, colour: str) -> Element:
    return tag("span", tag("i", style=f"width:{percent(fraction, 1)}", class_=colour), class_="bar")
