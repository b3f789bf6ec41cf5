"""Every option, under the heading that `--help` gives it. Each one fills a field of `Settings`."""

from pathlib import Path
from typing import Any

import click
from click import Choice, FloatRange, IntRange

from armnn_cli.cli.parameters import (
    FILE,
    BackendList,
    CommaList,
    FeedbackPairs,
    FileList,
    MeanAndDeviation,
    Shapes,
    repeatable,
)

INPUT_FORMATS = ("text", "csv", "json", "jsonl", "npy", "npz", "raw", "pixels", "wav", "image")
OUTPUT_FORMATS = ("text", "csv", "json", "jsonl", "npy", "npz", "raw", "png")
SORT_KEYS = ("order", "time", "macs", "bytes", "name")


class _Option(click.Option):
    def get_help_extra(self, ctx: click.Context) -> click.types.OptionHelpExtra:
        """Nothing such as `[x>=1]` after the help: it says what matters in words."""
        return {}


def option(names: str, text: str, **keywords: Any) -> click.Option:
    """`names` holds the flags, and then the field of `Settings` if it is not named after them."""
    return _Option(names.split(), help=text, **keywords)


def flag(names: str, text: str) -> click.Option:
    return option(names, text, is_flag=True)


def number(names: str, text: str, least: int = 0, most: int | None = None, **keywords: Any) -> click.Option:
    return option(names, text, type=IntRange(least, most), **{"metavar": "N", **keywords})


def file(names: str, text: str, **keywords: Any) -> click.Option:
    return option(names, text, type=FILE, metavar="FILE", **keywords)


def choice(names: str, text: str, choices: tuple[str, ...], **keywords: Any) -> click.Option:
    return option(names, text, type=Choice(choices, case_sensitive=False), **keywords)


_FILES = repeatable(FileList(), "FILES")
_NAMES = repeatable(CommaList(), "NAMES")
_BACKENDS = repeatable(BackendList(), "BACKENDS")

COMMON = [
    number("--top", "Show the K best classes or detections.", least=1, metavar="K"),
    file("--labels", "Class names, one a line. By default, those in the model's metadata."),
    flag("--json", "Print one JSON object a line."),
    option(
        "--normalize",
        "Give the model (x - MEAN) / STD, for pixels or 16-bit sound. Write three values each as R/G/B.",
        type=MeanAndDeviation(),
    ),
    option(
        "-c --compute",
        "Backends, best first. By default, those that this machine has of: [GpuAcc, CpuAcc, CpuRef]",
        **_BACKENDS,
    ),
    flag("--info", "Describe the model, and which backend takes each layer and why. Runs nothing."),
    flag("--benchmark", "Measure the load, the first run and the steady latency."),
    flag("--profile", "Measure each layer."),
]

INPUTS = [
    file("-m --model-path", "The model, in place of MODEL."),
    option("-d --input-tensor-data input_files", "One file for each input; or several such sets.", **_FILES),
    option(
        "--files-from",
        "Take the INPUT paths from a file, one a line; - is standard input.",
        type=click.Path(readable=False),
        metavar="FILE",
    ),
    choice("--input-format", "For streams and odd extensions.", INPUT_FORMATS),
    option("-i --input-name input_names", "The order of the inputs in -d, -s and streams.", **_NAMES),
    option(
        "-s --input-tensor-shape input_shapes",
        "The inputs' shapes, as in 1,8,8,3:1,4.",
        type=Shapes(),
        default=(),
    ),
    choice(
        "--resize",
        "How a picture is fitted to the model. By default as its metadata says, or else a stretch.",
        ("stretch", "crop", "pad", "letterbox"),
    ),
    number(
        "--sample-rate",
        "The rate that the model expects. Sound at another is resampled.",
        least=1,
        most=10_000_000,
        metavar="HZ",
    ),
    flag("-q --quantize-input", "Whole numbers for a quantized input are real values."),
    flag("--raw-input", "Whole numbers for a quantized input are its stored values."),
    flag("--split", "Cut each array along its first axis into samples, and each WAV into windows."),
    flag("--random", "With no input, use random values in place of zeros."),
    number("--seed", "The seed of the random values. By default, 0."),
]

OUTPUTS = [
    option(
        "-w --write-outputs-to-file output_files",
        "One file for each output, or one .npz or .json for all. A name may hold {stem} or {index}.",
        **_FILES,
    ),
    choice("--output-format", "For standard output, or for the files of -w.", OUTPUT_FORMATS),
    option(
        "-o --output-name output_names", "Which outputs or inner tensors to give, in which order.", **_NAMES
    ),
    flag("-l --dequantize-output", "Give quantized outputs as real values."),
    flag("-N --do-not-print-output no_print", "Print no results. Files are still written."),
    option("--min-score", "Leave out classes and detections that score less.", type=float, metavar="SCORE"),
    choice("--scores", "Turn logits into confidences before --top and --min-score.", ("sigmoid", "softmax")),
    option(
        "--draw",
        "Write the input picture with its detections or mask. The name may hold {stem} or {index}.",
        type=click.Path(readable=False),
        metavar="FILE",
    ),
    file("--ground-truth", "Report top-1 and top-5 accuracy against the true classes in this file."),
]

RUNNING = [
    option("--member", "Which model of a .task or .litertlm bundle that has several.", metavar="NAME"),
    option("--signature", "Which entry point to run. By default, the first subgraph.", metavar="NAME"),
    number("-x --subgraph-number subgraph", "Which subgraph to run."),
    number("-I --iterations", "How many times to run.", least=1),
    number("-P --thread-pool-size workers", "Run N inferences at once, in order.", most=1024, default=0),
    option(
        "-r --threshold-time threshold_ms",
        "Exit with status 3 if an inference takes longer.",
        type=FloatRange(0),
        default=0.0,
        metavar="MS",
    ),
    option(
        "--feedback",
        "Make each of these outputs that input of the next run. `auto` pairs those of one name.",
        type=FeedbackPairs(),
        metavar="OUT=IN,...|auto",
    ),
    flag("--keep-state", "Keep a stateful model's state from each sample and file to the next."),
    flag("--reset-state", "Reset a stateful model before every sample."),
    flag("--keep-going", "Report a bad file, run the rest, and exit with status 1."),
]

TEXT = [
    option("--prompt", "Print a language model's answer to this; - is standard input.", metavar="TEXT"),
    number("--max-tokens", "End the answer after N tokens.", least=1),
    option(
        "--temperature",
        "Draw each token at random, with --seed. By default, the likeliest is taken.",
        type=FloatRange(0),
        metavar="T",
    ),
]

BACKENDS = [
    flag("--list-devices", "List the OpenCL devices."),
    number("--device", "Which OpenCL device to use."),
    number("--number-of-threads threads", "How many cores CpuAcc uses.", most=1024, default=0),
    choice(
        "--rounding",
        "Whose integer results to give: LiteRT's reference kernels (the default) or TensorFlow Lite Micro.",
        ("litert", "micro"),
        default="litert",
    ),
    choice(
        "--dynamic-range",
        "How float inputs are rounded for integer weights. By default as the file says; "
        "XNNPACK's way is asymmetric.",
        ("symmetric", "asymmetric"),
    ),
    flag("--fp16-turbo-mode fp16", "Hold float32 weights and activations as float16."),
    flag("--enable-fast-math fast_math", "Allow faster, less exact float arithmetic."),
    flag("--no-fusion", "Keep each operator apart, so that a profile has a row for each."),
    number("--tuning-level", "How hard to search for faster GpuAcc kernels, up to 3.", most=3, default=0),
    file("--tuning-path", "Where the results of tuning are kept."),
    file("--cached-network-filepath cached_network", "Read compiled programs from this file."),
    flag("--save-cached-network", "Write that file instead."),
    option(
        "--dump-kernels",
        "Write each OpenCL program's stages, source and binary into this folder.",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
    ),
]

REPORTS = [
    file(
        "--profile-output profile_outputs",
        "Also write the profile or comparison, as .json, .csv, .html or .trace.json. Repeatable.",
        multiple=True,
    ),
    choice("--sort", "The order of the profile's rows.", SORT_KEYS),
    choice(
        "--group-by",
        "How reports add up their rows. By default, by module if they would pass 200 lines.",
        ("module", "operator", "none"),
    ),
    file("--baseline", "Show each layer's change against an earlier .json profile."),
    option(
        "--max-regression",
        "Exit with status 3 if the total is slower than the baseline by more.",
        type=FloatRange(0),
        metavar="PERCENT",
    ),
    flag("-e --event-based-profiling event_profile", "Print the profile as Arm NN's JSON."),
    flag("--output-network-details network_details", "Add a description of each layer to -e."),
    flag("--output-network-details-only network_details_only", "The same, without the timings."),
    flag("-v --visualize-optimized-model visualize", "Write the optimized graph beside the model, as .dot."),
]

DEBUGGING = [
    flag("-A --compare-with-tflite compare_litert", "Compare with LiteRT's reference kernels."),
    option(
        "-B --compare-output-with-backend compare_backends",
        "Compare with other backends, layer by layer.",
        **_BACKENDS,
    ),
    option("-C --compare-output compare_files", "Compare with outputs that -w saved.", **_FILES),
    file("--compare-model", "Compare with another form of the network, such as its float original."),
    option(
        "--tolerance",
        "The relative L2 error that a comparison allows. For -A, -B and -C, by default 1e-4 for floats "
        "and none for integers.",
        type=FloatRange(0),
        metavar="ERROR",
    ),
    flag("-p --print-intermediate-layers print_layers", "Print every layer's outputs."),
    flag("-F --print-intermediate-layers-to-file write_layers", "Write every layer's outputs as .npy."),
    option(
        "--layer-folder",
        "Where -F writes. By default, a new temporary folder.",
        type=FILE,
        metavar="FOLDER",
    ),
    flag("--check-finite", "Name the first layer that gives a NaN or an infinity, and exit with status 3."),
]

SECTIONS = {
    "Common options": COMMON,
    "Inputs": INPUTS,
    "Outputs": OUTPUTS,
    "Running": RUNNING,
    "Generating text": TEXT,
    "Backends": BACKENDS,
    "Profiles": REPORTS,
    "Finding a wrong layer": DEBUGGING,
}
