"""What the float and the integer cells have in common."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from armnn_cli.backends.reference.number_types import require_type, type_name
from armnn_cli.network import Quantization, Tensor
from armnn_cli.network.recurrent import Cell

State = list[np.ndarray]
"""The last output and, in an LSTM, the cell; each is [batch, width]."""


@dataclass(frozen=True)
class Recurrence:
    """One run of one direction."""

    driven: np.ndarray
    """What the inputs add to the gates. It does not depend on the state, so all steps are done at once."""
    step: Callable[[np.ndarray, State], State]


Starter = Callable[[Cell[np.ndarray]], Recurrence]


def stacked_tensor(gates: dict[str, Tensor]) -> Tensor:
    """The gates' weights as one matrix with a scale for each row, so that one product serves them all."""
    parts = list(gates.values())
    require_type(parts, [type_name(parts[0])])
    rows = parts[0].shape[0]
    whole = replace(parts[0], shape=(rows * len(parts), *parts[0].shape[1:]), data=None)
    scales = [np.resize(part.quantization.scales, rows) for part in parts if part.quantization]
    if len(scales) == len(parts):
        whole.quantization = Quantization(np.concatenate(scales), np.zeros(whole.shape[0], np.int64))
    return whole


def stacked(gates: dict[str, np.ndarray]) -> np.ndarray:
    return np.concatenate(list(gates.values()))


def by_gate(sums: np.ndarray, gates: Iterable[str], width: int) -> dict[str, np.ndarray]:
    """The columns of each gate."""
    return {gate: sums[:, index * width : (index + 1) * width] for index, gate in enumerate(gates)}
