"""A comparison of two models as text."""

from collections.abc import Sequence

from armnn_cli.profiling.grouping import grouped
from armnn_cli.profiling.model_comparison.records import LayerError, ModelComparison
from armnn_cli.reports.layout import DEFAULT_WIDTH, fact_lines, fitted, headed_table, sections, wrapped
from armnn_cli.reports.model_comparison import summary
from armnn_cli.reports.tree import module_tree, outline

OUTPUTS_SHOWN, MODULES_SHOWN = 8, 50
GROUP_LEGEND = (
    "A line for several layers has the error so far after the last, and the worst of each other figure. "
    "--group-by none lists every layer."
)


def comparison_table(
    comparison: ModelComparison, width: int = DEFAULT_WIDTH, group_by: str | None = None
) -> str:
    """The outputs come first and the suspects last, where a terminal leaves them in sight."""
    facts = [
        ("Model", comparison.model),
        ("Original", comparison.original),
        ("Compared", summary.coverage(comparison)),
    ]

    def report(grouping: str, lines: int) -> str:
        legend = summary.LEGEND if grouping == "none" else f"{summary.LEGEND} {GROUP_LEGEND}"
        return sections(
            fact_lines(facts, width),
            _outputs(comparison, width, is_whole=grouping == "none"),
            _layers([*comparison.inputs, *comparison.layers], width, grouping, lines),
            wrapped(legend, width, ""),
            wrapped(summary.rounding_note(comparison), width, ""),
            _suspects(comparison.suspects, width),
        )

    return fitted(report, group_by)


def _outputs(comparison: ModelComparison, width: int, is_whole: bool) -> list[str]:
    shown = comparison.outputs
    if not is_whole and len(shown) > OUTPUTS_SHOWN:
        # Scores matter more than the many tensors of a cache.
        shown = sorted(summary.worst_first(shown), key=lambda each: each.top1_agreement is None)[
            :OUTPUTS_SHOWN
        ]
    rows = [[output.name, *summary.output_figures(output)] for output in shown]
    heading = (
        "Outputs" if shown is comparison.outputs else f"Outputs, {len(shown)} of {len(comparison.outputs):,}"
    )
    return headed_table([heading, *summary.OUTPUT_HEADINGS], rows, "*>>>>", width)


def _layers(layers: Sequence[LayerError], width: int, grouping: str, lines: int) -> list[str]:
    if grouping == "none":
        rows = [[layer.title, *summary.layer_figures([layer]), layer.short_name] for layer in layers]
        return headed_table(["Layers", *summary.LAYER_HEADINGS, "name"], rows, "*>>>>>*", width)
    if grouping == "module":
        modules = module_tree(layers, folds=False)
        if len(modules) > MODULES_SHOWN:  # Each output of a cache is a module of its own.
            modules = [each for each in modules if len(each.items) > 1 or _own_noise(each.items)] or modules
        groups = outline(modules, min(lines, MODULES_SHOWN), _own_noise)
    else:
        groups = list(grouped(layers, lambda layer: layer.family).items())
    rows = [[title, f"{len(members):,}", *summary.layer_figures(members)] for title, members in groups]
    return headed_table([f"By {grouping}", "layers", *summary.LAYER_HEADINGS], rows, "*>>>>>>", width)


def _own_noise(layers: Sequence[LayerError]) -> float:
    return sum(10 ** (-layer.own_sqnr_db / 10) for layer in layers if layer.own_sqnr_db is not None)


def _suspects(suspects: Sequence[LayerError], width: int) -> list[str]:
    if not suspects:
        return [summary.NO_SUSPECTS]
    lines = ["Most to blame"]
    for rank, layer in enumerate(suspects, 1):
        lines += wrapped(f"{rank}. {summary.suspect_heading(layer)}", width, hanging="   ")
        lines += wrapped(summary.verdict(layer), width, " " * 5)
    return lines
