"""Where results go: standard output, the files of `-w`, and the tally of `--ground-truth`."""

import io
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from armnn_cli.cli import console
from armnn_cli.cli.findings import finding_line, finding_record
from armnn_cli.cli.loading import LoadedModel
from armnn_cli.cli.samples import Sample
from armnn_cli.cli.settings import Settings
from armnn_cli.cli.sources import Sources
from armnn_cli.errors import InputError, ModelError
from armnn_cli.network import Tensor
from armnn_cli.tasks.recognition import Recognition, Recognizer, row_length
from armnn_cli.tensor_io.accuracy import Accuracy
from armnn_cli.tensor_io.encoding import json_line, text_line
from armnn_cli.tensor_io.layout import PixelMeaning
from armnn_cli.tensor_io.spec import Arrays, describe
from armnn_cli.tensor_io.values import plain, real_values
from armnn_cli.tensor_io.writing import (
    OutputFiles,
    Result,
    Stack,
    TemplateNames,
    encode,
    file_sets,
    is_template,
)
from armnn_cli.text import printable

_BINARY_FORMATS = ("npy", "npz", "raw", "png")


class Results:
    def __init__(
        self, model: LoadedModel, settings: Settings, sources: Sources, resources: ExitStack
    ) -> None:
        self._settings = settings
        self._positions = model.output_order
        self._tensors = [model.outputs.tensors[position] for position in self._positions]
        self._recognizer = Recognizer(
            model.session,
            settings.labels,
            top=settings.top,
            min_score=settings.min_score,
            scores=settings.scores,
            outputs=self._positions if settings.output_names else (),
        )
        if settings.wants_findings:
            self._recognizer.check()
        self._latest: Recognition | None = None
        self._names_sources = sources.is_open_ended or len(sources.known) > 1
        self._names_sources |= len(settings.input_files) > len(model.input_order)
        self._is_terminal = sys.stdout.isatty()
        self._accuracy = (
            self._start_accuracy(settings.ground_truth, sources) if settings.ground_truth else None
        )
        self._prints = not (settings.no_print or settings.measures or (self._accuracy and not settings.top))

        self._format = settings.printed_format
        if self._prints and self._is_terminal and self._format in _BINARY_FORMATS:
            raise InputError(f"will not print {self._format} data on a terminal; redirect it, or use -w")
        self._archive = io.BytesIO()
        self._stack = Stack(self._archive, "npz", resources) if self._format == "npz" else None

        self._writer, self._names = sources.writer, TemplateNames(keeps_existing=sources.is_open_ended)
        self._files = self._start_files(resources) if settings.output_files else None
        if settings.draw:
            self._check_drawing(settings.draw)

    def show(self, sample: Sample, outputs: Arrays) -> None:
        if not self._prints:
            return
        if self._stack:
            self._stack.add(self._result(sample, outputs))
        elif self._format != "text":
            self._print(encode(self._result(sample, outputs), self._format))
        elif self._settings.wants_findings:
            prefix = (f"{printable(sample.source)}\t" if self._names_sources else "") + _time_of(sample)
            if findings := self._recognition(sample, outputs).findings:
                self._print("\n".join(prefix + finding_line(found) for found in findings))
        else:
            pairs = zip(self._tensors, self._chosen(outputs), strict=True)
            lines = [text_line(tensor, array, self._is_terminal) for tensor, array in pairs]
            self._print("\n".join(_time_of(sample) + line for line in lines))

    def keep(self, position: int, sample: Sample, outputs: Arrays) -> None:
        """Write and score the result that is at `position` among all."""
        if self._files and self._settings.has_stream:
            self._files.collect(position, self._result(sample, outputs))
        elif self._files:
            self._files.replace(position, self._result(sample, outputs))
        if self._settings.draw:
            self._draw(self._settings.draw, position, sample, outputs)
        if self._accuracy:
            best = self._recognizer.scores.best_classes(
                outputs[self._recognizer.position], 5, needs_classes=True
            )
            self._accuracy.add(sample.source, position, [found.index for found in best])

    def finish(self, samples: int) -> None:
        """`samples` counts those that failed too."""
        if self._files:
            self._files.finish()
        if self._stack and self._prints:
            self._stack.finish()
            self._print(self._archive.getvalue())
        if self._accuracy:
            self._accuracy.check_length(samples)
            self._show_accuracy(self._accuracy)

    def _print(self, content: str | bytes) -> None:
        try:
            console.show(content)
        except BrokenPipeError:
            if not self._files:
                raise
            # `| head` has seen enough, but the files are still wanted.
            console.discard(sys.stdout)
            self._prints = False

    def _chosen(self, outputs: Arrays) -> Arrays:
        arrays = [outputs[position] for position in self._positions]
        return list(map(real_values, arrays, self._tensors)) if self._settings.dequantize_output else arrays

    def _result(self, sample: Sample, outputs: Arrays) -> Result:
        record = partial(self._record, sample, outputs)
        return Result(sample.source, self._tensors, self._chosen(outputs), record, self._pixel_meaning)

    def _pixel_meaning(self, tensor: Tensor, array: np.ndarray) -> PixelMeaning:
        try:
            return self._recognizer.scores_of(self._positions[self._tensors.index(tensor)]).pixel_meaning(
                array.shape
            )
        except ModelError:  # A picture can be written without the metadata's labels.
            return PixelMeaning()

    def _recognition(self, sample: Sample, outputs: Arrays) -> Recognition:
        """One result may be printed, written and drawn."""
        if self._latest is None or self._latest.outputs is not outputs:
            self._latest = self._recognizer.interpret(sample.arrays, outputs, sample.origin)
        return self._latest

    def _check_drawing(self, name: str) -> None:
        from armnn_cli.tasks import drawing  # Slow to import: it brings in Pillow.

        drawing.format_of(name)
        if not is_template(name):
            if self._names_sources:
                raise InputError(f"{name} can hold one picture; put {{stem}} or {{index}} in its name")
            self._writer.check(Path(name))

    def _draw(self, name: str, position: int, sample: Sample, outputs: Arrays) -> None:
        from armnn_cli.tasks import drawing

        content = drawing.encoded(self._recognition(sample, outputs).draw(), drawing.format_of(name))
        self._writer.write(self._names.path(name, position, sample.source), content)

    def _record(self, sample: Sample, outputs: Arrays) -> dict[str, Any]:
        record: dict[str, Any] = {"input": sample.source, "sample": sample.index}
        if seconds := sample.origin.seconds:
            record["start"], record["end"] = (round(each, 6) for each in seconds)
        if not self._settings.top:
            pairs = zip(self._tensors, self._chosen(outputs), strict=True)
            record["outputs"] = {tensor.name: plain(array) for tensor, array in pairs}
        if self._settings.wants_findings or self._recognizer.detector:
            key = "detections" if self._recognizer.detector and not self._settings.top else "top"
            record[key] = list(map(finding_record, self._recognition(sample, outputs).findings))
        return record

    def _start_files(self, resources: ExitStack) -> OutputFiles:
        form = self._settings.output_format
        sets = file_sets(self._settings.output_files, form, len(self._tensors))
        return OutputFiles(sets, form, self._writer, resources, self._names)

    def _start_accuracy(self, path: Path, sources: Sources) -> Accuracy:
        scores = self._recognizer.scores
        count = None if self._recognizer.detector else row_length(scores.tensor)
        if count is None:
            raise InputError(f"--ground-truth needs a classifier's scores, not {describe(scores.tensor)}")
        accuracy = Accuracy(path, scores.names(count, needs_classes=True), max(count, 2))
        if self._settings.files_from is None:
            accuracy.check_order(sources.known)
        return accuracy

    def _show_accuracy(self, accuracy: Accuracy) -> None:
        total = accuracy.samples
        if not total:
            return
        if self._format == "json":
            shares = {"top1": accuracy.top1 / total, "top5": accuracy.top5 / total}
            self._print(json_line({"samples": total, **shares}))
            return
        for name, right in (("top-1", accuracy.top1), ("top-5", accuracy.top5)):
            self._print(f"{name} accuracy: {right / total:.2%} ({right} of {total})")


def _time_of(sample: Sample) -> str:
    """The first cell of a line about a window of sound."""
    return "{:.3f}-{:.3f}\t".format(*sample.origin.seconds) if sample.origin.seconds else ""
