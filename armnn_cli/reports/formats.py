"""The files that a profile can be written as."""

import csv
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from armnn_cli.errors import InputError
from armnn_cli.profiling.baseline import Changes
from armnn_cli.profiling.records import Profile
from armnn_cli.reports.perfetto import trace_document
from armnn_cli.reports.saved import json_text, profile_document, row_document
from armnn_cli.text import printable

Writer = Callable[[Profile, Changes | None], str]

CSV_COLUMNS = (
    *("name", "type", "subgraph", "operators", "operator_types", "backend", "time_ms", "spread_ms", "share"),
    *("macs", "bytes", "gflops", "gbytes_per_s", "bound", "efficiency", "calls", "method"),
    *("inputs", "outputs", "module", "composite"),
)


def writer_for(path: Path) -> Writer:
    for ending, writer in WRITERS.items():
        if path.name.lower().endswith(ending):
            return writer
    raise InputError(f"cannot tell the format of {path}: a profile's name ends with {', '.join(WRITERS)}")


def _as_json(profile: Profile, changes: Changes | None) -> str:
    return json_text(profile_document(profile, changes), indent=1) + "\n"


def _as_trace(profile: Profile, changes: Changes | None) -> str:
    return json_text(trace_document(profile)) + "\n"


def _as_page(profile: Profile, changes: Changes | None) -> str:
    from armnn_cli.reports.page import profile_page  # Only the page needs an XML library.

    return profile_page(profile, changes)


def _as_csv(profile: Profile, changes: Changes | None) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(CSV_COLUMNS)
    for row in profile.layers:
        document = row_document(profile, row)
        writer.writerow(_csv_cell(document[column]) for column in CSV_COLUMNS)
    return text.getvalue()


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list):
        value = " ".join(map(str, value))
    if not isinstance(value, str):
        return value
    # A spreadsheet would take these for the start of a formula.
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


WRITERS: dict[str, Writer] = {".trace.json": _as_trace, ".json": _as_json, ".csv": _as_csv, ".html": _as_page}
