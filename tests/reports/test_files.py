"""--profile-output, -e and -v."""

import csv
import itertools
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from tests.cli.helpers import fail, records, succeed
from tests.profiling import models

ODD_NAMES = ["<script>document.title='taken'</script>", "=1+1", "\"'{a|b}\\&lt;", "\x1b[31mred\n\x9b", "@x,y"]
SHOWN_NAMES = [*ODD_NAMES[:3], r"\x1b[31mred\n\x9b", ODD_NAMES[4]]


@pytest.fixture
def odd_model(tmp_path):
    return models.saved(tmp_path, models.convolutional(ODD_NAMES))


def written(model, *names):
    options = [part for name in names for part in ("--profile-output", model.with_name(name))]
    succeed(model, "--no-fusion", "-I", 3, *options)
    return [model.with_name(name).read_text() for name in names]


def test_the_files_tell_of_the_same_profile(model):
    saved, table, trace = written(model, "p.json", "p.csv", "p.trace.json")
    layers = json.loads(saved)["layers"]
    rows = list(csv.DictReader(table.splitlines()))
    assert [(row["name"], float(row["time_ms"]), int(row["macs"])) for row in rows] == [
        (layer["name"], layer["time_ms"], layer["macs"]) for layer in layers
    ]
    slices = [event for event in json.loads(trace)["traceEvents"] if event["ph"] == "X"]
    assert [event["args"] for event in slices] == layers
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-9 and a["dur"] > 0 for a, b in itertools.pairwise(slices))


def test_a_bad_destination_is_refused(model):
    assert ".trace.json, .json, .csv, .html" in fail(model, "--profile-output", model.with_name("p.txt"))
    assert "no folder" in fail(model, "--profile-output", model.with_name("missing") / "p.json")


def test_names_stay_text_in_json_and_csv(odd_model):
    saved, table, trace = written(odd_model, "p.json", "p.csv", "p.trace.json")
    assert [layer["name"] for layer in json.loads(saved)["layers"]] == ODD_NAMES
    assert [event["args"]["name"] for event in json.loads(trace)["traceEvents"][2:]] == ODD_NAMES
    cells = [row["name"] for row in csv.DictReader(table.splitlines())]
    assert cells == [SHOWN_NAMES[0], "'=1+1", *SHOWN_NAMES[2:4], "'@x,y"]


@pytest.mark.parametrize(
    "options", [["--info"], ["--profile"], ["-p", "-B", "CpuRef"], ["-e", "--output-network-details"]]
)
def test_no_escape_reaches_the_terminal(odd_model, options):
    output = succeed(odd_model, "--no-fusion", "-I", 1, *options).output
    assert "[31mred" in output
    assert not set(output) & {"\x1b", "\x9b"}


def child(event, prefix):
    return next(value for key, value in event.items() if key.startswith(prefix))


def test_the_event_profile_reads_as_arm_nns(model):
    text = succeed(model, "-e", "-I", 3, "--no-fusion", "--output-network-details").stdout
    assert [line for line in text.splitlines() if not line.startswith("\t")] == ["{", "}"]
    profile = json.loads(text)["ArmNN"]
    execute = child(child(profile, "inference_measurements_#"), "Execute_#")
    events = {key: value for key, value in execute.items() if key != "type" and value["type"] == "Event"}
    assert next(iter(events)) == "Conv2D:0:0_RefConvolution2dWorkload_Execute_#5"
    for key, event in events.items():
        clock = event[f"Wall clock time_#{key.rpartition('#')[2]}"]
        assert (len(clock["raw"]), clock["unit"]) == (3, "us")
    assert [event["GUID"] for event in events.values()] == [layer["GUID"] for layer in profile["Graph"]]
    assert profile["Graph"][0]["Weights 0"] == {"Shape": "[8,3,3,3]", "DataType": "Float32", "Num Dims": "4"}


def test_network_details_come_only_when_asked_for(model):
    assert "Graph" not in json.loads(succeed(model, "-e").stdout)["ArmNN"]
    assert list(json.loads(succeed(model, "-e", "--output-network-details-only").stdout)["ArmNN"]) == [
        "Graph"
    ]


def test_the_graph_is_coloured_by_backend(tmp_path, cpu_device):
    model = models.saved(tmp_path, models.with_fallback())
    records(model, "-v", "-c", "CpuAcc,CpuRef", "--device", cpu_device)
    dot = model.with_suffix(".dot").read_text()
    colours = dict(re.findall(r'BackendID : (\w+).*fillcolor="(.*)"', dot))
    assert colours["CpuAcc"] != colours["CpuRef"]
    assert '1 -> 2 [label=" bool[8]"]' in dot


def test_the_graph_has_its_subgraphs_and_escapes_names(tmp_path, odd_model):
    succeed(odd_model, "-v")
    assert r"""LayerName : \"'\{a\|b\}\\&amp;lt;\l""" in odd_model.with_suffix(".dot").read_text()
    loop = models.saved(tmp_path, models.loop(), "loop.tflite")
    succeed(loop, "-v")
    assert re.findall(r'label="subgraph (\d)"', loop.with_suffix(".dot").read_text()) == ["1", "2"]


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_names_as_they_are(odd_model):
    succeed(odd_model, "-v", "--no-fusion")
    picture = subprocess.run(["dot", "-Tsvg", odd_model.with_suffix(".dot")], capture_output=True, check=True)
    texts = set(ElementTree.fromstring(picture.stdout).itertext())
    assert {f"LayerName : {name}" for name in SHOWN_NAMES} <= texts
