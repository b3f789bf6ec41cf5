"""A comparison as text."""

from armnn_cli.profiling.comparing import Comparison, Finding
from armnn_cli.reports.layout import headed_table
from armnn_cli.text import counted


def comparison_lines(comparison: Comparison, width: int) -> list[str]:
    """Every layer that is not identical, and then every output."""
    layers = list(comparison.layers.values())
    differing = [finding for finding in layers if not finding.difference.identical]
    heading = [f"Against {comparison.against}", "relative", "largest", "differ", "", "name"]
    lines = headed_table(heading, list(map(_cells, differing)), "*>>><*", width)
    if layers:
        matching = sum(finding.difference.matches for finding in layers)
        counts = f"{matching:,} of {len(layers):,}, with {len(layers) - len(differing):,} identical"
        lines.append(f"Layer outputs that match {comparison.against}: {counts}")
    for finding in comparison.outputs.values():
        verdict = "matches" if finding.difference.matches else "does not match"
        lines.append(f"Output '{finding.tensor.name}' {verdict} {comparison.against}: {finding.difference}")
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
    hint = (
        "; no layer does when each one's output is kept, which points to fusion" if comparison.layers else ""
    )
    return f"the output '{finding.tensor.name}' differs from {against}{hint}"


def _cells(finding: Finding) -> list[str]:
    difference = finding.difference
    measures = ["-", "-", "-"]
    if not difference.fault:
        largest = (
            counted(int(difference.largest), "step") if difference.in_steps else f"{difference.largest:.2g}"
        )
        measures = [f"{difference.relative:.1e}", largest, f"{difference.differing / difference.size:.1%}"]
    place = f"{finding.layer.op} {','.join(map(str, finding.layer.operators[:1]))}" if finding.layer else ""
    return [place, *measures, "ok" if difference.matches else "FAIL", finding.tensor.name]
