"""The table of docs/operators.md, made by asking the backends. Run this module to rewrite it."""

import re
from pathlib import Path

import numpy as np

from armnn_cli.backends.opencl.lowering.registry import RULES
from armnn_cli.backends.reference.registry import FACTORIES
from armnn_cli.errors import ModelError
from armnn_cli.runtime import describe
from tests.model_builder import ModelBuilder
from tests.operators.drawing import RECIPES, Draw
from tests.operators.drawing.chains import first_input

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)
LABELS = {
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "int8": "i8",
    "uint8": "u8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "bool": "bool",
    "complex64": "c64",
}
HALVES = ("float16", "bfloat16")
DRAWS = 60


def examples(op, dtype):
    """Models of that one operator. Those of a 16-bit float are the float32 ones, retyped."""
    recipe, rng = RECIPES[op], np.random.default_rng(0)
    drawn_type = "float32" if dtype in HALVES and dtype not in recipe.types else dtype
    for _ in range(DRAWS if drawn_type in recipe.types else 0):
        draw = Draw(rng)
        draw.rounded = True
        call = recipe.draw(draw, op, first_input(draw, op, drawn_type))
        if call is None:
            continue
        for spec in filter(None, call.inputs + call.outputs):
            spec.dtype = dtype if spec.dtype == drawn_type else spec.dtype
        model = ModelBuilder()
        model.inputs = draw.inputs
        yield model.build(*model.op(op, call.inputs, call.outputs, **call.options))


def takes(backend, op, dtype, tries=3):
    """Whether the backend takes one of the first few valid examples that are not optimized away."""
    verdicts = []
    for model in examples(op, dtype):
        try:
            placements = describe(model, [backend], fusion=False).placements
        except ModelError:
            continue
        verdicts.append(all(placement.backend for placement in placements.values()))
        if verdicts[-1] or len(verdicts) == tries:
            break
    return any(verdicts)


def row(op):
    if op not in RECIPES:
        return f"| `{op}` | yes | {'yes' if op in RULES else 'no'} |"
    reference = [dtype for dtype in LABELS if takes("CpuRef", op, dtype)]
    opencl = [dtype for dtype in reference if takes("CpuAcc", op, dtype)]
    cells = [" ".join(map(LABELS.get, types)) or "no" for types in (reference, opencl)]
    return f"| `{op}` | {cells[0]} | {'the same' if opencl == reference else cells[1]} |"


def current_page():
    lines = [
        "| Operator | CpuRef | CpuAcc and GpuAcc |",
        "|---|---|---|",
        *map(row, sorted(FACTORIES, key=str.upper)),
    ]
    return GENERATED.sub("\n".join(lines) + "\n", PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(current_page())
