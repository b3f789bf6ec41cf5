"""What the command does, from its settings to its last result."""

import json
import os
import time
from contextlib import ExitStack
from pathlib import Path

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.cli import console
from armnn_cli.cli.debugging import Debugger
from armnn_cli.cli.job import Job
from armnn_cli.cli.loading import LoadedModel, open_session
from armnn_cli.cli.results import Results
from armnn_cli.cli.running import read_bursts
from armnn_cli.cli.samples import Sample, SampleReader, settled
from armnn_cli.cli.settings import Settings
from armnn_cli.cli.sources import Sources
from armnn_cli.errors import InputError
from armnn_cli.runtime import Session
from armnn_cli.tensor_io.files import FileWriter
from armnn_cli.tensor_io.writing import is_template
from armnn_cli.text import printable

_BACKEND_FLAGS = {
    "fp16": "--fp16-turbo-mode",
    "tuning_level": "--tuning-level",
    "tuning_path": "--tuning-path",
    "threads": "--number-of-threads",
    "fast_math": "--enable-fast-math",
    "cached_network": "--cached-network-filepath",
    "dump_kernels": "--dump-kernels",
}


def list_devices(as_json: bool) -> None:
    from armnn_cli.backends.opencl import driver

    devices = driver.list_devices()
    if not devices:
        console.note("there is no OpenCL device, so models run on CpuRef")
    for device in devices:
        if as_json:
            fields = ("index", "name", "kind", "platform", "driver_version")
            console.show(json.dumps({field: getattr(device, field) for field in fields}))
        else:
            about = f"{device.kind}, {device.platform}, driver {device.driver_version}"
            console.show(printable(f"{device.index}: {device.name} ({about})"))


def run(settings: Settings) -> None:
    sources = Sources(settings)
    _check_destinations(settings, sources.writer)
    console.begin_progress(f"Loading {settings.model.name}")
    if settings.compare_model:
        from armnn_cli.cli.model_comparison import compare_models

        compare_models(settings, settings.compare_model, sources)
        return
    if settings.info or settings.visualize or settings.measures:
        from armnn_cli.cli import profiling  # Slow to import: it brings in the reports.

    if settings.prompt is not None:
        _run_prompt(settings.prompt, settings, sources.writer)
        return
    if settings.info:
        profiling.show_info(settings)
        if settings.visualize:
            profiling.write_dot(open_session(settings), settings, sources.writer)
        return

    started = time.perf_counter()
    session = open_session(settings)
    load_ms = (time.perf_counter() - started) * 1e3
    _note_idle_options(session)
    model = LoadedModel(session, settings)
    reader = SampleReader(model, settings)
    if settings.visualize:
        profiling.write_dot(session, settings, sources.writer)

    sets = None if settings.has_stream else reader.sets()
    if settings.measures:
        sets = sets or [_first_sample(reader, sources)]
        started = time.perf_counter()
        session.plan_for(*sets[0].arrays)  # A model with a free size is compiled only now.
        load_ms += (time.perf_counter() - started) * 1e3
        profiling.measure(session, sets[0].arrays, settings, sources.writer, load_ms)
        if not (settings.output_files or settings.debugs or settings.event_profile):
            return
        session.reset()
    elif sets and settings.model_by_flag:
        _say_load_times(model, load_ms)
    _run_job(model, settings, sources, sets or reader)


def _run_prompt(given: str, settings: Settings, files: FileWriter) -> None:
    from armnn_cli.cli import prompting  # It needs the `text` extra.

    prompt = prompting.read_prompt(given)
    model = prompting.load_language_model(settings)
    _note_idle_options(model.decoder.decode.session)
    prompting.show_answer(model, prompt, settings, files)


def _run_job(
    model: LoadedModel, settings: Settings, sources: Sources, samples: list[Sample] | SampleReader
) -> None:
    session = model.session
    with ExitStack() as resources:
        results = Results(model, settings, sources, resources)
        job = Job(session, settings, results, Debugger(session, settings, sources.writer))
        if isinstance(samples, SampleReader):
            files = None if sources.is_open_ended else len(sources.known)
            job.run_stream(read_bursts(samples, sources, session, settings.workers, resources), files)
        else:
            job.run_sets(samples)
        job.finish_results()
    # The files are in place by now: a failed check, or a bad file among good ones, does not discard them.
    job.give_verdict()


def _check_destinations(settings: Settings, writer: FileWriter) -> None:
    paths = [Path(name) for name in settings.output_files if not is_template(name)]
    if settings.cached_network and settings.save_cached_network:
        paths.append(settings.cached_network)
    if settings.tuning_path and settings.tuning_level:
        paths.append(settings.tuning_path)
    for path in paths:
        writer.check(path)
    results = {os.path.realpath(name) for name in settings.output_files}
    for name in filter(None, [settings.draw, *settings.profile_outputs]):
        if os.path.realpath(name) in results:
            raise InputError(f"{name} is also a file of -w, so one of the two would be lost")


def _note_idle_options(session: Session) -> None:
    defaults = BackendOptions()
    for name, flag in _BACKEND_FLAGS.items():
        is_given = getattr(session.options, name) != getattr(defaults, name)
        if is_given and not any(name in backend.heeded_options for backend in session.backends):
            console.note(f"{flag} has no effect on {' or '.join(each.id for each in session.backends)}")


def _first_sample(reader: SampleReader, sources: Sources) -> Sample:
    first = next(map(settled, reader.stream(sources)), InputError("the list of inputs is empty"))
    if isinstance(first, InputError):
        raise first
    if len(sources.known) > 1:
        console.note(f"only the first input, {first.source}, is used")
    return first


def _say_load_times(model: LoadedModel, load_ms: float) -> None:
    """The lines that scripts around ExecuteNetwork look for."""
    plan = model.session.assignment
    optimization_ms = plan.optimize_ms + plan.compile_ms
    console.say(f"Info: Initialization time: {load_ms - optimization_ms:.2f} ms.")
    console.say(f"Info: Optimization time: {optimization_ms:.2f} ms")
