"""Gives like contractions the same tiling where that costs little, so that they can share their code."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.estimates import AnyTiling, ranked
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import Problem

_FEWEST_ALIKE = 4
_TILINGS_CONSIDERED = 80
_MOST_SLOWDOWN = 1.15


def common_tilings(problems: Iterable[Problem], machine: Machine) -> dict[Problem, AnyTiling]:
    """For those of which many differ only in depth, as in a DenseNet."""
    families: dict[Problem, list[Problem]] = defaultdict(list)
    for problem in dict.fromkeys(problems):
        families[replace(problem, chunks=0, pixel_bytes=0)].append(problem)
    chosen: dict[Problem, AnyTiling] = {}
    for family in families.values():
        left = {
            problem: _good_tilings(problem, machine) for problem in family if len(family) >= _FEWEST_ALIKE
        }
        while left:
            ((tiling, _),) = Counter(each for good in left.values() for each in good).most_common(1)
            chosen |= {problem: tiling for problem, good in left.items() if tiling in good}
            left = {problem: good for problem, good in left.items() if tiling not in good}
    return chosen


def _good_tilings(problem: Problem, machine: Machine) -> list[AnyTiling]:
    best = ranked(problem, machine, _TILINGS_CONSIDERED)
    return [tiling for time, tiling in best if time <= _MOST_SLOWDOWN * best[0][0]]
