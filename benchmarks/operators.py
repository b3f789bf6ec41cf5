"""Time each kind of operator beside LiteRT's default kernels, host array in to host array out.

    python -m benchmarks.operators ['CONV_2D*' '*/int8' ...]

LiteRT's time is the better of one thread and of all cores. A ratio above 1 means that we are faster.
"""

import argparse
import fnmatch
import os
import statistics
import time
from collections.abc import Callable

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import armnn_cli
from benchmarks.operator_cases import CASES
from tests.oracle import random_array


def median_ms(run: Callable[[], object], seconds: float) -> float:
    times, end = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def litert_runner(model: bytes, inputs: list[np.ndarray], threads: int) -> Callable[[], object]:
    interpreter = Interpreter(model_content=model, num_threads=threads)
    interpreter.allocate_tensors()
    sources = [detail["index"] for detail in interpreter.get_input_details()]
    results = [detail["index"] for detail in interpreter.get_output_details()]

    def run() -> list[np.ndarray]:
        for index, array in zip(sources, inputs, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in results]

    return run


def compare(model: bytes, backend: str, seconds: float) -> tuple[float, float]:
    """Our time and LiteRT's."""
    session, rng = armnn_cli.load(model, [backend]), np.random.default_rng(0)
    inputs = [random_array(rng, tensor.shape, tensor.dtype) for tensor in session.inputs]
    # Integers of 32 bits are indices here.
    inputs = [np.abs(array) if array.dtype == np.int32 else array for array in inputs]
    ours = median_ms(lambda: session.run(*inputs), seconds)
    counts = {1, os.cpu_count() or 1}
    return ours, min(median_ms(litert_runner(model, inputs, threads), seconds) for threads in counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="the cases to time")
    parser.add_argument("--compute", default="CpuAcc", help="the backend")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each timing")
    args = parser.parse_args()
    ratios = []
    print(f"{'case':44} {args.compute + ' ms':>10} {'LiteRT ms':>10} {'ratio':>7}")
    for name, build in CASES.items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in args.patterns):
            continue
        ours, theirs = compare(build(), args.compute, args.seconds)
        ratios.append(theirs / ours)
        print(f"{name:44} {ours:10.3f} {theirs:10.3f} {ratios[-1]:7.2f}", flush=True)
    if ratios:
        print(f"geometric mean of {len(ratios)} ratios: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
