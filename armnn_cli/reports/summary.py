"""The totals and sentences that the table and the page both show."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_cli.backends.protocol import Ceilings
from armnn_cli.profiling.baseline import Change, Changes, LayerChange
from armnn_cli.profiling.grouping import grouped
from armnn_cli.profiling.records import Benchmark, Fallback, Operator, Profile, Row, TimedPart, TokenRate
from armnn_cli.reports.units import amount, duration, percent, significant, size
from armnn_cli.text import counted

NUMBERS_NAMED, CHANGES_NAMED = 8, 3
SORT_KEYS: dict[str, Callable[[Row], Any]] = {
    "order": lambda row: 0,
    "time": lambda row: -row.time_ms,
    "macs": lambda row: -row.macs,
    "bytes": lambda row: -row.bytes,
    "name": lambda row: row.short_name,
}


@dataclass(frozen=True)
class Total:
    name: str
    rows: int
    time_ms: float
    macs: int
    bytes: int


def totals_by_operator(profile: Profile) -> list[Total]:
    return _totals(grouped(profile.layers, lambda row: row.family))


def totals_by_backend(profile: Profile) -> list[Total]:
    """With their transfers and launches."""
    return _totals(grouped(profile.parts, lambda part: part.backend))


def _totals(groups: dict[str, list[Any]]) -> list[Total]:
    totals = [total_of(parts, name) for name, parts in groups.items()]
    return sorted(totals, key=lambda total: -total.time_ms)


def total_of(parts: Sequence[TimedPart], name: str = "") -> Total:
    rows = [part for part in parts if isinstance(part, Row)]
    time_ms = sum(part.time_ms for part in parts)
    return Total(name, len(rows), time_ms, sum(row.macs for row in rows), sum(part.bytes for part in parts))


def time_budget(profile: Profile) -> list[tuple[str, float, str]]:
    """From the rows to the unprofiled latency: a label, a time and a remark for each line."""
    kinds = grouped(profile.parts, lambda part: part.kind)
    labels = {"layer": "Layers", "transfer": "Transfers", "launch": "Launches"}
    lines = [(label, total_of(kinds[kind]).time_ms, "") for kind, label in labels.items() if kind in kinds]
    latency = profile.latency_ms.median
    difference = latency - profile.sum_ms
    cause = _cause_of(difference, profile)
    return [
        *lines,
        ("Sum", profile.sum_ms, ""),
        ("Difference", difference, f"{percent(abs(difference) / latency)} of the latency: {cause}"),
        ("Unprofiled latency", latency, _distribution(profile)),
    ]


def _cause_of(difference_ms: float, profile: Profile) -> str:
    if difference_ms < 0:
        return "clock cost and noise"
    # An interruption lengthens the whole run, but hits any one row too seldom to move its median.
    run_sums = sum(part.samples_ms for part in profile.parts)
    interruptions_ms = np.median(run_sums) - profile.sum_ms
    return "mostly interruptions" if interruptions_ms > difference_ms / 2 else "host work in no row"


def benchmark_facts(benchmark: Benchmark) -> list[tuple[str, str]]:
    latency = benchmark.latency_ms.median
    rate = f"{amount(1e3 / latency) if latency < 1 else significant(1e3 / latency)} runs/s"
    return [
        *start_facts(benchmark),
        ("Latency", f"{duration(latency)} (median of {counted(benchmark.runs, 'run')}), {rate}"),
        ("", _distribution(benchmark)),
        *((rate.phase.capitalize(), _token_rate(rate)) for rate in benchmark.token_rates),
    ]


def _token_rate(rate: TokenRate) -> str:
    measured = f"{counted(rate.tokens, 'token')} in {duration(rate.time_ms)}"
    return f"{significant(rate.tokens_per_s)} tokens/s ({rate.signature}: {measured})"


def start_facts(benchmark: Benchmark) -> list[tuple[str, str]]:
    phases = {"parse": benchmark.parse_ms, "optimize": benchmark.optimize_ms, "compile": benchmark.compile_ms}
    if (rest := benchmark.load_ms - sum(phases.values())) > 0:
        phases["start-up"] = rest
    listed = ", ".join(f"{phase} {duration(time_ms)}" for phase, time_ms in phases.items())
    return [
        ("Load", duration(benchmark.load_ms)),
        ("", listed),
        ("First run", duration(benchmark.first_ms)),
    ]


def profile_facts(profile: Profile) -> list[tuple[str, str]]:
    moved = sum(row.bytes for row in profile.layers)
    return [
        *start_facts(profile),
        ("Work", f"{amount(profile.macs)} MACs, {size(moved)} read and written"),
        ("Memory", f"{size(profile.arena_bytes)} arena, {size(profile.weight_bytes)} weights"),
        *((f"{backend} roof", _limits(ceilings)) for backend, ceilings in profile.ceilings.items()),
    ]


def _limits(ceilings: Ceilings) -> str:
    """A type's rate is given only where it is not that of float32."""
    usual = ceilings.gflops["float32"]
    others = [f"{dtype} {significant(rate)}" for dtype, rate in ceilings.gflops.items() if rate != usual]
    rates = f"{significant(usual)} GFLOP/s" + (f" ({', '.join(others)})" if others else "")
    return f"{rates}, {significant(ceilings.gbytes_per_s)} GB/s, {duration(ceilings.step_us / 1e3)} a step"


def _distribution(benchmark: Benchmark) -> str:
    latency = benchmark.latency_ms
    return f"min {duration(latency.min)}, p90 {duration(latency.p90)}, p99 {duration(latency.p99)}"


def operator_list(operators: Iterable[Operator], limit: int | None = None) -> str:
    """As in `ADD 3, 7; RESHAPE 9`. Past `limit` of one type, the rest are counted."""
    listed = []
    for name, same in grouped(operators, lambda operator: operator.label).items():
        places = ", ".join(operator.place for operator in same[:limit])
        more = f" and {len(same) - limit} more" if limit and len(same) > limit else ""
        listed.append(f"{name} {places}{more}")
    return "; ".join(listed)


def fallback_notes(fallbacks: Iterable[Fallback]) -> list[str]:
    """One for each type of operator and set of reasons."""
    groups = grouped(
        fallbacks, lambda each: (each.operator.label, each.backend, tuple(each.refusals.items()))
    )
    notes = []
    for (_, backend, refusals), same in groups.items():
        operators = operator_list((each.operator for each in same), NUMBERS_NAMED)
        reasons = "; ".join(f"{refuser}: {reason}" for refuser, reason in refusals)
        notes.append(f"{operators} on {backend or 'no backend'}. {reasons}")
    return notes


def change_text(change: Change) -> str:
    return "" if change.percent is None else f"{change.percent:+.1f}%"


def noise_text(change: Change) -> str:
    return "" if change.noise_percent is None else f"{change.noise_percent:.1f}%"


def change_notes(changes: Changes, profile: Profile) -> list[str]:
    """Sentences: against what, which layers changed most, and what came of it."""
    baseline, total = changes.baseline, changes.total
    device = "" if baseline.device == profile.device else f", from another device: {baseline.device}"
    beyond_noise = [change for change in largest_first(changes) if change.verdict != "same"]
    largest = ", ".join(
        f"{change.main} ({_signed(change.delta_ms)})" for change in beyond_noise[:CHANGES_NAMED]
    )
    times = f"{duration(baseline.latency_ms)} to {duration(profile.latency_ms.median)}"
    outcome = "No clear change" if total.verdict == "same" else total.verdict.capitalize()
    return [
        f"The baseline is {baseline.source}{device}.",
        f"Largest changes: {largest}." if largest else "No layer changed by more than its noise.",
        f"{outcome}: {times}, {change_text(total)} with {noise_text(total)} of noise.",
    ]


def largest_first(changes: Changes) -> list[LayerChange]:
    return sorted(changes.layers, key=lambda change: -abs(change.delta_ms))


def _signed(time_ms: float) -> str:
    return ("+" if time_ms > 0 else "") + duration(time_ms)


def shapes(row: Row) -> str:
    """As in `int8[1,8,8,3] -> [1,4,4,16]`: a type is given where it differs from the one before."""
    previous, sides = "", []
    for tensors in (row.inputs, row.outputs):
        brief = []
        for tensor in tensors:
            dtype = tensor.partition("[")[0]
            brief.append(tensor.removeprefix(previous) if dtype == previous else tensor)
            previous = dtype
        sides.append(" ".join(brief))
    return " -> ".join(sides).strip() if any(sides) else ""


def efficiency(rows: Sequence[Row]) -> float | None:
    """How much of their ceilings the rows reach together."""
    bounded = [row for row in rows if row.ceiling_ms is not None and row.time_ms]
    return (
        sum(row.ceiling_ms or 0 for row in bounded) / sum(row.time_ms for row in bounded) if bounded else None
    )


def verdict(row: Row) -> str:
    """As in `compute, 78% of roof`."""
    return f"{row.bound}, {percent(row.efficiency)} of roof" if row.efficiency is not None else ""
