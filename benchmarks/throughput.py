"""Inferences a second through `run_many`, transfers included, beside one run after another.

python -m benchmarks.throughput MODEL... [--compute GpuAcc]
"""

import argparse
import itertools
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path

import armnn_cli
from benchmarks.latency import random_inputs

_WARM_UP_ITEMS = 256


def rate(results: Iterable[object], count: int) -> float:
    start = time.perf_counter()
    deque(results, maxlen=0)
    return count / (time.perf_counter() - start)


def rates(path: Path, backend: str, count: int) -> tuple[float, float]:
    session = armnn_cli.load(path, list(dict.fromkeys([backend, "CpuRef"])))
    arrays = session.input_arrays()
    for array, values in zip(arrays, random_inputs(path.read_bytes()), strict=True):
        array[...] = values
    rate(session.run_many(itertools.repeat(arrays, _WARM_UP_ITEMS)), _WARM_UP_ITEMS)
    batched = rate(session.run_many(itertools.repeat(arrays, count)), count)
    return batched, rate((session.run(*arrays) for _ in range(count)), count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--compute", default="GpuAcc", help="the backend")
    parser.add_argument("--count", type=int, default=5000, help="inferences for each timing")
    args = parser.parse_args()
    print(f"{'model':40} {'run_many':>10} {'run':>10} {'ratio':>7}")
    for path in args.models:
        batched, single = rates(path, args.compute, args.count)
        print(f"{path.stem:40} {batched:10.0f} {single:10.0f} {batched / single:6.1f}x", flush=True)


if __name__ == "__main__":
    main()
