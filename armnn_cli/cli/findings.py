"""`--top`, `--labels` and detections: outputs as labelled findings."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from armnn_cli.cli.loading import LoadedModel
from armnn_cli.cli.settings import Settings
from armnn_cli.errors import InputError, ModelError
from armnn_cli.network import Tensor
from armnn_cli.tensor_io.labels import labels_for_classes, read_labels
from armnn_cli.tensor_io.ranking import Detector, Finding, best_classes, class_count, find_detector
from armnn_cli.tensor_io.spec import Arrays, describe
from armnn_cli.text import printable

_DEFAULT_TOP = 5


class Findings:
    def __init__(self, model: LoadedModel, settings: Settings) -> None:
        self._model, self._settings = model, settings
        asked = settings.top or settings.min_score is not None
        self.are_wanted = bool(asked or (settings.labels and not settings.ground_truth))

    @cached_property
    def detector(self) -> Detector | None:
        model = self._model
        if self._settings.output_names or len(model.graph.outputs) < 3:
            return None
        try:
            return find_detector(model.graph, model.outputs.tensors, model.metadata.outputs)
        except ModelError:  # Damaged metadata need not stop a run that wants only the tensors.
            return find_detector(model.graph, model.outputs.tensors, ())

    @cached_property
    def position(self) -> int:
        """Of the output that the labels are for."""
        if self.detector:
            return self.detector.positions["classes"]
        tensors, chosen = self._model.outputs.tensors, self._model.output_order
        if len(chosen) > 1:
            chosen = [position for position in chosen if (class_count(tensors[position]) or 0) > 1]
        if len(chosen) != 1:
            known = ", ".join(describe(tensors[position]) for position in self._model.output_order)
            raise InputError(f"which output holds the scores? Choose one with -o: {known}")
        return chosen[0]

    @property
    def tensor(self) -> Tensor:
        return self._model.outputs.tensors[self.position]

    @cached_property
    def labels(self) -> Sequence[str]:
        if path := self._settings.labels:
            labels: Sequence[str] = read_labels(path)
        else:
            labels = self._model.metadata.outputs[self.position].labels
        count = None if self.detector else class_count(self.tensor)
        if not labels or not count:
            return labels
        return labels_for_classes(labels, count, str(path or "the model's metadata"))

    def best(self, outputs: Arrays, count: int | None = None) -> list[Finding]:
        """By default, all that a detector finds, and otherwise a few."""
        if self.detector:
            return self.detector.detections(outputs)[:count]
        return best_classes(self.tensor, outputs[self.position], count or _DEFAULT_TOP)

    def records(self, outputs: Arrays) -> list[dict[str, Any]]:
        return [
            {"index": found.index, "label": self._label(found.index), "score": _number(found.score)}
            | ({"box": {side: _number(value) for side, value in found.box.items()}} if found.box else {})
            for found in self._chosen(outputs)
        ]

    def lines(self, outputs: Arrays) -> list[str]:
        """Index, score, any box, and any label, between tabs."""
        lines = []
        for found in self._chosen(outputs):
            box = " ".join(f"{value:.3f}" for value in (found.box or {}).values())
            cells = [str(found.index), f"{found.score:.4f}", box, printable(self._label(found.index) or "")]
            lines.append("\t".join(filter(None, cells)))
        return lines

    def _chosen(self, outputs: Arrays) -> list[Finding]:
        best, least = self.best(outputs, self._settings.top), self._settings.min_score
        return best if least is None else [found for found in best if found.score >= least]

    def _label(self, index: int) -> str | None:
        return self.labels[index] or None if 0 <= index < len(self.labels) else None


def _number(value: float) -> float | None:
    """JSON has no NaN or infinity."""
    return value if math.isfinite(value) else None
