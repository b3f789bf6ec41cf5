"""A convolution's weights in the orders in which tensor cores take them.

No order depends on the number of rows or on the tiling, so all shapes and signatures of a model share them.
"""

from collections.abc import Callable

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Deferred
from armnn_cli.backends.opencl.ir.stages import Convolution
from armnn_cli.backends.opencl.targets.gpu.machine import ceil_divide, rounded_up
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import CHUNK_BYTES
from armnn_cli.backends.opencl.targets.gpu.nvidia.warp_groups.tiling import GROUP_CHANNELS, PRODUCT_BYTES
from armnn_cli.network.lazy_arrays import row_chunks

_BYTE, _WORD = np.dtype(np.uint8), np.dtype(np.int32)


def signed(rows: np.ndarray) -> np.ndarray:
    """Weights of uint8 are multiplied as int8, less 128."""
    return (rows ^ 128).view(np.int8) if rows.dtype == np.uint8 else rows


def _packed(
    stage: Convolution, channels: int, deep: int, order: Callable[[np.ndarray], np.ndarray], shrink: int = 1
) -> Callable[[], np.ndarray]:
    """`order` gets the bytes of some whole blocks of channels, padded to a multiple of `deep`."""

    def make() -> np.ndarray:
        matrix = stage.weights.reshape(-1, stage.depth)
        row_bytes = rounded_up(stage.depth * matrix.itemsize, deep)
        packed = np.empty((rounded_up(len(matrix), channels), row_bytes // shrink), _BYTE)
        for rows in row_chunks(matrix, channels):
            some = np.ascontiguousarray(signed(matrix[rows])).view(_BYTE)
            padded = np.zeros((len(packed[rows]), row_bytes), _BYTE)
            padded[: len(some), : some.shape[1]] = some
            ordered = order(padded)
            packed[rows].view(ordered.dtype).reshape(ordered.shape)[...] = ordered
        return packed

    return make


def _chunks(stage: Convolution) -> int:
    return ceil_divide(stage.depth * stage.weights.itemsize, CHUNK_BYTES)


def for_warps(stage: Convolution, in_nibbles: bool, by_blocks: bool) -> Deferred:
    """[block of 16 channels, chunk, fragment, lane, word]: each load of a warp is 512 bytes in a row.

    `in_nibbles` makes one fragment of the two. With `by_blocks`, each has its own 32 weights of the chunk.
    """
    chunks, shrink = _chunks(stage), 1 + in_nibbles

    def order(rows: np.ndarray) -> np.ndarray:
        # block, upper half of the channels, g, chunk, q, fragment, word of the fragment
        words = rows.view(_WORD).reshape(-1, 2, 8, chunks, *((2, 4) if by_blocks else (4, 2)), 2)
        fragments = (words.swapaxes(4, 5) if by_blocks else words).transpose(0, 3, 5, 2, 4, 6, 1)
        if not in_nibbles:
            return fragments
        return (fragments[:, :, 0] & 0x0F0F0F0F) | (fragments[:, :, 1] & 0x0F0F0F0F) << 4

    size = ceil_divide(stage.shape[1], 16) * chunks * 16 * CHUNK_BYTES // shrink
    return Deferred(size, _BYTE, make=_packed(stage, 16, CHUNK_BYTES, order, shrink))


def scales_for_warps(stage: Convolution, factor: float) -> Deferred:
    """[block of 16 channels, chunk, g, product, upper half of the channels], in float32."""
    blocks, chunks = ceil_divide(stage.shape[1], 16), _chunks(stage)

    def make() -> np.ndarray:
        assert stage.block_scales
        scales = np.repeat(stage.block_scales.scales, ceil_divide(stage.block_size, PRODUCT_BYTES), axis=1)
        padded = np.zeros((16 * blocks, 2 * chunks), np.float32)
        padded[: len(scales), : scales.shape[1]] = scales
        return (padded * np.float32(factor)).reshape(blocks, 2, 8, chunks, 2).transpose(0, 3, 2, 4, 1)

    return Deferred(blocks * chunks * 32, np.dtype(np.float32), make=make)


def for_groups(stage: Convolution, taps: int) -> Deferred:
    """[block of 64 channels, 32 bytes of a tap's depth, tap, half of those bytes, channel, byte]."""
    row_bytes = rounded_up(stage.depth * stage.weights.itemsize, PRODUCT_BYTES)

    def order(rows: np.ndarray) -> np.ndarray:
        halves = rows.view("V16").reshape(-1, GROUP_CHANNELS, taps, row_bytes // taps // PRODUCT_BYTES, 2)
        return halves.transpose(0, 3, 2, 4, 1)

    size = rounded_up(stage.shape[1], GROUP_CHANNELS) * row_bytes
    return Deferred(size, _BYTE, make=_packed(stage, GROUP_CHANNELS, PRODUCT_BYTES, order))
