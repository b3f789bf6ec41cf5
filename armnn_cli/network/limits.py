"""How large a model may be. Each limit is above what real models need; docs/limits.md states them."""

import math

from armnn_cli.errors import ModelError
from armnn_cli.network.geometry import Slide
from armnn_cli.network.tensor import Shape

MIB = 1 << 20
GIB = 1 << 30

MAX_RANK = 8
MAX_TENSOR_ELEMENTS = 2**31 - 1
"""Kernels index a tensor with 32 bits."""
MAX_TENSOR_BYTES = 4 * GIB
MAX_TOTAL_BYTES = 16 * GIB
"""For the activations alive at one time, and again for the weights that have to be unpacked."""
MAX_MEMBERS = 1000
MAX_UNPACKED_BYTES = 2 * GIB
"""For the compressed members of a bundle together."""
MAX_C_SOURCE_BYTES = 256 * MIB
MAX_TOKENIZER_BYTES = 256 * MIB
MAX_TEMPLATE_SECONDS, MAX_TEMPLATE_BYTES = 10, 512 * MIB
"""For the process that renders a chat template."""
MAX_WINDOW_PADDING = 32_767
"""How far a convolution's or a pool's window reaches past an edge. LiteRT's kernels hold it in 16 bits."""
MAX_PADDED_POSITIONS = 2**22
"""How many positions that padding adds around one picture or volume."""
MAX_NESTING = 16
"""Subgraphs that call subgraphs."""
MAX_LAYERS = 200_000
"""With each call of a subgraph written out."""
MAX_WHILE_ITERATIONS = 100_000
MAX_ZIPPED_BYTES = 16 * MIB
"""For the label files of a model together, unpacked."""


def check_tensor_size(what: str, shape: Shape, itemsize: int) -> None:
    """Refuse a tensor before it is allocated. `what` names it in the message."""
    if len(shape) > MAX_RANK:
        raise ModelError(f"{what} has {len(shape)} dimensions; the limit is {MAX_RANK}")
    if min(shape, default=0) < 0:
        raise ModelError(f"{what} has a negative size in its shape {list(shape)}")
    # An empty axis does not excuse the others: broadcasting or a reduction can bring them back.
    elements = math.prod(int(size) or 1 for size in shape)
    if elements > MAX_TENSOR_ELEMENTS or elements * itemsize > MAX_TENSOR_BYTES:
        raise ModelError(
            f"{what} is too large with shape {list(shape)}; the limit is "
            f"{MAX_TENSOR_ELEMENTS:,} values and {MAX_TENSOR_BYTES // GIB} GiB for one tensor"
        )


def check_total_size(what: str, nbytes: int) -> None:
    """Refuse a set of tensors that must be in memory together. `what` names them, in the plural."""
    if nbytes > MAX_TOTAL_BYTES:
        raise ModelError(f"{what} need {nbytes / GIB:.1f} GiB; the limit is {MAX_TOTAL_BYTES // GIB} GiB")


def check_unpacked_size(what: str, nbytes: int) -> None:
    if nbytes > MAX_UNPACKED_BYTES:
        raise ModelError(f"{what} would unpack to more than the limit of {MAX_UNPACKED_BYTES // GIB} GiB")


def check_window_padding(what: str, slides: tuple[Slide, ...]) -> None:
    """Padding takes time and memory that no tensor's size accounts for."""
    reach = max(max(axis.before, axis.after) for axis in slides)
    padded = math.prod(axis.before + axis.input + axis.after for axis in slides)
    if reach > MAX_WINDOW_PADDING or padded - math.prod(axis.input for axis in slides) > MAX_PADDED_POSITIONS:
        raise ModelError(
            f"{what}: a window of {[axis.span for axis in slides]} needs too much padding; the limit is "
            f"{MAX_WINDOW_PADDING:,} on a side and {MAX_PADDED_POSITIONS:,} positions in all"
        )


def endless_loop(loop: str) -> str:
    return f"{loop} did not end within {MAX_WHILE_ITERATIONS:,} iterations"


def check_layer_count(layers: int) -> None:
    if layers > MAX_LAYERS:
        raise ModelError(f"the model's subgraphs expand to more than the limit of {MAX_LAYERS:,} layers")
