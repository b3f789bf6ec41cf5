"""What has changed between a saved profile and a new one."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from armnn_cli.profiling.grouping import connected_groups
from armnn_cli.profiling.records import Operator, Profile


@dataclass(frozen=True, eq=False)
class Timing:
    """As much of a row as a comparison needs."""

    name: str
    main: Operator
    operators: tuple[Operator, ...]
    time_ms: float
    spread_ms: float
    short_name: str


@dataclass(frozen=True)
class Baseline:
    source: str
    device: str
    latency_ms: float
    spread_ms: float
    layers: list[Timing]
    operators: frozenset[Operator]
    """All of the model's, in a row or not."""


@dataclass(frozen=True)
class Change:
    """A time is None on the side that has no such layer."""

    before_ms: float | None
    after_ms: float | None
    noise_ms: float
    """The two spreads added up."""

    @property
    def delta_ms(self) -> float:
        return (self.after_ms or 0.0) - (self.before_ms or 0.0)

    @property
    def percent(self) -> float | None:
        return 100 * self.delta_ms / self.before_ms if self.before_ms and self.after_ms is not None else None

    @property
    def noise_percent(self) -> float | None:
        return None if self.percent is None or not self.before_ms else 100 * self.noise_ms / self.before_ms

    @property
    def verdict(self) -> str:
        if self.before_ms is None:
            return "new"
        if self.after_ms is None:
            return "gone"
        if abs(self.delta_ms) <= self.noise_ms:
            return "same"
        return "slower" if self.delta_ms > 0 else "faster"


@dataclass(frozen=True)
class LayerChange(Change):
    """Where the two profiles fuse differently, this covers several rows of one or both."""

    name: str
    short_name: str
    main: Operator
    operators: tuple[Operator, ...]


@dataclass(frozen=True)
class Changes:
    baseline: Baseline
    total: Change
    """Of the unprofiled median latency."""
    layers: list[LayerChange]


def changes_since(baseline: Baseline, profile: Profile) -> Changes:
    now = [
        Timing(row.name, row.main, row.operators, row.time_ms, row.spread_ms, row.short_name)
        for row in profile.layers
    ]
    operators = {*profile.folded, *profile.not_run, *(op for row in now for op in row.operators)}
    same_model = operators == baseline.operators
    keys = _keys(now, same_model) | _keys(baseline.layers, same_model)
    old = set(baseline.layers)
    layers = [
        _layer_change([row for row in group if row in old], [row for row in group if row not in old])
        for group in connected_groups(keys)
    ]
    latency = profile.latency_ms
    total = Change(baseline.latency_ms, latency.median, baseline.spread_ms + latency.spread)
    return Changes(baseline, total, layers)


def _keys(rows: list[Timing], same_model: bool) -> dict[Timing, Sequence[Hashable]]:
    """What rows are matched by. An edit to a model shifts its operators' indices, but leaves most names."""
    seen: Counter[str] = Counter()
    keys: dict[Timing, Sequence[Hashable]] = {}
    for row in rows:
        if same_model and row.operators:
            keys[row] = row.operators
        else:
            seen[row.name] += 1
            keys[row] = [(row.name, seen[row.name])]
    return keys


def _layer_change(before: list[Timing], after: list[Timing]) -> LayerChange:
    shown = after or before
    slowest = max(shown, key=lambda row: row.time_ms)
    return LayerChange(
        before_ms=sum(row.time_ms for row in before) if before else None,
        after_ms=sum(row.time_ms for row in after) if after else None,
        noise_ms=sum(math.hypot(*(row.spread_ms for row in side)) for side in (before, after)),
        name=slowest.name,
        short_name=slowest.short_name,
        main=slowest.main,
        operators=tuple(sorted({operator for row in shown for operator in row.operators})),
    )
