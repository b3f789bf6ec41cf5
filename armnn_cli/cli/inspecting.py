"""-A, -B, -C, -p, -F and --check-finite."""

import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from armnn_cli.backends.protocol import Arrays
from armnn_cli.cli import console
from armnn_cli.cli.failures import CheckFailed
from armnn_cli.cli.loading import LoadedModel, open_session
from armnn_cli.cli.settings import Settings
from armnn_cli.errors import InputError
from armnn_cli.network import Tensor
from armnn_cli.profiling.accounting import layer_ids
from armnn_cli.profiling.backend_comparison import BackendComparison
from armnn_cli.profiling.comparing import Comparison
from armnn_cli.profiling.litert import LiteRtComparison
from armnn_cli.profiling.replay import Replay
from armnn_cli.reports.armnn import debug_line
from armnn_cli.reports.comparison import comparison_lines, mismatch_message
from armnn_cli.reports.dumps import layer_files
from armnn_cli.reports.layout import terminal_width
from armnn_cli.runtime import Session
from armnn_cli.tensor_io.files import FileWriter, file_errors
from armnn_cli.tensor_io.reading import read_file
from armnn_cli.tensor_io.spec import SampleSpec
from armnn_cli.tensor_io.writing import file_sets

FOLDER_PREFIX = "ArmNNIntermediateLayerOutputs-"


class Inspector:
    def __init__(self, session: Session, settings: Settings, files: FileWriter) -> None:
        self._settings, self._files = settings, files
        looks_inside = settings.compare_backends or settings.print_layers or settings.write_layers
        # A run has changed the session's state by the time that we hear of it, so a second one follows it.
        self._follows = session.stateful and bool(looks_inside or settings.check_finite)
        self._session = open_session(settings) if self._follows else session
        self._others: list[BackendComparison | LiteRtComparison] = []
        if settings.compare_backends:
            self._others.append(BackendComparison(",".join(settings.compare_backends), _open_twin(settings)))
        if settings.compare_litert:
            self._others.append(LiteRtComparison(session, settings.signature))
        self._saved = (
            _SavedOutputs(LoadedModel(session, settings), settings) if settings.compare_files else None
        )
        self._with_saved = Comparison("the saved outputs")
        self._not_finite: str | None = None
        self._count = 0

    def inspect(self, inputs: Arrays, outputs: Arrays) -> None:
        can_look_inside = self._follows or not self._session.stateful
        run = Replay(self._session, self._count, inputs, outputs, self._settings.tolerance, can_look_inside)
        self._count += 1
        self._dump(run)
        for comparison in self._others:
            comparison.add(run)
        if self._saved:
            self._with_saved.add_outputs(run, self._saved.next_for(outputs))
        if self._settings.check_finite and not self._not_finite and (source := run.non_finite_source()):
            self._not_finite = f"in inference {self._count}, {source}" if run.number else source

    def explain_non_finite(self, inputs: Arrays, outputs: Arrays) -> None:
        run = Replay(self._session, self._count, inputs, outputs)
        if self._session.stateful:
            console.note(f"{run.non_finite_output()}; --check-finite names the layer")
        else:
            console.note(f"an output is not finite; {run.non_finite_source()}")

    def reset(self) -> None:
        if self._follows:
            self._session.reset()
        for comparison in self._others:
            comparison.reset()

    def finish(self) -> None:
        comparisons = (*self._others, self._with_saved)
        for comparison in comparisons:
            for line in comparison_lines(comparison, terminal_width(), self._settings.group_by == "none"):
                console.say(line)
            if self._settings.model_by_flag:  # Scripts around ExecuteNetwork look for these.
                for error in comparison.byte_errors.values():
                    console.say(f"Byte level root mean square error: {error:g}")
        failures = [self._not_finite, *(mismatch_message(each, self._count) for each in comparisons)]
        if any(failures):
            raise CheckFailed("; ".join(filter(None, failures)))

    def _dump(self, run: Replay) -> None:
        if self._settings.write_layers:
            for path, content in layer_files(run, self._folder):
                self._files.write(path, content)
        elif self._settings.print_layers:
            ids = layer_ids(run.plan)
            for output in run.layer_outputs:
                console.show(debug_line(output, ids[output.layer]))

    @cached_property
    def _folder(self) -> Path:
        """A new one is private, and holds nothing stale."""
        folder = self._settings.layer_folder or Path(tempfile.mkdtemp(prefix=FOLDER_PREFIX))
        with file_errors("make", folder):
            folder.mkdir(parents=True, exist_ok=True)
        console.note(f"writing each layer's outputs to {folder}")
        return folder


def _open_twin(settings: Settings) -> Session:
    """In full precision, so that a comparison shows what reduced precision costs."""
    plain = {"fp16": False, "fast_math": False, "cached_network": None, "save_cached_network": False}
    untuned = {"tuning_level": 0, "tuning_path": None}
    return open_session(settings, compute=list(settings.compare_backends), **plain, **untuned)


class _SavedOutputs:
    """Reads the files of -C in the order in which -w fills them."""

    def __init__(self, model: LoadedModel, settings: Settings) -> None:
        self._model = model
        self._sets = itertools.cycle(file_sets(settings.compare_files, None, len(model.output_order)))
        self._readers: dict[str, Iterator[Arrays]] = {}

    def next_for(self, outputs: Arrays) -> dict[int, np.ndarray]:
        """What the next inference should give, by the outputs' positions."""
        names, order = next(self._sets), self._model.output_order
        groups = [order] if len(names) == 1 else [[position] for position in order]
        expected: dict[int, np.ndarray] = {}
        for name, positions in zip(names, groups, strict=True):
            if name not in self._readers:
                tensors = [
                    replace(
                        self._model.outputs.tensors[position], shape=outputs[position].shape, dynamic=False
                    )
                    for position in positions
                ]
                self._readers[name] = itertools.cycle(_read_results(Path(name), tensors))
            expected.update(zip(positions, next(self._readers[name]), strict=True))
        return expected


def _read_results(path: Path, tensors: list[Tensor]) -> list[list[np.ndarray]]:
    """-w stacks the results of several inferences along a new first axis."""
    try:
        return list(read_file(path, SampleSpec(tensors, whole_numbers="as written")))
    except InputError as error:
        try:
            return list(read_file(path, SampleSpec(tensors, whole_numbers="as written", split=True)))
        except InputError:
            raise error from None
