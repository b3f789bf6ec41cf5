"""Small models for the tests of profiles, reports and comparisons."""

import numpy as np

from tests.model_builder import ModelBuilder, constant, tensor


def weights(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32) / 4


def convolutional(names=("conv", "depthwise", "sum", "flat", "dense")):
    """CONV_2D, DEPTHWISE_CONV_2D, ADD, RESHAPE and FULLY_CONNECTED, in that order."""
    model = ModelBuilder()
    conv, depthwise, total, flat, dense = (tensor(name=name) for name in names)
    x = model.input((1, 12, 12, 3))
    model.op("CONV_2D", [x, weights(8, 3, 3, 3), weights(8)], conv, stride_h=2, stride_w=2)
    model.op("DEPTHWISE_CONV_2D", [conv, weights(1, 3, 3, 8), weights(8)], depthwise, depth_multiplier=1)
    model.op("ADD", [conv, depthwise], total)
    model.op("RESHAPE", [total, [1, 288]], flat)
    model.op("FULLY_CONNECTED", [flat, weights(10, 288), weights(10)], dense)
    return model.build(dense)


CONVOLUTIONAL_MACS = [6 * 6 * 8 * 3 * 3 * 3, 6 * 6 * 8 * 3 * 3, 0, 0, 10 * 288]


def quantized_chain(length=4):
    """int8 FULLY_CONNECTED layers named dense0, dense1, ..."""
    model = ModelBuilder()
    x = model.input((1, 16), "int8", scale=0.05)
    rng = np.random.default_rng(0)
    for index in range(length):
        kernel = constant(rng.integers(-100, 100, (16, 16), np.int8), scale=0.004)
        x = model.op(
            "FULLY_CONNECTED", [x, kernel, None], tensor(dtype="int8", scale=0.05, name=f"dense{index}")
        )
    return model.build(x)


def transformer(blocks):
    """Named as litert-torch names its tensors. Each block has a composite, two products and a sum."""
    model = ModelBuilder()
    norm = model.subgraph()
    value = norm.input((1, 8))
    norm.output(norm.op("FULLY_CONNECTED", [norm.op("TANH", [value]), weights(8, 8), None]))
    x = model.input((1, 8))
    for index in range(blocks):
        block = f"export.Wrapper/hf.llama.LlamaModel_model/hf.llama.LlamaDecoderLayer_{index}"
        normed = tensor(name=f"{block}/hf.llama.RMSNorm_input_layernorm;")
        model.op("STABLEHLO_COMPOSITE", [x], normed, name="odml.rms_norm", decomposition_subgraph_index=1)
        y = normed
        for name in ("q_proj", "o_proj"):
            product = tensor(name=f"{block}/hf.llama.LlamaAttention_self_attn/torch.nn.Linear_{name};1")
            y = model.op("FULLY_CONNECTED", [y, weights(8, 8), None], product)
        x = model.op("ADD", [x, y], tensor(name=f"{block};"))
    return model.build(x)


def unary_chain(*ops, shape=(4,)):
    """Each layer is named as its operator, in lower case."""
    model = ModelBuilder()
    x = model.input(shape, name="x")
    for op in ops:
        x = model.op(op, [x], tensor(name=op.lower()))
    return model.build(x)


def accumulator(*then):
    """Adds its input to a variable, and gives the sum after the operators in `then`."""
    model = ModelBuilder()
    x = model.input((2,))
    start = model.subgraph()
    start.op("ASSIGN_VARIABLE", [_variable(start), np.zeros(2, np.float32)], [])
    model.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
    handle = _variable(model)
    y = model.op("ADD", [model.op("READ_VARIABLE", [handle], tensor((2,))), x], tensor(name="sum"))
    model.op("ASSIGN_VARIABLE", [handle, y], [])
    for op in then:
        y = model.op(op, [y], tensor(name=op.lower()))
    return model.build(y)


def _variable(graph):
    return graph.op("VAR_HANDLE", [], tensor((), "resource"), shared_name="total")


def loop():
    """Multiplies its second input by a 4x4 matrix as many times as its first input says."""
    model = ModelBuilder()
    condition, body = model.subgraph(), model.subgraph()
    count, _ = condition.input((), "int32"), condition.input((1, 4))
    condition.output(condition.op("GREATER", [count, 0], tensor((), "bool")))
    count, x = body.input((), "int32"), body.input((1, 4))
    body.output(body.op("SUB", [count, 1]), body.op("FULLY_CONNECTED", [x, weights(4, 4), None]))
    inputs = [model.input((), "int32"), model.input((1, 4))]
    outputs = [tensor((), "int32"), tensor((1, 4))]
    model.op("WHILE", inputs, outputs, cond_subgraph_index=condition.index, body_subgraph_index=body.index)
    return model.build(outputs[1])


def with_fallback():
    """WHERE's shape depends on data, so only CpuRef runs it."""
    model = ModelBuilder()
    mask = model.op("GREATER", [model.input((8,)), 0.0], tensor(dtype="bool", name="mask"))
    return model.build(model.op("WHERE", [mask], tensor(dtype="int64", name="places")))


def saved(folder, content, name="model.tflite"):
    path = folder / name
    path.write_bytes(content)
    return path
