"""The command line as one typed value. `options.py` says what each field means."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

STANDARD_STREAM = "-"


@dataclass(frozen=True, kw_only=True)
class Settings:
    model: Path
    inputs: tuple[str, ...]
    model_by_flag: bool
    """The model came with `-m`, as on ExecuteNetwork's command lines."""

    # Inputs
    input_files: tuple[str, ...]
    files_from: str | None
    input_format: str | None
    input_names: tuple[str, ...]
    input_shapes: tuple[tuple[int, ...], ...]
    normalize: tuple[tuple[float, ...], tuple[float, ...]] | None
    resize: str | None
    sample_rate: int | None
    quantize_input: bool
    raw_input: bool
    split: bool
    random: bool
    seed: int | None

    # Outputs
    top: int | None
    labels: Path | None
    min_score: float | None
    scores: Literal["sigmoid", "softmax"] | None
    draw: str | None
    json: bool
    output_files: tuple[str, ...]
    output_format: str | None
    output_names: tuple[str, ...]
    dequantize_output: bool
    no_print: bool
    ground_truth: Path | None

    # Running
    compute: tuple[str, ...]
    member: str | None
    signature: str | None
    subgraph: int | None
    iterations: int | None
    workers: int
    threshold_ms: float
    feedback: str | dict[str, str] | None
    keep_state: bool
    reset_state: bool
    keep_going: bool

    # Generating text
    prompt: str | None
    max_tokens: int | None
    temperature: float | None

    # Backends
    device: int | None
    threads: int
    rounding: Literal["litert", "micro"]
    dynamic_range: Literal["symmetric", "asymmetric"] | None
    fp16: bool
    fast_math: bool
    no_fusion: bool
    tuning_level: int
    tuning_path: Path | None
    cached_network: Path | None
    save_cached_network: bool
    dump_kernels: Path | None

    # Reports
    info: bool
    benchmark: bool
    profile: bool
    profile_outputs: tuple[Path, ...]
    sort: str | None
    group_by: str | None
    baseline: Path | None
    max_regression: float | None
    event_profile: bool
    network_details: bool
    network_details_only: bool
    visualize: bool

    # Debugging
    compare_litert: bool
    compare_backends: tuple[str, ...]
    compare_files: tuple[str, ...]
    compare_model: Path | None
    tolerance: float | None
    print_layers: bool
    write_layers: bool
    layer_folder: Path | None
    check_finite: bool

    @property
    def measures(self) -> bool:
        """A report of timings takes the tensors' place."""
        writes_profile = bool(self.profile_outputs) and not self.compare_model
        return self.benchmark or self.profile or self.event_profile or writes_profile

    @property
    def compares(self) -> bool:
        return self.compare_litert or bool(self.compare_backends or self.compare_files)

    @property
    def has_stream(self) -> bool:
        """There are INPUT arguments, or a list of them."""
        return bool(self.inputs) or self.files_from is not None

    @property
    def wants_findings(self) -> bool:
        """Classes or detections take the tensors' place."""
        is_asked = self.top or self.min_score is not None or self.draw
        return bool(is_asked or ((self.labels or self.scores) and not self.ground_truth))

    @property
    def resets_samples(self) -> bool:
        """No sample sees the state that another has left."""
        return self.reset_state or bool(self.ground_truth and not self.keep_state)

    @property
    def printed_format(self) -> str:
        """With `-w`, `--output-format` is for the files."""
        return "json" if self.json else (not self.output_files and self.output_format) or "text"

    @property
    def is_timed(self) -> bool:
        """Each inference is timed, as on ExecuteNetwork's command lines."""
        return not self.has_stream or self.model_by_flag or bool(self.iterations or self.threshold_ms)

    @property
    def debugs(self) -> bool:
        return self.compares or self.print_layers or self.write_layers or self.check_finite

    def backend_options(self) -> dict[str, Any]:
        """The fields of `BackendOptions`, which are also keywords of `armnn_cli.load`."""
        return {
            "rounding": self.rounding,
            "dynamic_range": self.dynamic_range,
            "fp16": self.fp16,
            "fast_math": self.fast_math,
            "fusion": not self.no_fusion,
            "device": self.device,
            "threads": self.threads or None,
            "tuning_level": self.tuning_level,
            "tuning_path": self.tuning_path,
            "cached_network": self.cached_network,
            "save_cached_network": self.save_cached_network,
            "dump_kernels": self.dump_kernels,
        }
