"""Makes one stage of a product, the maps over its result, a softmax and the product that follows."""

from collections import Counter
from dataclasses import replace

from armnn_cli.backends.opencl.fusion.inlining import elements_of, load_replacer, wholly_written
from armnn_cli.backends.opencl.fusion.merging import is_small, keeps_its_value, with_layers
from armnn_cli.backends.opencl.ir.attention import Attention, Softmax
from armnn_cli.backends.opencl.ir.expr import (
    TRUE,
    Buffer,
    Expr,
    load,
    rewriter,
    substitute,
    substituter,
    unsaturated,
    variable,
    walk,
)
from armnn_cli.backends.opencl.ir.indexing import alignment, inverse, runs_along, stride_along
from armnn_cli.backends.opencl.ir.stages import Map, MatrixProduct, Stage

_MOST_MAPS = 16
"""Between the first product and the softmax."""


def find_attention(stages: list[Stage], outputs: set[Buffer]) -> list[Stage]:
    """Takes stages as lowering made them. No Softmax is left: later rewrites would make its fields untrue."""
    if not any(isinstance(stage, Softmax) for stage in stages):
        return stages
    readers = Counter(buffer for stage in stages for buffer in stage.reads())
    private = {buffer for buffer in wholly_written(stages) - outputs if readers[buffer] == 1}
    writers = {
        stage.stores[0].buffer: stage
        for stage in stages
        if len(stage.stores) == 1 and stage.stores[0].buffer in private
    }
    times = {stage: time for time, stage in enumerate(stages)}
    replaced: dict[Stage, Stage | None] = {}
    for stage in stages:
        if isinstance(stage, MatrixProduct) and stage.accumulator.type == "float":
            match = _Match(writers)
            found = match.ending_in(stage)
            if found is not None and is_small(found) and replaced.keys().isdisjoint(match.absorbed):
                parts = sorted([*match.absorbed, stage], key=times.__getitem__)
                replaced |= dict.fromkeys(match.absorbed)
                replaced[stage] = with_layers(found, *[part.layers for part in parts])
    kept = [new for stage in stages if (new := replaced.get(stage, stage))]
    return [stage.as_map() if isinstance(stage, Softmax) else stage for stage in kept]


class _Match:
    """Works backwards from the second product. `writers` has the stages whose result has one reader."""

    def __init__(self, writers: dict[Buffer, Stage]) -> None:
        self._writers = writers
        self.absorbed: list[Stage] = []

    def ending_in(self, last: MatrixProduct) -> Attention | None:
        key = variable("key", last.depth.extent)
        last = replace(last.rewritten(substituter({last.depth: key})), depth=key)
        weight = self._through_copies(last.left, key)
        softmax = self._writer(weight)
        if not isinstance(softmax, Softmax) or not 0 < softmax.beta <= 1 or softmax.length != key.extent:
            return None
        index = weight.args[0]
        if stride_along(index, key) != 1 or alignment(index - key) % key.extent:
            return None
        logits = softmax.loads[0]
        path = self._path_to_product(logits.value, _MOST_MAPS)
        if path is None or elements_of(softmax) is None:
            return None
        maps, first = path
        score = load(logits.value, index)
        for stage in maps:
            score = load_replacer(elements_of(stage) or {})(score)
        self.absorbed += [softmax, *maps, first]
        return self._joined(first, score * softmax.beta, last)

    def _joined(self, first: MatrixProduct, score: Expr, last: MatrixProduct) -> Attention | None:
        """`score` loads the first product's result at the coordinates of the last one's left operand."""
        (store,), key, row = first.stores, last.depth, last.axes[1]
        products = [node for node in walk([score]) if node.op == "load" and node.value is store.buffer]
        solve = inverse(store.index, first.axes, store.buffer.size)
        if solve is None or len(products) != 1 or products[0].args[1] is not TRUE:
            return None
        depth, product = variable("depth", first.depth.extent), variable("product", type="float")
        placed = substituter({**solve(products[0].args[0]), first.depth: depth, first.accumulator: product})
        queries, keys = placed(first.left), placed(first.right)
        if key in queries.free:  # The scores were computed transposed.
            queries, keys = keys, queries
        if key in queries.free or row in keys.free:
            return None
        stage = Attention(
            axes=last.axes,
            stores=last.stores,
            accumulator=last.accumulator,
            key=key,
            depth=depth,
            queries=self._through_copies(queries, depth, row),
            keys=self._through_copies(keys, depth, key, scaled=True),
            product=product,
            score=rewriter(lambda node: placed(store.value) if node is products[0] else node)(score),
            values=self._through_copies(last.right, last.axes[2], key),
        )
        return _with_groups_as_rows(stage)

    def _writer(self, value: Expr) -> Stage | None:
        return self._writers.get(value.value) if value.op == "load" and value.args[1] is TRUE else None

    def _through_copies(self, value: Expr, *axes: Expr, scaled: bool = False) -> Expr:
        """A load from before any transposes and broadcasts, as far back as it runs along one of the axes.

        With `scaled`, it also takes in products with a number.
        """
        best, passed = value, []
        while isinstance(copy := self._writer(_unscaled(value)), Map):
            elements, stored = elements_of(copy), copy.stores[0].value
            if (
                elements is None
                or len(copy.loads) > 1
                or (_unscaled(stored) if scaled else stored).op != "load"
            ):
                break
            value = load_replacer(elements)(value)
            passed.append(copy)
            if any(axis in value.free and runs_along(value, axis) for axis in axes):
                self.absorbed += passed
                best, passed = value, []
        return best

    def _path_to_product(self, buffer: Buffer, most: int) -> tuple[list[Map], MatrixProduct] | None:
        """The elementwise maps that make the buffer from a product's result, last first, and that product."""
        stage = self._writers.get(buffer)
        if isinstance(stage, MatrixProduct):
            return (
                ([], stage)
                if stage.accumulator.type == "float" and keeps_its_value(stage.stores[0])
                else None
            )
        if not isinstance(stage, Map) or stage.reduces or not most or elements_of(stage) is None:
            return None
        paths = (self._path_to_product(each, most - 1) for each in stage.reads() if each.size == buffer.size)
        return next((([stage, *path[0]], path[1]) for path in paths if path), None)


def _unscaled(value: Expr) -> Expr:
    product = unsaturated(value)
    return (
        _unscaled(product.args[0]) if product.op == "exact_mul" and product.args[1].op == "const" else value
    )


def _with_groups_as_rows(stage: Attention) -> Attention:
    """Neighbouring batches that have the same keys and values become one, which reads them once."""
    batch, row, column = stage.axes
    for size in range(batch.extent, 1, -1):
        if batch.extent % size:
            continue
        group, member = variable("group", batch.extent // size), variable("member", size)
        keys, values = (
            substitute(each, {batch: group * size + member}) for each in (stage.keys, stage.values)
        )
        if member not in keys.free | values.free:
            rows = variable("row", size * row.extent)
            moved = substituter({batch: group * size + rows // row.extent, row: rows % row.extent})
            return replace(stage.rewritten(moved), axes=(group, rows, column), keys=keys, values=values)
    return stage
