"""One small model for each kind of operator, at a size that real networks have."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.model_builder import ModelBuilder, TensorSpec, constant, pack, tensor

MAP = (1, 56, 56, 96)
TOKENS = (1, 128, 768)
FLOAT, BOTH = ("float32",), ("float32", "int8")
ALL = ("float32", "int8", "hybrid", "int16")
UNIT = {"scale": 1 / 256, "zero_point": -128}


class Case(ModelBuilder):
    """`kind` is a type of activations, or "hybrid" for float32 ones with int8 weights."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind, self.rng = kind, np.random.default_rng(0)

    def fields(self, scale: float = 0.05, zero_point: int = 3) -> dict[str, Any]:
        if self.kind in ("float32", "hybrid"):
            return {}
        if self.kind == "int16":
            return {"dtype": "int16", "scale": scale / 128}
        return {"dtype": self.kind, "scale": scale, "zero_point": zero_point + 128 * (self.kind == "uint8")}

    def x(self, *shape: int, **fields: Any) -> TensorSpec:
        return self.input(shape or MAP, **self.fields(**fields))

    def y(self, **fields: Any) -> TensorSpec:
        return tensor(**self.fields(**{"scale": 0.083, **fields}))

    def weights(self, *shape: int, axis: int | None = None) -> TensorSpec:
        if self.kind == "float32":
            return constant(self.rng.normal(0, 0.05, shape), "float32")
        scale = 0.001 if axis is None else self.rng.uniform(0.001, 0.002, shape[axis])
        return constant(self.rng.normal(0, 35, shape).clip(-127, 127), "int8", scale=scale, axis=axis or 0)

    def bias(self, source: TensorSpec, weights: TensorSpec) -> TensorSpec:
        zeros = np.zeros(weights.shape[weights.axis])
        if source.scale is None:
            return constant(zeros, "float32")
        return constant(
            zeros, "int64" if self.kind == "int16" else "int32", scale=source.scale * weights.scale
        )

    def weighted(self, op: str, source: TensorSpec, *shape: int, **options: Any) -> TensorSpec:
        axis = {"DEPTHWISE_CONV_2D": 3, "CONV_3D": 4}.get(op, 0)
        weights = self.weights(*shape, axis=None if op == "FULLY_CONNECTED" else axis)
        weights.axis = axis
        return self.op(op, [source, weights, self.bias(source, weights)], self.y(), **options)

    def transposed(self, side: int, channels: int, filters: int, taps: int) -> TensorSpec:
        source, weights = self.x(1, side, side, channels), self.weights(filters, taps, taps, channels, axis=0)
        inputs = [[1, 2 * side, 2 * side, filters], weights, source, self.bias(source, weights)]
        return self.op("TRANSPOSE_CONV", inputs, self.y(), stride_h=2, stride_w=2)

    def pool(self, op: str, taps: int, stride: int) -> TensorSpec:
        return self.op(
            op, [self.x()], filter_height=taps, filter_width=taps, stride_h=stride, stride_w=stride
        )

    def lstm(self, batch: int, steps: int, units: int) -> TensorSpec:
        source, fields = self.x(batch, steps, units), self.fields(1 / 128, 0)
        weights = [self.weights(units, units) for _ in range(8)]
        biases = [self.bias(source, each) for each in weights[:4]]
        is_integer = bool(fields)
        cell = tensor(
            (batch, units), variable=True, **({"dtype": "int16", "scale": 2**-11} if fields else {})
        )
        states = [tensor((batch, units), variable=True, **fields), cell]
        sums = [tensor((0,), "int16", scale=2**-12) for _ in range(4)]
        return self.op(
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            [source, *weights, None, None, None, *biases, None, None, *states, *[None] * 4],
            tensor((batch, steps, units), **fields),
            intermediates=[*sums, tensor((0,), **fields)] if is_integer else [],
            fused_activation_function="TANH",
        )

    def layer_norm(self) -> TensorSpec:
        source = self.x(*TOKENS)
        mean = self.op("MEAN", [source, [-1]], keep_dims=True)
        variance = self.op("MEAN", [self.op("SQUARED_DIFFERENCE", [source, mean]), [-1]], keep_dims=True)
        scale = self.op("RSQRT", [self.op("ADD", [variance, 1e-5])])
        return self.op("MUL", [self.op("SUB", [source, mean]), scale])


Recipe = Callable[[Case], TensorSpec | list[TensorSpec]]
CASES: dict[str, Callable[[], bytes]] = {}


def with_shapes(model: Any) -> bytes:
    """The file with every tensor's shape, as a converter writes it. XNNPACK takes no layer without."""
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=pack(model), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    tensors = model.subgraphs[0].tensors
    for detail in interpreter.get_tensor_details():
        if detail["index"] < len(tensors):
            tensors[detail["index"]].shape = detail["shape"].tolist()
    return pack(model)


def add(name: str, kinds: tuple[str, ...], recipe: Recipe) -> None:
    def build(kind: str) -> bytes:
        case = Case(kind)
        outputs = recipe(case)
        return with_shapes(case.tables(*(outputs if isinstance(outputs, list) else [outputs])))

    CASES.update({f"{name}/{kind}": partial(build, kind) for kind in kinds})


def add_unary(op: str, kinds: tuple[str, ...], output: dict[str, Any] | None = None, **options: Any) -> None:
    add(op, kinds, lambda c: c.op(op, [c.x()], c.y(**output or {}), **options))


def add_binary(op: str, kinds: tuple[str, ...]) -> None:
    add(op, kinds, lambda c: c.op(op, [c.x(), c.x(scale=0.07)], c.y()))


def add_moving(name: str, shape: tuple[int, ...], *operands: Any, **options: Any) -> None:
    add(name, BOTH, lambda c: c.op(name.split()[0], [c.x(*shape), *operands], **options))


add("CONV_2D 3x3", ALL, lambda c: c.weighted("CONV_2D", c.x(1, 28, 28, 128), 128, 3, 3, 128))
add("CONV_2D deep", ("int16",), lambda c: c.weighted("CONV_2D", c.x(1, 14, 14, 512), 256, 3, 3, 512))
add("CONV_2D 1x1", ALL, lambda c: c.weighted("CONV_2D", c.x(), 96, 1, 1, 96))
add("CONV_2D grouped", BOTH, lambda c: c.weighted("CONV_2D", c.x(1, 28, 28, 128), 128, 3, 3, 16))
add("CONV_2D 1-D", BOTH, lambda c: c.weighted("CONV_2D", c.x(1, 1, 2000, 64), 64, 1, 9, 64))
add("DEPTHWISE_CONV_2D", ALL, lambda c: c.weighted("DEPTHWISE_CONV_2D", c.x(), 1, 3, 3, 96))
add("DEPTHWISE_CONV_2D x4", BOTH, lambda c: c.weighted("DEPTHWISE_CONV_2D", c.x(1, 56, 56, 8), 1, 3, 3, 32))
add("CONV_3D", FLOAT, lambda c: c.weighted("CONV_3D", c.x(1, 8, 28, 28, 32), 3, 3, 3, 32, 32))
add("TRANSPOSE_CONV 2x2", BOTH, lambda c: c.transposed(32, 128, 64, 2))
add("TRANSPOSE_CONV 3x3", (*BOTH, "int16"), lambda c: c.transposed(32, 128, 64, 3))
add("TRANSPOSE_CONV 4x4 to RGB", BOTH, lambda c: c.transposed(64, 32, 3, 4))
add("FULLY_CONNECTED one row", ALL, lambda c: c.weighted("FULLY_CONNECTED", c.x(1, 1024), 1000, 1024))
add("FULLY_CONNECTED", ALL, lambda c: c.weighted("FULLY_CONNECTED", c.x(128, 768), 768, 768))
add(
    "BATCH_MATMUL",
    (*BOTH, "int16"),
    lambda c: c.op("BATCH_MATMUL", [c.x(12, 128, 128), c.x(12, 128, 64)], c.y()),
)
for rows in (1, 128):
    add(
        f"BATCH_MATMUL adj_y, {rows} rows",
        BOTH,
        lambda c, rows=rows: c.op("BATCH_MATMUL", [c.x(12, rows, 64), c.x(12, 256, 64)], c.y(), adj_y=True),
    )
add("LSTM", ("float32", "int8", "hybrid"), lambda c: c.lstm(1, 50, 256))
add("LSTM batch 8", BOTH, lambda c: c.lstm(8, 30, 128))
add("MAX_POOL_2D", BOTH, lambda c: c.pool("MAX_POOL_2D", 3, 2))
add("AVERAGE_POOL_2D", BOTH, lambda c: c.pool("AVERAGE_POOL_2D", 3, 1))
add("layer norm", FLOAT, Case.layer_norm)

for op in ("ADD", "MUL"):
    add_binary(op, (*BOTH, "int16"))
add_binary("SQUARED_DIFFERENCE", BOTH)
for op in ("DIV", "POW", "FLOOR_MOD", "ATAN2"):
    add_binary(op, FLOAT)
add("MUL by channel", BOTH, lambda c: c.op("MUL", [c.x(), c.x(96)], c.y()))
add("PRELU", BOTH, lambda c: c.op("PRELU", [c.x(), c.weights(1, 1, 96)], c.y()))
add("LESS", BOTH, lambda c: c.op("LESS", [c.x(), c.x()], tensor(dtype="bool")))
add("SELECT_V2", BOTH, lambda c: c.op("SELECT_V2", [c.input(MAP, "bool"), c.x(), c.x()], c.y(scale=0.05)))
for op in ("GELU", "HARD_SWISH", "EXP", "RELU"):
    add_unary(op, BOTH)
for op in ("ELU", "LOG", "SIN", "SQRT", "RSQRT", "ROUND"):
    add_unary(op, FLOAT)
add_unary("LOGISTIC", BOTH, UNIT)
add_unary("TANH", (*BOTH, "int16"), {"scale": 1 / 128 / 2, "zero_point": 0})
add_unary("L2_NORMALIZATION", BOTH, {"scale": 1 / 128, "zero_point": 0})
add_unary("LOCAL_RESPONSE_NORMALIZATION", FLOAT, radius=2, bias=1.0, alpha=1e-4, beta=0.75)
add("QUANTIZE", ("int8",), lambda c: c.op("QUANTIZE", [c.input(MAP)], c.y()))
add("DEQUANTIZE", ("int8",), lambda c: c.op("DEQUANTIZE", [c.x()], tensor()))
add("CAST", FLOAT, lambda c: c.op("CAST", [c.x()], tensor(dtype="int32")))
add("SOFTMAX", (*BOTH, "int16"), lambda c: c.op("SOFTMAX", [c.x(12, 128, 128)], c.y(**UNIT), beta=1.0))
add("SOFTMAX 2 classes", BOTH, lambda c: c.op("SOFTMAX", [c.x(256, 256, 2)], c.y(**UNIT), beta=1.0))
add("LOG_SOFTMAX", FLOAT, lambda c: c.op("LOG_SOFTMAX", [c.x(64, 4000)]))

for op in ("MEAN", "REDUCE_MAX"):
    add_moving(f"{op} of pixels", MAP, [1, 2])
    add_moving(f"{op} of channels", MAP, [3])
add_moving("SUM of all", MAP, [0, 1, 2, 3])
add(
    "ARG_MAX",
    BOTH,
    lambda c: c.op("ARG_MAX", [c.x(1, 257, 257, 21), 3], tensor(dtype="int32"), output_type="INT32"),
)
add("CUMSUM", FLOAT, lambda c: c.op("CUMSUM", [c.x(64, 1000), 1]))
add("TOPK_V2", BOTH, lambda c: c.op("TOPK_V2", [c.x(1, 1000), 5], [c.y(scale=0.05), tensor(dtype="int32")]))
add_moving("TRANSPOSE to NCHW", MAP, [0, 3, 1, 2])
add_moving("TRANSPOSE from NCHW", (1, 3, 224, 224), [0, 2, 3, 1])
add_moving("TRANSPOSE heads", (1, 128, 12, 64), [0, 2, 1, 3])
add_moving("PAD", MAP, [[0, 0], [1, 1], [1, 1], [0, 0]])
add_moving("PAD RGB", (1, 224, 224, 3), [[0, 0], [3, 3], [3, 3], [0, 0]])
add_moving("PAD channels", (1, 56, 56, 44), [[0, 0], [0, 0], [0, 0], [0, 44]])
add_moving("MIRROR_PAD", MAP, [[0, 0], [2, 2], [2, 2], [0, 0]], mode="REFLECT")
add_moving("STRIDED_SLICE", MAP, [0, 0, 0, 0], [1, 56, 56, 48], [1, 1, 1, 1])
add_moving("TILE", (1, 56, 56, 12), [1, 1, 2, 4])
add_moving("REVERSE_V2", MAP, [3])
add_moving("DEPTH_TO_SPACE", (1, 128, 128, 27), block_size=3)
add_moving("SPACE_TO_DEPTH", (1, 256, 256, 3), block_size=2)
add_moving("SPACE_TO_BATCH_ND", MAP, [2, 2], [[2, 2], [2, 2]])
add_moving("RESIZE_NEAREST_NEIGHBOR", (1, 28, 28, 96), [56, 56])
add_moving("RESIZE_BILINEAR", (1, 28, 28, 96), [56, 56], half_pixel_centers=True)
add(
    "RESIZE_BILINEAR mask",
    (*BOTH, "uint8"),
    lambda c: c.op("RESIZE_BILINEAR", [c.x(1, 33, 33, 21), [257, 257]]),
)
add_moving("RESIZE_BILINEAR RGB", (1, 360, 640, 3), [224, 224])
add("CONCATENATION", BOTH, lambda c: c.op("CONCATENATION", [c.x(), c.x()], axis=3))
add("GATHER", FLOAT, lambda c: c.op("GATHER", [c.weights(8000, 768), c.input((1, 128), "int32")]))
add("RFFT2D 2048", FLOAT, lambda c: c.op("RFFT2D", [c.x(511, 1, 2048), [1, 2048]], tensor(dtype="complex64")))
add("RFFT2D 1024", FLOAT, lambda c: c.op("RFFT2D", [c.x(511, 1, 1024), [1, 1024]], tensor(dtype="complex64")))
add("RFFT2D one", FLOAT, lambda c: c.op("RFFT2D", [c.x(1, 1024), [1, 1024]], tensor(dtype="complex64")))
add(
    "RFFT2D image", FLOAT, lambda c: c.op("RFFT2D", [c.x(3, 256, 256), [256, 256]], tensor(dtype="complex64"))
)
add("RFFT2D", FLOAT, lambda c: c.op("RFFT2D", [c.x(96, 1, 400), [1, 512]], tensor(dtype="complex64")))
