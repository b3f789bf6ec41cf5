"""Feeds both models, input by input, and sums up at the end."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from armnn_cli.backends.protocol import Arrays
from armnn_cli.errors import InputError
from armnn_cli.network import Shape, Tensor
from armnn_cli.network.quantization.dynamic_range import is_asymmetric, is_dynamic_range
from armnn_cli.optimizer.editor import stored_alike
from armnn_cli.profiling.accounting import all_layers, model_name, operator_of
from armnn_cli.profiling.model_comparison import blame, causes
from armnn_cli.profiling.model_comparison.defects import find_defects
from armnn_cli.profiling.model_comparison.layer_sums import LayerSums
from armnn_cli.profiling.model_comparison.lockstep import LayerPair, Lockstep
from armnn_cli.profiling.model_comparison.matching import is_conversion, pair_ports
from armnn_cli.profiling.model_comparison.real_values import as_float32, converted
from armnn_cli.profiling.model_comparison.records import LayerError, ModelComparison, OutputError
from armnn_cli.profiling.model_comparison.stepping import LayerRunner, Values
from armnn_cli.profiling.model_comparison.sums import ErrorSum, OutputSum
from armnn_cli.profiling.model_comparison.trials import EffectTrial, affordable_samples
from armnn_cli.profiling.modules import ModulePaths
from armnn_cli.profiling.records import Operator
from armnn_cli.runtime import Session
from armnn_cli.tensor_io.values import is_quantized
from armnn_cli.text import counted

BACKEND = "CpuRef"
"""Each layer runs by itself, and any other backend would compile each one."""
SHAPES_KEPT = 4

Members = dict[LayerSums, LayerPair | Tensor]
"""The layer or input that each of the sums measures, in the graphs for one set of input shapes."""


class ModelComparer:
    """Takes functions that load the two on `BACKEND`. The first also takes `dynamic_range`."""

    def __init__(self, load_model: Callable[..., Session], load_original: Callable[[], Session]) -> None:
        self.model, self.original = model, original = load_model(), load_original()
        if len(model.inputs) != len(original.inputs):
            raise self._unlike(f"takes {counted(len(original.inputs), 'input')}, not {len(model.inputs)}")
        self.input_pairs = pair_ports(model.inputs, original.inputs)
        """The position of each of the model's inputs among the original's."""
        may_differ = model.options.dynamic_range is None and _rounds_symmetrically(model)
        self._asymmetric = load_model(dynamic_range="asymmetric") if may_differ else None
        self._aligned = lru_cache(SHAPES_KEPT)(self._align)
        self._samples = 0
        self._sums: dict[Hashable, LayerSums] = {}
        self._outputs: dict[int, OutputSum] = {}
        self._asymmetric_outputs: dict[int, OutputSum] = {}
        self._trials: list[tuple[EffectTrial, Members]] = []
        self._trials_wanted = 1

    @cached_property
    def take_same_values(self) -> bool:
        pairs = self.input_pairs.items()
        return all(
            stored_alike(self.model.inputs[ours], self.original.inputs[other]) for ours, other in pairs
        )

    def for_original(self, arrays: Arrays) -> list[np.ndarray]:
        """The original's inputs that stand for the same real values as these of the model."""
        ours = {theirs: position for position, theirs in self.input_pairs.items()}
        return [
            self._carried(arrays[ours[position]], self.model.inputs[ours[position]], tensor)
            for position, tensor in enumerate(self.original.inputs)
        ]

    def for_model(self, arrays: Arrays) -> list[np.ndarray]:
        """The reverse of `for_original`."""
        return [
            self._carried(arrays[theirs], self.original.inputs[theirs], self.model.inputs[ours])
            for ours, theirs in self.input_pairs.items()
        ]

    def add_either(self, values: Sequence[Any]) -> None:
        """One sample in the order of the model's inputs, with the types of the original's or of its own."""
        reordered = sorted(zip(self.input_pairs.values(), values, strict=False), key=itemgetter(0))
        try:
            theirs = self.original.checked(*(value for _, value in reordered), *values[len(reordered) :])
        except InputError:
            arrays = self.model.checked(*values)
            self.add(arrays, self.for_original(arrays))
        else:
            self.add(self.for_model(theirs), theirs)

    def add(self, arrays: Arrays, their_arrays: Arrays) -> None:
        """One sample, as each of the two takes it."""
        lockstep, members = self._aligned(*(tuple(x.shape for x in each) for each in (arrays, their_arrays)))
        inputs = dict(zip(lockstep.model.graph.inputs, arrays, strict=True))
        ours, theirs = dict(inputs), dict(zip(lockstep.original.graph.inputs, their_arrays, strict=True))
        sums_of = {member: sums for sums, member in members.items()}
        for tensor in inputs.keys() & sums_of.keys():
            twin = lockstep.twins[tensor]
            sums_of[tensor].add_input(as_float32(ours[tensor], tensor), as_float32(theirs[twin], twin))
        for pair in lockstep.run(ours, theirs):
            if pair in sums_of:
                sums_of[pair].add(lockstep, pair, ours, theirs)
        self._add_outputs(lockstep, arrays, ours, theirs)
        self._samples += 1
        if len(self._trials) < self._trials_wanted:
            self._trials_wanted = affordable_samples(lockstep)
            self._trials.append((EffectTrial.of(lockstep, inputs, theirs), members))

    def reset(self) -> None:
        for session in filter(None, (self.model, self.original, self._asymmetric)):
            session.reset()

    def result(self, outputs: Sequence[int] | None = None) -> ModelComparison:
        """To be called once, at the end. `outputs` chooses among the model's, by position."""
        if not self._samples:
            raise InputError("there are no inputs to compare the models on")
        defects = find_defects(self._sums.values())
        likely = blame.likely_suspects(self._sums.values(), defects)
        for trial, members in self._trials:
            trial.add_effects({members[sums]: sums.effect for sums in likely if sums in members})
        modules = ModulePaths(sums.layer for sums in self._sums.values() if sums.layer)
        rescalers = blame.rescalers(self._sums.values())
        suspects = blame.suspects(likely, defects, rescalers)
        for reader, setter in rescalers.items():
            setter.effect, reader.effect = reader.effect or setter.effect, {}
        own = blame.own_errors(self._sums.values(), rescalers)
        errors = {sums: self._layer_error(sums, own[sums], modules) for sums in self._sums.values()}
        remarks = {
            "The outliers first appear in {}.": blame.outlier_origins(self._sums.values()),
            "Its scale is not the one that {} was made for.": {b: a for a, b in rescalers.items()},
        }
        for remark, links in remarks.items():
            for sums, other in links.items():
                added = remark.format(f"{errors[other].title} {errors[other].short_name}")
                errors[sums] = replace(
                    errors[sums], explanation=f"{errors[sums].explanation} {added}".strip()
                )
        return ModelComparison(
            model=model_name(self.model),
            original=model_name(self.original),
            samples=self._samples,
            inputs=[error for sums, error in errors.items() if not sums.layer],
            layers=[error for sums, error in errors.items() if sums.layer],
            outputs=[self._output_error(at) for at in outputs or self._outputs if at in self._outputs],
            suspects=[errors[sums] for sums in suspects],
        )

    def _align(self, shapes: Sequence[Shape], their_shapes: Sequence[Shape]) -> tuple[Lockstep, Members]:
        """Pair the layers for these shapes. Sums are keyed by operator number, so all shapes share them."""
        lockstep = Lockstep(
            LayerRunner(self.model, shapes), LayerRunner(self.original, their_shapes), self.input_pairs
        )
        members: Members = {}
        for position, tensor in enumerate(lockstep.model.graph.inputs):
            if is_quantized(tensor) and (twin := lockstep.twins.get(tensor)):
                members[self._sums.setdefault(position, LayerSums(None, tensor, twin.name))] = tensor
        seen: Counter[int] = Counter()
        for pair in lockstep.pairs:
            if (layer := pair.layer).operators and layer.outputs:
                seen[layer.operators[0]] += 1  # The layers of a composite share its number.
                key = layer.operators[0], layer.op, seen[layer.operators[0]]
                if key not in self._sums:
                    self._sums[key] = LayerSums.of(pair, lockstep.twins)
                members[self._sums[key]] = pair
        return lockstep, members

    def _carried(self, array: np.ndarray, source: Tensor, target: Tensor) -> np.ndarray:
        free = target.signature if target.signature and len(target.signature) == array.ndim else ()
        is_allowed = free and all(size in (-1, given) for size, given in zip(free, array.shape, strict=True))
        shape = array.shape if is_allowed else target.shape
        sizes, wanted = ([size for size in each if size != 1] for each in (array.shape, shape))
        if source.dtype.hasobject != target.dtype.hasobject or sizes != wanted:
            given = replace(source, shape=array.shape).describe()
            raise self._unlike(f"cannot take the same inputs, {given} and {target.describe()}")
        return converted(array, source, target).reshape(shape)

    def _add_outputs(self, lockstep: Lockstep, arrays: Arrays, ours: Values, theirs: Values) -> None:
        asymmetric = self._asymmetric.run(*arrays) if self._asymmetric else None
        for position, tensor, twin in self._output_pairs(lockstep):
            got, want = np.asarray(ours.get(tensor, tensor.data)), np.asarray(theirs.get(twin, twin.data))
            self._outputs.setdefault(position, OutputSum()).add(got, tensor, want, twin)
            if asymmetric:
                sums = self._asymmetric_outputs.setdefault(position, OutputSum())
                sums.add(asymmetric[position], tensor, want, twin)

    def _output_pairs(self, lockstep: Lockstep) -> Iterator[tuple[int, Tensor, Tensor]]:
        ours, theirs = lockstep.model.graph.outputs, lockstep.original.graph.outputs
        places = {tensor: position for position, tensor in enumerate(theirs)}
        for tensor, position in list(places.items()):
            if (layer := lockstep.original.producers.get(tensor)) and is_conversion(layer):
                places.setdefault(layer.inputs[0], position)
        twins = map(lockstep.twins.get, ours)
        known = {position: places[twin] for position, twin in enumerate(twins) if twin and twin in places}
        paired = pair_ports(self.model.outputs, self.original.outputs, known)
        for position, tensor in enumerate(ours):
            twin = theirs[paired[position]] if position in paired else lockstep.twins.get(tensor)
            if twin is None:
                continue
            if tensor.size != twin.size and not (tensor.dynamic or twin.dynamic):
                raise self._unlike(f"gives {twin.describe()} in place of {tensor.describe()}")
            yield position, tensor, twin

    def _output_error(self, position: int) -> OutputError:
        sums = self._outputs[position]
        return OutputError(
            name=self.model.outputs[position].name,
            sqnr_db=sums.error.sqnr_db,
            cosine=sums.cosine,
            top1_agreement=sums.agreements / sums.choices if sums.choices else None,
            relative_error=sums.relative_error,
            asymmetric_sqnr_db=self._asymmetric_outputs.get(position, OutputSum()).error.sqnr_db,
        )

    def _layer_error(self, sums: LayerSums, own: ErrorSum, modules: ModulePaths) -> LayerError:
        layer, index = sums.layer, self.model.graph_index
        ranged = sums.range if sums.range and sums.range.count else None
        return LayerError(
            name=(layer.name or layer.op) if layer else sums.tensor.name,
            module=modules[layer] if layer else (sums.tensor.name,),
            main=operator_of(index, layer) if layer else Operator(index, None, "INPUT"),
            operators=tuple(sorted(layer.operators)) if layer else (),
            dtype=sums.tensor.dtype.name,
            twin=sums.twin_name,
            sqnr_db=sums.so_far.sqnr_db,
            own_sqnr_db=own.sqnr_db,
            effect_db=sums.effect_db,
            clipped=ranged.clipped_share if ranged else None,
            range_used=ranged.used_share if ranged else None,
            weights_sqnr_db=sums.weights.sqnr_db,
            cause=causes.cause(sums),
            explanation=causes.explanation(sums),
        )

    def _unlike(self, difference: str) -> InputError:
        return InputError(
            f"{model_name(self.original)} is not a form of {model_name(self.model)}: it {difference}"
        )


def _rounds_symmetrically(session: Session) -> bool:
    """Whether it has dynamic-range layers that XNNPACK would run in another way."""
    layers = (layer for _, layer in all_layers(session.assignment))
    return any(is_dynamic_range(layer) and not is_asymmetric(layer) for layer in layers)
