"""An arena in which each address stays with one worker."""

from collections import defaultdict
from collections.abc import Sequence

from armnn_cli.network.memory import Block, place

_MOST_GROWTH = 2.5
_ALWAYS_SMALL = 2 << 20


def place_by_size(blocks: Sequence[Block], alignment: int) -> tuple[list[int], int]:
    """As `place`, but only buffers of one size share memory, unless that takes far more of it.

    Workers split such buffers at the same points. So none writes to lines that are in another's cache, which
    takes hundreds of nanoseconds where cores are on different dies.
    """
    by_size: dict[int, list[int]] = defaultdict(list)
    for index, block in enumerate(blocks):
        by_size[block.size].append(index)
    offsets, end = [0] * len(blocks), 0
    for indices in by_size.values():
        own_offsets, size = place([blocks[index] for index in indices], alignment)
        for index, offset in zip(indices, own_offsets, strict=True):
            offsets[index] = end + offset
        end += size
    tight = place(blocks, alignment)
    return (offsets, end) if end <= _MOST_GROWTH * tight[1] + _ALWAYS_SMALL else tight
