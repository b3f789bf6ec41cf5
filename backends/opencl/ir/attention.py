"""Softmax and attention as stages."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from armnn_cli.backends.opencl.ir.expr import (
    Buffer,
    Expr,
    apply,
    const,
    load,
    rebuild,
    reduce,
    substitute,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import coordinates, flatten, runs_along
from armnn_cli.backends.opencl.ir.stages import Accumulating, Map, MatrixProduct, Stage, Store

GREATEST_PRODUCT = 2.0**24
"""What `Attention.ceiling` takes no product to exceed. Beyond it, float32 cannot tell scores 1 apart."""
NEGLIGIBLE = -104.0
"""A score this far from its row's greatest has a weight of exactly zero in float32."""

_FLOAT = np.dtype(np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class Softmax(Map):
    """A float softmax over each run of `length` elements of the one buffer that it reads."""

    length: int
    beta: float


def softmax(value_at: Callable[[Expr], Expr], column: Expr, beta: float = 1.0) -> Expr:
    """The weight of one column of a row."""
    first, second = (variable("other", column.extent) for _ in range(2))
    greatest = reduce("max", value_at(first), first)

    def power(at: Expr) -> Expr:
        return apply("exp", (value_at(at) - greatest) * beta)

    return power(column) * (1.0 / reduce("add", power(second), second))


@dataclass(frozen=True, eq=False, kw_only=True)
class Attention(Accumulating):
    """Float attention, whose scores need never be stored. The axes are batch, row and column.

        product[batch, row, key] = the sum over `depth` of `queries` * `keys`
        accumulator[batch, row, column] = the sum over `key` of softmax(`score`) * `values`

    A batch is one head of keys and values, of one sample. A row is one query: heads that share their keys
    are rows of one batch, so a decoding step has as many rows as a group has heads. A column is a channel of
    the values. The numbers of rows and keys are unrelated, as are those of columns and `depth`.

    The operands are any expressions without reductions, and mostly plain loads. Fusion looks through a
    model's transposes, so `keys` and `values` may each run in memory along either of their two variables.
    """

    key: Expr
    depth: Expr
    queries: Expr
    """In terms of batch, row and `depth`."""
    keys: Expr
    """In terms of batch, `key` and `depth`."""
    product: Expr
    """The variable that stands for a query's product with a key."""
    score: Expr
    """In terms of `product`, batch, row and `key`: all scaling, capping, biases and masks."""
    values: Expr
    """In terms of batch, `key` and column."""

    @property
    def expressions(self) -> list[Expr]:
        return [self.queries, self.keys, self.score, self.values, *super().expressions]

    def rewritten(self, rewrite: Callable[[Expr], Expr]) -> Self:
        queries, keys, score, values = map(rewrite, (self.queries, self.keys, self.score, self.values))
        return replace(super().rewritten(rewrite), queries=queries, keys=keys, score=score, values=values)

    def accumulated(self) -> Expr:
        score = substitute(self.score, {self.product: reduce("add", self.queries * self.keys, self.depth)})
        weight = softmax(lambda key: substitute(score, {self.key: key}), self.key)
        return reduce("add", weight * self.values, self.key)

    @cached_property
    def ceiling(self) -> Expr | None:
        """The most that `score` can be, from the masks alone. None if it would say nothing of any key.

        Where ceiling - (the greatest score of the row so far) < `NEGLIGIBLE`, the key and its value need not
        be read. A row whose keys are all masked by a finite number still needs them all.
        """
        bound = _extreme(self.score, self.product, 1)
        return bound if bound is not None and self.key in bound.free else None

    @cached_property
    def floor(self) -> Expr | None:
        """The least that `score` can be, from the masks alone."""
        return _extreme(self.score, self.product, -1)

    def unfused(self, along_columns: bool = False) -> list[Stage]:
        """The same as a product, a softmax and a product, for a target with no kernel that fits.

        With `along_columns`, a right operand is first copied if it does not run along its product's columns.
        """
        batch, row, column = self.axes
        scores, weights = (Buffer(batch.extent * row.extent * self.key.extent, _FLOAT) for _ in range(2))
        index = flatten((batch, row, self.key), (batch.extent, row.extent, self.key.extent))
        split = next((at for at, layer in enumerate(self.layers) if layer.op == "SOFTMAX"), 0)
        first = MatrixProduct(
            axes=(batch, row, self.key),
            depth=self.depth,
            left=self.queries,
            right=self.keys,
            accumulator=self.product,
            stores=(Store(scores, index, self.score),),
            layers=self.layers[:split] or self.layers,
        )
        line, key = coordinates((batch.extent * row.extent, self.key.extent))
        weight = softmax(lambda at: load(scores, line * key.extent + at), key)
        middle = Map(
            axes=(line, key),
            stores=(Store(weights, line * key.extent + key, weight),),
            layers=self.layers[split : split + 1],
        )
        last = MatrixProduct(
            axes=(batch, row, column),
            depth=self.key,
            left=load(weights, index),
            right=self.values,
            accumulator=self.accumulator,
            stores=self.stores,
            layers=self.layers[split + 1 :] or self.layers,
        )
        if along_columns:
            return [*_with_right_along_columns(first), middle, *_with_right_along_columns(last)]
        return [first, middle, last]


def _with_right_along_columns(stage: MatrixProduct) -> list[Stage]:
    if runs_along(stage.right, stage.axes[2]):
        return [stage]
    axes = (stage.axes[0], stage.depth, stage.axes[2])
    shape = [axis.extent for axis in axes]
    copy, index = Buffer(math.prod(shape), _FLOAT), flatten(axes, shape)
    transpose = Map(axes=axes, stores=(Store(copy, index, stage.right),), layers=stage.layers)
    return [transpose, replace(stage, right=load(copy, index))]


def _extreme(node: Expr, product: Expr, sign: int) -> Expr | None:
    """The node's greatest value over all products or, with a sign of -1, its least. None if unknown."""
    if product not in node.free:
        return node
    if node is product:
        return const(sign * GREATEST_PRODUCT)
    if node.op == "tanh":
        return const(float(sign))
    signs = _directions(node, product)
    if signs is None:
        return None
    args = [_extreme(arg, product, sign * own) for arg, own in zip(node.args, signs, strict=True)]
    return None if None in args else rebuild(node, tuple(arg for arg in args if arg is not None))


def _directions(node: Expr, product: Expr) -> tuple[int, ...] | None:
    """For each argument, 1 if the node rises with it and -1 if it falls."""
    if node.op in ("add", "min", "max") or (node.op == "select" and product not in node.args[0].free):
        return (1,) * len(node.args)
    if node.op == "sub":
        return 1, -1
    factors = node.args[1:] if node.op == "divide" else node.args if node.op in ("mul", "exact_mul") else ()
    return next(((1, 1) if arg.value > 0 else (-1, -1) for arg in factors if arg.op == "const"), None)
