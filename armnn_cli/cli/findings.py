"""`--top`, `--labels` and detections, as lines and as JSON."""

import math
from typing import Any

from armnn_cli.tasks.findings import Finding
from armnn_cli.text import printable


def finding_line(found: Finding) -> str:
    """Index, score, any box, and any label, between tabs."""
    box = " ".join(f"{value:.3f}" for value in found.box or ())
    return "\t".join(
        filter(None, [str(found.index), f"{found.score:.4f}", box, printable(found.label or "")])
    )


def finding_record(found: Finding) -> dict[str, Any]:
    record = {"index": found.index, "label": found.label, "score": _number(found.score)}
    if not found.box:
        return record
    return record | {"box": {side: _number(value) for side, value in found.box._asdict().items()}}


def _number(value: float) -> float | None:
    """JSON has no NaN or infinity."""
    return value if math.isfinite(value) else None
