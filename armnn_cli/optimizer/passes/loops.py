"""Moves a recurrent layer's product with its input out of its loop.

For all steps at once, the weights are read once and not in every turn.
"""

from collections.abc import Iterator
from dataclasses import replace

from armnn_cli.network import Graph, Layer
from armnn_cli.network.control import ControlLayer, child_indices
from armnn_cli.optimizer.editor import Editor, for_layers, has_one_scale, stored_alike
from armnn_cli.optimizer.indices import counters, indices

_MOST_BYTES = 64 << 20
"""Of the results for all steps."""


@for_layers("WHILE")
def hoist_input_products(graph: Editor, loop: Layer) -> None:
    """The product counts as a part of the WHILE, and its operator with the lookup that takes its place."""
    assert isinstance(loop, ControlLayer)
    condition, body = (loop.children[index] for index in child_indices(loop))
    new, inner, before = replace(loop, inputs=list(loop.inputs), outputs=list(loop.outputs)), Editor(body), []
    for lookup, product in list(_input_products(loop, condition, body, inner)):
        steps = loop.inputs[body.inputs.index(lookup.inputs[0])]
        results = replace(product.output, shape=(steps.shape[0], *product.output.shape))
        if results.nbytes > _MOST_BYTES:
            continue
        moved = replace(product, operators=loop.operators, subgraph=loop.subgraph)
        inputs, options = [steps, *product.inputs[1:]], product.options | {"keep_num_dims": True}
        before.append(replace(moved, inputs=inputs, outputs=[results], options=options))
        passed = replace(results)
        for tensors in (condition.inputs, new.outputs):
            tensors.append(replace(results))
        new.inputs.append(results)
        body.inputs.append(passed)
        body.outputs.append(passed)
        inner.replace(product, [replace(lookup, inputs=[passed, lookup.inputs[1]], outputs=product.outputs)])
    if before:
        inner.finish()
        graph.replace(loop, [*before, new])


def _input_products(
    loop: Layer, condition: Graph, body: Graph, inner: Editor
) -> Iterator[tuple[Layer, Layer]]:
    """Each FULLY_CONNECTED of x[t], with that GATHER, where the loop passes x on and t counts its turns."""
    producers = {tensor: layer for layer in body.layers for tensor in layer.outputs}
    pairs = list(zip(body.inputs, body.outputs, strict=True))
    passed_on = {taken for taken, given in pairs if taken is given}
    times = {taken for taken, given in pairs if indices(given, producers) in ([(taken, 1)], [(taken, -1)])}
    turns = {body.inputs[at]: len(values) for at, values in counters(condition, body, loop.inputs).items()}
    for product in inner.layers({"FULLY_CONNECTED"}):
        lookup = inner.producer(product.inputs[0], {"GATHER"})
        if not lookup or product.dynamic or any(each.data is None for each in product.given_inputs[1:]):
            continue
        steps, time = lookup.inputs
        takes_a_step = not time.shape and lookup.options["axis"] == lookup.options["batch_dims"] == 0
        has_rows = product.output.shape[:-1] == lookup.output.shape[:-1] and len(steps.shape) > 2
        is_plain = stored_alike(steps, lookup.output) and has_one_scale(product.output)
        walks_through = steps in passed_on and time in times and takes_a_step and has_rows
        if walks_through and is_plain and 2 * turns.get(time, steps.shape[0]) > steps.shape[0] > 1:
            yield lookup, product
