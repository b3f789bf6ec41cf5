"""Random models of nested loops, branches, updates and variables, on integers so that results are exact."""

import math

import numpy as np

from tests.model_builder import ModelBuilder, constant, tensor
from tests.runtime.models import assign, handle

ROWS = 4
MOST_DEPTH = 2


class RandomProgram:
    """Two signatures with the same inputs, which share variables. A run may fail on an index."""

    def __init__(self, seed, width=8, layers=8):
        self._rng, self._layers = np.random.default_rng(seed), layers
        self._model = model = ModelBuilder()
        self._whole, self._row = (ROWS, width), (1, width)
        self.shapes = [(), self._whole, self._row, (2, width), (0, width)]
        self._variables = {f"v{n}": self._pick([*self.shapes, self._whole]) for n in range(seed % 4)}
        initialiser = model.subgraph()
        for name, shape in self._variables.items():
            assign(initialiser, constant(self._values(shape)), name)
        for name, graph in (("first", model), ("second", model.subgraph())):
            if self._variables:
                graph.op("CALL_ONCE", [], [], init_subgraph_index=initialiser.index)
            pool = self._fill(graph, [graph.input(shape, "int32") for shape in self.shapes], 0)
            graph.output(*dict.fromkeys(self._recent(pool[len(self.shapes) :] or pool) for _ in range(3)))
            model.signature(name, graph)
        self.data = model.build()

    def inputs(self):
        return [self._values(shape) for shape in self.shapes]

    def _values(self, shape):
        return np.asarray(self._rng.integers(-9, 10, shape, np.int32))

    def _pick(self, choices):
        return choices[self._rng.integers(len(choices))]

    def _recent(self, pool):
        return pool[-min(self._rng.geometric(0.4), len(pool))]

    def _some(self, pool, shape):
        alike = [each for each in pool if each.shape == shape]
        return self._recent(alike) if alike and self._rng.random() < 0.9 else constant(self._values(shape))

    def _below(self, graph, pool, count):
        return graph.op("FLOOR_MOD", [self._some(pool, ()), count], _ints(()))

    def _fill(self, graph, pool, depth):
        kinds = [self._arithmetic] * 3 + [self._update] * 4 + [self._reshape, self._total, self._look_up]
        kinds += [self._loop, self._loop, self._branch] if depth < MOST_DEPTH else []
        kinds += [self._use_variable] * (2 if depth else 6) if self._variables else []
        pool = list(pool)
        for _ in range(self._rng.integers(self._layers // 2 if depth else 2 * self._layers) + (not depth)):
            pool += self._pick(kinds)(graph, pool, depth)
        return pool

    def _arithmetic(self, graph, pool, depth):
        first = self._recent(pool)
        second = self._some(pool, self._pick([first.shape, ()]))
        return [graph.op(self._pick(["ADD", "SUB", "MAXIMUM"]), [first, second], _ints(first.shape))]

    def _reshape(self, graph, pool, depth):
        source = self._some(pool, self._pick([self._whole, self._row]))
        if self._rng.random() < 0.5:
            return [graph.op("REVERSE_V2", [source, [1]], _ints(source.shape))]
        flat = graph.op("RESHAPE", [source, [-1]], _ints((math.prod(source.shape),)))
        return [graph.op("RESHAPE", [flat, list(source.shape)], _ints(source.shape))]

    def _total(self, graph, pool, depth):
        total = graph.op("SUM", [self._some(pool, self._pick([self._whole, self._row])), [0, 1]], _ints(()))
        return [graph.op("FLOOR_MOD", [total, 11], _ints(()))]

    def _look_up(self, graph, pool, depth):
        count = ROWS + (self._rng.random() < 0.3)
        index = graph.op("RESHAPE", [self._below(graph, pool, int(count)), [1]], _ints((1,)))
        return [graph.op("GATHER", [self._some(pool, self._whole), index], _ints(self._row))]

    def _update(self, graph, pool, depth, target=None):
        target = target or self._some(pool, self._whole)
        start = graph.op("PACK", [self._below(graph, pool, ROWS), 0], _ints((2,)), values_count=2)
        rows = self._some(pool, self._pick(self.shapes[2:4]))
        return [graph.op("DYNAMIC_UPDATE_SLICE", [target, rows, start], _ints(self._whole))]

    def _next(self, graph, pool, old):
        """Often a chain of updates, which can be stored in place."""
        if old.shape != self._whole or self._rng.random() < 0.4:
            return old if self._rng.random() < 0.2 else self._some(pool, old.shape)
        for _ in range(self._rng.integers(1, 4)):
            (old,) = self._update(graph, pool, 0, old)
        pool.append(old)
        return old

    def _use_variable(self, graph, pool, depth):
        name = self._pick(list(self._variables))
        old = graph.op("READ_VARIABLE", [handle(graph, name)], _ints(self._variables[name]))
        if self._rng.random() < 0.7:
            assign(graph, self._next(graph, pool, old), name)
        return [old] if self._rng.random() < 0.5 else []

    def _operands(self, pool):
        shapes = [self._pick([*self.shapes, self._whole, self._row]) for _ in range(self._rng.integers(1, 5))]
        return [self._some(pool, shape) for shape in shapes]

    def _subgraph(self, operands):
        graph = self._model.subgraph()
        return graph, [graph.input(each.shape, "int32") for each in operands]

    def _loop(self, graph, pool, depth):
        operands = [self._below(graph, pool, 4), *self._operands(pool)]
        (condition, tested), (body, carried) = self._subgraph(operands), self._subgraph(operands)
        condition.output(condition.op("GREATER", [tested[0], 0], tensor((), "bool")))
        inner = self._fill(body, [each for each in carried if self._rng.random() < 0.7] or carried, depth + 1)
        body.output(body.op("SUB", [carried[0], 1], _ints(())))
        body.output(*[self._next(body, inner, each) for each in carried[1:]])
        children = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
        return graph.op("WHILE", operands, [_ints(each.shape) for each in operands], **children)

    def _branch(self, graph, pool, depth):
        holds = graph.op("GREATER", [self._below(graph, pool, 2), 0], tensor((), "bool"))
        operands, children = self._operands(pool), {}
        for option in ("then_subgraph_index", "else_subgraph_index"):
            branch, given = self._subgraph(operands)
            inner = self._fill(branch, given, depth + 1)
            branch.output(*[self._next(branch, inner, each) for each in given])
            children[option] = branch.index
        return graph.op("IF", [holds, *operands], [_ints(each.shape) for each in operands], **children)


def _ints(shape):
    return tensor(shape, "int32")
