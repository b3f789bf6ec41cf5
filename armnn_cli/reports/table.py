"""A benchmark or a profile as text."""

from collections.abc import Callable, Sequence
from typing import Any

from armnn_cli.profiling.baseline import Changes
from armnn_cli.profiling.records import Benchmark, Profile, Row
from armnn_cli.reports import summary
from armnn_cli.reports.layout import (
    DEFAULT_WIDTH,
    fact_lines,
    fitted,
    headed_table,
    note_section,
    sections,
    shortened,
    tabulated,
    wrapped,
)
from armnn_cli.reports.tree import MODULE_LEGEND, module_tree, outline
from armnn_cli.reports.units import TimeUnit, amount, percent
from armnn_cli.text import counted

SLOWEST_SHOWN, CHANGES_SHOWN = 5, 15
MIN_NAME_WIDTH = 20
Style = Callable[[str], str]


def benchmark_table(benchmark: Benchmark, width: int = DEFAULT_WIDTH) -> str:
    return sections(fact_lines([*_subject(benchmark), *summary.benchmark_facts(benchmark)], width))


def profile_table(
    profile: Profile,
    width: int = DEFAULT_WIDTH,
    sort: str = "order",
    changes: Changes | None = None,
    subdued: Style = str,
    group_by: str | None = None,
) -> str:
    return fitted(_ProfileTable(profile, width, sort, changes, subdued).text, group_by)


def _subject(benchmark: Benchmark) -> list[tuple[str, str]]:
    return [("Model", benchmark.model), *benchmark.devices.items()]


class _ProfileTable:
    def __init__(
        self, profile: Profile, width: int, sort: str, changes: Changes | None, subdued: Style
    ) -> None:
        self._profile, self._width, self._subdued = profile, width, subdued
        self._sort, self._changes = sort, changes
        self._unit = TimeUnit.for_parts_of(profile.latency_ms.median)

    def text(self, group_by: str, lines: int) -> str:
        """The summary comes first. Rows that are added up leave the long lists short too."""
        profile, width = self._profile, self._width
        limit = None if group_by == "none" else summary.NUMBERS_NAMED
        return sections(
            fact_lines([*_subject(profile), *summary.profile_facts(profile)], width),
            self.budget(),
            self.slowest(),
            self.totals("By operator", summary.totals_by_operator(profile)),
            self.totals("By backend", summary.totals_by_backend(profile)),
            self.overheads(limit),
            note_section("Fallbacks", summary.fallback_notes(profile.fallbacks), width),
            self.layers() if group_by == "none" else self.modules(lines) if group_by == "module" else [],
            note_section("Folded away at load", [summary.operator_list(profile.folded, limit)], width),
            note_section("Not run, or run only once", [summary.operator_list(profile.not_run, limit)], width),
            self.changes(self._changes, limit and CHANGES_SHOWN) if self._changes else [],
        )

    def modules(self, lines: int) -> list[str]:
        def order(rows: Sequence[Row]) -> Any:
            keys = list(map(summary.SORT_KEYS[self._sort], rows))
            return min(keys) if self._sort == "name" else sum(keys)

        tree = module_tree(self._profile.layers)
        cells = [
            [*self._total_cells(summary.total_of(rows, title)), percent(summary.efficiency(rows))]
            for title, rows in outline(tree, lines, lambda rows: summary.total_of(rows).time_ms, order)
        ]
        heading = ["By module", "rows", self._unit.name, "share", "MACs", "bytes", "roof"]
        return [*self._section(heading, cells, "*>>>>>>"), "", *self._legend(MODULE_LEGEND)]

    def layers(self) -> list[str]:
        rows = sorted(self._profile.layers, key=summary.SORT_KEYS[self._sort])
        heading = f"# operator backend {self._unit.name} +- share MACs bytes rate bound roof".split()
        cells = [heading, *map(self._layer_cells, rows)]
        top, *lines = tabulated(cells, ">*<>>>>>><>", self._width)
        margin = " " * (top.index("#") + 2)
        body = []
        for row, line in zip(rows, lines, strict=True):
            body += [line, *map(self._subdued, self._details(row, margin))]
        legend = (
            "+- is half the interquartile range; GF/s is GFLOP/s, at two to a MAC; bound is the device's "
            "ceiling that limits the row, and roof is how much of it the row reaches; caches can take it "
            "past 100%."
        )
        return [top, *body, "", *self._legend(legend)]

    def _layer_cells(self, row: Row) -> list[str]:
        return [
            row.main.place,
            row.main.label,
            row.backend,
            self._unit.number(row.time_ms),
            percent(row.relative_spread),
            self._share(row.time_ms),
            amount(row.macs) if row.macs else "-",
            amount(row.bytes) if row.bytes else "-",
            _rate(row),
            row.bound or "",
            percent(row.efficiency),
        ]

    def _details(self, row: Row, margin: str) -> list[str]:
        """The other operators, the shapes, and in what room is left the name."""
        others = summary.operator_list(row.other_operators)
        fused = wrapped(f"+ {others}", self._width, margin, "  ") if others else []
        calls = f", {counted(row.calls, 'call')}" if row.calls > 1 else ""
        shapes = wrapped(f"{row.main.part} {summary.shapes(row)}{calls}".strip(), self._width, margin)
        has_room = shapes and self._width - len(shapes[-1]) - 2 >= min(MIN_NAME_WIDTH, len(row.short_name))
        start = f"{shapes.pop()}  " if has_room else margin
        return [*fused, *shapes, start + shortened(row.short_name, self._width - len(start))]

    def overheads(self, limit: int | None) -> list[str]:
        parts = self._profile.overheads
        if limit and len(parts) > limit:
            parts = sorted(parts, key=lambda part: -part.time_ms)[:limit]
        rows = [
            [part.name, part.backend, *self._time(part.time_ms), amount(part.bytes) if part.bytes else "-"]
            for part in parts
        ]
        heading = ["Transfers and launches", "backend", self._unit.name, "share", "bytes"]
        return self._section(heading, rows, "*<>>>")

    def totals(self, heading: str, totals: Sequence[summary.Total]) -> list[str]:
        rows = list(map(self._total_cells, totals))
        return self._section([heading, "rows", self._unit.name, "share", "MACs", "bytes"], rows, "*>>>>>")

    def _total_cells(self, total: summary.Total) -> list[str]:
        return [
            total.name,
            str(total.rows),
            *self._time(total.time_ms),
            amount(total.macs),
            amount(total.bytes),
        ]

    def slowest(self) -> list[str]:
        if len(self._profile.layers) <= SLOWEST_SHOWN:
            return []
        slowest = sorted(self._profile.layers, key=summary.SORT_KEYS["time"])[:SLOWEST_SHOWN]
        rows = [
            [row.title, *self._time(row.time_ms), row.bound or "", percent(row.efficiency), row.short_name]
            for row in slowest
        ]
        return self._section(["Slowest", self._unit.name, "share", "bound", "roof", "name"], rows, "*>><>*")

    def budget(self) -> list[str]:
        budget = summary.time_budget(self._profile)
        rows = [[label, self._unit.number(time_ms), remark] for label, time_ms, remark in budget]
        heading = [f"Medians of {counted(self._profile.runs, 'run')}", self._unit.name, ""]
        return self._section(heading, rows, "<>*")

    def changes(self, changes: Changes, limit: int | None) -> list[str]:
        is_whole = self._sort == "order" and not limit
        layers = changes.layers if is_whole else summary.largest_first(changes)[:limit]
        rows = [
            [
                str(change.main),
                *("-" if ms is None else self._unit.number(ms) for ms in (change.before_ms, change.after_ms)),
                summary.change_text(change),
                summary.noise_text(change),
                change.verdict,
                change.short_name,
            ]
            for change in layers
        ]
        heading = ["Against the baseline", "before", self._unit.name, "change", "noise", "", "name"]
        notes = summary.change_notes(changes, self._profile)
        ending = [line for note in notes for line in wrapped(note, self._width, "")]
        return [*self._section(heading, rows, "*>>>><*"), "", *ending]

    def _legend(self, text: str) -> list[str]:
        return list(map(self._subdued, wrapped(text, self._width, "")))

    def _section(self, heading: list[str], rows: list[list[str]], alignment: str) -> list[str]:
        return headed_table(heading, rows, alignment, self._width)

    def _time(self, time_ms: float) -> tuple[str, str]:
        return self._unit.number(time_ms), self._share(time_ms)

    def _share(self, time_ms: float) -> str:
        return percent(self._profile.share(time_ms), 1)


def _rate(row: Row) -> str:
    """Of what limits the row."""
    rate, unit = (row.gflops, "GF/s") if row.macs and row.bound != "memory" else (row.gbytes_per_s, "GB/s")
    if not rate:
        return ""
    return f"{rate:.1f}{unit}" if rate < 10 else f"{rate:.0f}{unit}"
