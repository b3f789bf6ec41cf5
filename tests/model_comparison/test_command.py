"""--compare-model."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

from tests.bundle_builder import task
from tests.cli.helpers import fail, npy, records, run, succeed
from tests.model_comparison.forms import SAMPLES, Float, Int8, compare
from tests.profiling import models
from tests.reports.test_page import driven

READ_PAGE = """<script>
function drive(page) {
  const all = (selector) => [...page.querySelectorAll(selector)];
  const name = (link) => page.querySelector(link.getAttribute("href") + " td.layer small").textContent;
  const dots = all("svg a").sort((a, b) => b.getBBox().y - a.getBBox().y);
  const seen = { first: name(all("li a")[0]), lowest: name(dots[0]), scripts: page.scripts.length };
  seen.points = page.querySelector("polyline").points.length;
  document.getElementById("seen").textContent = JSON.stringify(seen);
}
</script>"""


@pytest.fixture
def command(tmp_path):
    """The start of a command line, for a form of the network."""

    def of(form):
        original = models.saved(tmp_path, Float().build(), "float.tflite")
        return [models.saved(tmp_path, form.build()), "--compare-model", original]

    return of


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "x.npy").write_bytes(npy(*SAMPLES))
    return tmp_path / "x.npy"


def test_the_command_gives_what_python_does(command, inputs):
    (record,) = records(*command(Int8()), inputs)
    assert record == compare(Int8()).to_dict() | {"model": "model.tflite", "original": "float.tflite"}
    assert [layer["operators"] for layer in record["layers"]] == [[number] for number in range(6)]


def test_the_text_ends_with_the_layers_to_blame(command, inputs):
    text = succeed(*command(Int8(ranges={"right": 11})), inputs).stdout
    assert text.split("Most to blame\n")[1].startswith("  1. CONV_2D 2 right\n     A range too wide")


@pytest.mark.parametrize("through_pipe", [False, True])
def test_stored_values_reach_the_original_as_real_ones(command, tmp_path, through_pipe):
    content = npy(np.rint(SAMPLES[0] * 255 - 128).astype(np.int8))
    (tmp_path / "raw.npy").write_bytes(content)
    (record,) = records(*command(Int8()), "-" if through_pipe else tmp_path / "raw.npy", stdin=content)
    assert record["inputs"][0]["sqnr_db"] is None
    assert record["outputs"][0]["sqnr_db"] > 25


@pytest.mark.parametrize("scaling", [[], ["--normalize", "0,255"]])
def test_each_model_gets_pictures_in_its_own_way(command, tmp_path, scaling):
    (folder := tmp_path / "photos").mkdir()
    for number, sample in enumerate(SAMPLES):
        Image.fromarray(np.uint8(sample[0] * 255)).save(folder / f"{number}.png")
    (record,) = records(*command(Int8()), folder, *scaling)
    assert record["samples"] == 4
    assert record["outputs"][0]["sqnr_db"] > 25


def test_sets_of_files_and_made_up_inputs(command, tmp_path):
    np.save(tmp_path / "one.npy", SAMPLES[0])
    (record,) = records(*command(Int8()), "-d", tmp_path / "one.npy")
    assert record["outputs"] == compare(Int8(), samples=SAMPLES[:1]).to_dict()["outputs"]
    assert "random values" in succeed(*command(Int8())).stderr


def test_the_tolerance_is_a_gate(command, inputs):
    succeed(*command(Int8()), inputs, "--tolerance", 0.05)
    error = fail(*command(Int8(ranges={"sum": 0.3})), inputs, "--tolerance", 0.05, status=3)
    assert "'dense' has a relative error" in error
    assert "ADD 3 sum is most to blame" in error


def test_an_inner_tensor_can_be_the_output(command, inputs):
    (record,) = records(*command(Int8()), inputs, "-o", "left")
    assert [(each["name"], each["sqnr_db"]) for each in record["outputs"]] == [
        ("left", record["layers"][1]["sqnr_db"])
    ]


def test_a_bad_file_ends_the_comparison_unless_told_otherwise(command, inputs, tmp_path):
    (bad := tmp_path / "bad.npy").write_text("no array")
    assert "bad.npy" in fail(*command(Int8()), inputs, bad)
    result = run(*command(Int8()), bad, inputs, "--keep-going", "--json")
    assert (result.exit_code, json.loads(result.stdout)["samples"]) == (1, 4)


def test_the_files(command, inputs, tmp_path):
    name = "=<script>x</script>"
    paths = [tmp_path / f"report.{ending}" for ending in ("json", "csv", "html")]
    options = [part for path in paths for part in ("--profile-output", path)]
    (record,) = records(*command(Int8(ranges={"left": 11}, names={"left": name})), inputs, *options)
    assert json.loads(paths[0].read_text()) == record
    rows = list(csv.DictReader(paths[1].read_text().splitlines()))
    assert (len(rows), rows[1]["name"], float(rows[1]["own_sqnr_db"])) == (
        6,
        f"'{name}",
        record["layers"][1]["own_sqnr_db"],
    )
    seen = driven(paths[2].read_text(), READ_PAGE, tmp_path)
    assert seen == {"first": name, "lowest": name, "scripts": 1, "points": 7}


def test_a_large_comparison_fits_200_lines_and_keeps_blocks_apart(tmp_path):
    model = models.saved(tmp_path, models.transformer(45))
    text = succeed(model, "--compare-model", model).stdout
    assert text.count("\n") < 200
    assert "layers.7 " in text
    assert succeed(model, "--compare-model", model, "--group-by", "none").stdout.count("\n") > 225


def test_what_does_not_go_with_it(command, tmp_path):
    arguments = command(Int8())
    assert "-B CpuRef" in fail(*arguments, "--fp16-turbo-mode", status=2)
    assert "--profile" in fail(*arguments, "--profile", status=2)
    assert "no timeline" in fail(*arguments, "--profile-output", tmp_path / "a.trace.json")
    assert "missing.tflite" in fail(arguments[0], "--compare-model", tmp_path / "missing.tflite")


@pytest.mark.parametrize("names", [("both.task", "float.tflite"), ("float.tflite", "both.task")])
def test_a_member_is_chosen_in_the_one_that_is_a_bundle(names, tmp_path):
    (tmp_path / "float.tflite").write_bytes(Float().build())
    (tmp_path / "both.task").write_bytes(task({"a.tflite": Float().build(), "b.tflite": Int8().build()}))
    model, original = (tmp_path / name for name in names)
    (record,) = records(model, "--compare-model", original, "--member", "b")
    assert 20 < record["outputs"][0]["sqnr_db"] < 60
