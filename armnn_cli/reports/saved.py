"""Our own JSON: written here, and read back as a baseline.

Later releases must open what this one writes. Keys may be added; any other change needs a new VERSION,
and `read_baseline` must go on reading the old ones.
"""

import json
import math
from dataclasses import asdict
from typing import Any

from armnn_cli import __version__
from armnn_cli.errors import InputError
from armnn_cli.profiling.baseline import Baseline, Change, Changes, Timing
from armnn_cli.profiling.modules import short_name
from armnn_cli.profiling.records import Benchmark, Fallback, Operator, Profile, Row, TimedPart

FORMAT = "armnn-run profile"
VERSION = 1
Document = dict[str, Any]


def json_text(document: Document, indent: int | str | None = None) -> str:
    return json.dumps(document, indent=indent, allow_nan=False)


def benchmark_document(benchmark: Benchmark) -> Document:
    rates = benchmark.token_rates
    of_language_model = {
        "tokens_per_s": {rate.phase: rate.tokens_per_s for rate in rates},
        "phases": list(map(asdict, rates)),
    }
    return {
        "model": benchmark.model,
        "device": benchmark.device,
        "devices": benchmark.devices,
        "runs": benchmark.runs,
        "latency_ms": asdict(benchmark.latency_ms),
        "load_ms": benchmark.load_ms,
        "parse_ms": benchmark.parse_ms,
        "optimize_ms": benchmark.optimize_ms,
        "compile_ms": benchmark.compile_ms,
        "first_ms": benchmark.first_ms,
        **(of_language_model if rates else {}),
    }


def profile_document(profile: Profile, changes: Changes | None = None) -> Document:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "producer": f"armnn-run {__version__}",
        **benchmark_document(profile),
        "sum_ms": profile.sum_ms,
        "layers": [row_document(profile, row) for row in profile.layers],
        "overheads": [{"kind": part.kind, **_part_document(profile, part)} for part in profile.overheads],
        "folded": list(map(operator_document, profile.folded)),
        "not_run": list(map(operator_document, profile.not_run)),
        "fallbacks": list(map(fallback_document, profile.fallbacks)),
        "ceilings": {backend: asdict(ceilings) for backend, ceilings in profile.ceilings.items()},
        "memory": {"arena_bytes": profile.arena_bytes, "weight_bytes": profile.weight_bytes},
    }
    return document | {"baseline": _changes_document(changes)} if changes else document


def row_document(profile: Profile, row: Row) -> Document:
    return {
        "name": row.name,
        "module": ".".join(row.module),
        "type": row.main.type,
        "composite": row.main.composite or None,
        "operator": row.main.number,
        "subgraph": row.main.graph,
        "operators": [operator.number for operator in row.operators],
        "operator_types": [operator.type for operator in row.operators],
        **_part_document(profile, row),
        "macs": row.macs,
        "gflops": row.gflops,
        "gbytes_per_s": row.gbytes_per_s,
        "bound": row.bound,
        "efficiency": row.efficiency,
        "calls": row.calls,
        "method": row.method,
        "dtype": row.dtype,
        "inputs": list(row.inputs),
        "outputs": list(row.outputs),
    }


def operator_document(operator: Operator) -> Document:
    document = {"subgraph": operator.graph, "operator": operator.number, "type": operator.type}
    return document | {"composite": operator.composite} if operator.composite else document


def fallback_document(fallback: Fallback) -> Document:
    return {
        **operator_document(fallback.operator),
        "backend": fallback.backend,
        "refusals": fallback.refusals,
    }


def _part_document(profile: Profile, part: TimedPart) -> Document:
    return {
        "name": part.name,
        "backend": part.backend,
        "time_ms": part.time_ms,
        "spread_ms": part.spread_ms,
        "share": profile.share(part.time_ms),
        "bytes": part.bytes,
    }


def _changes_document(changes: Changes) -> Document:
    layers = [
        {"name": change.name, **operator_document(change.main), **_change_document(change)}
        for change in changes.layers
    ]
    return {"file": changes.baseline.source, "total": _change_document(changes.total), "layers": layers}


def _change_document(change: Change) -> Document:
    return {
        "before_ms": change.before_ms,
        "after_ms": change.after_ms,
        "noise_ms": change.noise_ms,
        "percent": change.percent,
        "verdict": change.verdict,
    }


def read_baseline(content: bytes, source: str) -> Baseline:
    """`source` names the file in messages."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the baseline {source} is not JSON: {error}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"the baseline {source} is not a profile: save one with --profile-output FILE.json")
    if (version := document.get("version")) != VERSION:
        raise InputError(f"the baseline {source} has version {version}, but this release reads {VERSION}")
    try:
        return _baseline(document, source)
    except KeyError as error:
        raise InputError(f"the baseline {source} is damaged: it lacks {error}") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"the baseline {source} is damaged: {error}") from error


def _baseline(document: Document, source: str) -> Baseline:
    layers = [_timing(layer) for layer in document["layers"]]
    others = map(_operator, [*document["folded"], *document["not_run"]])
    latency = document["latency_ms"]
    if not (median := _time(latency["median"])):
        raise ValueError("its latency is 0")
    operators = frozenset({*others, *(operator for layer in layers for operator in layer.operators)})
    return Baseline(source, str(document["device"]), median, _time(latency["spread"]), layers, operators)


def _timing(layer: Document) -> Timing:
    main = _operator(layer)
    numbered = zip(layer["operators"], layer["operator_types"], strict=True)
    operators = tuple(Operator(main.graph, int(number), str(name)) for number, name in numbered)
    name, times = str(layer["name"]), (_time(layer["time_ms"]), _time(layer["spread_ms"]))
    return Timing(name, main, operators, *times, short_name(name, (str(layer.get("module", name)),)))


def _operator(entry: Document) -> Operator:
    number = entry["operator"]
    return Operator(int(entry["subgraph"]), None if number is None else int(number), str(entry["type"]))


def _time(value: Any) -> float:
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{value} is not a time")
    return float(value)
