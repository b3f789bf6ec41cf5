"""MACs a cycle on Arm cores, by llvm-mca's models of them. Runs on any machine, and measures nothing.

    python -m benchmarks.arm ['*/int8' ...] [--model FILE] [--core NAME] [--blocks]

It needs clang, ld.lld, llvm-objdump, llvm-mca (LLVM 17 or later) and qemu-aarch64 on the PATH. For a layer it
gives the inner loop, then the whole kernel with its staging and epilogue. A star marks a loop that spills.
"""

import argparse
import fnmatch
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import armnn_cli
from armnn_cli.backends.opencl.targets.cpu.isa import INSTRUCTION_SETS
from armnn_cli.backends.opencl.targets.cpu.processor import Processor
from armnn_cli.network import cost
from benchmarks.arm_pipeline import Block, image_for, modelled
from tests.model_builder import constant
from tests.opencl.attention_models import Form
from tests.opencl.layers import TYPES, Layers, block

CORES = {
    "A53": ("cortex-a53", "neon"),
    "A72": ("cortex-a72", "neon"),
    "A55": ("cortex-a55", "neon_dot"),
    "A76": ("neoverse-n1", "neon_dot"),
    "N2-sdot": ("neoverse-n2", "neon_dot"),
    "N2": ("neoverse-n2", "neon_i8mm"),
}
"""LLVM's model and our instructions. LLVM takes `cortex-a76` for an A57; the N1 has the A76's pipeline."""
RELU = {"fused_activation_function": "RELU6"}
LAYERS: dict[str, Callable[[Layers], object]] = {
    "1x1, 256 channels": lambda at: at.conv(at.input(1, 10, 10, 256), (128, 1, 1, 256), **RELU),
    "1x1, 32 channels": lambda at: at.conv(at.input(1, 20, 20, 32), (64, 1, 1, 32), **RELU),
    "3x3, 64 channels": lambda at: at.conv(at.input(1, 12, 12, 64), (64, 3, 3, 64), **RELU),
    "3x3, 3 channels": lambda at: at.conv(at.input(1, 48, 48, 3), (32, 3, 3, 3), stride=2, **RELU),
    "depthwise 3x3": lambda at: at.depthwise(at.input(1, 28, 28, 64), (3, 3, 64), **RELU),
    "depthwise 5x5": lambda at: at.depthwise(at.input(1, 28, 28, 64), (5, 5, 64), stride=2, **RELU),
    "inverted residual": lambda at: block(at, at.input(1, 28, 28, 24), 24, 144),
}


def cases() -> Iterator[tuple[str, bytes]]:
    for dtype in TYPES:
        for name, recipe in LAYERS.items():
            layers = Layers(dtype)
            yield f"{name}/{dtype}", layers.model.build(recipe(layers))
    for rows in (1, 32):
        for kind in ("int8", "dynamic-range", "int4"):
            yield f"dense {rows}x512x256/{kind}", dense(rows, kind)
        yield f"attention, {rows} of 128/float32", Form(rows=rows, keys=128, depth=64, columns=64).build()
    layers = Layers("int8")
    yield (
        "BATCH_MATMUL/int8",
        layers.model.build(layers.op("BATCH_MATMUL", [layers.input(64, 64), layers.input(64, 64)])),
    )


def dense(rows: int, kind: str) -> bytes:
    """The int4 weights have a scale for each 32, and like the dynamic-range ones take float inputs."""
    layers = Layers("int8" if kind == "int8" else "float32")
    values, asymmetric = layers.rng.integers(-7, 8, (256, 512)), kind == "dynamic-range"
    if kind == "int4":
        weights = constant(values, "int4", scale=np.full((256, 16), 0.01), block_size=32)
    else:
        weights = constant(values, "int8", scale=0.01)
    inputs = [layers.input(rows, 512), weights, None]
    return layers.model.build(layers.op("FULLY_CONNECTED", inputs, asymmetric_quantize_inputs=asymmetric))


def figures(model: bytes, core: str, with_blocks: bool) -> str:
    llvm_name, level = CORES[core]
    processor = Processor(
        1, INSTRUCTION_SETS[level], has_dotprod=level != "neon", has_i8mm=level == "neon_i8mm"
    )
    blocks = modelled(image_for(model, processor), processor, llvm_name)
    total = sum(each.runs * each.cycles for each in blocks)
    macs = sum(cost.macs(layer) for layer in armnn_cli.load(model, compute=["CpuRef"]).plan().graph.layers)
    inner = max(blocks, key=lambda each: each.runs * each.macs)
    if with_blocks:
        print_blocks(blocks, total)
    return f"{inner.macs / inner.cycles:.1f}{'*' if inner.spills else ''} / {macs / total:.1f}"


def print_blocks(blocks: list[Block], total: float) -> None:
    for each in blocks:
        if (share := each.runs * each.cycles / total) >= 0.01:
            mix = Counter(text.split()[0] for text in each.instructions).most_common(10)
            words = ", ".join(f"{count} {name}" for name, count in mix)
            print(f"  {each.function:4.9} {share:4.0%} {each.runs:7} x {each.cycles:5.1f} cycles: {words}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="the layers to model")
    parser.add_argument("--model", type=Path, action="append", help="a whole model in their place")
    parser.add_argument("--core", action="append", choices=CORES, help="by default, all")
    parser.add_argument(
        "--blocks", action="store_true", help="list the code that takes 1%% of the time or more"
    )
    args = parser.parse_args()
    cores = args.core or list(CORES)
    print(f"{'':34}", *(f"{core:>13}" for core in cores))
    for name, model in [(path.stem, path.read_bytes()) for path in args.model] if args.model else cases():
        if any(fnmatch.fnmatch(name, pattern) for pattern in args.patterns):
            print(f"{name:34}", *(f"{figures(model, core, args.blocks):>13}" for core in cores), flush=True)


if __name__ == "__main__":
    main()
