"""A float32 .tflite model as a PyTorch function with the same weights, for use as a baseline.

It knows the operators of common convolutional networks and transformers. Tensors stay NHWC, which PyTorch
sees as the channels-last layout that cuDNN prefers.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from armnn_cli.network import ABSENT, Layer, Tensor
from armnn_cli.network.geometry import slides_2d
from armnn_cli.parsers import parse

Function = Callable[..., torch.Tensor]
_SIMPLE: dict[str, Function] = {
    "ADD": torch.add,
    "FULLY_CONNECTED": functional.linear,
    "GELU": functional.gelu,
    "HARD_SWISH": functional.hardswish,
    "LOGISTIC": torch.sigmoid,
    "MUL": torch.mul,
    "PAD": lambda x, amounts: functional.pad(x, [side for axis in amounts[::-1] for side in axis]),
    "RELU": functional.relu,
    "RELU6": functional.relu6,
    "RESHAPE": torch.reshape,
    "RSQRT": torch.rsqrt,
    "SOFTMAX": lambda x: x.softmax(dim=-1),
    "SQUARE": torch.square,
    "SQUARED_DIFFERENCE": lambda x, y: (x - y).square(),
    "SUB": torch.sub,
    "TRANSPOSE": torch.permute,
}


def _sliding(layer: Layer) -> Function:
    down, across = slides_2d(layer, *layer.inputs[0].shape[1:3])
    stride, padding = (down.stride, across.stride), (down.before, across.before)
    # PyTorch pads both sides alike, so only what is left over needs a step of its own.
    extra = (0, max(across.after - across.before, 0), 0, max(down.after - down.before, 0))
    is_pool = layer.op == "MAX_POOL_2D"
    groups = layer.inputs[0].shape[3] if layer.op == "DEPTHWISE_CONV_2D" else 1

    def slide(x: torch.Tensor, *weights_and_bias: torch.Tensor) -> torch.Tensor:
        x = x.permute(0, 3, 1, 2)
        if any(extra):
            x = functional.pad(x, extra, value=-torch.inf if is_pool else 0)
        if is_pool:
            return functional.max_pool2d(x, (down.taps, across.taps), stride, padding).permute(0, 2, 3, 1)
        dilation = (down.dilation, across.dilation)
        return functional.conv2d(x, *weights_and_bias, stride, padding, dilation, groups).permute(0, 2, 3, 1)

    return slide


def _function(layer: Layer) -> Function:
    options = layer.options
    if layer.op in ("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D"):
        return _sliding(layer)
    if layer.op == "TRANSPOSE_CONV":
        strides = (options["stride_h"], options["stride_w"])
        if layer.inputs[1].shape[1:3] != strides:
            raise RuntimeError("the PyTorch baseline's TRANSPOSE_CONV has windows that do not overlap")
        return lambda _, weights, x, bias: functional.conv_transpose2d(
            x.permute(0, 3, 1, 2), weights, bias, strides
        ).permute(0, 2, 3, 1)
    if layer.op == "CONCATENATION":
        return lambda *parts: torch.cat(parts, options["axis"])
    if layer.op == "MEAN":
        return lambda x, axes: x.mean(axes, keepdim=options["keep_dims"])
    if layer.op == "BATCH_MATMUL":
        return lambda x, y: (x.mT if options["adj_x"] else x) @ (y.mT if options["adj_y"] else y)
    if layer.op not in _SIMPLE:
        raise RuntimeError(f"the PyTorch baseline has no {layer.op}")
    return _SIMPLE[layer.op]


def _constant(layer: Layer, tensor: Tensor, dtype: torch.dtype) -> Any:
    if tensor is ABSENT or tensor.data is None:
        return None
    if tensor.dtype.kind == "i":
        return tensor.data.tolist()
    values = torch.tensor(tensor.data).to("cuda", dtype)
    if layer.op.endswith(("CONV_2D", "TRANSPOSE_CONV")) and tensor is layer.inputs[1]:
        order = (0, 3, 1, 2) if layer.op == "CONV_2D" else (3, 0, 1, 2)
        return values.permute(order).contiguous(memory_format=torch.channels_last)
    return values


def network_function(model: bytes, dtype: torch.dtype) -> Function:
    """From the model's one input to its first output, both float32, computing in `dtype` on the GPU."""
    graph = parse(model).graphs[0]
    if [tensor.dtype.name for tensor in graph.inputs] != ["float32"]:
        raise RuntimeError("the PyTorch baseline takes one float32 input")
    slots = {
        tensor: at for at, tensor in enumerate([*graph.inputs, *(layer.output for layer in graph.layers)])
    }
    steps = [
        (
            _function(layer),
            [(slots.get(tensor), _constant(layer, tensor, dtype)) for tensor in layer.inputs],
            _SIMPLE.get(layer.options.get("fused_activation_function", "NONE")),
        )
        for layer in graph.layers
    ]
    result = slots[graph.outputs[0]]

    def forward(x: torch.Tensor) -> torch.Tensor:
        values = [x.to(dtype)]
        for function, operands, activation in steps:
            y = function(*[constant if slot is None else values[slot] for slot, constant in operands])
            values.append(activation(y) if activation else y)
        return values[result].float()

    return forward
