"""The figures and sentences that the text and the page both show."""

from collections.abc import Iterable, Sequence

from armnn_cli.profiling.model_comparison.records import LayerError, ModelComparison, OutputError
from armnn_cli.reports.units import percent
from armnn_cli.text import counted

LEGEND = (
    "Errors are ratios of signal to noise in dB, where 20 dB is an error of 10% and 40 dB one of 1%. "
    "The own error is that of the layer alone, given the original's inputs."
)
OUTPUT_HEADINGS = ["dB", "error", "cosine", "top-1"]
LAYER_HEADINGS = ["so far", "own", "weights", "clipped", "used"]
NOTABLE_GAIN_DB = 1.0
NONE = "-"
NO_SUSPECTS = "No layer has an error of its own worth naming."


def decibels(value: float | None) -> str:
    return NONE if value is None else f"{value:.1f}"


def worst_first(outputs: Iterable[OutputError]) -> list[OutputError]:
    return sorted(outputs, key=lambda output: -output.relative_error)


def output_figures(output: OutputError) -> list[str]:
    return [
        decibels(output.sqnr_db),
        percent(output.relative_error, 2),
        NONE if output.cosine is None else f"{output.cosine:.4f}",
        percent(output.top1_agreement, 1) or NONE,
    ]


def layer_values(layers: Sequence[LayerError]) -> list[float | None]:
    """Of several layers, the error so far after the last, and the worst of each other figure."""

    def known(values: Iterable[float | None]) -> list[float]:
        return [value for value in values if value is not None]

    return [
        next(iter(known(layer.sqnr_db for layer in reversed(layers))), None),
        min(known(layer.own_sqnr_db for layer in layers), default=None),
        min(known(layer.weights_sqnr_db for layer in layers), default=None),
        max(known(layer.clipped for layer in layers), default=None),
        min(known(layer.range_used for layer in layers), default=None),
    ]


def layer_figures(layers: Sequence[LayerError]) -> list[str]:
    *ratios, clipped, used = layer_values(layers)
    return [*map(decibels, ratios), percent(clipped, 2 if clipped else 0) or NONE, percent(used) or NONE]


def suspect_heading(layer: LayerError) -> str:
    return f"{layer.title} {layer.short_name}"


def verdict(layer: LayerError) -> str:
    if layer.own_sqnr_db is None:
        return layer.explanation
    effect = "" if layer.effect_db is None else f", and alone takes the output to {layer.effect_db:.1f} dB"
    return f"{layer.explanation} Its own error is at {decibels(layer.own_sqnr_db)} dB{effect}."


def coverage(comparison: ModelComparison) -> str:
    unmatched = sum(layer.twin is None for layer in comparison.layers)
    lacking = f", of which {unmatched:,} could not be matched with the original's" if unmatched else ""
    return (
        f"{counted(comparison.samples, 'input')} through {counted(len(comparison.layers), 'layer')}{lacking}"
    )


def rounding_note(comparison: ModelComparison) -> str:
    """Whether XNNPACK's way of rounding float inputs would give another picture."""
    changes = [
        (output, output.asymmetric_sqnr_db - output.sqnr_db)
        for output in worst_first(comparison.outputs)
        if output.sqnr_db is not None and output.asymmetric_sqnr_db is not None
    ]
    for output, gain in changes[:1]:
        if abs(gain) >= NOTABLE_GAIN_DB:
            return (
                "These figures are for float inputs that are rounded symmetrically, as the file says. On "
                f"devices XNNPACK rounds them asymmetrically, and '{output.name}' then has "
                f"{decibels(output.asymmetric_sqnr_db)} dB in place of {decibels(output.sqnr_db)}. "
                "Add --dynamic-range asymmetric to compare the layers in that way."
            )
    return ""
