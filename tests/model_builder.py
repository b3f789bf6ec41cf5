"""Builds .tflite files.

    model = ModelBuilder()
    x = model.input((1, 8, 8, 3), "int8", scale=0.5, zero_point=-3)
    weights = constant(values, scale=[0.1, 0.2, 0.3, 0.4], axis=0)
    y = model.op("CONV_2D", [x, weights, None], tensor(dtype="int8", scale=2.0), padding="VALID")
    y = model.op("RESHAPE", [y, [1, -1]])
    data = model.build(y)

Options have the schema's names, with enumerations as strings; strides are 1 unless given.
"""

from dataclasses import dataclass, replace
from typing import Any

import flatbuffers
import ml_dtypes  # noqa: F401 - teaches NumPy the name "bfloat16"
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from armnn_cli.parsers.options import ENUMERATIONS, options_table

_PACKED_BITS = {"int4": 4, "uint4": 4, "int2": 2}


@dataclass(eq=False)
class TensorSpec:
    """A tensor to be. `dtype` is NumPy's, or "int4", "resource", "string" and the like."""

    shape: Any = None
    dtype: Any = "float32"
    name: str | None = None
    scale: Any = None
    zero_point: Any = 0
    axis: int = 0
    block_size: int = 0
    """With this, `scale` is [rows, blocks]."""
    signature: Any = None
    variable: bool = False
    data: np.ndarray | None = None
    sparsity: Any = None


def tensor(shape=None, dtype="float32", **fields):
    """A result or, with `variable=True`, a variable. Its shape can be left for the runtime to infer."""
    return TensorSpec(shape, dtype, **fields)


def constant(values, dtype=None, **fields):
    """An array keeps its type; Python's numbers become int32 or float32, and bytes become strings."""
    data = np.asarray(values)
    if dtype is None and data.dtype.kind in "SO":
        dtype = "string"
    elif dtype is None:
        is_array = isinstance(values, np.ndarray | np.generic)
        dtype = data.dtype if is_array else {"i": "int32", "f": "float32"}.get(data.dtype.kind, data.dtype)
    return TensorSpec(fields.pop("shape", data.shape), dtype, data=data, **fields)


def sparse_constant(values, order=None, block=(), **fields):
    """An array stored without its zeros. `order` permutes the axes; `block` has a size for each of them."""
    rank = values.ndim
    order = [*(order or range(rank)), *range(rank, rank + len(block))]
    sizes = np.array(block or [1] * rank)
    split = np.column_stack([values.shape // sizes, sizes]).ravel()
    blocks = values.reshape(split).transpose(*range(0, 2 * rank, 2), *range(1, 2 * rank, 2))
    walked = blocks.transpose(*order[:rank], *range(rank, 2 * rank))
    used = walked.any(axis=tuple(range(rank, 2 * rank)))
    segments = np.cumsum([0, *used.sum(axis=-1).ravel()])
    compressed = schema.DimensionMetadataT(
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Int32Vector,
        arraySegments=schema.Int32VectorT(segments.tolist()),
        arrayIndicesType=schema.SparseIndexVector.Uint16Vector,
        arrayIndices=schema.Uint16VectorT(used.nonzero()[-1].tolist()),
    )
    outer, inner = ([schema.DimensionMetadataT(denseSize=n) for n in ns] for ns in (used.shape[:-1], block))
    sparsity = schema.SparsityParametersT(order, list(range(len(block))), [*outer, compressed, *inner])
    return constant(walked[used], shape=values.shape, sparsity=sparsity, **fields)


class GraphBuilder:
    """One subgraph. Control-flow options name it by its `index`."""

    def __init__(self, index, name):
        self.index, self.name = index, name
        self.inputs, self.outputs, self.operators = [], [], []

    def input(self, shape, dtype="float32", **fields):
        fields.setdefault("name", f"input{len(self.inputs)}")
        self.inputs.append(tensor(shape, dtype, **fields))
        return self.inputs[-1]

    def output(self, *tensors):
        self.outputs += tensors

    def op(self, op, inputs, outputs=None, /, *, intermediates=(), version=1, **options):
        """Add an operator, and return `outputs`: a tensor or a list, by default one like the first input.

        An input is a tensor, None to leave it out, or the values of a constant. A name that is not a
        builtin's makes a custom operator, with the options as a flexbuffer or as `raw=bytes`.
        """
        inputs = [x if x is None or isinstance(x, TensorSpec) else constant(x) for x in inputs]
        if outputs is None:
            outputs = replace(inputs[0], shape=None, name=None, signature=None, variable=False, data=None)
            outputs.sparsity = None
        results = [outputs] if isinstance(outputs, TensorSpec) else list(outputs)
        self.operators.append((op, version, inputs, results, list(intermediates), options))
        return outputs


class ModelBuilder(GraphBuilder):
    """A model, which is also its first subgraph."""

    def __init__(self):
        super().__init__(0, "main")
        self.graphs = [self]
        self.signatures = {}
        self.metadata = {}
        """Named buffers, such as TFLITE_METADATA."""

    def subgraph(self, name=None):
        self.graphs.append(GraphBuilder(len(self.graphs), name or f"subgraph{len(self.graphs)}"))
        return self.graphs[-1]

    def signature(self, key, graph=None, inputs=None, outputs=None):
        """An entry point. `inputs` and `outputs` map names to tensors; by default their own names."""
        self.signatures[key] = (graph or self, inputs, outputs)

    def build(self, *outputs):
        """The file's bytes. Tensors given here become the first subgraph's outputs."""
        return pack(self.tables(*outputs))

    def tables(self, *outputs):
        """The model as the schema's objects, to be altered and then given to `pack`."""
        self.outputs = list(outputs) or self.outputs
        model = schema.ModelT(
            version=3, operatorCodes=[], buffers=[schema.BufferT()], description="armnn-run"
        )
        writers = [_GraphWriter(model, graph) for graph in self.graphs]
        model.subgraphs = [writer.subgraph for writer in writers]
        model.signatureDefs = [
            writers[graph.index].signature(key, inputs, outputs)
            for key, (graph, inputs, outputs) in self.signatures.items()
        ]
        model.metadata = [
            schema.MetadataT(name, _add_buffer(model, data)) for name, data in self.metadata.items()
        ]
        return model


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class _AlignedBuffer(schema.BufferT):
    """The schema asks for 16-byte alignment, which its generated Python leaves out."""

    def Pack(self, builder):
        if self.data is not None:
            builder.Prep(16, len(self.data))
        return super().Pack(builder)


class _GraphWriter:
    def __init__(self, model, graph):
        self.model, self.graph, self.indices = model, graph, {}
        self.subgraph = schema.SubGraphT(tensors=[], name=graph.name)
        self.subgraph.inputs = self.numbers(graph.inputs)
        self.subgraph.operators = [self.operator(*operator) for operator in graph.operators]
        self.subgraph.outputs = self.numbers(graph.outputs)

    def numbers(self, specs):
        return [-1 if spec is None else self.number(spec) for spec in specs]

    def number(self, spec):
        if spec not in self.indices:
            quantization = self.quantization(spec)
            self.indices[spec] = len(self.subgraph.tensors)
            self.subgraph.tensors.append(self.tensor(spec, quantization))
        return self.indices[spec]

    def tensor(self, spec, quantization):
        type_name = spec.dtype if isinstance(spec.dtype, str) else np.dtype(spec.dtype).name
        return schema.TensorT(
            shape=None if spec.shape is None else [int(size) for size in spec.shape],
            type=getattr(schema.TensorType, type_name.upper()),
            buffer=0 if spec.data is None else _add_buffer(self.model, _encode(spec.data, type_name)),
            name=spec.name or f"tensor{len(self.subgraph.tensors)}",
            quantization=quantization,
            isVariable=spec.variable,
            sparsity=spec.sparsity,
            shapeSignature=None if spec.signature is None else list(spec.signature),
        )

    def quantization(self, spec):
        if spec.scale is None:
            return None
        if spec.block_size:
            scales = self.number(constant(spec.scale, "float16"))
            zero_points = self.number(constant(spec.zero_point, "int8")) if np.any(spec.zero_point) else -1
            return schema.QuantizationParametersT(
                detailsType=schema.QuantizationDetails.BlockwiseQuantization,
                details=schema.BlockwiseQuantizationT(scales, zero_points, spec.block_size),
            )
        scales = np.asarray(spec.scale, np.float32).ravel()
        zero_points = np.zeros(scales.size, np.int64) + np.asarray(spec.zero_point, np.int64)
        return schema.QuantizationParametersT(
            scale=scales, zeroPoint=zero_points, quantizedDimension=spec.axis
        )

    def operator(self, op, version, inputs, outputs, intermediates, options):
        operator = schema.OperatorT(self.opcode(op, version), self.numbers(inputs), self.numbers(outputs))
        operator.intermediates = self.numbers(intermediates) or None
        if not hasattr(schema.BuiltinOperator, op):
            operator.customOptions = list(options["raw"] if "raw" in options else flexbuffers.Dumps(options))
        elif name := options_table(op):
            table = _options(name, options)
            if hasattr(schema.BuiltinOptions, name):
                operator.builtinOptionsType, operator.builtinOptions = (
                    getattr(schema.BuiltinOptions, name),
                    table,
                )
            else:
                operator.builtinOptions2Type, operator.builtinOptions2 = (
                    getattr(schema.BuiltinOptions2, name),
                    table,
                )
        elif options:
            raise TypeError(f"{op} takes no options")
        return operator

    def opcode(self, op, version):
        number = getattr(schema.BuiltinOperator, op, schema.BuiltinOperator.CUSTOM)
        custom_name = op if number == schema.BuiltinOperator.CUSTOM else None
        self.model.operatorCodes.append(schema.OperatorCodeT(min(number, 127), custom_name, version, number))
        codes = [vars(code) for code in self.model.operatorCodes]
        index = codes.index(codes[-1])
        if index < len(codes) - 1:
            self.model.operatorCodes.pop()
        return index

    def signature(self, key, inputs, outputs):
        def entries(named, specs):
            names = named or {self.subgraph.tensors[self.number(spec)].name: spec for spec in specs}
            return [schema.TensorMapT(name, self.number(spec)) for name, spec in names.items()]

        return schema.SignatureDefT(
            entries(inputs, self.graph.inputs), entries(outputs, self.graph.outputs), key, self.graph.index
        )


def _options(name, options):
    table = getattr(schema, f"{name}T")()
    for stride in {"strideD", "strideH", "strideW"} & vars(table).keys():
        setattr(table, stride, 1)
    attributes = {attribute.lower(): attribute for attribute in vars(table)}
    for option, value in options.items():
        if option in ENUMERATIONS and isinstance(value, str):
            value = getattr(getattr(schema, ENUMERATIONS[option]), value)
        elif isinstance(value, dict):
            value = list(flexbuffers.Dumps(value))
        elif isinstance(value, tuple | np.ndarray | np.generic):
            value = np.asarray(value).tolist()
        setattr(table, attributes[option.replace("_", "")], value)
    return table


def _add_buffer(model, data):
    model.buffers.append(_AlignedBuffer(np.frombuffer(data, np.uint8)))
    return len(model.buffers) - 1


def _encode(values, type_name):
    if type_name == "string":
        texts = [text.encode() if isinstance(text, str) else text for text in values.ravel().tolist()]
        offsets = np.cumsum([4 * (len(texts) + 2), *map(len, texts)])
        return np.array([len(texts), *offsets], np.int32).tobytes() + b"".join(texts)
    if bits := _PACKED_BITS.get(type_name):
        low_bits = np.unpackbits(
            values.astype(np.uint8).reshape(-1, 1), axis=1, count=bits, bitorder="little"
        )
        return np.packbits(low_bits, bitorder="little").tobytes()
    return values.astype(type_name).tobytes()
