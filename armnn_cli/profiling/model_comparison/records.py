"""What a comparison of two models holds. A ratio of signal to noise is None where there is no error."""

from dataclasses import dataclass
from typing import Literal

from armnn_cli.profiling.modules import ModulePath, short_name
from armnn_cli.profiling.records import Operator

Cause = Literal["range", "clipping", "weights", "bias", "input rounding", "arithmetic"]


@dataclass(frozen=True, kw_only=True)
class OutputError:
    name: str
    sqnr_db: float | None
    cosine: float | None
    top1_agreement: float | None
    """For scores, how often the best class is the same; for indices, the share that are equal."""
    relative_error: float
    """The L2 norm of the error over that of the original."""
    asymmetric_sqnr_db: float | None
    """What `dynamic_range="asymmetric"` would give, if the model has layers that it would change."""


@dataclass(frozen=True, kw_only=True, eq=False)
class LayerError:
    """The errors of a layer, or of a quantized input, whose `main` is of the type INPUT."""

    name: str
    module: ModulePath
    main: Operator
    operators: tuple[int, ...]
    dtype: str
    twin: str | None
    """The name of the original's tensor; None if none was found."""
    sqnr_db: float | None
    """The error so far."""
    own_sqnr_db: float | None
    """The error of this layer alone."""
    effect_db: float | None
    """The error of the worst output if only this layer had one. It is measured only for likely suspects."""
    clipped: float | None
    range_used: float | None
    weights_sqnr_db: float | None
    cause: Cause | None
    """The main cause of its own error."""
    explanation: str

    @property
    def family(self) -> str:
        return self.main.label

    @property
    def short_name(self) -> str:
        return short_name(self.name, self.module)

    @property
    def title(self) -> str:
        return str(self.main)


@dataclass(frozen=True, kw_only=True)
class ModelComparison:
    model: str
    original: str
    samples: int
    inputs: list[LayerError]
    """Only quantized inputs are listed."""
    layers: list[LayerError]
    """In run order."""
    outputs: list[OutputError]
    suspects: list[LayerError]
    """The few layers or inputs that are most to blame, the worst first."""
