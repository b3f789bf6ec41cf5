"""--info, -v, --benchmark, --profile and -e."""

import sys
from dataclasses import replace
from typing import Any

import click
import numpy as np

from armnn_cli.backends.protocol import Arrays
from armnn_cli.cli import console
from armnn_cli.cli.failures import CheckFailed
from armnn_cli.cli.loading import load_keywords, model_file, model_source
from armnn_cli.cli.settings import Settings
from armnn_cli.errors import ModelError
from armnn_cli.parsers.source import SeveralModelsError, open_bundle
from armnn_cli.profiling import Benchmark, Profile, benchmark_session, profile_session
from armnn_cli.profiling.baseline import Baseline, Changes, changes_since
from armnn_cli.profiling.tokens import token_rates
from armnn_cli.reports import formats, saved, table
from armnn_cli.reports.layout import sections, terminal_width
from armnn_cli.reports.units import duration
from armnn_cli.runtime import Session, describe
from armnn_cli.tensor_io.files import FileWriter, file_errors


def show_info(settings: Settings) -> None:
    from armnn_cli.parsers.metadata import read_metadata
    from armnn_cli.reports import info

    try:
        assignment = describe(model_file(settings), **load_keywords(settings))
    except SeveralModelsError as error:
        _show_members(settings)
        console.note(str(error))
        return
    try:
        metadata = read_metadata(assignment.network.file, assignment.entry.index)
        metadata = metadata.without(assignment.network.fed_back.get(assignment.entry.index))
    except ModelError as error:
        console.note(str(error))
        metadata = None
    if settings.json:
        console.show(saved.json_text(info.info_document(assignment, settings.model.name, metadata)))
    else:
        console.show(
            info.info_text(assignment, settings.model.name, metadata, terminal_width(), settings.group_by)
        )


def _show_members(settings: Settings) -> None:
    from armnn_cli.reports.members import member_documents, member_section

    bundle = open_bundle(model_source(settings.model))
    if settings.json:
        console.show(saved.json_text({"model": settings.model.name, "members": member_documents(bundle)}))
    else:
        console.show(sections(member_section(bundle, terminal_width())))


def write_dot(session: Session, settings: Settings, files: FileWriter) -> None:
    from armnn_cli.reports.dot import dot_text

    path = settings.model.with_suffix(".dot")
    files.write(path, dot_text(session.assignment))
    console.note(f"wrote the optimized graph to {path}")


def measure(
    session: Session, arrays: Arrays, settings: Settings, files: FileWriter, load_ms: float, phase: str = ""
) -> None:
    """`phase` goes after the model's name, where there are several reports."""
    about: dict[str, Any] = {"load_ms": load_ms}
    if phase:
        about["model"] = f"{settings.model.name} ({phase})"
    writers = {path: formats.writer_for(path, formats.PROFILE_WRITERS) for path in settings.profile_outputs}
    for path in writers:
        files.check(path)
    baseline = _read_baseline(settings)
    arrays = _in_host_arrays(session, arrays)
    console.begin_progress("Measuring")
    if settings.benchmark and not phase:
        about["token_rates"] = token_rates(session, settings.iterations)

    if not (settings.profile or settings.event_profile or writers):
        benchmark = replace(benchmark_session(session, arrays, settings.iterations), **about)
        console.show(_benchmark_report(benchmark, settings))
        _check_limits(benchmark, None, settings)
        return

    # As in ExecuteNetwork, -e has one value for each iteration.
    only_events = settings.event_profile and not writers and not baseline
    runs = settings.iterations or (1 if only_events else None)
    profile = replace(profile_session(session, arrays, runs), **about)
    changes = changes_since(baseline, profile) if baseline else None
    for path, writer in writers.items():
        files.write(path, writer(profile, changes))
    console.show(_profile_report(profile, changes, settings))
    _check_limits(profile, changes, settings)


def _read_baseline(settings: Settings) -> Baseline | None:
    if settings.baseline is None:
        return None
    with file_errors("read", settings.baseline):
        return saved.read_baseline(settings.baseline.read_bytes(), str(settings.baseline))


def _in_host_arrays(session: Session, arrays: Arrays) -> list[np.ndarray]:
    """Where a program that cares for latency would put its inputs."""
    placed = [session.backends[0].host_array(array.shape, array.dtype) for array in arrays]
    for target, array in zip(placed, arrays, strict=True):
        target[...] = array
    return placed


def _benchmark_report(benchmark: Benchmark, settings: Settings) -> str:
    if settings.json:
        return saved.json_text(saved.benchmark_document(benchmark))
    return table.benchmark_table(benchmark, terminal_width())


def _profile_report(profile: Profile, changes: Changes | None, settings: Settings) -> str:
    if settings.event_profile:
        from armnn_cli.reports.armnn import armnn_profile

        details = settings.network_details or settings.network_details_only
        return armnn_profile(profile, details, timings=not settings.network_details_only)
    if settings.benchmark and not settings.profile:
        return _benchmark_report(profile, settings)
    if settings.json:
        return saved.json_text(saved.profile_document(profile, changes))
    subdued = (lambda line: click.style(line, dim=True)) if sys.stdout.isatty() else str
    return table.profile_table(
        profile, terminal_width(), settings.sort or "order", changes, subdued, settings.group_by
    )


def _check_limits(benchmark: Benchmark, changes: Changes | None, settings: Settings) -> None:
    latency = f"the median latency, {duration(benchmark.latency_ms.median)},"
    if 0 < settings.threshold_ms < benchmark.latency_ms.median:
        raise CheckFailed(f"{latency} is over the threshold of {duration(settings.threshold_ms)}")
    slower_by = (changes and changes.total.percent) or 0
    if settings.max_regression is not None and slower_by > settings.max_regression:
        allowed = f"{settings.max_regression:g}% is allowed"
        raise CheckFailed(f"{latency} is {slower_by:.1f}% slower than the baseline; {allowed}")
