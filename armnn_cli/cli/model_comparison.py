"""--compare-model."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from armnn_cli.backends.protocol import Arrays
from armnn_cli.cli import console
from armnn_cli.cli.failures import CheckFailed
from armnn_cli.cli.loading import LoadedModel, load_keywords, model_source, open_session
from armnn_cli.cli.samples import Sample, SampleReader, settled
from armnn_cli.cli.settings import Settings
from armnn_cli.cli.sources import Sources
from armnn_cli.errors import InputError
from armnn_cli.parsers.source import open_bundle
from armnn_cli.profiling.model_comparison.comparer import BACKEND, ModelComparer
from armnn_cli.profiling.model_comparison.records import ModelComparison
from armnn_cli.reports import formats, saved
from armnn_cli.reports.layout import terminal_width
from armnn_cli.reports.model_comparison.document import comparison_document
from armnn_cli.reports.model_comparison.summary import worst_first
from armnn_cli.reports.model_comparison.table import comparison_table
from armnn_cli.tensor_io.spec import AskForOption
from armnn_cli.text import counted

Reading = Sample | InputError
SamplePair = tuple[Sample, Arrays]
"""One of the model's samples, with the original's inputs."""


def compare_models(settings: Settings, original: Path, sources: Sources) -> None:
    writers = {path: _writer_for(path) for path in settings.profile_outputs}
    for path in writers:
        sources.writer.check(path)
    if set(settings.compute) - {BACKEND}:
        console.note(f"--compare-model runs on {BACKEND}, whose integers are those of every backend")
    if not (settings.has_stream or settings.input_files or settings.random):
        console.note("no input was given, so the models are compared on random values; real ones tell more")
    settings = replace(settings, compute=(BACKEND,), random=not (settings.has_stream or settings.input_files))
    theirs = replace(settings, model=original, input_names=(), input_shapes=(), output_names=())
    if settings.member:  # It chooses in whichever of the two is a bundle.
        has_members = [bool(open_bundle(model_source(each.model)).members) for each in (settings, theirs)]
        settings = replace(settings, member=settings.member if has_members != [False, True] else None)
        theirs = replace(theirs, member=theirs.member if has_members[1] else None)
    shapes = load_keywords(settings)["input_shapes"]
    comparer = ModelComparer(
        partial(open_session, settings), partial(open_session, theirs, input_shapes=shapes)
    )
    model = LoadedModel(comparer.model, settings)

    console.begin_progress("Comparing", len(sources.known) or None)
    faults = _add_samples(comparer, _PairReader(comparer, model, settings, theirs).pairs(sources), settings)
    comparison = comparer.result(model.output_order)
    for path, writer in writers.items():
        sources.writer.write(path, writer(comparison))
    if settings.json:
        console.show(saved.json_text(comparison_document(comparison)))
    else:
        console.show(comparison_table(comparison, terminal_width(), settings.group_by))
    if faults:
        raise InputError(f"{counted(faults, 'input')} of {faults + comparison.samples:,} failed")
    _check_tolerance(comparison, settings.tolerance)


def _writer_for(path: Path) -> formats.ComparisonWriter:
    if path.name.lower().endswith(".trace.json"):
        raise InputError(f"cannot write {path}: a comparison has no timeline")
    return formats.writer_for(path, formats.COMPARISON_WRITERS)


def _add_samples(
    comparer: ModelComparer, pairs: Iterable[SamplePair | InputError], settings: Settings
) -> int:
    """Returns how many could not be read."""
    faults = 0
    for pair in pairs:
        if isinstance(pair, InputError):
            if not settings.keep_going or isinstance(pair, AskForOption):
                raise pair
            console.error(str(pair))
            faults += 1
            continue
        sample, their_arrays = pair
        if not settings.keep_state and (sample.index == 0 or sample.stands_alone(settings)):
            comparer.reset()
        try:
            comparer.add(sample.arrays, their_arrays)
        except InputError as error:
            raise error.within(sample.source) from error
        console.advance_progress()
    return faults


def _check_tolerance(comparison: ModelComparison, tolerance: float | None) -> None:
    for output in worst_first(comparison.outputs)[:1]:
        if tolerance is not None and output.relative_error > tolerance:
            error = f"a relative error of {output.relative_error:.3g}, and {tolerance:g} is allowed"
            blamed = "".join(
                f"; {each.title} {each.short_name} is most to blame" for each in comparison.suspects[:1]
            )
            raise CheckFailed(f"the output '{output.name}' has {error}{blamed}")


class _PairReader:
    """Reads each file for both models, so that the original gets values that were never rounded.

    Where only one of the two can read a file, the other gets the real values that its inputs stand for.
    """

    def __init__(
        self, comparer: ModelComparer, model: LoadedModel, settings: Settings, theirs: Settings
    ) -> None:
        self._comparer, self._settings = comparer, settings
        original = LoadedModel(comparer.original, theirs)
        original.input_order = [comparer.input_pairs[position] for position in model.input_order]
        self._ours, self._theirs = SampleReader(model, settings), SampleReader(original, theirs)

    def pairs(self, sources: Sources) -> Iterator[SamplePair | InputError]:
        if self._settings.has_stream:
            for name in sources:
                yield from self._paired(
                    [name], *(map(settled, r.stream([name])) for r in (self._ours, self._theirs))
                )
        else:
            yield from self._paired(self._settings.input_files, _sets(self._ours), _sets(self._theirs))

    def _paired(
        self, names: Iterable[str], ours: Iterator[Reading], theirs: Iterator[Reading]
    ) -> Iterator[SamplePair | InputError]:
        are_pictures = bool(names) and all(map(self._ours.is_picture, names))
        reads_twice = (
            names
            and all(map(os.path.isfile, names))
            and (are_pictures or not self._comparer.take_same_values)
        )
        for sample, other in zip(ours, chain(theirs if reads_twice else (), repeat(None)), strict=False):
            if are_pictures and isinstance(sample, AskForOption) and isinstance(other, Sample):
                yield replace(other, arrays=self._comparer.for_model(other.arrays)), other.arrays
            elif isinstance(sample, InputError):
                yield sample
            elif isinstance(other, Sample) and (are_pictures or self._agree(sample.arrays, other.arrays)):
                yield sample, other.arrays
            else:
                yield sample, self._comparer.for_original(sample.arrays)

    def _agree(self, arrays: Arrays, their_arrays: Arrays) -> bool:
        """They differ if whole numbers were stored values to one model, and real ones to the other."""
        return all(map(np.array_equal, arrays, self._comparer.for_model(their_arrays)))


def _sets(reader: SampleReader) -> Iterator[Reading]:
    try:
        yield from reader.sets()
    except InputError as error:
        yield error
