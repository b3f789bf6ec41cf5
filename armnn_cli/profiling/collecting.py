"""Turns the events of many runs into rows."""

import math
from bisect import bisect_right
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from armnn_cli.backends.protocol import Ceilings
from armnn_cli.network import Layer, Tensor, cost
from armnn_cli.network.control import VARIABLE_OPS, ControlLayer
from armnn_cli.profiling import roofline
from armnn_cli.profiling.accounting import module_paths, operator_of, operators_of
from armnn_cli.profiling.grouping import connected_groups, grouped
from armnn_cli.profiling.records import LIGHT_OPS, Row, TimedPart, TimelineSpan, spread
from armnn_cli.runtime import Assignment, Trace, TracedEvent

NS_PER_MS = 1e6


@dataclass(eq=False)
class _Series:
    """One kind of event through all the runs. A loop repeats it within a run, and a branch may skip it."""

    first: TracedEvent
    times_ns: dict[int, float] = field(default_factory=dict)
    starts_ns: dict[int, float] = field(default_factory=dict)


class Collector:
    def __init__(self, assignment: Assignment) -> None:
        self._network, self._modules = assignment.network, module_paths(assignment)
        self._inputs = set(assignment.graph.inputs)
        self._series: dict[Hashable, _Series] = {}
        self._typical = Trace(total_ns=math.inf)
        self.totals_ms: list[float] = []

    def add(self, traces: Sequence[Trace]) -> None:
        for run, trace in enumerate(traces, len(self.totals_ms)):
            for event in trace.events:
                series = self._series_of(event)
                series.times_ns[run] = series.times_ns.get(run, 0) + event.end_ns - event.start_ns
                series.starts_ns.setdefault(run, event.start_ns)
            self.totals_ms.append(trace.total_ns / NS_PER_MS)
        # A loop can make a trace large, so only the one that is nearest the median is kept.
        median_ns = np.median(self.totals_ms) * NS_PER_MS
        self._typical = min(self._typical, *traces, key=lambda trace: abs(trace.total_ns - median_ns))

    def summarise(self, ceilings: Mapping[str, Ceilings]) -> tuple[list[TimedPart], list[TimelineSpan]]:
        """The parts of a run in order, and the timeline of a typical one."""
        typical = self._typical
        events_of = grouped(typical.events, self._series_of)
        call_starts = [span.start_ns for span in typical.workloads]
        part_of: dict[_Series, TimedPart] = {}
        # Events that share a layer make one row, so that its MACs count once.
        for group in connected_groups({series: series.first.layers for series in self._series.values()}):
            events = [event for series in group for event in events_of.get(series, [series.first])]
            part = self._part(group, events)
            if part.kind == "layer":
                by_call = grouped(events, lambda event: bisect_right(call_starts, event.start_ns))
                calls = sum(max(event.repeats for event in each) for each in by_call.values())
                part = self._row(part, events, calls, ceilings.get(part.backend))
            part_of |= dict.fromkeys(group, part)
        timeline = [
            TimelineSpan(
                part_of[self._series_of(event)], event.start_ns / NS_PER_MS, event.end_ns / NS_PER_MS
            )
            for event in typical.events
        ]
        return list(dict.fromkeys(part_of.values())), timeline

    def _series_of(self, event: TracedEvent) -> _Series:
        key = (event.kind, event.backend, event.layers, event.label)
        if key not in self._series:
            self._series[key] = _Series(event)
        return self._series[key]

    def _part(self, group: list[_Series], events: list[TracedEvent]) -> TimedPart:
        first, runs = group[0].first, range(len(self.totals_ms))
        samples = np.sum([[series.times_ns.get(run, 0) for run in runs] for series in group], 0) / NS_PER_MS
        return TimedPart(
            # A step that computes no layer can only be moving data.
            kind="transfer" if first.kind == "layer" and not first.layers else first.kind,
            name=first.label or first.kind,
            backend=first.backend,
            bytes=sum(event.bytes_moved for event in events),
            time_ms=float(np.median(samples)),
            spread_ms=spread(samples),
            samples_ms=samples,
            starts_ms=np.array([group[0].starts_ns.get(run, 0) for run in runs]) / NS_PER_MS,
        )

    def _row(self, part: TimedPart, events: list[TracedEvent], calls: int, ceilings: Ceilings | None) -> Row:
        layers = tuple(dict.fromkeys(layer for event in events for layer in event.layers))
        main = max(layers, key=lambda layer: (cost.macs(layer), layer.op not in LIGHT_OPS))
        # On a device, variables are only names for its buffers, and ride along with any step.
        working = [layer for layer in layers if layer.op not in VARIABLE_OPS] or layers
        if isinstance(main, ControlLayer):
            calls, size = 1, 0  # Its events are what goes on between those of its subgraphs.
        else:
            size = self._bytes_moved(part.bytes, working, calls)
        macs = calls * sum(map(cost.macs, layers))
        inputs, outputs = _border(working)
        dtype = _working_type(main)
        bound, ceiling_ms = None, None
        if ceilings:
            steps = sum(event.repeats for event in events)
            bound, ceiling_ms = roofline.limit(ceilings, dtype, macs, size, steps, part.time_ms)
        multiplying = sorted({layer.composite or layer.op for layer in layers if cost.macs(layer)})
        return Row(
            **vars(replace(part, name=main.name or main.op, bytes=size)),
            operators=operators_of(self._network, events[0].graph, layers),
            main=operator_of(events[0].graph, main),
            module=self._modules.of_fused(main, layers),
            family=" + ".join(multiplying) or main.composite or main.op,
            method=", ".join(dict.fromkeys(event.label for event in events if event.label)),
            dtype=dtype,
            inputs=tuple(tensor.describe() for tensor in inputs),
            outputs=tuple(tensor.describe() for tensor in outputs),
            calls=calls,
            macs=macs,
            bound=bound,
            ceiling_ms=ceiling_ms,
            layer=main,
        )

    def _bytes_moved(self, reported: int, layers: Sequence[Layer], calls: int) -> int:
        """A backend reports the whole of each buffer that a step is given, however little of it is used."""
        if not reported:
            return calls * cost.traffic(layers)
        updates = (layer for layer in layers if layer.op == "DYNAMIC_UPDATE_SLICE" and not layer.dynamic)
        in_place = [layer for layer in updates if layer.inputs[0] not in self._inputs]
        is_partial = in_place or any(map(cost.reads_in_part, layers))
        return min(reported, calls * cost.traffic(layers, in_place)) if is_partial else reported


def _border(layers: Sequence[Layer]) -> tuple[list[Tensor], list[Tensor]]:
    """The computed tensors that enter and leave a group of layers."""
    read = dict.fromkeys(tensor for layer in layers for tensor in layer.inputs if tensor.data is None)
    written = dict.fromkeys(tensor for layer in layers for tensor in layer.outputs)
    return [t for t in read if t not in written], [t for t in written if t not in read]


def _working_type(layer: Layer) -> str:
    computed = [tensor for tensor in (*layer.inputs, *layer.outputs) if tensor.data is None]
    return computed[0].dtype.name if computed else ""
