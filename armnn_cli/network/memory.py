"""Places buffers in one arena so that those alive at the same time never overlap."""

import bisect
import heapq
from collections.abc import Sequence
from dataclasses import dataclass

MAX_COMPARISONS_PER_BLOCK = 64
"""Placing the largest first costs a comparison for each pair of blocks alive together."""


@dataclass(frozen=True)
class Block:
    """`size` bytes that are needed from step `first` to step `last`, both included."""

    size: int
    first: int
    last: int


def place(blocks: Sequence[Block], alignment: int = 1) -> tuple[list[int], int]:
    """Each block's offset, a multiple of `alignment`, and the size of the arena."""
    sizes = [-(-block.size // alignment) * alignment for block in blocks]
    by_start = sorted(range(len(blocks)), key=lambda index: blocks[index].first)

    def total(offsets: list[int]) -> int:
        return max((offset + size for offset, size in zip(offsets, sizes, strict=True)), default=0)

    plans = [_in_order_of_time(blocks, sizes, by_start)]
    if (neighbours := _alive_together(blocks, by_start)) is not None:
        plans.append(_largest_first(sizes, neighbours))
    best = min(plans, key=total)
    return best, total(best)


def _alive_together(blocks: Sequence[Block], by_start: Sequence[int]) -> list[list[int]] | None:
    """For each block, those whose lifetimes meet its own; None if there are too many such pairs."""
    neighbours: list[list[int]] = [[] for _ in blocks]
    budget = MAX_COMPARISONS_PER_BLOCK * len(blocks)
    alive: list[int] = []
    for index in by_start:
        alive = [other for other in alive if blocks[other].last >= blocks[index].first]
        budget -= len(alive)
        if budget < 0:
            return None
        neighbours[index] += alive
        for other in alive:
            neighbours[other].append(index)
        alive.append(index)
    return neighbours


def _largest_first(sizes: Sequence[int], neighbours: Sequence[Sequence[int]]) -> list[int]:
    """Each block goes to the lowest gap among its neighbours. This is usually the tighter plan."""
    offsets: dict[int, int] = {}
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        offset = 0
        for start, size in sorted((offsets[n], sizes[n]) for n in neighbours[index] if n in offsets):
            if start - offset >= sizes[index]:
                break
            offset = max(offset, start + size)
        offsets[index] = offset
    return [offsets[index] for index in range(len(sizes))]


def _in_order_of_time(blocks: Sequence[Block], sizes: Sequence[int], by_start: Sequence[int]) -> list[int]:
    """Allocate and free as a run would."""
    offsets = [0] * len(blocks)
    arena = _Arena()
    alive: list[tuple[int, int]] = []
    for index in filter(sizes.__getitem__, by_start):
        while alive and alive[0][0] < blocks[index].first:
            _, ended = heapq.heappop(alive)
            arena.free(offsets[ended], offsets[ended] + sizes[ended])
        offsets[index] = arena.allocate(sizes[index])
        heapq.heappush(alive, (blocks[index].last, index))
    return offsets


class _Arena:
    """A best-fit allocator that joins neighbouring gaps."""

    def __init__(self) -> None:
        self._top = 0
        self._gaps_by_size: list[tuple[int, int]] = []
        self._end_of_gap: dict[int, int] = {}
        self._start_of_gap: dict[int, int] = {}

    def allocate(self, size: int) -> int:
        position = bisect.bisect_left(self._gaps_by_size, (size, 0))
        if position == len(self._gaps_by_size):
            self._top += size
            return self._top - size
        gap, start = self._gaps_by_size[position]
        self._remove_gap(start)
        if gap > size:
            self.free(start + size, start + gap)
        return start

    def free(self, start: int, end: int) -> None:
        if start in self._start_of_gap:
            start = self._start_of_gap[start]
            self._remove_gap(start)
        if end in self._end_of_gap:
            end = self._remove_gap(end)
        if end == self._top:
            self._top = start
        else:
            bisect.insort(self._gaps_by_size, (end - start, start))
            self._end_of_gap[start], self._start_of_gap[end] = end, start

    def _remove_gap(self, start: int) -> int:
        end = self._end_of_gap.pop(start)
        del self._start_of_gap[end]
        del self._gaps_by_size[bisect.bisect_left(self._gaps_by_size, (end - start, start))]
        return end
