"""What a benchmark and a profile hold. Times are in milliseconds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from armnn_cli.backends.protocol import Ceilings
from armnn_cli.network import Layer
from armnn_cli.profiling.modules import ModulePath, short_name

Bound = Literal["compute", "memory", "launch"]
LIGHT_OPS = frozenset({"CONCATENATION", "DEQUANTIZE", "EXPAND_DIMS", "PAD", "QUANTIZE", "RESHAPE", "SQUEEZE"})
"""These often ride along with a layer that does the work, so a row names them last."""


def spread(samples: np.ndarray) -> float:
    """Half the range of the middle half of the samples: a few interrupted runs do not move it."""
    low, high = np.percentile(samples, [25, 75])
    return float(high - low) / 2


@dataclass(frozen=True)
class Latency:
    min: float
    median: float
    p90: float
    p99: float
    spread: float

    @classmethod
    def of(cls, samples: np.ndarray) -> "Latency":
        least, median, p90, p99 = np.percentile(samples, [0, 50, 90, 99]).tolist()
        return cls(least, median, p90, p99, spread(samples))


@dataclass(frozen=True)
class TokenRate:
    """One of a language model's signatures, which takes in `tokens` in `time_ms`."""

    signature: str
    tokens: int
    time_ms: float

    @property
    def phase(self) -> str:
        return "decode" if self.signature == "decode" else "prefill"

    @property
    def tokens_per_s(self) -> float:
        return self.tokens * 1e3 / self.time_ms


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """How long a model takes to load, to run for the first time, and to run once it is warm."""

    model: str
    devices: dict[str, str]
    """The device of each backend that runs a layer, best first."""
    runs: int
    latency_ms: Latency
    load_ms: float
    parse_ms: float
    optimize_ms: float
    compile_ms: float
    first_ms: float
    token_rates: Sequence[TokenRate] = ()

    @property
    def device(self) -> str:
        return next(iter(self.devices.values()))


@dataclass(frozen=True, order=True)
class Operator:
    """One of the file's operators, or with no number a layer that stands for none."""

    graph: int
    number: int | None
    type: str
    composite: str = field(default="", compare=False)
    """The name of the composite that it is, or that it is a part of."""

    @property
    def label(self) -> str:
        return self.composite or self.type

    @property
    def part(self) -> str:
        """Its type, where the label names only the composite around it."""
        return self.type if self.composite and self.type != "STABLEHLO_COMPOSITE" else ""

    @property
    def place(self) -> str:
        """Its index, after that of its subgraph unless this is the first: `7` or `2:7`."""
        if self.number is None:
            return "-"
        return f"{self.graph}:{self.number}" if self.graph else str(self.number)

    def __str__(self) -> str:
        text = self.label if self.number is None else f"{self.label} {self.place}"
        return f"{text} ({self.part})" if self.part else text


class Fallback(NamedTuple):
    """A layer that better backends refused. `backend` is None if they all did."""

    operator: Operator
    backend: str | None
    refusals: dict[str, str]


@dataclass(frozen=True, kw_only=True, eq=False)
class TimedPart:
    """Something that takes time in a run. All but a `Row` are transfers and launches."""

    kind: str
    name: str
    backend: str
    bytes: int
    time_ms: float
    spread_ms: float
    samples_ms: np.ndarray = field(repr=False)
    """Its time in each profiled run."""
    starts_ms: np.ndarray = field(repr=False)
    """When it first began in each profiled run."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Row(TimedPart):
    """Layers that run as one."""

    operators: tuple[Operator, ...]
    main: Operator
    """The operator that the row is known by: the one with most to do."""
    module: ModulePath
    family: str
    """What totals count it under: the labels of its operators that have MACs, or else that of `main`."""
    method: str
    dtype: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    calls: int
    """How often it runs in one inference. `macs`, `bytes` and the times cover all the calls."""
    macs: int
    bound: Bound | None
    ceiling_ms: float | None
    """The least time that the ceiling named by `bound` allows."""
    layer: Layer = field(repr=False)
    """The optimized layer behind `main`."""

    @property
    def other_operators(self) -> list[Operator]:
        others = (operator for operator in self.operators if operator.number != self.main.number)
        return sorted(others, key=lambda operator: operator.type in LIGHT_OPS)

    @property
    def short_name(self) -> str:
        return short_name(self.name, self.module)

    @property
    def title(self) -> str:
        """As in `CONV_2D 18 +2`, where two more operators are in the row."""
        others = len(self.other_operators)
        return f"{self.main} +{others}" if others else str(self.main)

    @property
    def relative_spread(self) -> float | None:
        return self.spread_ms / self.time_ms if self.time_ms else None

    @property
    def gflops(self) -> float:
        return 2 * self.macs / self.time_ms / 1e6 if self.time_ms else 0.0

    @property
    def gbytes_per_s(self) -> float:
        return self.bytes / self.time_ms / 1e6 if self.time_ms else 0.0

    @property
    def efficiency(self) -> float | None:
        """How much of its ceiling it reaches, where 1 is all."""
        return self.ceiling_ms / self.time_ms if self.ceiling_ms is not None and self.time_ms else None


class TimelineSpan(NamedTuple):
    part: TimedPart
    start_ms: float
    end_ms: float


@dataclass(frozen=True, kw_only=True)
class Profile(Benchmark):
    """A benchmark, and where the time of a run goes."""

    layers: list[Row]
    """In the order in which they first run."""
    overheads: list[TimedPart]
    timeline: list[TimelineSpan] = field(repr=False)
    """One real run of typical length."""
    profiled_ms: np.ndarray = field(repr=False)
    """The whole time of each profiled run, the reading of its clocks included."""
    folded: list[Operator]
    """Worked out or removed when the model was loaded."""
    not_run: list[Operator]
    """In a branch or a loop that this input does not enter, or run only once."""
    fallbacks: list[Fallback]
    ceilings: dict[str, Ceilings]
    layer_ids: dict[Layer, int] = field(repr=False)
    arena_bytes: int
    weight_bytes: int

    @property
    def parts(self) -> list[TimedPart]:
        return [*self.layers, *self.overheads]

    @property
    def macs(self) -> int:
        return sum(row.macs for row in self.layers)

    @cached_property
    def sum_ms(self) -> float:
        return sum(part.time_ms for part in self.parts)

    def share(self, time_ms: float) -> float:
        """That time as a fraction of `sum_ms`."""
        return time_ms / self.sum_ms if self.sum_ms else 0.0
