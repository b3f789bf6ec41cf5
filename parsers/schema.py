"""What the `tflite` package knows of the schema, and the few later additions that matter here."""

import functools
import importlib.util
import re
from collections.abc import Callable
from importlib.machinery import PathFinder
from typing import Any

from armnn_cli.parsers.tables import Field, Layout

_NEWER_FIELDS = {
    "Tensor": {"external_buffer": Field(10)},
}
_NEWER_VALUES = {
    "BuiltinOperator": {209: "STABLEHLO_CASE"},
    "QuantizationDetails": {2: "BlockwiseQuantization", 3: "MultiAxisQuantization"},
    "TensorType": {19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"},
}
BLOCKWISE_QUANTIZATION = {
    "scales": Field(0, "i"),
    "zero_points": Field(1, "i"),
    "block_size": Field(2, "i"),
    "block_shape": Field(3),
}
FULLY_CONNECTED_ADDITIONS = {"quant_spec": Field(5)}

_FORMATS = {
    "Bool": "?",
    "Int8": "b",
    "Uint8": "B",
    "Int32": "i",
    "Uint32": "I",
    "Int64": "q",
    "Uint64": "Q",
    "Float32": "f",
    "UOffsetTRelative": "I",
}


def is_tflite(start: bytes | memoryview) -> bool:
    """Whether a file that starts so has the format's identifier."""
    return start[4:8] == b"TFL3"


class _Recorder:
    """Stands in for a `flatbuffers.Builder`, to learn what a generated function would write."""

    method: str
    arguments: tuple[Any, ...]

    def __getattr__(self, method: str) -> Callable[..., None]:
        def record(*arguments: Any) -> None:
            self.method, self.arguments = method, arguments

        return record


@functools.cache
def layout(table: str) -> Layout:
    """The fields of one of the schema's tables, under the schema's names."""
    fields = {}
    for name, call in _calls(table, "Add").items():
        slot, _, default = call.arguments
        format = _FORMATS[call.method.removeprefix("Prepend").removesuffix("Slot")]
        fields[name] = Field(slot, format, bool(default) if format == "?" else default)
    return fields | _NEWER_FIELDS.get(table, {})


@functools.cache
def references(table: str) -> dict[str, int]:
    """The fields that are not scalars: each vector's item size, and 0 for a string or a table."""
    vectors = _calls(table, "Start", "Vector")
    return {
        name: vectors[name].arguments[0] if name in vectors else 0
        for name, call in _calls(table, "Add").items()
        if call.method == "PrependUOffsetTRelativeSlot"
    }


@functools.cache
def enumeration(name: str) -> dict[int, str]:
    """The names of an enumeration's or a union's values."""
    members = vars(_generated(name)[name])
    known = {value: member for member, value in members.items() if not member.startswith("_")}
    return known | _NEWER_VALUES.get(name, {})


def _calls(table: str, verb: str, suffix: str = "") -> dict[str, _Recorder]:
    """Record the generated functions named `<table><verb><field><suffix>`, by field."""
    calls = {}
    prefix = table + verb
    for name, function in _generated(table).items():
        if name.startswith(prefix) and name.endswith(suffix):
            field = name.removeprefix(prefix).removesuffix(suffix)
            function(recorder := _Recorder(), 0)
            calls[re.sub("(?<=.)(?=[A-Z])", "_", field).lower()] = recorder
    return calls


@functools.cache
def _generated(name: str) -> dict[str, Any]:
    """One generated module's names. Importing it the usual way would load all 190 of the package."""
    spec = PathFinder.find_spec(f"tflite.{name}", _package_folders())
    if not (spec and spec.loader):
        raise ModuleNotFoundError(f"No module named 'tflite.{name}'")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


@functools.cache
def _package_folders() -> list[str]:
    package = importlib.util.find_spec("tflite")
    return (package and package.submodule_search_locations) or []
