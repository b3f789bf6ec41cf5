"""Made-up inputs: zeros, or random values that the model can take."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from armnn_cli.network import Graph, Layer, Shape, Tensor
from armnn_cli.network.quantization import type_bounds
from armnn_cli.tensor_io.spec import Arrays
from armnn_cli.tensor_io.values import is_quantized, is_text

_PLAIN_INTEGER_LIMIT = 100
_USUAL_RATE = 16_000
_RATE_NAME = re.compile(r"(serving_default_)?(sr|sampl(e|ing)_?rate)(:\d+)?", re.IGNORECASE)
# Operators whose output holds values of their first operand, unchanged.
_CARRIERS = {"CAST", "EXPAND_DIMS", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE", "UNPACK"}
# Operators that take any integer, in any operand.
_COMPARISONS = {"EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL"}
_JOINS = {"CONCATENATION", "PACK", "SELECT", "SELECT_V2"}
_TAKE_ANY = {"ADD", "MAXIMUM", "MINIMUM", "MUL", "SQUARED_DIFFERENCE", "SUB"} | _COMPARISONS | _JOINS
# The operands, by position, that hold the output's shape.
_SHAPES = {("BROADCAST_TO", 1), ("FILL", 0), ("RESHAPE", 1), ("SCATTER_ND", 2), ("TRANSPOSE_CONV", 0)}
# The operands for which 0 is an error, or gives an empty result.
_COUNTS = {
    "BROADCAST_ARGS": (0, 1),
    "DIV": (1,),
    "FLOOR_DIV": (1,),
    "FLOOR_MOD": (1,),
    "ONE_HOT": (1,),
    "RANGE": (1, 2),
    "RESIZE_BILINEAR": (1,),
    "RESIZE_NEAREST_NEIGHBOR": (1,),
    "SLICE": (2,),
    "STRIDED_SLICE": (2, 3),
    "TILE": (1,),
    "TOPK_V2": (1,),
}

Use = tuple[Layer, int, bool]
"""A layer, which of its operands a value reaches, and whether it gets there unchanged."""


def zeros(graph: Graph, tensors: Sequence[Tensor]) -> Arrays:
    """Zeros, but for a shape, a count, a divisor or a sample rate."""
    return [_made_up(tensor, uses, None) for tensor, uses in _with_uses(graph, tensors)]


def random_values(graph: Graph, tensors: Sequence[Tensor], seed: int) -> Arrays:
    generator = np.random.default_rng(seed)
    return [_made_up(tensor, uses, generator) for tensor, uses in _with_uses(graph, tensors)]


def rate_inputs(graph: Graph, tensors: Sequence[Tensor]) -> list[Tensor]:
    """The inputs that hold a sound's sample rate, going by their use or their name."""
    return [
        tensor
        for tensor, source in zip(tensors, graph.inputs, strict=True)
        if tensor.size == 1 and _is_rate(tensor, _restricting_uses(graph, source))
    ]


def _is_rate(tensor: Tensor, uses: list[Use]) -> bool:
    could_be = tensor.size == 1 and tensor.dtype.kind in "iuf" and tensor.dtype.itemsize >= 4
    return any((layer.op, position) == ("Mfcc", 1) for layer, position, _ in uses) or (
        could_be and bool(_RATE_NAME.fullmatch(tensor.name))
    )


def _with_uses(graph: Graph, tensors: Sequence[Tensor]) -> Iterator[tuple[Tensor, list[Use]]]:
    for tensor, source in zip(tensors, graph.inputs, strict=True):
        uses = _restricting_uses(graph, source)
        if is_quantized(tensor) or tensor.dtype.kind not in "iu":
            # Of real values, only a quantized divisor or the bounds of a range can stop a run.
            uses = [use for use in uses if use[0].op == ("DIV" if is_quantized(tensor) else "RANGE")]
        yield tensor, uses


def _restricting_uses(graph: Graph, source: Tensor) -> list[Use]:
    """Where an integer input, or what is computed from it, serves as an index, a size or the like."""
    is_unchanged = {source: True}
    uses = []
    for layer in graph.layers:
        for position, tensor in enumerate(layer.inputs):
            if tensor not in is_unchanged:
                continue
            is_data = layer.op in _TAKE_ANY or (position == 0 and _first_operand_is_data(layer))
            if not is_data:
                uses.append((layer, position, is_unchanged[tensor]))
                continue
            for output in layer.outputs:
                if output.dtype.kind in "iu" and not is_quantized(output):
                    is_unchanged[output] = is_unchanged[tensor] and layer.op in _CARRIERS
    return uses


def _first_operand_is_data(layer: Layer) -> bool:
    others = ("EMBEDDING_LOOKUP", "IF", "ONE_HOT", "RANGE", "SCATTER_ND", "SPARSE_TO_DENSE", "SPLIT", "WHILE")
    return layer.op not in others and (layer.op, 0) not in _SHAPES


def _made_up(tensor: Tensor, uses: list[Use], generator: "np.random.Generator | None") -> np.ndarray:
    if is_text(tensor.dtype):
        return np.full(tensor.shape, b"", object)
    if _is_rate(tensor, uses):
        limits = [layer.options.get("upper_frequency_limit", 0) for layer, _, _ in uses]
        return np.full(tensor.shape, max(_USUAL_RATE, 2 * max(limits, default=0)), tensor.dtype)
    for layer, position, is_unchanged in uses:
        is_shape = (layer.op, position) in _SHAPES
        if is_shape and is_unchanged and tensor.size:
            return np.array(_output_shape(layer, tensor.size), tensor.dtype).reshape(tensor.shape)
        if is_shape or position in _COUNTS.get(layer.op, ()):
            return np.full(tensor.shape, _nonzero(tensor), tensor.dtype)
    if generator is None:
        return np.zeros(tensor.shape, tensor.dtype)
    if tensor.dtype.kind not in "biu":
        return np.asarray(generator.random(tensor.shape, np.float32), tensor.dtype)
    return np.asarray(generator.integers(*_integer_bounds(tensor, uses), tensor.shape, tensor.dtype, True))


def _output_shape(layer: Layer, rank: int) -> Shape:
    """The declared one if there is one, and otherwise the simplest that fits."""
    source, declared = layer.inputs[0], layer.output.shape
    if layer.op == "RESHAPE" and (len(declared) != rank or layer.output.size != source.size):
        return (*[1] * (rank - 1), source.size)
    return declared if len(declared) == rank else (1,) * rank


def _nonzero(tensor: Tensor) -> int:
    return max(type_bounds(tensor), key=lambda q: abs(q - tensor.zero_point)) if is_quantized(tensor) else 1


def _integer_bounds(tensor: Tensor, uses: list[Use]) -> tuple[int, int]:
    if tensor.dtype.kind == "b":
        return 0, 1
    lowest, highest = type_bounds(tensor)
    if uses:
        return 0, min(highest, *(max(_index_limit(*use) - 1, 0) for use in uses))
    return (
        (lowest, highest) if is_quantized(tensor) or tensor.dtype.itemsize == 1 else (0, _PLAIN_INTEGER_LIMIT)
    )


def _index_limit(layer: Layer, position: int, is_unchanged: bool) -> int:
    """How many values from 0 up the operand is known to take."""
    match (layer.op, position) if is_unchanged else None:
        case ("GATHER", 1) if table := layer.inputs[0].shape:
            return table[layer.options["axis"] % len(table)]
        case ("GATHER_ND", 1):
            return min(layer.inputs[0].shape, default=1)
        case ("EMBEDDING_LOOKUP", 0) if table := layer.inputs[1].shape:
            return table[0]
        case ("ONE_HOT", 0) if (depth := layer.inputs[1].data) is not None:
            return int(depth.flat[0])
    return 1
