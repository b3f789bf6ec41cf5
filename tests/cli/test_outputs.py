"""Standard output and the files of -w."""

import io
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import armnn_cli
from tests.cli import models
from tests.cli.helpers import fail, npy, records, run, succeed, values
from tests.cli.models import write
from tests.model_builder import ModelBuilder, tensor

AWKWARD_FLOATS = np.float32([0.1, 1e-20, 16777216, -1 / 3])


def test_a_line_for_each_output_in_the_models_order():
    model = models.sum_and_difference()
    assert succeed(model, "-", stdin="5 6 1 2").stdout == "sum: 6.0 8.0\ndifference: 4.0 4.0\n"
    assert (
        succeed(model, "-", "-o", "minus,sum", stdin="5 6 1 2").stdout
        == "difference: 4.0 4.0\nsum: 6.0 8.0\n"
    )
    assert "there is no output 'z'; the model has 'sum', 'difference'" in fail(model, "-o", "z")


def test_dequantize():
    model = models.echo((2,), "uint8", scale=0.5, zero_point=10)
    assert succeed(model, "-", stdin="11 0").stdout == "y: 11 0\n"
    assert succeed(model, "-", "-l", "-w", "y.npy", stdin="11 0").stdout == "y: 0.5 -5.0\n"
    assert np.load("y.npy").tolist() == [0.5, -5]


def test_json_is_valid_with_nan_and_infinity():
    result = succeed(models.echo((3,)), write("x.txt", "nan -inf 1"), "--json")
    record = json.loads(result.stdout, parse_constant=pytest.fail)
    assert record == {"input": "x.txt", "sample": 0, "outputs": {"y": ["NaN", "-Infinity", 1]}}


def test_names_stay_text_on_a_terminal():
    model = models.echo(output="\x1b[2J\nname")
    assert succeed(model).stdout == "\\x1b[2J\\nname: 0.0 0.0 0.0 0.0\n"
    assert "\x1b" not in fail(model, "\x1b[2J.npy")


@pytest.mark.parametrize("form", ["text", "csv", "json", "npy", "npz", "raw"])
def test_one_run_feeds_the_next_exactly(form):
    model = models.echo()
    first = succeed(model, "-", "--output-format", form, stdin=npy(AWKWARD_FLOATS))
    flags = ["--input-format", form] if form in ("json", "raw") else []
    assert values(model, "-", *flags, stdin=first.stdout_bytes) == [AWKWARD_FLOATS.tolist()]


@pytest.mark.parametrize("name", ["y.txt", "y.csv", "y.json", "y.npy", "y.npz", "y.bin"])
def test_a_written_file_reads_back_exactly(name):
    model = models.echo()
    assert succeed(model, "-", "-w", name, "-N", stdin=npy(AWKWARD_FLOATS)).stdout == ""
    assert values(model, name) == [AWKWARD_FLOATS.tolist()]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int16", "int64", "bool"])
@pytest.mark.parametrize("form", ["text", "npy", "json"])
def test_other_types_go_through(dtype, form):
    model = models.echo((2,), dtype)
    first = succeed(model, "-", "--output-format", form, stdin="1 0")
    assert values(model, "-", "--input-format", form, stdin=first.stdout_bytes) == [[1, 0]]


def test_output_format_overrides_the_extension():
    result = succeed(models.echo((1,), "int8"), "-", "-w", "y.out", "--output-format", "raw", stdin="65")
    assert (Path("y.out").read_bytes(), result.stdout) == (b"A", "y: 65\n")


def test_several_outputs_need_several_files_or_an_archive():
    model = models.sum_and_difference()
    succeed(model, "-", "-w", "all.npz", stdin="5 6 1 2")
    succeed(model, "-", "-w", "sum.npy,difference.txt", stdin="5 6 1 2")
    assert {name: array.tolist() for name, array in np.load("all.npz").items()} == {
        "sum": [[6, 8]],
        "difference": [[4, 4]],
    }
    assert np.load("sum.npy").tolist() == [[6, 8]]
    assert Path("difference.txt").read_text() == "difference, Float32 : 4.0 4.0\n"
    assert "a file for each of 2 outputs, got 1" in fail(model, "-w", "one.npy")
    assert "two outputs cannot go to one file" in fail(model, "-w", "one.npy,one.npy")


def test_one_file_collects_every_result():
    model = models.echo((1, 2), "int32")
    for name in ("y.npy", "y.csv"):
        succeed(model, "-", "-w", name, stdin="1 2 3 4 5 6")
    assert np.load("y.npy").tolist() == [[[1, 2]], [[3, 4]], [[5, 6]]]
    assert Path("y.csv").read_text() == "1,2\n3,4\n5,6\n"
    assert values(model, "y.npy", "--split") == [[1, 2], [3, 4], [5, 6]]


def test_files_named_after_the_inputs():
    model, inputs = models.echo((1,)), [write("in/a.txt", "1"), write("in/b.txt", "2")]
    succeed(model, *inputs, "-w", "{stem}-{index}.npy")
    assert [np.load(name).item() for name in ("a-0.npy", "b-1.npy")] == [1, 2]
    assert "two results would be written to a.npy" in fail(
        model, *inputs, write("a.csv", "3"), "-w", "{stem}.npy"
    )
    assert np.load("a.npy").item() == 1


@pytest.mark.parametrize(
    "target", ["x.txt", "./in/../x.txt", "link.txt", "hard.txt", "model.tflite", "{stem}.txt"]
)
def test_never_over_an_input_or_the_model(target):
    model, source = models.echo((1,)), write("x.txt", "1")
    os.mkdir("in")
    os.symlink(source, "link.txt")
    os.link(source, "hard.txt")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    assert "will not write over" in fail(model, source, "-w", target)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_never_over_an_input_that_a_list_names_later():
    model, listing = models.echo((1,)), "a.csv\na.txt\n"
    write("a.csv", "1")
    write("a.txt", "2")
    for target in ("a.txt", "{stem}.txt"):
        assert "will not write over a.txt" in fail(model, "--files-from", "-", "-w", target, stdin=listing)
        assert Path("a.txt").read_text() == "2"


def test_a_failed_run_leaves_the_old_file_and_no_other():
    model, inputs = models.echo((1,)), [write("good.txt", "1"), write("bad.txt", "1 x")]
    write("y.csv", "earlier")
    fail(model, *inputs, "-w", "y.csv")
    assert sorted(os.listdir()) == ["bad.txt", "good.txt", "model.tflite", "y.csv"]
    assert Path("y.csv").read_text() == "earlier"
    assert run(model, *inputs, "-w", "y.csv", "--keep-going").exit_code == 1
    assert Path("y.csv").read_text() == "1.0\n"


def test_a_destination_that_cannot_be_written():
    model = models.echo()
    assert "there is no folder missing" in fail(model, "-w", "missing/y.npy")
    assert "it is a folder" in fail(model, "-w", ".")
    assert "pictures are written as .png" in fail(model, "-w", "y.jpg")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that is always full")
def test_a_full_disk():
    assert "cannot write /dev/full: No space left" in fail(models.echo(), "-w", "/dev/full")


def png(model, array, *flags):
    result = succeed(model, "-", "--output-format", "png", *flags, stdin=npy(array))
    return Image.open(io.BytesIO(result.stdout_bytes))


def test_a_mask_as_png_holds_the_classes_in_colour():
    classes = np.array([[[0, 1, 15], [8, 8, 2]]])
    mask = png(models.echo((1, 2, 3), "int64"), classes)
    assert np.array_equal(mask, classes[0])
    assert mask.convert("RGB").getpixel((2, 0)) == (192, 128, 128)
    assert np.array_equal(png(models.echo((1, 2, 3, 16)), np.eye(16)[classes]), classes[0])


def test_a_picture_output_as_png():
    pixels = np.random.default_rng(0).integers(0, 256, (1, 5, 6, 3), np.uint8)
    assert np.array_equal(png(models.echo(pixels.shape, "uint8"), pixels), pixels[0])
    for array in (pixels / 255, pixels / 127.5 - 1, pixels * 1.0):
        assert np.array_equal(png(models.echo((1, 3, 5, 6)), array.transpose(0, 3, 1, 2)), pixels[0])
    assert "neither a picture nor a mask" in fail(models.echo(), "-w", "y.png")


def test_a_png_holds_one_result():
    assert "{stem}" in fail(models.echo((1, 2, 2, 1)), "-", "-w", "y.png", stdin="0 " * 8)
    assert not Path("y.png").exists()


def test_outputs_of_one_name_are_told_apart():
    model = ModelBuilder()
    x = model.input((1,))
    outputs = [model.op(op, [x], tensor((1,), name="y")) for op in ("ABS", "NEG")]
    [record] = records(models.save(model.build(*outputs)), "-", stdin="2")
    assert record["outputs"] == {"y": [2], "y_1": [-2]}


def test_an_inner_tensor_as_an_output():
    model = ModelBuilder()
    inner = model.op("ADD", [model.input((1, 2)), 1.0], tensor((1, 2), name="dense/embedding"))
    name = models.save(model.build(model.op("MUL", [inner, 2.0], tensor((1, 2), name="y"))))
    result = succeed(name, "-", "-o", "dense/embedding,y", "-A", "-B", "CpuRef", stdin="1 2")
    assert result.stdout == "dense/embedding: 2.0 3.0\ny: 4.0 6.0\n"
    assert "the model has 'y', and inside it 'dense/embedding'" in fail(name, "-o", "embedding")
    session = pickle.loads(pickle.dumps(armnn_cli.load(name, "CpuRef", inner_outputs=["dense/embedding"])))
    assert [array.tolist() for array in session.run([[1, 2]])] == [[[4, 6]], [[2, 3]]]


def test_a_bright_picture_from_tanh_keeps_its_scale():
    model = ModelBuilder()
    name = models.save(model.build(model.op("TANH", [model.input((1, 1, 2, 1))])))
    succeed(name, "-", "-w", "y.png", stdin="0.01 9")
    assert np.asarray(Image.open("y.png")).tolist() == [[129, 255]]


@pytest.mark.parametrize(("option", "name"), [("--profile-output", "y.json"), ("--draw", "{index}.png")])
def test_two_options_do_not_write_one_file(option, name):
    assert "would be lost" in fail(models.echo(), "-", "-w", f"./{name}", option, name, stdin="1 2 3 4")
