import json
from dataclasses import replace
from pathlib import Path

import pytest

import armnn_cli
from armnn_cli.profiling import profile_session
from armnn_cli.profiling.baseline import Change, changes_since
from armnn_cli.reports.saved import json_text, profile_document, read_baseline
from tests.cli.helpers import fail, records, succeed
from tests.profiling import models

VERSION_1 = Path(__file__).with_name("profile_version_1.json")
"""Of `models.convolutional()`, as the first release wrote it. Never regenerate it."""


def scaled_baseline(folder, factor):
    document = json.loads(VERSION_1.read_text())
    document["latency_ms"]["median"] *= factor
    for layer in document["layers"]:
        layer["time_ms"] *= factor
    return models.saved(folder, json.dumps(document).encode(), "baseline.json")


def profile_of(content):
    return profile_session(armnn_cli.load(content, ["CpuRef"], fusion=False), runs=1)


def baseline_of(profile):
    return read_baseline(json_text(profile_document(profile)).encode(), "baseline")


def test_a_profile_of_version_1_opens(model):
    saved = json.loads(VERSION_1.read_text())
    (record,) = records(model, "--baseline", VERSION_1, "--no-fusion", "-I", 1)
    changes = record["baseline"]
    assert changes["total"]["before_ms"] == saved["latency_ms"]["median"]
    assert [(change["before_ms"], change["after_ms"]) for change in changes["layers"]] == [
        (before["time_ms"], after["time_ms"])
        for before, after in zip(saved["layers"], record["layers"], strict=True)
    ]


def test_every_key_of_version_1_is_still_written(model):
    saved = json.loads(VERSION_1.read_text())
    (record,) = records(model, "--profile", "-I", 1)
    assert saved.keys() <= record.keys()
    assert saved["layers"][0].keys() <= record["layers"][0].keys()


def test_a_regression_exits_3_after_the_files_are_written(model, tmp_path):
    gate = [model, "-I", 3, "--max-regression", 50, "--baseline"]
    assert "Faster: " in succeed(*gate, scaled_baseline(tmp_path, 1e6)).stdout
    page = tmp_path / "p.html"
    error = fail(*gate, scaled_baseline(tmp_path, 1e-4), "--profile-output", page, status=3)
    assert "slower than the baseline; 50% is allowed" in error
    assert "Against the baseline" in page.read_text()


def test_the_layer_that_changed_stands_out():
    profile = profile_of(models.convolutional())
    slower = [replace(row, time_ms=row.time_ms * 2) if row.name == "sum" else row for row in profile.layers]
    changes = changes_since(baseline_of(profile), replace(profile, layers=slower))
    assert [(c.name, c.percent) for c in changes.layers if c.verdict != "same"] == [
        ("sum", pytest.approx(100))
    ]


def test_a_change_within_the_noise_is_none():
    assert [Change(10, after, noise_ms=1).verdict for after in (8.5, 9.5, 10.5, 11.5)] == [
        "faster",
        "same",
        "same",
        "slower",
    ]


def test_rows_that_are_fused_on_one_side_are_added_up_on_the_other():
    apart = profile_of(models.convolutional())
    conv, depthwise, add, *rest = apart.layers
    fused = replace(depthwise, operators=depthwise.operators + add.operators)
    changes = changes_since(baseline_of(apart), replace(apart, layers=[conv, fused, *rest]))
    assert len(changes.layers) == 4
    assert (changes.layers[1].before_ms, changes.layers[1].after_ms) == (
        depthwise.time_ms + add.time_ms,
        fused.time_ms,
    )


def test_an_edited_model_is_matched_by_name():
    before, after = profile_of(models.unary_chain("ABS", "EXP")), profile_of(models.unary_chain("NEG", "ABS"))
    changes = {change.name: change for change in changes_since(baseline_of(before), after).layers}
    assert (changes["neg"].verdict, changes["exp"].verdict) == ("new", "gone")
    assert (changes["abs"].before_ms, changes["abs"].after_ms) == (
        before.layers[0].time_ms,
        after.layers[1].time_ms,
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "is not JSON"),
        (lambda text: "[]", "is not a profile"),
        (lambda text: '{"traceEvents": []}', "is not a profile"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "has version 99"),
        (lambda text: text.replace('"time_ms"', '"other"'), "lacks 'time_ms'"),
        (lambda text: text.replace('"median":', '"median": NaN, "was":'), "nan is not a time"),
        (lambda text: text.replace('"layers":', '"layers": 7, "was":'), "is damaged"),
    ],
)
def test_a_bad_baseline_gets_one_line(model, tmp_path, damage, message):
    baseline = models.saved(tmp_path, damage(VERSION_1.read_text()).encode(), "baseline.json")
    assert message in fail(model, "--baseline", baseline)
