"""The files that a profile or a comparison of models can be written as."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from armnn_cli.errors import InputError
from armnn_cli.profiling.baseline import Changes
from armnn_cli.profiling.model_comparison.records import ModelComparison
from armnn_cli.profiling.records import Profile
from armnn_cli.reports.model_comparison.document import comparison_document, layer_error_document
from armnn_cli.reports.perfetto import trace_document
from armnn_cli.reports.saved import Document, json_text, profile_document, row_document
from armnn_cli.text import printable

Writer = Callable[[Profile, Changes | None], str]
ComparisonWriter = Callable[[ModelComparison], str]
Function = TypeVar("Function")

CSV_COLUMNS = (
    *("name", "type", "subgraph", "operators", "operator_types", "backend", "time_ms", "spread_ms", "share"),
    *("macs", "bytes", "gflops", "gbytes_per_s", "bound", "efficiency", "calls", "method"),
    *("inputs", "outputs", "module", "composite"),
)
COMPARISON_COLUMNS = (
    *("name", "type", "operators", "sqnr_db", "own_sqnr_db", "clipped", "range_used", "weights_sqnr_db"),
    *("effect_db", "cause", "dtype", "module", "composite", "twin"),
)


def writer_for(path: Path, writers: Mapping[str, Function]) -> Function:
    """The first whose ending the name has."""
    for ending, writer in writers.items():
        if path.name.lower().endswith(ending):
            return writer
    raise InputError(f"cannot tell the format of {path}: the name must end with {', '.join(writers)}")


def _as_json(profile: Profile, changes: Changes | None) -> str:
    return json_text(profile_document(profile, changes), indent=1) + "\n"


def _as_trace(profile: Profile, changes: Changes | None) -> str:
    return json_text(trace_document(profile)) + "\n"


def _as_page(profile: Profile, changes: Changes | None) -> str:
    from armnn_cli.reports.page import profile_page  # Only the page needs an XML library.

    return profile_page(profile, changes)


def _as_csv(profile: Profile, changes: Changes | None) -> str:
    return _csv_text(CSV_COLUMNS, (row_document(profile, row) for row in profile.layers))


def _comparison_as_json(comparison: ModelComparison) -> str:
    return json_text(comparison_document(comparison), indent=1) + "\n"


def _comparison_as_csv(comparison: ModelComparison) -> str:
    return _csv_text(COMPARISON_COLUMNS, map(layer_error_document, comparison.layers))


def _comparison_as_page(comparison: ModelComparison) -> str:
    from armnn_cli.reports.model_comparison.page import comparison_page

    return comparison_page(comparison)


def _csv_text(columns: Sequence[str], documents: Iterable[Document]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_csv_cell(document[column]) for column in columns] for document in documents)
    return text.getvalue()


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list):
        value = " ".join(map(str, value))
    if not isinstance(value, str):
        return value
    # A spreadsheet would take these for the start of a formula.
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


COMPARISON_WRITERS = {".json": _comparison_as_json, ".csv": _comparison_as_csv, ".html": _comparison_as_page}
PROFILE_WRITERS: dict[str, Writer] = {
    ".trace.json": _as_trace,
    ".json": _as_json,
    ".csv": _as_csv,
    ".html": _as_page,
}
