"""Runs two forms of a network side by side, a layer at a time, and keeps only the values still needed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from armnn_cli.network import Layer, Tensor
from armnn_cli.profiling.model_comparison.matching import Twins, computed_inputs, match_tensors
from armnn_cli.profiling.model_comparison.real_values import converted, is_real
from armnn_cli.profiling.model_comparison.stepping import (
    LayerChain,
    LayerRunner,
    Values,
    expiries,
    uses_state,
)


@dataclass(frozen=True, eq=False)
class LayerPair:
    """A layer of the model, and what stands for it in the original."""

    layer: Layer
    results: Twins
    """Those of its outputs that hold real values and have twins."""
    needed: list[Tensor]
    """The original's tensors that measuring it takes."""
    ours: LayerChain | None = None
    theirs: LayerChain | None = None
    """What computes the results from the nearest tensors that have twins, in each model: mostly one layer."""

    @property
    def twin(self) -> Layer | None:
        """The original's layer of the same kind."""
        layers = self.theirs.layers if self.theirs else []
        return next((each for each in reversed(layers) if each.op == self.layer.op), None)


@dataclass(frozen=True)
class LoneRun:
    """A layer by itself: it is `given` the original's inputs, and the original's layer the same values."""

    given: Values
    results: Values
    expected: Values


class Lockstep:
    """For one set of input shapes."""

    def __init__(self, model: LayerRunner, original: LayerRunner, inputs: Mapping[int, int]) -> None:
        self.model, self.original = model, original
        ports = ((model.graph.inputs[ours], original.graph.inputs[theirs]) for ours, theirs in inputs.items())
        self.twins = match_tensors(
            model.graph, original.graph, {a: b for a, b in ports if a.shape == b.shape}
        )
        self._matched = set(self.twins.values())
        self.pairs = list(map(self._pair, model.graph.layers))
        outputs = [
            each for tensor in model.graph.outputs for each in (tensor, self.twins.get(tensor, tensor))
        ]
        self._schedule = expiries(dict(self._uses()), {*outputs, *original.lasting})

    def run(self, ours: Values, theirs: Values) -> Iterator[LayerPair]:
        """Pauses after each of the model's layers. The values hold the inputs first, and the outputs last."""
        for step, expired in self._schedule.items():
            if isinstance(step, LayerPair):
                self.model.run([step.layer], ours)
                yield step
            else:
                self.original.run([step], theirs)
            for tensor in expired:
                ours.pop(tensor, None)
                theirs.pop(tensor, None)

    def run_alone(self, pair: LayerPair, theirs: Values) -> LoneRun:
        """The original's layer gets the rounded inputs too: their error is that of the layers before."""
        assert pair.ours
        given = {t: converted(theirs[self.twins[t]], self.twins[t], t) for t in pair.ours.inputs}
        return LoneRun(
            given, self.model.run(pair.ours.layers, dict(given)), self.expected(pair, given, theirs)
        )

    def expected(self, pair: LayerPair, given: Values, theirs: Values) -> Values:
        """What the original's layer makes of inputs of the model's."""
        assert pair.theirs
        values = {tensor: theirs[tensor] for tensor in pair.theirs.inputs}
        for tensor, stored in given.items():
            values[self.twins[tensor]] = converted(stored, tensor, self.twins[tensor])
        if all(values[tensor] is theirs[tensor] for tensor in pair.theirs.inputs):
            return theirs
        return self.original.run(pair.theirs.layers, values)

    def _pair(self, layer: Layer) -> LayerPair:
        twins = {tensor: self.twins[tensor] for tensor in layer.outputs if tensor in self.twins}
        results = {tensor: twin for tensor, twin in twins.items() if is_real(tensor) and is_real(twin)}
        ends = list(results.values())
        before = self.model.segment(computed_inputs(layer), self.twins.__contains__)
        if not results or uses_state(layer) or not before or not all(t in self.twins for t in before.inputs):
            return LayerPair(layer, results, ends)
        starts = [self.twins[tensor] for tensor in before.inputs]
        computed = set(ends) - set(starts)
        theirs = self.original.segment(
            ends, lambda tensor: tensor in self._matched and tensor not in computed
        )
        if theirs is None:
            return LayerPair(layer, results, ends)
        ours = LayerChain([*before.layers, layer], before.inputs)
        return LayerPair(layer, results, [*ends, *starts, *theirs.inputs], ours, theirs)

    def _uses(self) -> Iterator[tuple[LayerPair | Layer, Iterable[Tensor]]]:
        """The steps in order, with their tensors. The original runs only as far ahead as it has to."""
        layers, done = self.original.graph.layers, 0
        for pair in self.pairs:
            due = max(self.original.steps_to(pair.needed), done)
            yield from ((layer, layer.inputs + layer.outputs) for layer in layers[done:due])
            yield pair, pair.layer.inputs + pair.layer.outputs + pair.needed
            done = due
        yield from ((layer, layer.inputs + layer.outputs) for layer in layers[done:])
