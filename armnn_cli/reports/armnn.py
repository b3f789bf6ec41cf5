"""Arm NN's JSON, for the scripts that read it: its profile, and its lines of intermediate values."""

import itertools
from collections.abc import Iterator

import numpy as np

from armnn_cli.network import Layer, Tensor
from armnn_cli.profiling.records import Profile, Row, TimedPart
from armnn_cli.profiling.replay import LayerOutput
from armnn_cli.reports.saved import Document, json_text
from armnn_cli.tensor_io.encoding import armnn_type
from armnn_cli.tensor_io.values import plain, widened

# Scripts tell the backend from this part of a workload's name.
_BACKEND_PREFIXES = {"CpuRef": "Ref", "CpuAcc": "Neon", "GpuAcc": "Cl"}
_OPENCL_BACKENDS = ("CpuAcc", "GpuAcc")
# Arm NN's names for a layer and for its workload, where they are not the operator's in camel case.
_NAMES = {
    "ADD": ("Add", "Addition"),
    "AVERAGE_POOL_2D": ("AveragePool2D", "Pooling2d"),
    "CONCATENATION": ("Concatenation", "Concat"),
    "CONV_2D": ("Conv2D", "Convolution2d"),
    "CONV_3D": ("Conv3D", "Convolution3d"),
    "DEPTHWISE_CONV_2D": ("DepthwiseConv2D", "DepthwiseConvolution2d"),
    "MAX_POOL_2D": ("MaxPool2D", "Pooling2d"),
    "MUL": ("Mul", "Multiplication"),
    "TRANSPOSE_CONV": ("TransposeConv", "TransposeConvolution2d"),
}
_WEIGHTED_OPS = ("CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


def armnn_profile(profile: Profile, details: bool = False, timings: bool = True) -> str:
    content: Document = {"Graph": [_details(profile, row) for row in profile.layers]} if details else {}
    if timings:
        content |= _Events(profile).all()
    return json_text({"ArmNN": content}, indent="\t")


def debug_line(output: LayerOutput, guid: int) -> str:
    values = widened(output.values)
    is_ordered = values.size > 0 and values.dtype.kind in "biuf"
    least, most = (plain(np.asarray(extreme(values))) if is_ordered else None for extreme in (np.min, np.max))
    line = {"layerGuid": guid, "layerName": output.tensor.name, "outputSlot": output.slot}
    line |= {"shape": values.shape, "min": least, "max": most, "data": plain(values)}
    return f"{{ {json_text(line)[1:-1]} }}"


def parameters(layer: Layer) -> dict[str, str]:
    """The options that are short enough to show."""
    return {
        name: str(value)
        for name, value in layer.options.items()
        if isinstance(value, int | float | str | tuple)
    }


class _Events:
    """Events are numbered depth first, and a measurement takes the number of its event."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._numbers = itertools.count(1)
        self._run_starts_ms = np.cumsum(profile.profiled_ms) - profile.profiled_ms

    def all(self) -> Document:
        profile, start = self._profile, np.zeros(1)
        events: Document = {}
        self._add(events, "optimize_measurements", start, np.array([profile.optimize_ms]))
        self._add(events, "loaded_network_measurements", start, np.array([profile.compile_ms]))
        inference = self._add(events, "inference_measurements", self._run_starts_ms, profile.profiled_ms)
        execute = self._add(inference, "Execute", self._run_starts_ms, profile.profiled_ms)
        for part in sorted(profile.parts, key=lambda part: part.starts_ms[-1]):
            self._add_part(execute, part)
        return events

    def _add_part(self, parent: Document, part: TimedPart) -> None:
        times = self._run_starts_ms + part.starts_ms, part.samples_ms
        if isinstance(part, Row):
            label = f"{_names(part)[0]}:{part.main.graph}:{part.main.place.rpartition(':')[2]}"
            timer = f"OpenClKernelTimer/0: {part.method}" if part.backend in _OPENCL_BACKENDS else None
            guid = self._profile.layer_ids[part.layer]
            self._add(parent, f"{label}_{_workload(part)}_Execute", *times, guid, timer)
        else:
            self._add(parent, "CopyMemGeneric_Execute" if part.kind == "transfer" else "Launch", *times)

    def _add(
        self,
        parent: Document,
        label: str,
        starts_ms: np.ndarray,
        times_ms: np.ndarray,
        guid: int | None = None,
        kernel_timer: str | None = None,
    ) -> Document:
        number = next(self._numbers)
        measurements = {kernel_timer: times_ms} if kernel_timer else {}
        measurements["Wall clock time"] = times_ms
        measurements["Wall clock time (Start)"] = starts_ms
        measurements["Wall clock time (Stop)"] = starts_ms + times_ms
        event: Document = {"type": "Event"} if guid is None else {"GUID": str(guid), "type": "Event"}
        for name, values_ms in measurements.items():
            raw = np.round(values_ms * 1e3, 6).tolist()
            event[f"{name}_#{number}"] = {"type": "Measurement", "raw": raw, "unit": "us"}
        parent[f"{label}_#{number}"] = event
        return event


def _names(row: Row) -> tuple[str, str]:
    camel_case = row.main.type.title().replace("_", "")
    return _NAMES.get(row.main.type, (camel_case, camel_case))


def _workload(row: Row) -> str:
    return f"{_BACKEND_PREFIXES.get(row.backend, row.backend)}{_names(row)[1]}Workload"


def _details(profile: Profile, row: Row) -> Document:
    details: Document = {"Name": f"{_workload(row)}_Construct", "GUID": str(profile.layer_ids[row.layer])}
    for role, tensor in _roles(row.layer):
        shape = f"[{','.join(map(str, tensor.shape))}]"
        details[role] = {"Shape": shape, "DataType": armnn_type(tensor), "Num Dims": str(len(tensor.shape))}
    details |= {"Layer Name": row.name, "Operators": ", ".join(map(str, row.operators)), "Method": row.method}
    return details | parameters(row.layer)


def _roles(layer: Layer) -> Iterator[tuple[str, Tensor]]:
    special = {1: "Weights 0", 2: "Bias 0"} if layer.op in _WEIGHTED_OPS else {}
    for position in range(len(layer.inputs)):
        if tensor := layer.optional(position):
            yield special.get(position, f"Input {position}"), tensor
    yield from ((f"Output {slot}", tensor) for slot, tensor in enumerate(layer.outputs))
