"""Time .tflite models on our backends and on other runtimes, host array in to host array out.

    python -m benchmarks.latency MODEL... [--peer CpuAcc --peer XNNPACK ...]

Each line has every peer's median in ms and then, for each later peer, how many times as fast the first is.
Peers take turns in several rounds, so that a machine whose speed drifts treats them alike.
"""

import argparse
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import armnn_cli
from armnn_cli.backends.opencl.targets.gpu.nvidia.target import NvidiaTarget
from benchmarks.convolution_networks import NETWORKS, model_bytes
from benchmarks.gpu_peers import Run, litert_gpu, pytorch

Inputs = list[np.ndarray]
Peer = Callable[[bytes, Inputs], Iterator[Run]]
"""Gives a way to run the model for each of the peer's settings. The fastest one counts."""


def median_ms(run: Run, seconds: float) -> float:
    run()
    times, end = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def litert_runner(model: bytes, inputs: Inputs, threads: int, **settings: Any) -> Run:
    interpreter = Interpreter(model_content=model, num_threads=threads, **settings)
    interpreter.allocate_tensors()
    sources = [detail["index"] for detail in interpreter.get_input_details()]
    results = [detail["index"] for detail in interpreter.get_output_details()]

    def run() -> list[np.ndarray]:
        for index, array in zip(sources, inputs, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in results]

    return run


def xnnpack(model: bytes, inputs: Inputs) -> Iterator[Run]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for threads in sorted({1, min(4, cores), max(cores // 2, 1), cores}):
        yield litert_runner(model, inputs, threads)


def litert_reference(model: bytes, inputs: Inputs) -> Iterator[Run]:
    yield litert_runner(model, inputs, 1, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)


def ours(backend: str, model: bytes, inputs: Inputs, **options: Any) -> Iterator[Run]:
    session = armnn_cli.load(model, list(dict.fromkeys([backend, "CpuRef"])), **options)
    arrays = session.input_arrays()
    for array, values in zip(arrays, inputs, strict=True):
        array[...] = values
    yield partial(session.run, *arrays)


def ours_portable(model: bytes, inputs: Inputs) -> Iterator[Run]:
    """GpuAcc as it runs on GPUs other than NVIDIA's."""
    with mock.patch.object(NvidiaTarget, "suits", return_value=False):
        yield from list(ours("GpuAcc", model, inputs))


PEERS: dict[str, Peer] = {
    "CpuAcc": partial(ours, "CpuAcc"),
    "CpuAcc-1-thread": partial(ours, "CpuAcc", threads=1),
    "CpuAcc-fast-math": partial(ours, "CpuAcc", fast_math=True),
    "CpuRef": partial(ours, "CpuRef"),
    "GpuAcc": partial(ours, "GpuAcc"),
    "GpuAcc-fp16": partial(ours, "GpuAcc", fp16=True),
    "GpuAcc-portable": ours_portable,
    "XNNPACK": xnnpack,
    "LiteRT-reference": litert_reference,
    "LiteRT-GPU": litert_gpu,
    "PyTorch": partial(pytorch, half=False),
    "PyTorch-fp16": partial(pytorch, half=True),
}


def random_inputs(model: bytes) -> Inputs:
    """Floats from -1 to 1, quantized values over their whole type, and indices of 0 or 1."""
    rng, inputs = np.random.default_rng(0), []
    for detail in Interpreter(model_content=model).get_input_details():
        shape, dtype = detail["shape"], np.dtype(detail["dtype"])
        if dtype.kind == "f":
            inputs.append(rng.uniform(-1, 1, shape).astype(dtype))
        else:
            low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if detail["quantization"][0] else (0, 1)
            inputs.append(rng.integers(low, high, shape, endpoint=True).astype(dtype))
    return inputs


def runners(peer: str, model: bytes, inputs: Inputs) -> list[Run]:
    """The peer's ways to run the model: none if it cannot, and then it says why."""
    try:
        runs = list(PEERS[peer](model, inputs))
        for run in runs:
            run()
    except (armnn_cli.ArmnnError, RuntimeError) as error:
        print(f"{peer} failed: {str(error).splitlines()[0]}", file=sys.stderr)
        return []
    return runs


def compare(model: bytes, peers: list[str], rounds: int, seconds: float) -> list[float]:
    """Each peer's time, which is NaN if it cannot run the model."""
    inputs = random_inputs(model)
    runs = [(peer, run) for peer in peers for run in runners(peer, model, inputs)]
    times = np.median([[median_ms(run, seconds) for _, run in runs] for _ in range(rounds)], axis=0)
    timed = [(peer, ms) for (peer, _), ms in zip(runs, times, strict=True)]
    return [min((ms for name, ms in timed if name == peer), default=math.nan) for peer in peers]


def errors(model: bytes, peers: list[str]) -> list[float]:
    """How far each peer's first output is from that of LiteRT's default kernels, in relative L2."""
    inputs = random_inputs(model)
    expected = litert_runner(model, inputs, 1)()[0].astype(float).ravel()
    outputs = [[run()[0].ravel().copy() for run in PEERS[peer](model, inputs)] for peer in peers]
    return [min(np.linalg.norm(each - expected, axis=1)) / np.linalg.norm(expected) for each in outputs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", metavar="MODEL", help=f"files, or of {', '.join(NETWORKS)}")
    parser.add_argument("--peer", action="append", choices=PEERS, help="by default CpuAcc and XNNPACK")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.15, help="for each peer in each round")
    parser.add_argument("--errors", action="store_true", help="add a line with each peer's error")
    args = parser.parse_args()
    peers = args.peer or ["CpuAcc", "XNNPACK"]

    def show(name: str, cells: list[str]) -> None:
        print(f"{name:40}", *(f"{cell:>18}" for cell in cells), flush=True)

    show("model", [*peers, *(f"/ {peer}" for peer in peers[1:])])
    ratios = []
    for name in args.models:
        model = model_bytes(name)
        times = compare(model, peers, args.rounds, args.seconds)
        ratios.append([ms / times[0] for ms in times[1:]])
        show(Path(name).stem, [*(f"{ms:.4g}" for ms in times), *(f"{ratio:.2f}x" for ratio in ratios[-1])])
        if args.errors:
            show("  relative L2 error", [f"{error:.1e}" for error in errors(model, peers)])
    means = np.exp(np.nanmean(np.log(ratios), axis=0))
    show("geometric mean", [*[""] * len(peers), *(f"{mean:.2f}x" for mean in means)])


if __name__ == "__main__":
    main()
