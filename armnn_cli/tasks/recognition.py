"""From a picture, a sound or any other input to its classes, its objects or its mask."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from armnn_cli.errors import InputError, ModelError, UnsupportedError
from armnn_cli.network import Tensor
from armnn_cli.parsers.metadata import Metadata, TensorMetadata, read_metadata
from armnn_cli.runtime import Session
from armnn_cli.tasks.detection import Detector, find_box_outputs
from armnn_cli.tasks.findings import Box, Finding, label_of, last_layer
from armnn_cli.tasks.scores import Activation, Scores, is_row
from armnn_cli.tasks.yolo import YoloHead, has_raw_head
from armnn_cli.tensor_io.dummy import rate_inputs
from armnn_cli.tensor_io.labels import Labels, read_labels
from armnn_cli.tensor_io.layout import picture_layout
from armnn_cli.tensor_io.reading import read_file
from armnn_cli.tensor_io.spec import (
    NO_ORIGIN,
    Arrays,
    AskForOption,
    Origin,
    SampleSpec,
    describe,
    origin_of,
    with_placeholders,
)

if TYPE_CHECKING:
    from PIL.Image import Image

_DEFAULT_TOP = 5
_ULTRALYTICS_TASKS = ("detect", "classify", "semantic")


@dataclass(frozen=True)
class Recognition:
    """The result of one sample."""

    findings: list[Finding]
    """Best first."""
    outputs: Arrays = field(repr=False)
    mask: np.ndarray | None = field(repr=False)
    """A segmenter's class for each pixel of the model's input."""
    origin: Origin = field(repr=False)

    @property
    def seconds(self) -> tuple[float, float] | None:
        """The start and the end of a window of sound."""
        return self.origin.seconds

    def draw(self) -> "Image":
        """The user's picture with the findings on it."""
        from armnn_cli.tasks.drawing import draw  # Slow to import: it brings in Pillow.

        if self.origin.picture is None:
            raise AskForOption("there is no picture to draw on: the input is not one")
        return draw(self.origin.picture, self.findings, self.mask, self.origin.placement)


class Recognizer:
    """Runs a classifier, a detector or a segmenter, whichever the session's model is.

    `labels` are names or a file of them, by default those of the metadata. `outputs` are the positions
    of those that may hold the scores.
    """

    def __init__(
        self,
        session: Session,
        labels: str | Path | Sequence[str] | None = None,
        *,
        top: int | None = None,
        min_score: float | None = None,
        scores: Activation | None = None,
        outputs: Sequence[int] = (),
    ) -> None:
        if scores not in (None, *get_args(Activation)):
            raise InputError(f"scores is sigmoid or softmax, not {scores!r}")
        self._session, self._graph = session, session.network.graphs[session.graph_index]
        self._top, self._min_score, self._activation, self._outputs = top, min_score, scores, outputs
        if isinstance(labels, str | os.PathLike):
            self._given_labels: Labels | None = read_labels(Path(labels))
        else:
            self._given_labels = None if labels is None else Labels(labels, "the list")

    def run(self, path: str | Path, **reading: Any) -> Iterator[Recognition]:
        """A result for each sample of the file, from a fresh state. `reading` goes to `SampleSpec`."""
        session = self._session
        spec = SampleSpec(
            session.inputs,
            unsized=with_placeholders(session.inputs),
            asks_about_state=session.stateful,
            rate_inputs=rate_inputs(self._graph, session.inputs),
            keeps_pictures=True,
            metadata=lambda tensor: self.metadata.inputs[session.inputs.index(tensor)],
        )
        session.reset()
        for arrays in read_file(Path(path), replace(spec, **reading)):
            yield self.interpret(arrays, session.run(*arrays), origin_of(arrays))

    def interpret(self, inputs: Arrays, outputs: Arrays, origin: Origin = NO_ORIGIN) -> Recognition:
        """What the outputs of one run say. By default, all objects, or the best five classes."""
        mask = None
        if self.detector:
            found = self.detector.detect(inputs, outputs, origin.placement, self._min_score)
            findings = [
                Finding(int(index), score, label_of(int(index), self._detector_names), Box(*box))
                for index, score, box in zip(*(part[: self._top].tolist() for part in found), strict=True)
            ]
        elif is_row((array := outputs[self.position]).shape):
            findings = self.scores.best_classes(array, self._top or _DEFAULT_TOP)
        else:
            mask = self.scores.mask(array)
            findings = self.scores.largest_classes(
                mask, array.shape, origin.placement, self._top or _DEFAULT_TOP
            )
        if self._min_score is not None:
            findings = [each for each in findings if each.score >= self._min_score]
        return Recognition(findings, outputs, mask, origin)

    def check(self) -> None:
        """Raise now whatever can be known to be wrong before a run."""
        if self.detector:
            _ = self._detector_names
        elif count := row_length(self.scores.tensor):
            self.scores.names(count)

    @cached_property
    def metadata(self) -> Metadata:
        return session_metadata(self._session)

    @cached_property
    def detector(self) -> Detector | None:
        if self._outputs:
            return None
        inputs, outputs = self._session.inputs, self._session.outputs
        export = self._readable_metadata.ultralytics
        if export and export.task == "detect":
            return YoloHead(outputs[0], len(export.names), export.end_to_end)
        count = len(self._given_labels.names) if self._given_labels else 0
        if not export and has_raw_head(inputs, outputs, count):
            return YoloHead(outputs[0], count, end_to_end=False)
        return find_box_outputs(self._graph, outputs, self._readable_metadata.outputs)

    @cached_property
    def position(self) -> int:
        """Of the output that holds the scores, or a detector's classes."""
        if self.detector:
            return self.detector.class_output
        export = None if self._outputs else self._readable_metadata.ultralytics
        if export and export.task not in _ULTRALYTICS_TASKS:
            raise UnsupportedError(
                f"Ultralytics' task {export.task!r} is not decoded, only 'detect' and 'classify'; "
                "without --top, --labels and --draw, the command gives the raw outputs"
            )
        tensors = self._session.outputs
        chosen = offered = self._outputs or range(len(tensors))
        if len(offered) > 1:
            chosen = [position for position in offered if (row_length(tensors[position]) or 0) > 1]
        if len(chosen) != 1:
            known = ", ".join(describe(tensors[position]) for position in offered)
            raise InputError(f"which output holds the scores? Choose one with -o: {known}")
        return chosen[0]

    @cached_property
    def scores(self) -> Scores:
        return self.scores_of(self.position)

    def scores_of(self, position: int) -> Scores:
        layer = last_layer(self._graph, self._graph.outputs[position])
        layouts = [picture_layout(tensor.shape) for tensor in self._session.inputs]
        channels_first = any(layout and layout.channels_first for layout in layouts)
        tensor = self._session.outputs[position]
        return Scores(tensor, layer, self._labels(position), self._activation, channels_first)

    @cached_property
    def _readable_metadata(self) -> Metadata:
        """Damaged metadata need not stop a run that can do without it."""
        try:
            return self.metadata
        except ModelError:
            return Metadata((), (TensorMetadata(),) * len(self._session.outputs))

    def _labels(self, position: int) -> Labels:
        return self._given_labels or Labels(self.metadata.outputs[position].labels, "the model's metadata")

    @cached_property
    def _detector_names(self) -> Sequence[str]:
        if self._activation:
            raise InputError("--scores is for classifiers and masks; a detector's scores are final")
        labels, count = self._labels(self.position), self.detector and self.detector.class_count
        # A fine-tuned model may keep its original's class count, while its metadata names only those in use.
        if (
            not count
            or len(labels.names) == len(self._readable_metadata.outputs[self.position].labels) < count
        ):
            return labels.names
        return labels.for_classes(count)


def row_length(tensor: Tensor) -> int | None:
    """How many scores the output has, if it is known to be one row."""
    return tensor.size if is_row(tensor.shape) and not tensor.dynamic else None


def session_metadata(session: Session) -> Metadata:
    """With an entry for each of the session's inputs and outputs."""
    network, index = session.network, session.graph_index
    metadata = read_metadata(network.file, index).without(network.fed_back.get(index))
    inner = (TensorMetadata(),) * (len(session.outputs) - len(metadata.outputs))
    return replace(metadata, outputs=metadata.outputs + inner)
