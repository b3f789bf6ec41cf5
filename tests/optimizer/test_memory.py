from itertools import combinations

import numpy as np
import pytest

from armnn_cli.network.memory import Block, place


def peak(blocks):
    return max(sum(b.size for b in blocks if b.first <= block.first <= b.last) for block in blocks)


@pytest.mark.parametrize("longest", [2, 10, 400])
def test_blocks_that_are_alive_together_never_overlap(longest):
    rng = np.random.default_rng(longest)
    starts = rng.integers(300, size=300).tolist()
    blocks = [Block(int(rng.integers(5000)), s, s + int(rng.integers(longest))) for s in starts]
    offsets, total = place(blocks, 64)
    for (a, at_a), (b, at_b) in combinations(zip(blocks, offsets, strict=True), 2):
        if a.first <= b.last and b.first <= a.last and a.size and b.size:
            assert at_a + a.size <= at_b or at_b + b.size <= at_a
    assert all(offset % 64 == 0 for offset in offsets)
    assert max(offset + block.size for block, offset in zip(blocks, offsets, strict=True)) <= total
    assert total <= 1.3 * peak(blocks)


def test_a_chain_needs_only_its_two_largest_neighbours():
    blocks = [Block(size, step, step + 1) for step, size in enumerate([100, 400, 200, 600, 50, 300])]
    assert place(blocks)[1] == 800


def test_no_blocks_need_no_memory():
    assert place([], 64) == ([], 0)
