"""From what click has parsed to `Settings`, refusing options that contradict each other."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from armnn_cli.cli import options
from armnn_cli.cli.settings import STANDARD_STREAM, Settings

_FORMAT_ALIASES = {"jsonl": "json"}


def make_settings(paths: tuple[str, ...], model_path: Path | None, **values: Any) -> Settings:
    if model_path is None and not paths:
        raise click.UsageError("no model was given: armnn-run MODEL [INPUT...]; see --help")
    model, inputs = (model_path, paths) if model_path else (Path(paths[0]), paths[1:])

    for name in ("compute", "compare_backends"):
        values[name] = tuple(dict.fromkeys(values[name]))
    for name in ("input_format", "output_format"):
        values[name] = _FORMAT_ALIASES.get(values[name], values[name])
    if values["output_files"] == (STANDARD_STREAM,):
        values["output_files"] = ()
    if values["output_format"] == "json" and not values["output_files"]:
        values["json"] = True
    groups_other_report = values["info"] or values["compare_model"] or values["compare_backends"]
    if values["baseline"] or values["sort"] or (values["group_by"] and not groups_other_report):
        values["profile"] = True

    settings = Settings(model=model, inputs=inputs, model_by_flag=model_path is not None, **values)
    _check_needs(settings)
    _check_conflicts(settings)
    if settings.prompt is not None:
        _check_prompt(settings)
    return settings


def _check_prompt(s: Settings) -> None:
    """Options about tensors would do nothing."""
    if s.inputs:
        raise click.UsageError(
            f"--prompt takes no INPUT, such as {s.inputs[0]!r}; put the whole prompt in quotes"
        )
    allowed = {option.name for option in (*options.TEXT, *options.BACKENDS, *options.REPORTS)} - {"visualize"}
    allowed |= {"model_path", "member", "compute", "json", "seed", "benchmark", "profile"}
    allowed |= {"iterations", "threshold_ms"} if s.measures else set()
    context = click.get_current_context()
    for option in (option for section in options.SECTIONS.values() for option in section):
        if (
            option.name not in allowed
            and context.get_parameter_source(option.name or "") != ParameterSource.DEFAULT
        ):
            raise click.UsageError(f"--prompt cannot be used with {option.opts[-1]}")


def _check_needs(s: Settings) -> None:
    has_data = s.has_stream or s.input_files
    is_random = s.random or s.measures or s.compare_model or s.temperature is not None
    needs = [
        ("--output-network-details", s.network_details, "-e", s.event_profile),
        ("--output-network-details-only", s.network_details_only, "-e", s.event_profile),
        ("--max-regression", s.max_regression is not None, "--baseline", s.baseline),
        ("--save-cached-network", s.save_cached_network, "--cached-network-filepath", s.cached_network),
        ("--seed", s.seed is not None, "--random or --temperature", is_random),
        ("--max-tokens", s.max_tokens, "--prompt", s.prompt is not None),
        ("--temperature", s.temperature is not None, "--prompt", s.prompt is not None),
        (
            "--tolerance",
            s.tolerance is not None,
            "-A, -B, -C or --compare-model",
            s.compares or s.compare_model,
        ),
        ("--layer-folder", s.layer_folder, "-F", s.write_layers),
        ("--draw", s.draw, "a picture", has_data),
        ("--ground-truth", s.ground_truth, "inputs", has_data),
    ]
    for option, given, need, met in needs:
        if given and not met:
            raise click.UsageError(f"{option} needs {need}")


def _check_conflicts(s: Settings) -> None:
    prints_other_format = s.output_format not in (None, "text", "json") and not s.output_files
    report = "--info, --benchmark, --profile or -e"
    conflicts = [
        ("-d", s.input_files, "INPUT or --files-from", s.has_stream),
        ("--random", s.random, "input files", s.has_stream or s.input_files),
        ("-q", s.quantize_input, "--raw-input", s.raw_input),
        ("--keep-state", s.keep_state, "--reset-state", s.reset_state),
        ("--signature", s.signature, "-x", s.subgraph is not None),
        ("--info", s.info, "--benchmark, --profile or -e", s.measures),
        ("--info", s.info, "-w, -A, -B, -C, -p, -F or --check-finite", s.output_files or s.debugs),
        *(("--compare-model", s.compare_model, *other) for other in _not_for_model_comparison(s)),
        ("-w -", STANDARD_STREAM in s.output_files, "other files", True),
        ("--draw", s.draw, report, s.info or s.measures),
        (f"--output-format {s.output_format}", prints_other_format, "--scores", s.scores),
        ("--ground-truth", s.ground_truth, report, s.info or s.measures),
        (f"--output-format {s.output_format}", prints_other_format, "--json", s.json),
        (f"--output-format {s.output_format}", prints_other_format, "--top", s.top),
        (f"--output-format {s.output_format}", prints_other_format, "--ground-truth", s.ground_truth),
    ]
    for option, given, other, other_given in conflicts:
        if given and other_given:
            raise click.UsageError(f"{option} cannot be used with {other}")
    if [*s.inputs, *s.input_files, s.files_from].count(STANDARD_STREAM) > 1:
        raise click.UsageError("standard input (-) can be read only once")


def _not_for_model_comparison(s: Settings) -> list[tuple[str, object]]:
    return [
        ("--info, --benchmark, --profile, --sort or -e", s.info or s.measures),
        ("-w, -A, -B, -C, -p, -F or --check-finite", s.output_files or s.debugs),
        ("--top, --draw or --ground-truth", s.top or s.draw or s.ground_truth),
        ("-I, -r or -v", s.iterations or s.threshold_ms or s.visualize),
        ("--fp16-turbo-mode or --enable-fast-math; -B CpuRef shows what those cost", s.fp16 or s.fast_math),
    ]
