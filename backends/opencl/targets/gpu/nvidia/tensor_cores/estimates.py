"""Estimates the time of each tiling of a contraction, so that a good one is chosen without trying any."""

import math
from functools import lru_cache

import numpy as np

from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.candidates import Candidates
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import CHUNK_BYTES, Problem, Tiling
from armnn_cli.backends.opencl.targets.gpu.nvidia.warp_groups.tiling import (
    GroupTiling,
    group_tilings,
    group_work,
)

WARP_NANOSECONDS = {
    "tiles": 264,
    "rounds": 159,
    "fetches": 2.15,
    "products": 2.08,
    "lone_products": 9.2,
    "weight_bytes": 0.00078,
    "input_bytes": 0.00545,
    "cached_bytes": 0.00214,
    "sums": 0.0306,
    "passes": 47,
    "finishing": 6.04,
    "tap_lanes": 11.2,
    "staging": 106,
    "staged_bytes": 0.0119,
    "staged_operations": 0.0056,
    "step": 528,
    "code": 2.61,
    "busy": 258,
}
"""A least-squares fit to the times of several thousand tilings on an H100."""
GROUP_NANOSECONDS = {
    "stages": 121,
    "slower": 0.62,
    "faster": 0.305,
    "copies": 4.88,
    "splits": 41.3,
    "tiles": 585,
    "filling": 0.644,
    "sums": 0.0365,
    "finishing": 0.106,
    "step": 551,
}
"""The same for 400 tilings on an H200. benchmarks/fit_tilings.py makes both tables."""

_SHARE_FOR_ONE_ROW, _CROWDING_NANOSECONDS = 0.25, 1000
AnyTiling = Tiling | GroupTiling

Work = dict[str, np.ndarray | int]


def _instructions(ways: Candidates) -> tuple[np.ndarray, np.ndarray]:
    """What a warp issues for each chunk: to fetch, and to multiply."""
    problem, form = ways.problem, ways.problem.weight_form
    fetches = (
        ways.strips * problem.loads_a_fragment * (3 if problem.guarded else 1) + form.fragments * ways.blocks
    )
    return fetches, ways.blocks * ways.strips * (6 if problem.element_bytes == 4 or form.scaled else 2)


def _multiplying(ways: Candidates) -> Work:
    problem, (fetches, products) = ways.problem, _instructions(ways)
    warps, chunks = ways.channel_warps * ways.row_warps * ways.depth_warps, ways.rounds * ways.ahead
    warps_a_scheduler, row_bytes = -(-warps // 4), problem.chunks * CHUNK_BYTES
    return {
        "rounds": ways.rounds,
        "fetches": chunks * fetches * warps_a_scheduler,
        "products": chunks * products * warps_a_scheduler,
        "lone_products": chunks * products,
        "weight_bytes": row_bytes * ways.channels,
        "input_bytes": row_bytes * ways.rows * (0.4 if problem.guarded else 1),  # Windows overlap.
        "cached_bytes": warps * chunks * 512 * (2 * ways.blocks + ways.strips),
    }


def _finishing(ways: Candidates) -> Work:
    problem = ways.problem
    rows_a_pass = ways.machine.group_size * ways.width // ways.channels
    taps = math.prod(slide.taps for slide in problem.window) if problem.window else 0
    window_passes = -(-ways.results // rows_a_pass) if problem.window else 0
    passes = -(-ways.rows // rows_a_pass) + window_passes
    return {
        "sums": ways.depth_warps * ways.rows * ways.channels,
        "passes": passes,
        "finishing": passes * ways.width * (4 if problem.element_bytes == 1 else 1),
        "tap_lanes": window_passes * taps * ways.width,
    }


def _staging(ways: Candidates) -> Work:
    problem = ways.problem
    staged = int(problem.prologue_operations > 0)
    size = staged * ways.rows * problem.chunks * CHUNK_BYTES
    operations = size // problem.element_bytes * problem.prologue_operations
    return {"staging": staged, "staged_bytes": size, "staged_operations": operations}


def work(ways: Candidates) -> Work:
    """What the busiest work-group does, by kind."""
    a_tile = {"tiles": 1, **_multiplying(ways), **_finishing(ways), **_staging(ways)}
    waves, (fetches, products) = -(-ways.tiles // ways.machine.groups), _instructions(ways)
    loop_length = ways.ahead * (3 * fetches + products) * np.minimum(ways.rounds, 2)
    return {
        **{kind: amount * waves for kind, amount in a_tile.items()},
        "step": 1,
        "code": loop_length + 4 * ways.blocks * ways.strips,  # A first pass waits for its instructions.
        "busy": np.minimum(ways.tiles / ways.machine.groups, 1),
    }


def nanoseconds(ways: Candidates) -> np.ndarray:
    return np.zeros(len(ways)) + sum(WARP_NANOSECONDS[kind] * amount for kind, amount in work(ways).items())


def group_nanoseconds(problem: Problem, tiling: GroupTiling, machine: Machine) -> float:
    return sum(
        GROUP_NANOSECONDS[kind] * amount for kind, amount in group_work(problem, tiling, machine).items()
    )


@lru_cache(maxsize=1024)
def ranked(problem: Problem, machine: Machine, count: int | None = 1) -> list[tuple[float, AnyTiling]]:
    """The most promising tilings with their estimated times, best first. There may be none."""
    candidates = Candidates(problem, machine)
    times = nanoseconds(candidates)
    if problem.rows * problem.batches == 1 and not problem.window:
        # Groups that sit out a step load the weights for their next one meanwhile, and poll for less mail.
        is_sparing = (candidates.tiles <= machine.groups * _SHARE_FOR_ONE_ROW) & (candidates.rounds == 1)
        times = times + _CROWDING_NANOSECONDS * (is_sparing.any() & ~is_sparing)
    best: list[tuple[float, AnyTiling]] = [
        (float(times[index]), candidates[index]) for index in np.argsort(times, kind="stable")[:count]
    ]
    best += [(group_nanoseconds(problem, each, machine), each) for each in group_tilings(problem, machine)]
    return sorted(best, key=lambda pair: pair[0])[:count]


def best_tiling(problem: Problem, machine: Machine) -> AnyTiling:
    return ranked(problem, machine)[0][1]
