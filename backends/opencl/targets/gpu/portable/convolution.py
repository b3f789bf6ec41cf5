"""8-bit convolutions on the integer dot product. Threads on neighbouring channels read weights together."""

from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, apply, load, reduce, select, variable
from armnn_cli.backends.opencl.ir.indexing import flatten
from armnn_cli.backends.opencl.ir.stages import Convolution
from armnn_cli.backends.opencl.targets.gpu.common.emitter import Words

_SIGNED_BY = {np.dtype(np.int8): 0, np.dtype(np.uint8): 128}
"""What to subtract from a byte to make it signed."""


def on_byte_dots(stage: Convolution) -> Convolution | None:
    """The stage with four products to an instruction, if it has bytes that come in fours."""
    is_bytes = stage.source.dtype in _SIGNED_BY and stage.weights.dtype in _SIGNED_BY
    if not is_bytes or stage.block_scales or stage.weight_bits or stage.weights.shape[3] % 4:
        return None
    return stage.as_kind(_ByteDots)


@dataclass(frozen=True, eq=False, kw_only=True)
class _ByteDots(Convolution):
    """The sum of (x - a) * (w - b) is that of x * w - x * b, less a * (w - b), which goes into the bias."""

    def accumulated(self) -> Expr:
        pixel, channel = self.axes
        taps, word = self._taps(), variable("word", self.weights.shape[3] // 4)
        input_shift, weight_shift = _SIGNED_BY[self.source.dtype], _SIGNED_BY[self.weights.dtype]
        start, inside = self.tap(pixel, *taps)
        group = channel // (channel.extent // self.groups)
        words = Words(self.source.size // 4, np.dtype(np.int32), of_bytes=self.source)
        stored = load(words, start // 4 + group * word.extent + word, inside)
        inputs = select(inside, stored, _four(self.input_zero_point))
        if input_shift:
            inputs = apply("xor", inputs, _four(input_shift))

        signed = np.ascontiguousarray(np.asarray(self.weights).view(np.uint8) ^ weight_shift).view(np.int8)
        packed = np.moveaxis(signed.view(np.int32), 0, -1)
        weights = load(Buffer.constant(packed), flatten((*taps, word, channel), packed.shape))
        products = apply("dot_bytes", inputs, weights)
        if weight_zero := self.weight_zero_point - weight_shift:
            products -= apply("dot_bytes", inputs, _four(weight_zero))
        centred_sums = signed.sum(axis=(1, 2, 3), dtype=np.int64) - weight_zero * self.depth
        bias = (self.bias - (self.input_zero_point - input_shift) * centred_sums).astype(np.int32)
        return reduce("add", products, *taps, word) + load(Buffer.constant(bias), channel)


def _four(byte: int) -> int:
    """The `int` that holds a byte four times."""
    return int.from_bytes(bytes([byte % 256] * 4), signed=True)
