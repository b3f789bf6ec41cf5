"""From events with known times to rows."""

import numpy as np
import pytest

from armnn_cli.backends.protocol import Ceilings
from armnn_cli.profiling.collecting import Collector
from armnn_cli.profiling.roofline import limit
from armnn_cli.runtime import Trace, TracedEvent, describe
from tests.profiling import models

CEILINGS = Ceilings({"float32": 100.0, "int8": 400.0}, gbytes_per_s=10.0, step_us=2.0)


def summarise(*runs):
    """Each run is a list of (kind, positions of the layers, milliseconds, label)."""
    assignment = describe(models.convolutional(), ["CpuRef"], fusion=False)
    collector = Collector(assignment)
    for steps in runs:
        edges = np.cumsum([0, *(step[2] for step in steps)]) * 1e6
        events = [
            TracedEvent(
                kind, start, end, tuple(assignment.graph.layers[i] for i in layers), label, backend="X"
            )
            for (kind, layers, _, label), start, end in zip(steps, edges, edges[1:], strict=False)
        ]
        collector.add([Trace(events=events, total_ns=edges[-1])])
    return collector.summarise({"X": CEILINGS})


def test_a_row_has_the_median_and_half_the_interquartile_range():
    (row,), timeline = summarise(*([("layer", [0], ms, "")] for ms in (3, 100, 1, 4, 2)))
    assert (row.time_ms, row.spread_ms) == (3, 1)
    assert [(span.start_ms, span.end_ms) for span in timeline] == [(0, 3)]


def test_a_fused_step_is_one_row_that_names_all_its_operators():
    (row,), _ = summarise([("layer", [2, 3, 4], 1, "fused")])
    assert list(map(str, row.operators)) == ["ADD 2", "RESHAPE 3", "FULLY_CONNECTED 4"]
    assert (row.name, str(row.main), row.macs) == ("dense", "FULLY_CONNECTED 4", 2880)
    assert (row.inputs, row.outputs) == (("float32[1,6,6,8]",) * 2, ("float32[1,10]",))


def test_steps_that_share_a_layer_are_one_row_whose_macs_count_once():
    steps = [("layer", [0], 1, "pack"), ("layer", [4], 5, ""), ("layer", [0, 1], 2, "multiply")]
    (row, dense), timeline = summarise(steps)
    assert (row.time_ms, row.method, dense.time_ms) == (3, "pack, multiply", 5)
    assert row.family == "CONV_2D + DEPTHWISE_CONV_2D"
    assert row.macs == sum(models.CONVOLUTIONAL_MACS[:2])
    assert [span.part for span in timeline] == [row, dense, row]


def test_transfers_and_launches_are_apart_from_layers():
    parts, _ = summarise([("transfer", [], 1, "inputs"), ("launch", [], 2, ""), ("layer", [0], 4, "")])
    assert [(part.kind, part.name, part.time_ms) for part in parts] == [
        ("transfer", "inputs", 1),
        ("launch", "launch", 2),
        ("layer", "conv", 4),
    ]


@pytest.mark.parametrize(
    ("dtype", "macs", "size", "expected"),
    [
        ("float32", 50_000_000, 1000, ("compute", 1.0)),
        ("uint8", 50_000_000, 1000, ("compute", 0.25)),
        ("float32", 50_000_000, 20_000_000, ("memory", 2.0)),
        ("float32", 10, 100, ("launch", 0.002)),
    ],
)
def test_the_bound_is_the_ceiling_that_takes_longest(dtype, macs, size, expected):
    assert limit(CEILINGS, dtype, macs, size, steps=1, time_ms=10) == expected


def test_a_ceiling_that_is_beaten_gives_way_to_one_that_explains_the_time():
    assert limit(CEILINGS, "float32", 50_000_000, 30_000_000, steps=1, time_ms=1.2) == ("compute", 1.0)
    assert limit(CEILINGS, "float32", 1000, 30_000_000, steps=1, time_ms=1.2) == ("memory", 3.0)
