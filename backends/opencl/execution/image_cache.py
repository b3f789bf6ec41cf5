"""Keeps linked images on disk, as JSON and raw weights, so that a warm start generates no code."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Argument, Call, Function, Image, aligned_bytes
from armnn_cli.backends.opencl.driver import cache
from armnn_cli.backends.opencl.ir.expr import Buffer
from armnn_cli.backends.opencl.ir.stages import Port
from armnn_cli.network import Layer


def save_image(key: str, image: Image, layers: Sequence[Layer]) -> None:
    if image.weights.nbytes > cache.MAX_BYTES // 2:
        return
    positions = {layer: position for position, layer in enumerate(layers)}

    def plain(value: Any) -> Any:
        if isinstance(value, Layer):
            return positions[value]
        if isinstance(value, Port):
            return [value.buffer.size, value.buffer.dtype.name, value.shape, value.dtype.name]
        return None if value is image.weights else vars(value)

    cache.write(f"weights {key}", image.weights.data)
    cache.write(f"image {key}", json.dumps(image, default=plain).encode())


def load_image(key: str, layers: Sequence[Layer]) -> Image | None:
    text = cache.read(f"image {key}")
    if text is None:
        return None
    fields = json.loads(text)
    weights = aligned_bytes(fields["sizes"]["weights"])
    if not cache.read_into(f"weights {key}", weights.data):
        return None

    def call(saved: dict[str, Any]) -> Call:
        arguments = tuple(Argument(**argument) for argument in saved["arguments"])
        own_layers = tuple(layers[position] for position in saved["layers"])
        return Call(saved["function"], arguments, saved["tiles"], own_layers, saved["label"])

    fields["weights"] = weights
    fields["functions"] = [
        Function(tuple(saved["pointer_types"]), saved["body"]) for saved in fields["functions"]
    ]
    fields["calls"] = [call(saved) for saved in fields["calls"]]
    for side in ("inputs", "outputs"):
        fields[side] = [
            Port(Buffer(size, np.dtype(stored)), tuple(shape), np.dtype(dtype))
            for size, stored, shape, dtype in fields[side]
        ]
    return Image(**fields)
