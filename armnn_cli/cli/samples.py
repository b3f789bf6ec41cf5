"""The samples that the command line asks for."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from pathlib import Path

from armnn_cli.cli import console
from armnn_cli.cli.loading import LoadedModel
from armnn_cli.cli.settings import STANDARD_STREAM, Settings
from armnn_cli.cli.sources import standard_input
from armnn_cli.errors import InputError
from armnn_cli.network import Tensor
from armnn_cli.parsers.metadata import TensorMetadata
from armnn_cli.tensor_io import dummy
from armnn_cli.tensor_io.reading import format_of_name, only_sample, read_file, read_stream
from armnn_cli.tensor_io.spec import NO_ORIGIN, Arrays, Origin, SampleSpec, origin_of, with_placeholders
from armnn_cli.text import counted

_HOLD_EVERY_INPUT = ("npz", "json")


@dataclass(frozen=True, slots=True)
class Sample:
    source: str
    index: int
    """Among the samples of its source."""
    arrays: Arrays
    """In the model's order."""
    origin: Origin = NO_ORIGIN
    runs_again: bool = False
    """`-I` repeats it, and only the last result is written and scored."""

    def stands_alone(self, settings: Settings) -> bool:
        """Whether the state is reset for it even in the middle of a file."""
        is_window = self.origin.seconds is not None
        return settings.reset_state if is_window else settings.resets_samples


Item = Sample | InputError | Future[Sample | InputError]
"""A sample, the fault that has ended a file, or a picture that is being decoded."""


def settled(item: Item) -> Sample | InputError:
    return item.result() if isinstance(item, Future) else item


class SampleReader:
    def __init__(self, model: LoadedModel, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self.keeps_pictures = settings.draw is not None
        self._spec = SampleSpec(
            [model.inputs.tensors[position] for position in model.input_order],
            aliases=model.inputs.by_name,
            whole_numbers="real" if settings.quantize_input else "stored" if settings.raw_input else None,
            split=settings.split,
            asks_about_state=model.session.stateful and not (settings.keep_state or settings.resets_samples),
            unsized=[] if settings.input_shapes else with_placeholders(model.inputs.tensors),
            resize=settings.resize,
            normalize=settings.normalize,
            keeps_pictures=self.keeps_pictures,
            sample_rate=settings.sample_rate,
            rate_inputs=dummy.rate_inputs(model.graph, model.inputs.tensors),
            metadata=self._metadata,
        )
        self._from_given_order = [model.input_order.index(i) for i in range(len(model.input_order))]

    def stream(self, sources: Iterable[str], decoders: Executor | None = None) -> Iterator[Item]:
        """The samples of each INPUT. Pictures are handed to the `decoders`."""
        for name in sources:
            if decoders and self.is_picture(name):
                yield decoders.submit(next, self._of_file(name))
            else:
                yield from self._of_file(name)

    def sets(self) -> list[Sample]:
        """The samples of `-d`; with no `-d`, one that is made up."""
        names, tensors = self._settings.input_files, self._spec.tensors
        if not names:
            return [self._made_up()]
        takes_one_sound = len(tensors) - len(self._spec.rate_inputs) == 1
        whole = (*_HOLD_EVERY_INPUT, "wav") if takes_one_sound else _HOLD_EVERY_INPUT
        if len(tensors) < 2 or all(self._format(name) in whole for name in names):
            return [self._sample(name, 0, self._only_sample(name, self._spec)) for name in names]
        if len(names) % len(tensors):
            raise InputError(
                f"expected a file for each of {self._spec.describe()}, or several such sets, "
                f"but -d has {counted(len(names), 'file')}"
            )
        return [
            self._of_set(names[start : start + len(tensors)]) for start in range(0, len(names), len(tensors))
        ]

    def _of_set(self, names: tuple[str, ...]) -> Sample:
        specs = [replace(self._spec, tensors=[tensor]) for tensor in self._spec.tensors]
        parts = [self._only_sample(name, spec) for name, spec in zip(names, specs, strict=True)]
        sample = self._sample(",".join(names), 0, [part[0] for part in parts])
        return replace(sample, origin=origin_of(max(parts, key=lambda part: part[0].size)))

    def _made_up(self) -> Sample:
        settings, graph, tensors = self._settings, self._model.graph, self._model.inputs.tensors
        self._spec.require_sizes()
        if (
            settings.random
            or settings.seed is not None
            or settings.benchmark
            or settings.profile
            or settings.profile_outputs
        ):
            return Sample("random", 0, dummy.random_values(graph, tensors, settings.seed or 0))
        if tensors:
            console.note("no input was given, so the inputs are zeros; --random gives random values")
        return Sample("zeros", 0, dummy.zeros(graph, tensors))

    def _of_file(self, name: str) -> Iterator[Sample | InputError]:
        try:
            for index, arrays in enumerate(self._read(name, self._spec)):
                yield self._sample(name, index, arrays)
        except InputError as error:
            yield error

    def _only_sample(self, name: str, spec: SampleSpec) -> Arrays:
        return only_sample(self._read(name, spec), name, spec.tensors)

    def _read(self, name: str, spec: SampleSpec) -> Iterator[Arrays]:
        if name == STANDARD_STREAM:
            return read_stream(standard_input(), "standard input", spec, self._settings.input_format)
        return read_file(Path(name), spec, self._settings.input_format)

    def _sample(self, source: str, index: int, arrays: Arrays) -> Sample:
        return Sample(source, index, [arrays[place] for place in self._from_given_order], origin_of(arrays))

    def _format(self, name: str) -> str | None:
        return self._settings.input_format or format_of_name(Path(name))

    def is_picture(self, name: str) -> bool:
        return self._format(name) == "image" and os.path.isfile(name)

    def _metadata(self, tensor: Tensor) -> TensorMetadata:
        return self._model.metadata.inputs[self._model.inputs.tensors.index(tensor)]
