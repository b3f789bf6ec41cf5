"""Ultralytics' YOLO exports, boxes that refer to the user's picture, and --draw."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import armnn_cli
from armnn_cli.tasks.recognition import Recognizer
from tests import metadata_builder as described
from tests.cli import models
from tests.cli.helpers import fail, npy, records, succeed, values
from tests.cli.models import write
from tests.model_builder import ModelBuilder, tensor

NAMES = {0: "ant", 1: "bee"}
# Centre, size and two scores. The second box is the first again; the third is of another class.
RAW = np.float32(
    [
        [0.5, 0.5, 0.5, 0.25, 0.0, 0.9],
        [0.5, 0.5, 0.52, 0.25, 0.0, 0.8],
        [0.5, 0.5, 0.5, 0.25, 0.6, 0.1],
        [0.9, 0.3, 0.4, 0.2, 0.0, 0.4],
        [0.1, 0.5, 0.1, 0.1, 0.2, 0.0],
    ]
)
FINISHED = np.float32(
    [
        [0.25, 0.375, 0.75, 0.625, 0.9, 1],
        [0.25, 0.375, 0.75, 0.625, 0.6, 0],
        [0.7, 0.2, 1.1, 0.4, 0.4, 1],
        [0] * 6,
    ]
)
# In a picture twice as wide as high, which fills the middle half of the input.
LABELS = ["bee", "ant", "bee"]
SCORES_AND_BOXES = [[0.9, 0.25, 0.25, 0.75, 0.75], [0.6, 0.25, 0.25, 0.75, 0.75], [0.4, 0, 0.7, 0.3, 1]]


def giving(*arrays, shape=(1, 32, 32, 3), **quantization):
    """A model of one picture, whose outputs are these arrays."""
    model = ModelBuilder()
    x = model.input(shape)
    nothing = model.op("MUL", [model.op("REDUCE_MAX", [x, [0, 1, 2, 3]], tensor(())), 0.0], tensor(()))
    for array in map(np.float32, arrays):
        result = model.op("ADD", [array, nothing], tensor(array.shape))
        model.output(
            model.op("QUANTIZE", [result], tensor(array.shape, **quantization)) if quantization else result
        )
    return model


def exported(content, member="metadata.json", text=None, **fields):
    fields = {"author": "Ultralytics", "task": "detect", "names": NAMES} | fields
    file = io.BytesIO(content)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(member, text or (json.dumps if member.endswith(".json") else repr)(fields))
    return models.save(file.getvalue())


@pytest.fixture
def photo():
    Image.new("RGB", (400, 200), "white").save("photo.png")
    return "photo.png"


def assert_the_three_are_found(detections, tolerance=1e-6):
    assert [found["label"] for found in detections] == LABELS
    numbers = [[found["score"], *found["box"].values()] for found in detections]
    assert np.allclose(numbers, SCORES_AND_BOXES, atol=tolerance)


@pytest.mark.parametrize("member", ["metadata.json", "temp_meta.txt"])
@pytest.mark.parametrize("shape", [(1, 32, 32, 3), (1, 3, 32, 32)])
@pytest.mark.parametrize("scale", [1, 32], ids=["shares", "pixels"])
@pytest.mark.parametrize("finished", [False, True])
def test_yolo_heads(photo, member, shape, scale, finished):
    head = FINISHED * ([scale] * 4 + [1, 1]) if finished else (RAW * ([scale] * 4 + [1, 1])).T
    [record] = records(exported(giving([head], shape=shape).build(), member), photo)
    assert_the_three_are_found(record["detections"])


def test_a_full_integer_head(photo):
    model = exported(giving([RAW.T], dtype="int8", scale=1 / 255, zero_point=-128).build())
    assert_the_three_are_found(records(model, photo, "--top", 9)[0]["top"], 0.01)
    assert len(succeed(model, photo, "--min-score", 0.1).stdout.splitlines()) == 4


@pytest.mark.parametrize("fields", [{"end2end": True}, {"args": {"nms": True}}])
def test_six_finished_boxes_are_not_a_raw_head_of_two_classes(photo, fields):
    model = exported(giving([np.pad(FINISHED, ((0, 2), (0, 0)))]).build(), **fields)
    assert_the_three_are_found(records(model, photo)[0]["detections"])


def test_a_raw_head_without_metadata_is_known_by_its_labels(photo):
    model = models.save(giving([np.pad(RAW, ((0, 16), (0, 0))).T]).build())
    options = "--labels", write("l.txt", "ant\nbee"), "--normalize", "0,255", "--resize", "letterbox"
    assert_the_three_are_found(records(model, photo, *options)[0]["detections"])


def test_a_picture_is_fitted_as_in_training(photo):
    echo = Path(models.echo((1, 4, 4, 1))).read_bytes()
    grey = np.float32(114 / 255)
    assert values(exported(echo, task="pose"), photo) == [[grey] * 4 + [1] * 8 + [grey] * 4]
    assert values(exported(echo, task="classify"), photo) == [[1] * 16]


@pytest.mark.parametrize("task", ["pose", "segment", "obb"])
def test_a_task_that_is_not_decoded_is_named(photo, task):
    assert f"task '{task}'" in fail(exported(giving([RAW.T]).build(), task=task), photo, "--top", 1)


def test_old_metadata_is_never_evaluated(photo):
    text = "{'task': 'detect', 'names': {0: 'ant', 1: 'bee'}, 'date': open('made', 'w')}"
    assert_the_three_are_found(
        records(exported(giving([RAW.T]).build(), "temp_meta.txt", text), photo)[0]["detections"]
    )
    assert not Path("made").exists()
    assert "'temp_meta.txt' is damaged" in fail(
        exported(giving([RAW.T]).build(), "temp_meta.txt", text[:-9]), photo
    )


@pytest.mark.parametrize(
    ("resize", "expected"),
    [("stretch", [0.25, 0.5, 0.5, 1]), ("pad", [0, 0.5, 0.5, 1]), ("crop", [0.25, 0.5, 0.5, 0.75])],
)
def test_any_detectors_boxes_refer_to_the_users_picture(photo, resize, expected):
    outputs = [described.plain("score"), described.boxes(), described.classes(["cat"])]
    model = giving([[0.5]], [[[0.25, 0.5, 0.5, 1]]], [[0]])
    name = models.save(described.build_with_metadata(model, [described.picture(0, 1)], outputs))
    assert list(records(name, photo, "--resize", resize)[0]["detections"][0]["box"].values()) == expected


def test_boxes_are_drawn_on_the_users_picture(photo):
    model = exported(giving([RAW.T]).build())
    assert succeed(model, photo, "--top", 1, "--draw", "{stem}-boxes.png").stdout.endswith("\tbee\n")
    is_inked = (np.asarray(Image.open("photo-boxes.png")) != 255).any(axis=2)
    assert is_inked.shape == (200, 400)
    assert np.flatnonzero(is_inked[100]).tolist() == [100, 299]
    assert np.flatnonzero(is_inked[:, 250]).tolist() == [50, 149]
    assert is_inked[45, 105], "the label"


def test_a_mask_is_drawn_and_measured_without_its_padding(photo):
    scores = np.eye(2)[[[1, 1, 1, 1], [0, 0, 0, 0], [0, 0, 1, 1], [1, 1, 1, 1]]]
    model = models.save(giving([scores]).build())
    result = succeed(model, photo, "--normalize", "0,1", "--resize", "pad", "--draw", "mask.png")
    assert result.stdout == "0\t0.7500\n1\t0.2500\n"
    is_tinted = (np.asarray(Image.open("mask.png")) != 255).any(axis=2)
    assert is_tinted[100:, 200:].all()
    assert is_tinted[50:].sum() == 100 * 200


def test_what_cannot_be_drawn(photo):
    model = exported(giving([RAW.T]).build())
    assert "will not write over photo.png" in fail(model, photo, "--draw", photo)
    assert "will not write over photo.png" in fail(model, photo, "--draw", "{stem}.png")
    assert "put {stem} or {index}" in fail(model, photo, photo, "--draw", "one.png")
    assert "must end in" in fail(model, photo, "--draw", "boxes.txt")
    assert "no picture" in fail(model, write("x.npy", npy(np.zeros((32, 32, 3)))), "--draw", "one.png")


def test_from_python(photo):
    recognizer = Recognizer(armnn_cli.load(exported(giving([RAW.T]).build()), "CpuRef"), min_score=0.5)
    [result] = recognizer.run(photo)
    assert [found.label for found in result.findings] == LABELS[:2]
    assert result.findings[0].box == (0.25, 0.25, 0.75, 0.75)
    assert result.draw().size == (400, 200)


@pytest.mark.parametrize("rows", [RAW, FINISHED], ids=["raw", "finished"])
def test_six_columns_for_each_cell_may_be_either_head(photo, rows):
    output = np.pad(rows, ((0, 21 - len(rows)), (0, 0)))[np.newaxis]
    assert_the_three_are_found(records(exported(giving(output).build()), photo)[0]["detections"])
