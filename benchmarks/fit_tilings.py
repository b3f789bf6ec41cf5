"""Fit the model by which GpuAcc chooses tilings to the times of many tilings on this NVIDIA card.

    python -m benchmarks.fit_tilings MODEL... [--fp16 MODEL...] [--trials 8] [--samples FILE]

Each trial builds a network with a random promising tiling for every contraction, and reads the steps' own
clocks. Trials compile side by side and are timed one at a time. It prints the two tables of
backends/opencl/targets/gpu/nvidia/tensor_cores/estimates.py, with how well the old and the new ones choose.
"""

import argparse
import multiprocessing
import pickle
import random
from collections import defaultdict
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import numpy as np

import armnn_cli
from armnn_cli.backends.opencl.fusion import fuse
from armnn_cli.backends.opencl.lowering import Lowering
from armnn_cli.backends.opencl.targets.gpu.backend import GpuAcc
from armnn_cli.backends.opencl.targets.gpu.compiler import Compilation
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores import estimates
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.candidates import Candidates
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.estimates import AnyTiling
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import Problem, Tiling
from armnn_cli.backends.opencl.targets.gpu.nvidia.warp_groups.tiling import GroupTiling, group_work
from armnn_cli.backends.opencl.targets.gpu.tuning import step_times, trial_run
from armnn_cli.backends.protocol import BackendOptions
from benchmarks.convolution_networks import model_bytes

Sample = tuple[Machine, Problem, AnyTiling, float]
TABLES = {Tiling: estimates.WARP_NANOSECONDS, GroupTiling: estimates.GROUP_NANOSECONDS}
PROMISING = {Tiling: 40, GroupTiling: 24}


def promising(problem: Problem, machine: Machine, rng: random.Random) -> AnyTiling:
    """Groups of warps get two turns in three where they can be used."""
    tilings = [tiling for _, tiling in estimates.ranked(problem, machine, None)]
    by_kind = {
        kind: [each for each in tilings if isinstance(each, kind)][:most] for kind, most in PROMISING.items()
    }
    return rng.choice(by_kind[GroupTiling if by_kind[GroupTiling] and rng.random() < 2 / 3 else Tiling])


def trial(device: AbstractContextManager[object], job: tuple[str, bool, int]) -> list[Sample]:
    name, fp16, seed = job
    options, rng = BackendOptions(fp16=fp16), random.Random(seed)
    gpu = GpuAcc(options).gpu
    graph = armnn_cli.load(model_bytes(name), ["CpuRef"]).plan().graph
    compilation = Compilation(gpu.machine, fuse(Lowering(options, gpu.abilities()).lower(graph)), options)
    problems, machine = compilation.problems, compilation.machine
    tilings = {problem: promising(problem, machine, rng) for problem in dict.fromkeys(problems) if problem}
    run = trial_run(gpu, compilation.image(tilings))
    with device:
        times = step_times(run)
    by_problem = defaultdict(list)
    for problem, time in zip(problems, times, strict=True):
        by_problem[problem].append(time)
    return [
        (machine, problem, each, float(np.median(by_problem[problem]))) for problem, each in tilings.items()
    ]


def work_of(machine: Machine, problem: Problem, tiling: AnyTiling) -> list[float]:
    if isinstance(tiling, GroupTiling):
        work = group_work(problem, tiling, machine)
    else:
        work = {
            kind: float(np.max(each))
            for kind, each in estimates.work(Candidates(problem, machine, tiling)).items()
        }
    return [work[kind] for kind in TABLES[type(tiling)]]


def fitted(work: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Least relative squares, in which outliers count less and no cost is negative."""
    weights, costs = 1 / times, np.zeros(work.shape[1])
    for _ in range(10):
        kept = np.ones(len(costs), bool)
        while True:
            costs[:] = 0
            costs[kept] = np.linalg.lstsq(work[:, kept] * weights[:, None], times * weights, rcond=None)[0]
            if costs.min() >= 0:
                break
            kept[np.argmin(costs * work.mean(axis=0))] = False
        weights = 1 / times / np.sqrt(np.maximum(abs(work @ costs / times - 1), 0.05))
    return costs


def slowdown(samples: list[Sample], estimated: np.ndarray) -> float:
    """The mean time of the tiling that the estimates choose, over that of the best one tried."""
    tried = defaultdict(list)
    for (_, problem, _, time), estimate in zip(samples, estimated, strict=True):
        tried[problem].append((estimate, time))
    return float(np.mean([min(pairs)[1] / min(time for _, time in pairs) for pairs in tried.values()]))


def report(samples: list[Sample]) -> None:
    old, new = np.zeros((2, len(samples)))
    for kind, table in TABLES.items():
        own = [at for at, sample in enumerate(samples) if isinstance(sample[2], kind)]
        if own:
            work, times = (
                np.array([work_of(*samples[at][:3]) for at in own]),
                np.array([samples[at][3] for at in own]),
            )
            costs = fitted(work, times)
            old[own], new[own] = work @ list(table.values()), work @ costs
            error = np.median(abs(new[own] / times - 1))
            print(f"{kind.__name__}: {len(own)} samples, median error {error:.1%}")
            print({name: float(f"{cost:.3g}") for name, cost in zip(table, costs, strict=True)})
    print(f"chosen over best: {slowdown(samples, old):.3f} before, {slowdown(samples, new):.3f} with these")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="files, or networks of benchmarks.latency")
    parser.add_argument("--fp16", nargs="*", default=[], metavar="MODEL", help="to run in half precision")
    parser.add_argument("--trials", type=int, default=8, help="for each model")
    parser.add_argument(
        "--samples", type=Path, help="your own file, to which samples are added for a later fit"
    )
    args = parser.parse_args()
    samples: list[Sample] = (
        pickle.loads(args.samples.read_bytes()) if args.samples and args.samples.exists() else []
    )
    models = [(name, fp16) for fp16, names in ((False, args.models), (True, args.fp16)) for name in names]
    jobs = [(*model, len(samples) + seed) for seed in range(args.trials) for model in models]
    processes = multiprocessing.get_context("spawn")
    with processes.Manager() as manager, processes.Pool() as pool:
        device = manager.Lock()
        for found in pool.imap_unordered(partial(trial, device), jobs):
            # A step that ran beside another has no time of its own.
            samples += [sample for sample in found if sample[3] > 1000]
            if args.samples:
                args.samples.write_bytes(pickle.dumps(samples))
    report(samples)


if __name__ == "__main__":
    main()
