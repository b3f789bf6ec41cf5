"""What each input of an RNN or LSTM layer is for, in each direction of time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from armnn_cli.network.graph import Layer

T = TypeVar("T")
GATES = ("input", "forget", "cell", "output")
_ONLY_GATE = ("state",)
PADDED_SEQUENCE = "PADDED_SEQUENCE"
"""No operator of a file: the recurrent layer in its option `op`, with a last input that says how many of its
steps are real. The others leave the state as it is."""


@dataclass(frozen=True)
class Cell(Generic[T]):
    """One direction's operands: tensors, or their values. A gate that lacks one is not in its dictionary.

    An RNN has one gate. An LSTM with no input gate uses one minus the forget gate in its place.
    """

    source: T
    weights: dict[str, T]
    recurrent_weights: dict[str, T]
    biases: dict[str, T]
    states: list[T]
    """The last output and, in an LSTM, the cell."""
    peepholes: dict[str, T]
    norm_weights: dict[str, T]
    projection: T | None
    projection_bias: T | None
    auxiliary: T | None
    auxiliary_weights: dict[str, T]


def cells(layer: Layer, operands: Sequence[T]) -> list[Cell[T]]:
    """The forward cell, then any backward one, from one operand for each of the layer's inputs."""
    given = {position: operand for position, operand in enumerate(operands) if layer.optional(position)}
    if layer.op == "BIDIRECTIONAL_SEQUENCE_LSTM":
        backward_source = 39 if 39 in given and 41 not in given else 0
        return [_lstm(given, 0, 1, 35, auxiliary=40), _lstm(given, backward_source, 18, 37, auxiliary=44)]
    if layer.op == "BIDIRECTIONAL_SEQUENCE_RNN":
        backward_source = 9 if 9 in given and 10 not in given else 0
        return [_rnn(given, 0, 1, auxiliary=10), _rnn(given, backward_source, 5, auxiliary=11)]
    return [_lstm(given, 0, 1, 18, norms=20) if "LSTM" in layer.op else _rnn(given, 0, 1)]


def _by_gate(given: dict[int, T], first: int | None, gates: Sequence[str]) -> dict[str, T]:
    if first is None:
        return {}
    return {gate: given[position] for position, gate in enumerate(gates, first) if position in given}


def _lstm(
    given: dict[int, T],
    source: int,
    first: int,
    state: int,
    norms: int | None = None,
    auxiliary: int | None = None,
) -> Cell[T]:
    weights = _by_gate(given, first, GATES)

    def of_gates(start: int | None, gates: Sequence[str] = GATES) -> dict[str, T]:
        return {gate: operand for gate, operand in _by_gate(given, start, gates).items() if gate in weights}

    return Cell(
        source=given[source],
        weights=weights,
        recurrent_weights=of_gates(first + 4),
        biases=of_gates(first + 11),
        states=[given[state], given[state + 1]],
        peepholes=of_gates(first + 8, ("input", "forget", "output")),
        norm_weights=of_gates(norms),
        projection=given.get(first + 15),
        projection_bias=given.get(first + 16),
        auxiliary=given[39] if of_gates(auxiliary) else None,
        auxiliary_weights=of_gates(auxiliary),
    )


def _rnn(given: dict[int, T], source: int, first: int, auxiliary: int | None = None) -> Cell[T]:
    return Cell(
        source=given[source],
        weights=_by_gate(given, first, _ONLY_GATE),
        recurrent_weights=_by_gate(given, first + 1, _ONLY_GATE),
        biases=_by_gate(given, first + 2, _ONLY_GATE),
        states=[given[first + 3]],
        peepholes={},
        norm_weights={},
        projection=None,
        projection_bias=None,
        auxiliary=given[9] if auxiliary in given else None,
        auxiliary_weights=_by_gate(given, auxiliary, _ONLY_GATE),
    )
