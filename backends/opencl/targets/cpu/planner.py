"""Chooses a method for each stage, or for a chain of them, by estimated time."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.codegen.reuse import StepReuse
from armnn_cli.backends.opencl.ir.attention import Attention
from armnn_cli.backends.opencl.ir.control import Control, for_each_block
from armnn_cli.backends.opencl.ir.expr import TRUE
from armnn_cli.backends.opencl.ir.indexing import flatten
from armnn_cli.backends.opencl.ir.stages import (
    Convolution,
    Map,
    MatrixProduct,
    Program,
    Sliding,
    Stage,
    Window,
)
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import SHORT
from armnn_cli.backends.opencl.targets.cpu.kernels import winograd
from armnn_cli.backends.opencl.targets.cpu.kernels.attention.masks import Masks
from armnn_cli.backends.opencl.targets.cpu.kernels.attention.steps import attention_steps, unfused_if_too_wide
from armnn_cli.backends.opencl.targets.cpu.kernels.chain import Chain, window_step
from armnn_cli.backends.opencl.targets.cpu.kernels.convolution import Convolver, convolution_step
from armnn_cli.backends.opencl.targets.cpu.kernels.maps import map_step
from armnn_cli.backends.opencl.targets.cpu.kernels.matrices import is_worth_packing, matrix_step
from armnn_cli.backends.opencl.targets.cpu.kernels.packing import left_type
from armnn_cli.backends.opencl.targets.cpu.kernels.prescaling import prescaled
from armnn_cli.backends.opencl.targets.cpu.kernels.staging import can_be_padded, is_pointwise
from armnn_cli.backends.opencl.targets.cpu.kernels.tiling import BYTES_LEFT_IN_CACHE, MEMORY_BYTES_PER_CYCLE
from armnn_cli.backends.opencl.targets.cpu.kernels.unpacking_product import unpacked_type, unpacking_step
from armnn_cli.backends.opencl.targets.cpu.operand_types import with_operand_types
from armnn_cli.backends.opencl.targets.cpu.processor import Processor
from armnn_cli.backends.protocol import BackendOptions

_SPARE_SHARE = 0.7
_SPARE_BYTES = 4 << 20
"""Transformed weights may add this share of the model's weights to them, and this much besides."""
_CORES_THAT_SATURATE_MEMORY = 6
_CYCLES_PER_DOT_PRODUCT = 18
_STEP_CYCLES = 2000
_MOST_PRESCALED_DEPTH = 128


def plan_steps(program: Program, processor: Processor, options: BackendOptions) -> list[Step | Control]:
    if options.fusion:
        program = with_operand_types(program, processor)
    return for_each_block(program, lambda block: _Planner(block, processor, options).steps())


class _Planner:
    def __init__(self, program: Program, processor: Processor, options: BackendOptions) -> None:
        self._processor, self._options = processor, options
        self._masks, self._reuse = Masks(processor), StepReuse()
        stages = [part for stage in program.stages for part in unfused_if_too_wide(stage)]
        self._stages = [self._prepared(stage) for stage in stages if all(stage.shape)]
        self._uses = Counter(buffer for stage in self._stages for buffer in stage.reads() + stage.writes())
        self._uses.update(port.buffer for port in program.outputs)
        weights = sum(stage.weights.nbytes for stage in self._stages if isinstance(stage, Convolution))
        self._from_memory = weights > BYTES_LEFT_IN_CACHE

    def _prepared(self, stage: Stage) -> Stage:
        """Prescaling saves an operation for each output, which counts where an output takes few."""
        if isinstance(stage, Convolution) and stage.block_scales:
            return stage if unpacked_type(stage, self._processor) else stage.dequantized()
        is_shallow = isinstance(stage, Convolution) and stage.depth < min(
            stage.shape[0], _MOST_PRESCALED_DEPTH + 1
        )
        if isinstance(stage, Convolution | Window) and (is_shallow or isinstance(stage, Window)):
            return prescaled(stage) if left_type(stage, self._processor) == SHORT else stage
        return stage

    def steps(self) -> Iterator[Step]:
        transformed = self._choose_winograd()
        position = 0
        while position < len(self._stages):
            stage = self._stages[position]
            chain = self._best_chain(self._stages[position : position + 3]) if self._options.fusion else None
            if stage in transformed:
                yield transformed[stage].step()
            elif chain:
                yield chain.step()
                position += len(chain.stages) - 1
            elif isinstance(stage, Attention):
                yield from attention_steps(stage, self._processor, self._masks, self._reuse)
            else:
                yield self._step(stage)
            position += 1

    def _step(self, stage: Stage) -> Step:
        if isinstance(stage, Convolution) and (dtype := unpacked_type(stage, self._processor)):
            return unpacking_step(stage, dtype, self._processor, self._from_memory, self._reuse)
        if isinstance(stage, Convolution) and _is_thin(stage, self._processor.lanes):
            return map_step(stage, self._processor)
        if isinstance(stage, Convolution) and can_be_padded(stage) and not stage.block_scales:
            return convolution_step(stage, self._processor, self._from_memory, self._reuse)
        if isinstance(stage, Window) and _slides(stage):
            return window_step(stage, self._processor)
        if isinstance(stage, MatrixProduct) and is_worth_packing(stage):
            return self._reuse.step(stage, partial(matrix_step, stage, self._processor))
        if isinstance(stage, Map):
            return self._reuse.step(stage, partial(map_step, stage, self._processor))
        return map_step(stage, self._processor)

    def _best_chain(self, stages: Sequence[Stage]) -> Chain | None:
        """The chain that starts with the first stage, if one pays."""
        first, *rest = stages
        before = first if isinstance(first, Convolution) and can_be_padded(first) else None
        window, after, *_ = (*(rest if before else stages), None, None)
        if not isinstance(window, Window) or not _slides(window):
            return None
        if before and not (self._only_feeds(before, window) and before.shape[1] == window.shape[1]):
            return None
        afters: list[Convolution | None] = [None]
        if isinstance(after, Convolution) and is_pointwise(after) and self._only_feeds(window, after):
            afters.append(after)
        chains = [
            Chain(self._processor, start, window, end)
            for start in dict.fromkeys([None, before])
            for end in afters
        ]
        best = max(chains, key=lambda chain: chain.saving(_STEP_CYCLES))
        return best if len(best.stages) > 1 and best.before is before else None

    def _only_feeds(self, producer: Sliding, consumer: Sliding) -> bool:
        store, *others = producer.stores
        is_whole = store.guard is TRUE and store.index is flatten(producer.axes, producer.shape)
        same_pixels = producer.shape[1] == consumer.input_channels and store.buffer.size == math.prod(
            producer.shape
        )
        is_private = self._uses[store.buffer] == 2 and all(
            load.value is not store.buffer for load in consumer.loads
        )
        return not others and store.buffer is consumer.source and is_whole and same_pixels and is_private

    def _choose_winograd(self) -> dict[Stage, winograd.Winograd]:
        """The convolutions with the most pixels gain the most for their bytes, so they choose first."""
        convolutions = [stage for stage in self._stages if isinstance(stage, Convolution)]
        spare = _SPARE_SHARE * sum(stage.weights.nbytes for stage in convolutions) + _SPARE_BYTES
        chosen: dict[Stage, winograd.Winograd] = {}
        candidates = [stage for stage in convolutions if winograd.applies_to(stage) and can_be_padded(stage)]
        for stage in sorted(candidates, key=lambda stage: -stage.shape[0]):
            for form in self._faster_forms(stage):
                extra = form.weights.nbytes - stage.weights.nbytes
                if extra <= spare and form.is_exact():
                    chosen[stage], spare = form, spare - extra
                    break
        return chosen

    def _faster_forms(self, stage: Convolution) -> list[winograd.Winograd]:
        """Fastest first."""
        processor = self._processor
        sides = (2, 4, 6) if self._options.fast_math and stage.accumulator.type == "float" else (2, 4)

        direct = self._cycles(Convolver(stage, processor, stage.shape[0]))
        forms = sorted((winograd.Winograd(stage, side, processor) for side in sides), key=self._cycles)
        return [form for form in forms if self._cycles(form) < 0.9 * direct]

    def _cycles(self, kernel: Convolver | winograd.Winograd) -> float:
        workers = self._processor.workers
        bandwidth = MEMORY_BYTES_PER_CYCLE * min(workers, _CORES_THAT_SATURATE_MEMORY)
        return max(kernel.cycles / workers, kernel.weights.nbytes / bandwidth)


def _is_thin(stage: Convolution, lanes: int) -> bool:
    """With so few filters that vectors do better along the depth, despite a sum across lanes for each."""
    # Integers have dot-product instructions, so they gain only where the outputs are very few.
    gains = stage.accumulator.type == "float" or math.prod(stage.shape) <= 2
    is_plain = gains and not stage.block_scales and stage.groups == 1
    cycles = stage.shape[1] * (stage.depth / lanes + _CYCLES_PER_DOT_PRODUCT)
    return is_plain and stage.input_channels % lanes == 0 and cycles < stage.depth / 2


def _slides(stage: Window) -> bool:
    """A window with one output for each image is a reduction, which needs no ring."""
    return stage.shape[0] > stage.batch and can_be_padded(stage)
