"""Chains of operators. LiteRT runs each link as it is drawn, which gives its shapes and rejects bad draws."""

from dataclasses import dataclass, field

import numpy as np

from tests.model_builder import ModelBuilder
from tests.operators.drawing.recipes import QUANTIZED, RECIPES, Call, Draw
from tests.oracle import litert, random_array

ATTEMPTS = 40
FIRST_ATTEMPTS = 400
MAX_ELEMENTS = 40_000
MAX_MAGNITUDE = 1e6
COMMON = """
    ADD AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEQUANTIZE FULLY_CONNECTED
    LOGISTIC MAX_POOL_2D MEAN MUL PAD QUANTIZE RELU RESHAPE SOFTMAX STRIDED_SLICE SUB TRANSPOSE
"""
"""What the optimizer and the fusion of layers mostly meet, and so half of all links."""


@dataclass
class Chain:
    draw: Draw
    links: list[tuple[str, Call]] = field(default_factory=list)
    outputs: list = field(default_factory=list)

    def describe(self):
        return " > ".join(op for op, _ in self.links)


def draw_chain(rng, op, length, dtype=None):
    """Start with `op`, on `dtype` if given. Returns None if LiteRT accepts no such draw."""
    for _ in range(FIRST_ATTEMPTS):
        chain = Chain(Draw(rng))
        if _append(chain, op, first_input(chain.draw, op, dtype)):
            _extend(chain, length)
            return chain
    return None


def first_input(draw, op, dtype=None):
    recipe = RECIPES[op]
    template = draw.result(dtype or draw.choice(*recipe.types))
    shape = draw.shape(draw.choice(*recipe.ranks))
    values = random_array(draw.rng, shape, template.dtype)
    if op in ("LOG", "SQRT", "RSQRT", "POW"):
        values = np.asarray(
            np.maximum(values, template.zero_point + (1 if template.scale else 0.1)), values.dtype
        )
    return draw.input(template, shape, values)


def _extend(chain, length):
    draw = chain.draw
    for _ in range(ATTEMPTS):
        x = chain.links[-1][1].outputs[0]
        if len(chain.links) == length or (x.dtype in QUANTIZED and not x.scale):
            break
        op = draw.choice(*draw.choice(COMMON.split(), list(RECIPES)))
        recipe = RECIPES[op]
        if (
            x.dtype in recipe.types
            and len(x.shape) in recipe.ranks
            and not (recipe.steep and is_rounded(chain))
        ):
            _append(chain, op, x)
    # The first output of a link is an output of the model only at times, so that layers can be fused.
    for number, (_, call) in enumerate(chain.links, 1):
        is_shown = number == len(chain.links) or draw.number(0, 4) == 0
        chain.outputs += call.outputs if is_shown else call.outputs[1:]


def is_rounded(chain):
    """Whether the chain has computed floats, whose last bits may differ between implementations."""
    return any(
        call.outputs[0].dtype.startswith(("float", "complex")) and not RECIPES[op].copies
        for op, call in chain.links
    )


def _append(chain, op, x):
    draw = chain.draw
    before = list(draw.inputs), dict(draw.values)
    draw.rounded = is_rounded(chain)
    call = RECIPES[op].draw(draw, op, x)
    results = call and _run_alone(draw, op, call)
    if not results or not all(map(_is_tame, results)):
        draw.inputs, draw.values = before
        return False
    for spec, result in zip(call.outputs, results, strict=True):
        spec.shape, draw.values[spec] = result.shape, result
    chain.links.append((op, call))
    return True


def _run_alone(draw, op, call):
    model = ModelBuilder()
    model.inputs = [spec for spec in dict.fromkeys(call.inputs) if spec in draw.values]
    model.op(op, call.inputs, call.outputs, **call.options)
    try:
        return litert(model.build(*call.outputs), *(draw.values[spec] for spec in model.inputs))
    except (RuntimeError, ValueError):
        return None


def _is_tame(values):
    is_moderate = values.dtype.kind == "b" or (np.abs(values.astype(complex)) < MAX_MAGNITUDE).all()
    return 0 < values.size <= MAX_ELEMENTS and values.ndim <= 5 and is_moderate


def build_model(chains):
    """One model that holds the chains side by side, and its inputs."""
    model = ModelBuilder()
    inputs = []
    for number, chain in enumerate(chains):
        model.inputs += chain.draw.inputs
        inputs += [chain.draw.values[spec] for spec in chain.draw.inputs]
        for op, call in chain.links:
            model.op(op, call.inputs, call.outputs, **call.options)
        for position, spec in enumerate(chain.outputs):
            spec.name = f"{position} of chain {number} ({chain.describe()})"
        model.output(*chain.outputs)
    return model.build(), inputs


def feed_constants(chain):
    """Make inputs of the constants, so that shapes, axes and weights arrive only with the run."""
    for _, call in chain.links:
        for spec in filter(None, call.inputs):
            # The integer weights of a float layer are always constants.
            is_hybrid = spec.scale is not None and call.outputs[0].dtype == "float32"
            if spec.data is not None and not is_hybrid:
                chain.draw.values[spec], spec.data = spec.data.astype(spec.dtype, order="C"), None
                chain.draw.inputs.append(spec)


def freeze_inputs(chain):
    """Make constants of the inputs, so that the optimizer computes the chain."""
    while chain.draw.inputs:
        spec = chain.draw.inputs.pop()
        spec.data = chain.draw.values[spec]
