"""Operators' options as plain dictionaries."""

import functools
import struct
from typing import Any

from armnn_cli.errors import ModelError, UnsupportedError
from armnn_cli.parsers import schema
from armnn_cli.parsers.tables import Table

Options = dict[str, Any]

_UNIONS = {"builtin_options": "BuiltinOptions", "builtin_options2": "BuiltinOptions2"}
_IRREGULAR_TABLES = {
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "CONV_3D_TRANSPOSE": "Conv3DOptions",
    "L2_NORMALIZATION": "L2NormOptions",
    "L2_POOL_2D": "Pool2DOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "MEAN": "ReducerOptions",
    "MULTINOMIAL": "RandomOptions",
    "RANDOM_STANDARD_NORMAL": "RandomOptions",
    "RANDOM_UNIFORM": "RandomOptions",
    "REDUCE_ALL": "ReducerOptions",
    "REDUCE_ANY": "ReducerOptions",
    "REDUCE_MAX": "ReducerOptions",
    "REDUCE_MIN": "ReducerOptions",
    "REDUCE_PROD": "ReducerOptions",
    "SUM": "ReducerOptions",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNNOptions",
}
"""The operators whose table is not named after them."""

ENUMERATIONS = {
    "algorithm": "RngAlgorithm",
    "combiner": "CombinerType",
    "compare_type": "StablehloComparisonType",
    "comparison_direction": "StablehloComparisonDirection",
    "composite_attributes_format": "CustomOptionsFormat",
    "fused_activation_function": "ActivationFunctionType",
    "idx_out_type": "TensorType",
    "in_data_type": "TensorType",
    "kernel_type": "LSTMKernelType",
    "key_dtype": "TensorType",
    "mode": "MirrorPadMode",
    "out_data_type": "TensorType",
    "out_type": "TensorType",
    "output_type": "TensorType",
    "padding": "Padding",
    "quantized_bias_type": "TensorType",
    "reduce_function": "ReduceWindowFunction",
    "type": "LSHProjectionType",
    "value_dtype": "TensorType",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
}
"""The enumeration behind each scalar option that has one."""

_MAX_FLEXBUFFER_ITEMS = 256
_STRUCTURES = {
    "Convolution2DTransposeBias": ("stride_w", "stride_h"),
    "MaxPoolingWithArgmax2D": ("stride_w", "stride_h", "filter_width", "filter_height"),
    "MaxUnpooling2D": ("stride_w", "stride_h", "filter_width", "filter_height"),
}
"""MediaPipe's operators store a C structure in place of a flexbuffer."""


@functools.cache
def options_table(op: str) -> str | None:
    """The name of a builtin operator's options table."""
    wanted = _IRREGULAR_TABLES.get(op, op.replace("_", "") + "Options").lower()
    tables = (table for union in _UNIONS.values() for table in schema.enumeration(union).values())
    return next((table for table in tables if table.lower() == wanted), None)


def builtin_options(op: str, operator: Table) -> Options:
    """Every field of the operator's table, with the defaults where the file has no such table."""
    name = options_table(op)
    if name is None:
        return {}
    table = _stored_table(name, operator) or Table.empty(schema.layout(name))
    if name == "FullyConnectedOptions" and table.with_layout(schema.FULLY_CONNECTED_ADDITIONS).blob(
        "quant_spec"
    ):
        raise UnsupportedError("its weights are described by a quant_spec, which is not supported")
    references = schema.references(name)
    return {
        field: _reference(table, field, references[field]) if field in references else _scalar(table, field)
        for field in schema.layout(name)
    }


def custom_options(op: str, operator: Table) -> Options:
    """The entries of a custom operator's flexbuffer, if that is what it holds."""
    offset, size = (operator.scalar(f"large_custom_options_{part}") for part in ("offset", "size"))
    data = operator.file.span(offset, size) if offset > 1 else operator.blob("custom_options")
    operator.file.charge(len(data))
    return _structure(data, _STRUCTURES[op]) if op in _STRUCTURES else _flexbuffer_map(data)


def _stored_table(name: str, operator: Table) -> Table | None:
    for field, union in _UNIONS.items():
        if schema.enumeration(union).get(operator.scalar(f"{field}_type")) == name:
            return operator.table(field, schema.layout(name))
    return None


def _scalar(table: Table, field: str) -> Any:
    value = table.scalar(field)
    if field not in ENUMERATIONS:
        return value
    names = schema.enumeration(ENUMERATIONS[field])
    if value not in names:
        raise ModelError(f"its option {field} has the unknown value {value}")
    return names[value]


def _reference(table: Table, field: str, itemsize: int) -> Any:
    if field == "composite_attributes":
        return _flexbuffer_map(table.array(field, "B").data)
    if field == "boundaries":  # The only vector of floats.
        return table.numbers(field, "f")
    return table.numbers(field, {1: "B", 4: "i", 8: "q"}[itemsize]) if itemsize else table.string(field)


def _structure(data: memoryview, fields: tuple[str, ...]) -> Options:
    """A C structure of ints that starts with the padding, where 1 is SAME."""
    packer = struct.Struct(f"<{1 + len(fields)}i")
    if len(data) < packer.size:
        raise ModelError("its options are cut short")
    padding, *values = packer.unpack_from(data)
    return {"padding": "SAME" if padding == 1 else "VALID", **dict(zip(fields, values, strict=True))}


def _flexbuffer_map(data: memoryview) -> Options:
    """A map's short, flat values. Others are left out: a file could make them endless."""
    from flatbuffers import flexbuffers  # Few models need it.

    try:
        entries = flexbuffers.GetRoot(bytes(data)).AsMap
        keys = entries.Keys
        values = {keys[i].AsKey: _flat(entries[i]) for i in range(min(len(entries), _MAX_FLEXBUFFER_ITEMS))}
    except Exception:  # The bytes are the operator's own affair, and the reader fails in many ways on others.
        return {}
    return {key: value for key, value in values.items() if value is not None}


def _flat(value: Any) -> Any:
    if value.IsBool or value.IsNumeric:
        return value.Value
    if value.IsString:
        return value.AsString if len(value.AsStringBytes) <= _MAX_FLEXBUFFER_ITEMS else None
    if value.IsTypedVector:
        items = value.AsTypedVector
    elif value.IsVector and not value.IsMap:
        items = value.AsVector
    else:
        return None
    if len(items) > _MAX_FLEXBUFFER_ITEMS or not all(item.IsNumeric for item in items):
        return None
    return tuple(item.Value for item in items)
