"""Keeps linked images on disk as JSON, so that a warm start generates no code."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from armnn_cli.backends.opencl.codegen.image import Argument, Call, Constant, Function, Image
from armnn_cli.backends.opencl.driver import cache
from armnn_cli.backends.opencl.ir.expr import Buffer
from armnn_cli.backends.opencl.ir.stages import Fault, Port
from armnn_cli.network import Layer


def save_image(key: str, image: Image, layers: Sequence[Layer]) -> None:
    """Its constants must have their names, under which `weight_files` has them."""
    positions = {layer: position for position, layer in enumerate(layers)}

    def plain(value: Any) -> Any:
        if isinstance(value, Layer):
            return positions[value]
        if isinstance(value, Port):
            return [value.buffer.size, value.buffer.dtype.name, value.shape, value.dtype.name]
        if isinstance(value, Constant):
            return {"nbytes": value.nbytes, "name": value.name}
        return vars(value)

    cache.write(f"image {key}", json.dumps(image, default=plain).encode())


def has_image(key: str) -> bool:
    return cache.read(f"image {key}") is not None


def load_image(key: str, layers: Sequence[Layer]) -> Image | None:
    text = cache.read(f"image {key}")
    if text is None:
        return None
    fields = json.loads(text)
    for call in fields["calls"]:
        call["arguments"] = tuple(map(Argument._make, call["arguments"]))
        call["layers"] = tuple(layers[position] for position in call["layers"])
    for function in fields["functions"]:
        function.update({name: tuple(function[name]) for name in ("pointer_types", "subroutines")})
    for name, kind in {"functions": Function, "calls": Call, "constants": Constant, "faults": Fault}.items():
        fields[name] = [kind(**saved) for saved in fields[name]]
    for side in ("inputs", "outputs", "variables"):
        fields[side] = [
            Port(Buffer(size, np.dtype(stored)), tuple(shape), np.dtype(dtype))
            for size, stored, shape, dtype in fields[side]
        ]
    return Image(**fields)
