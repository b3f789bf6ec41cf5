"""A comparison as text."""

import heapq

from armnn_cli.profiling.comparing import Comparison, TensorDifference
from armnn_cli.profiling.modules import ModulePaths, short_name
from armnn_cli.reports.layout import MAX_LINES, headed_table
from armnn_cli.text import counted

WORST_SHOWN = 30


def comparison_lines(comparison: Comparison, width: int, is_whole: bool = False) -> list[str]:
    """The layers that are not identical, and then every output."""
    layers = list(comparison.layers.values())
    differing = [each for each in layers if not (each.so_far.identical and each.difference.identical)]
    heading = [f"Against {comparison.against}", "relative", "largest", "differ", "own", "", "name"]
    modules = ModulePaths(finding.layer for finding in layers if finding.layer)
    shown = differing if is_whole or len(differing) < MAX_LINES else _worst(differing)
    lines = headed_table(heading, [_cells(finding, modules) for finding in shown], "*>>>><*", width)
    if shown is not differing:
        lines.append(
            f"These are the worst of {len(differing):,} by their own error; --group-by none lists all"
        )
    if layers:
        matching = sum(finding.difference.matches for finding in layers)
        counts = f"{matching:,} of {len(layers):,}, with {len(layers) - len(differing):,} identical"
        lines.append(f"Layer outputs that match {comparison.against}: {counts}")
    for finding in comparison.outputs.values():
        difference = finding.difference
        verdict = (
            "differs from" if difference.excuse else "matches" if difference.matches else "does not match"
        )
        excuse = f"; {difference.excuse}" if difference.excuse else ""
        lines.append(f"Output '{finding.tensor.name}' {verdict} {comparison.against}: {difference}{excuse}")
    return lines


def mismatch_message(comparison: Comparison, inferences: int) -> str | None:
    finding = comparison.first_mismatch
    if finding is None:
        return None
    when = f" in inference {finding.inference + 1}" if inferences > 1 else ""
    against = f"{comparison.against}{when}: {finding.difference}"
    if finding.layer:
        return (
            f"{finding.layer.describe()} '{finding.tensor.name}' is the first layer to diverge from {against}"
        )
    hint = ""
    if any(not each.so_far.matches for each in comparison.layers.values()):
        hint = "; each layer matches by itself, but their errors add up"
    elif comparison.layers:
        hint = "; no layer does when each one's output is kept, which points to fusion"
    return f"the output '{finding.tensor.name}' differs from {against}{hint}"


def _worst(findings: list[TensorDifference]) -> list[TensorDifference]:
    """In run order. Of those that fail, the first come before all others."""

    def rank(place: int) -> tuple[bool, float]:
        own = findings[place].difference
        return own.matches, -own.relative if own.matches else place

    return [findings[place] for place in sorted(heapq.nsmallest(WORST_SHOWN, range(len(findings)), key=rank))]


def _cells(finding: TensorDifference, modules: ModulePaths) -> list[str]:
    difference = finding.so_far
    measures = ["-", "-", "-"]
    if not difference.fault:
        largest = (
            counted(int(difference.largest), "step") if difference.in_steps else f"{difference.largest:.2g}"
        )
        measures = [
            f"{difference.relative:.1e}",
            largest,
            f"{difference.differing / max(difference.size, 1):.1%}",
        ]
    own, layer, name = finding.difference, finding.layer, finding.tensor.name
    place = f"{layer.op} {','.join(map(str, layer.operators[:1]))}" if layer else ""
    own_error = "-" if own.fault else f"{own.relative:.1e}" if own.differing else "0"
    name = short_name(name, modules[layer]) if layer else name
    return [place, *measures, own_error, "ok" if own.matches else "FAIL", name]
