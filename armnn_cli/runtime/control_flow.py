"""WHILE, IF and CALL_ONCE, each made from the layer and the programs of its subgraphs."""

from collections.abc import Callable, Hashable

from armnn_cli.backends.protocol import Arrays
from armnn_cli.errors import ModelError
from armnn_cli.network import Layer, limits
from armnn_cli.network.control import child_indices
from armnn_cli.runtime.step import Context, HostStep


def _while(layer: Layer, condition: HostStep, body: HostStep) -> HostStep:
    def run(values: Arrays, context: Context) -> Arrays:
        while _truth(layer, condition(values, context)):
            context.iterations += 1
            if context.iterations > limits.MAX_WHILE_ITERATIONS:
                raise ModelError(limits.endless_loop(layer.describe()))
            values = body(values, context)
        return values

    return run


def _if(layer: Layer, then: HostStep, otherwise: HostStep) -> HostStep:
    return lambda inputs, context: (then if _truth(layer, inputs[:1]) else otherwise)(inputs[1:], context)


def call_once_mark(layer: Layer) -> Hashable:
    """The key that the state has once the layer has run."""
    return layer.op, *child_indices(layer)


def _call_once(layer: Layer, initialiser: HostStep) -> HostStep:
    done = call_once_mark(layer)

    def run(inputs: Arrays, context: Context) -> Arrays:
        if done not in context.state:
            initialiser((), context)
            context.state[done] = True
        return ()

    return run


def _truth(layer: Layer, condition: Arrays) -> bool:
    if len(condition) != 1 or condition[0].size != 1:
        raise ModelError(f"the condition of {layer.describe()} is not a single value")
    return bool(condition[0].item())


CONTROL_FLOW: dict[str, Callable[..., HostStep]] = {"WHILE": _while, "IF": _if, "CALL_ONCE": _call_once}
