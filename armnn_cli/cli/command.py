"""The click command and its help."""

from collections.abc import Sequence
from typing import Any

import click

from armnn_cli import __version__
from armnn_cli.cli import console, execute_network
from armnn_cli.cli.failures import one_line_failures, orderly_termination
from armnn_cli.cli.options import SECTIONS
from armnn_cli.cli.usage import make_settings
from armnn_cli.garbage import seldom_collected, skip_last_collection

_DESCRIPTION = """Run and profile a TFLite model.

Each INPUT is a picture, .npy, .npz, text, CSV, JSON, WAV or raw file, a folder of them, or - for standard
input. Results go to standard output, and all else to standard error.

\b
Examples:
  armnn-run model.tflite cat.jpg --top 3 --labels labels.txt
  armnn-run model.tflite photos/ --top 1 --json
  armnn-run model.tflite --profile --profile-output profile.html
  armnn-run a.tflite x.npy --output-format npy | armnn-run b.tflite -
  armnn-run -m model.tflite -c CpuAcc,CpuRef -d in.txt -w out.txt -I 10
"""
_EPILOG = """\b
Exit status: 0 done; 1 a model, input, file or device is at fault;
2 wrong usage; 3 a comparison or threshold failed.

\b
Completion (also zsh_source and fish_source):
  eval "$(_ARMNN_RUN_COMPLETE=bash_source armnn-run)"
"""


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with one_line_failures():
            return super().parse_args(ctx, args if args or ctx.resilient_parsing else ["--help"])

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        listed = [option for options in SECTIONS.values() for option in options]
        others = [param for param in self.get_params(ctx) if param not in listed]
        sections: dict[str, Sequence[click.Parameter]] = {**SECTIONS, "Other": others}
        for heading, params in sections.items():
            with formatter.section(heading):
                formatter.write_dl([record for param in params if (record := param.get_help_record(ctx))])


@click.command(
    "armnn-run",
    cls=_Command,
    help=_DESCRIPTION,
    epilog=_EPILOG,
    params=[*(option for options in SECTIONS.values() for option in options), *execute_network.OPTIONS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.argument("paths", nargs=-1, type=click.Path(readable=False), metavar="MODEL [INPUT]...")
@click.version_option(__version__, message="armnn-run %(version)s")
def main(list_devices: bool, **values: Any) -> None:
    with one_line_failures(), orderly_termination(), console.attached():
        settings = None if list_devices else make_settings(**values)

        skip_last_collection()
        with seldom_collected():
            from armnn_cli.cli import actions  # Slow to import: it brings in NumPy.

        if settings:
            actions.run(settings)
        else:
            actions.list_devices(values["json"])
