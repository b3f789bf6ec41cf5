"""Builds an image with the best known settings, after measuring the alternatives if asked to."""

import hashlib
import logging
from collections import defaultdict
from dataclasses import asdict

import numpy as np

from armnn_cli.backends.opencl.codegen.image import Image
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.targets.gpu.common.executable import Run
from armnn_cli.backends.opencl.targets.gpu.compiler import Compilation
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.estimates import AnyTiling, ranked
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import Problem
from armnn_cli.backends.opencl.targets.gpu.target import GpuState, GpuTarget
from armnn_cli.backends.opencl.targets.gpu.tuning_file import TuningFile
from armnn_cli.backends.protocol import BackendOptions

_TILINGS_TRIED = {1: 4, 2: 12, 3: 32}
_GROUP_SIZES_TRIED = {1: (64, 128), 2: (64, 128, 256), 3: (16, 32, 64, 128, 256, 512)}
_RUNS = 15

progress = logging.getLogger("armnn_cli.progress")


class Tuner:
    def __init__(self, gpu: GpuTarget, options: BackendOptions, file: TuningFile) -> None:
        self._gpu, self._options, self._level, self._file = gpu, options, options.tuning_level, file

    def with_best_tilings(self, program: Program, batch: int) -> Image:
        compilation = Compilation(self._gpu.machine, program, self._options, batch)
        problems = compilation.problems
        distinct = [problem for problem in dict.fromkeys(problems) if problem]
        if self._level and distinct:
            self._search_tilings(compilation, problems)
        kept = {problem: self._kept_tiling(problem, compilation.machine) for problem in distinct}
        return compilation.image({problem: tiling for problem, tiling in kept.items() if tiling})

    def _kept_tiling(self, problem: Problem, machine: Machine) -> AnyTiling | None:
        setting = self._file.settings.get(problem.key)
        # Only a tiling that we would propose ourselves is known to stay within the buffers.
        valid = ranked(problem, machine, None) if setting else []
        return next((tiling for _, tiling in valid if asdict(tiling) == setting), None)

    def _search_tilings(self, compilation: Compilation, problems: list[Problem | None]) -> None:
        """Each build tries the next candidate of every step; the steps' own clocks tell them apart."""
        count = _TILINGS_TRIED[self._level]
        options = {problem: ranked(problem, compilation.machine, count) for problem in problems if problem}
        times: dict[Problem, dict[AnyTiling, float]] = defaultdict(dict)
        for turn in range(count):
            progress.info("tuning: trial %d of %d", turn + 1, count)
            tilings = {problem: best[turn % len(best)][1] for problem, best in options.items()}
            steps = step_times(trial_run(self._gpu, compilation.image(tilings)))
            for problem, tiling in tilings.items():
                times[problem][tiling] = sum(
                    t for t, its in zip(steps, problems, strict=True) if its == problem
                )
        self._file.update(
            {problem.key: asdict(min(tried, key=tried.__getitem__)) for problem, tried in times.items()}
        )

    def with_best_group_size(self, program: Program, batch: int, limit: int) -> Image:
        def build(size: int) -> Image:
            machine = Machine.portable(self._gpu.device.cl_device, min(size, limit))
            return Compilation(machine, program, self._options, batch).image({})

        shapes = repr([batch, self._options.fp16, [stage.shape for stage in program.stages]])
        key = f"network {hashlib.sha256(shapes.encode()).hexdigest()[:16]}"
        if self._level:
            times = {
                size: sum(step_times(trial_run(self._gpu, build(size))))
                for size in _GROUP_SIZES_TRIED[self._level]
            }
            self._file.update({key: {"group_size": min(times, key=times.__getitem__)}})
        match self._file.settings.get(key):
            case {"group_size": int(size)} if size > 0:
                return build(size)
        return build(self._gpu.machine.group_size)


def trial_run(gpu: GpuTarget, image: Image) -> Run:
    state = GpuState(gpu, image) if image.variables else None
    return gpu.load(gpu.weights.place(image, keep_on_disk=False), state).new_run()


def step_times(run: Run) -> list[float]:
    """The median nanoseconds of each step."""
    image = run.executable.image
    inputs = [np.ones(port.shape, port.dtype) for port in image.inputs]
    labels = {call.label for call in image.calls if call.jumps_to is None}
    samples = [
        [event.end_ns - event.start_ns for event in run.profile(inputs)[1] if event.label in labels]
        for _ in range(_RUNS)
    ]
    return list(np.median(samples, axis=0))
