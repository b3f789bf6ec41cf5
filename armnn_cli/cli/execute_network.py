"""ExecuteNetwork's flags that have no work to do here. They are left out of `--help`."""

from typing import Any

import click

from armnn_cli.cli import console

_DEPRECATED = "is deprecated, and ignored"
_STREAMLINE = "there is no Streamline capture; --profile-output FILE.trace.json writes a timeline"

# A trailing "=" marks a flag that takes a value.
_NOTED = {
    "-f --model-format=": f"{_DEPRECATED}: the model is read as TFLite",
    "-y --input-type=": f"{_DEPRECATED}: types come from the model",
    "-z --output-type=": f"{_DEPRECATED}: types come from the model",
    "-n --concurrent": f"{_DEPRECATED}: -P N runs N inferences at once",
    "--bf16-turbo-mode": f"{_DEPRECATED}: see --fp16-turbo-mode",
    "-R --reuse-buffers": "is not needed: buffers are always reused",
    "--import-inputs-if-aligned": "is not needed: inputs are copied only where the device needs it",
    "--infer-output-shape": "is not needed: shapes are always inferred",
    "--allow-expanded-dims": "is not needed: shapes are always inferred",
    "--parse-unsupported": "is not needed: --info describes a model with unsupported operators",
}
_REFUSED = {
    "-a --enable-external-profiling": _STREAMLINE,
    "--timeline-profiling": _STREAMLINE,
    "-g --file-only-external-profiling": _STREAMLINE,
    "--file-format=": _STREAMLINE,
    "-j --outgoing-capture-file=": _STREAMLINE,
    "-k --incoming-capture-file=": _STREAMLINE,
    "-u --counter-capture-period=": _STREAMLINE,
    "--MLGOTuningFilePath=": "there are no MLGO heuristics; --tuning-level searches for faster kernels",
    "--serialize-to-armnn": ".armnn files are neither read nor written; -v writes the optimized graph",
    "-b --dynamic-backends-path=": "backends are Python packages with an armnn_cli.backends entry point",
}


def _hidden(declaration: str, text: str, refused: bool) -> click.Option:
    names = declaration.removesuffix("=").split()

    def react(ctx: click.Context, param: click.Parameter, value: Any) -> None:
        if value in (None, False) or ctx.resilient_parsing:
            return
        if refused:
            raise click.UsageError(f"{'/'.join(names)} is not supported: {text}")
        console.note(f"{'/'.join(names)} {text}")

    is_flag = not declaration.endswith("=")
    return click.Option(names, is_flag=is_flag or None, hidden=True, expose_value=False, callback=react)


def _react_to_executor(ctx: click.Context, param: click.Parameter, executor: str | None) -> None:
    if executor == "tflite":
        raise click.UsageError("-T tflite is not supported: -A compares the results with LiteRT's")
    if executor not in (None, "parser") and not ctx.resilient_parsing:
        console.note(f"-T {executor} is ignored: there is one front end, the parser")


OPTIONS = [
    *(_hidden(declaration, text, refused=False) for declaration, text in _NOTED.items()),
    *(_hidden(declaration, text, refused=True) for declaration, text in _REFUSED.items()),
    click.Option(
        ["-T", "--tflite-executor"],
        type=click.Choice(["parser", "delegate", "opaquedelegate", "tflite"]),
        hidden=True,
        expose_value=False,
        callback=_react_to_executor,
    ),
]
