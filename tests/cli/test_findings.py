"""--top, --labels, detections and --ground-truth."""

import numpy as np
import pytest
from PIL import Image

from tests import metadata_builder as described
from tests.cli import models
from tests.cli.helpers import fail, npy, records, run, succeed
from tests.cli.models import write
from tests.model_builder import ModelBuilder, tensor

LABELS = ["ant", "bee, worker", "cat", "dog"]
SCORES = "0.125 0.5 0.25 0.125"


def test_top_as_text_and_json():
    model, labels = models.echo(), write("labels.txt", "\n".join(LABELS))
    assert succeed(model, "-", "--top", 1, stdin=SCORES).stdout == "1\t0.5000\n"
    result = succeed(model, "-", "--top", 3, "--labels", labels, stdin=SCORES)
    assert result.stdout == "1\t0.5000\tbee, worker\n2\t0.2500\tcat\n0\t0.1250\tant\n"
    [record] = records(model, "-", "--top", 1, "--labels", labels, stdin=SCORES)
    assert record == {"input": "-", "sample": 0, "top": [{"index": 1, "label": "bee, worker", "score": 0.5}]}


def test_several_files_are_named_and_scores_are_real_values():
    model = models.echo((1, 2), "uint8", scale=1 / 256)
    result = succeed(model, write("a.txt", "192 64"), write("b.txt", "0 128"), "--top", 2, "--min-score", 0.4)
    assert result.stdout == "a.txt\t0\t0.7500\nb.txt\t1\t0.5000\n"


def test_labels_come_from_the_metadata_unless_a_file_is_given():
    model = models.echo(outputs=[described.scores(LABELS)])
    assert succeed(model, "-", "--top", 1, stdin=SCORES).stdout.endswith("bee, worker\n")
    result = succeed(model, "-", "--labels", write("labels.txt", "a\n\x1b[1mb\nc\nd"), stdin=SCORES)
    assert result.stdout.splitlines()[0] == "1\t0.5000\t\\x1b[1mb"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.txt", "\ufeffant\r\nbee, worker \r\ncat\r\ndog\r\n\r\n"),
        ("l.txt", "\nant\n\nbee, worker\n\ncat\n\ndog"),
        ("l.txt", "0  ant\n1  bee, worker\n2  cat\n3  dog"),
        ("l.txt", "0:ant\n3:dog\n1:bee, worker\n2:cat"),
        ("l.csv", 'My classes\n\nindex,name\n0,ant\n1,"bee, worker"\n2,cat\n3,dog'),
        ("l.txt", "1 ant\n2 bee, worker\n3 cat\n4 dog"),
        ("l.txt", "???\nant\nbee, worker\ncat\ndog"),
        ("l.csv", 'index,mid,display_name\n0,/m/a,ant\n1,/m/b,"bee, worker"\n2,/m/c,cat\n3,/m/d,dog'),
        ("l.txt", "id\tname\tsize\n4\tdog\tbig\n1\tant\ttiny\n2\tbee, worker\ttiny\n3\tcat\tsmall"),
        ("l.csv", '/m/a,ant\n/m/b,"bee, worker"\n/m/c,cat\n/m/d,dog'),
        ("l.csv", "name;r;g\nant;0;0\nbee, worker;128;0\ncat;0;128\ndog;128;128\n;;"),
        ("l.json", '{"ant": 0, "cat": 2, "bee, worker": 1, "dog": 3}'),
        ("l.json", '["ant", "bee, worker", "cat", "dog"]'),
        ("l.json", '{"id2label": {"1": "bee, worker", "0": "ant", "2": "cat", "3": "dog"}}'),
    ],
)
def test_forms_of_label_file(name, text):
    [record] = records(models.echo(), "-", "--top", 4, "--labels", write(name, text), stdin="4 3 2 1")
    assert [entry["label"] for entry in record["top"]] == LABELS


def test_labels_that_start_with_numbers_are_not_numbered():
    labels = ["20 km/h", "30 km/h", "50 km/h", "80 km/h"]
    name = write("l.txt", "\n".join(labels))
    [record] = records(models.echo(), "-", "--top", 4, "--labels", name, stdin="4 3 2 1")
    assert [entry["label"] for entry in record["top"]] == labels


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a\nb\nc", "expected 4 labels, one for each class, but l.txt has 3; is a first line"),
        ("", "holds no labels"),
        ("a\nb\nc\nd".encode("utf-16"), "UTF-16"),
        ("é\nb\nc\nd".encode("cp1252"), "not UTF-8"),
    ],
)
def test_faulty_label_files(content, cause):
    assert cause in fail(models.echo(), "--top", 1, "--labels", write("l.txt", content))


def test_top_does_not_guess_the_output_or_mix_a_batch():
    assert "Choose one with -o" in fail(models.sum_and_difference(), "--top", 1)
    assert (
        succeed("model.tflite", "-", "--top", 1, "-o", "difference", stdin="5 6 0 2").stdout == "0\t5.0000\n"
    )
    assert "expected a row of scores" in fail(models.echo((2, 4)), "--top", 1)


def test_a_masks_classes_are_ranked_by_area():
    result = succeed(models.echo((1, 2, 2), "int64"), "-", "--top", 5, stdin="7 2 7 7")
    assert result.stdout == "7\t0.7500\n2\t0.2500\n"


def test_detections_are_labelled():
    model, labels, scores = models.detector(), write("l.txt", "cat\ndog"), "0 0.5 0  0 0 0.75"
    [record] = records(model, "-", "--labels", labels, stdin=scores)
    dog = {"index": 1, "label": "dog", "score": 0.75, "box": {"top": 0.5, "left": 0, "bottom": 1, "right": 1}}
    assert len(record["outputs"]) == 4
    assert [found["label"] for found in record["detections"]] == ["dog", "cat"]
    assert record["detections"][0] == dog
    assert records(model, "-", "--labels", labels, "--top", 1, stdin=scores)[0]["top"] == [dog]
    result = succeed(model, "-", "--labels", labels, "--min-score", 0.6, stdin=scores)
    assert result.stdout == "1\t0.7500\t0.500 0.000 1.000 1.000\tdog\n"


LABEL_MAP = """item { id: 2 name: '/m/b' display_name: "dog" keypoints { id: 1 label: "nose" } }
item {  # id: 7
  name: 'cat'
  id: 1
}"""


@pytest.mark.parametrize(
    "text",
    ["???\ncat\ndog", "__background__\ncat\ndog", "1 cat\n2 dog", "0 background\n1 cat\n2 dog", LABEL_MAP],
)
def test_a_detectors_labels_are_not_shifted(text):
    [record] = records(models.detector(), "-", "--labels", write("l.txt", text), stdin="0 0.5 0  0 0 0.75")
    assert [found["label"] for found in record["detections"]] == ["dog", "cat"]


@pytest.mark.parametrize("text", ["cat", "ant\ncat\ndog"])
def test_a_detector_needs_a_label_for_each_class(text):
    assert "expected 2 labels" in fail(models.detector(), "--labels", write("l.txt", text))


def test_labels_from_1_may_have_gaps():
    result = succeed(
        models.echo(), "-", "--top", 1, "--labels", write("l.txt", "1 a\n2 b\n4 d"), stdin="0 0 0 1"
    )
    assert result.stdout == "3\t1.0000\td\n"


def test_logits_as_confidences():
    model = models.echo((1, 3))
    assert (
        succeed(model, "-", "--scores", "sigmoid", "--min-score", 0.25, stdin="-6 -0.2 -3").stdout
        == "1\t0.4502\n"
    )
    assert succeed(model, "-", "--scores", "softmax", "--top", 1, stdin="900 900 -5").stdout == "0\t0.5000\n"


def test_one_score_with_two_labels():
    command = models.echo((1, 1)), "-", "--labels", write("l.txt", "cat\ndog")
    assert succeed(*command, stdin="0.25").stdout == "0\t0.7500\tcat\n1\t0.2500\tdog\n"
    assert "--scores sigmoid" in fail(*command, stdin="-3")
    assert succeed(*command, "--scores", "sigmoid", "--top", 1, stdin="0.25").stdout == "1\t0.5622\tdog\n"
    assert succeed(*command[:2], "--top", 1, stdin="0.25").stdout == "0\t0.2500\n"
    result = succeed(*command[:2], "--ground-truth", write("t.txt", "0\n0\n1"), stdin="0.1 0.9 0.8")
    assert result.stdout.startswith("top-1 accuracy: 66.67%")


def test_a_logit_between_0_and_1_is_no_probability():
    model = ModelBuilder()
    name = models.save(
        model.build(model.op("FULLY_CONNECTED", [model.input((1, 1)), [[1.0]], None], tensor((1, 1))))
    )
    assert "--scores sigmoid" in fail(name, "-", "--labels", write("l.txt", "cat\ndog"), stdin="0.25")


@pytest.mark.parametrize("planar", [False, True])
def test_three_labels_make_three_channels_a_mask(planar):
    classes = np.array([[0, 0, 2, 0, 0]] * 2)
    scores = np.eye(3, dtype=np.float32)[classes].transpose((2, 0, 1) if planar else (0, 1, 2))[np.newaxis]
    command = models.echo(scores.shape), write("x.npy", npy(scores))
    assert "name them with --labels" in fail(*command, "--top", 1)
    result = succeed(*command, "--labels", write("l.txt", "background\nant\nbee"), "-w", "y.png")
    assert result.stdout == "0\t0.8000\tbackground\n2\t0.2000\tbee\n"
    assert np.array_equal(Image.open("y.png"), classes)


def test_a_mask_of_one_score_for_each_pixel():
    result = succeed(
        models.echo((1, 2, 2, 1)), "-", "--labels", write("l.txt", "wall\nperson"), stdin=".1 .9 .6 .7"
    )
    assert result.stdout == "1\t0.7500\tperson\n0\t0.2500\twall\n"


def test_a_mask_needs_a_label_for_each_class():
    model = ModelBuilder()
    name = models.save(
        model.build(model.op("ARG_MAX", [model.input((1, 2, 2, 5)), 3], tensor((1, 2, 2), "int32")))
    )
    assert "expected 5 labels" in fail(name, "--labels", write("l.txt", "a\nb\nc\nd"))
    assert succeed(name, "--labels", write("l.txt", "a\nb\nc\nd\ne\nvoid")).stdout == "0\t1.0000\ta\n"


def test_a_detector_known_by_its_metadata():
    model = ModelBuilder()
    model.output(*(model.op("ABS", [model.input(shape)]) for shape in [(1, 1), (1, 1, 4), (1, 1)]))
    outputs = [described.plain("score"), described.boxes((0, 1, 2, 3)), described.classes(["cat", "dog"])]
    name = models.save(described.build_with_metadata(model, outputs=outputs))
    [record] = records(name, "-", stdin="0.5  1 2 3 4  1")
    box = {"left": 1, "top": 2, "right": 3, "bottom": 4}
    assert record["detections"] == [{"index": 1, "label": "dog", "score": 0.5, "box": box}]


@pytest.fixture
def labelled_set():
    """Three files that rank six classes from the first to the last."""
    for name in ("a", "b", "c d"):
        write(f"set/{name}.txt", "6 5 4 3 2 1")
    return models.echo((1, 6), outputs=[described.scores([*LABELS, "eel", "red fox"])]), "set"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("truth.txt", "0\n1\n5\n"),
        ("truth.txt", "label\r\nant\r\nbee, worker\r\nred fox\r\n"),
        ("truth.txt", "c d.txt red fox\nb.txt 1\na.txt 0\nunused.txt 2"),
        ("truth.csv", 'file,class\nset/a.txt,ant\nb,"bee, worker"\n"set\\c d.txt",5'),
        ("truth.csv", "Test set\nLabel;Note;File name\n0;ok;a.txt\n1;;b.txt\nred fox;ok;c d.txt"),
        ("truth.npy", npy(np.array([0, 1, 5]))),
    ],
    ids=["numbers", "labels", "names", "table", "titled", "array"],
)
def test_accuracy(labelled_set, name, content):
    result = succeed(*labelled_set, "--ground-truth", write(name, content))
    assert result.stdout == "top-1 accuracy: 33.33% (1 of 3)\ntop-5 accuracy: 66.67% (2 of 3)\n"
    assert records(*labelled_set, "--ground-truth", name) == [{"samples": 3, "top1": 1 / 3, "top5": 2 / 3}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0\n1", "has 2 classes, but there are more samples"),
        ("0\n1\n2\n3", "has 4 classes for 3 samples"),
        ("0\n1\n6", "line 3: expected a class in 0..5, got 6"),
        ("0\nemu\n1", "line 2: expected a class number or a known label, got 'emu'"),
        ("a.txt 0\nb.txt 1", "has no class for set/c d.txt"),
    ],
)
def test_faulty_ground_truth(labelled_set, content, cause):
    assert cause in fail(*labelled_set, "--ground-truth", write("truth.txt", content))


def test_classes_in_order_need_an_order_that_is_certain():
    names = [
        write(f"set/img{number}.txt", scores) for number, scores in ((1, "1 0"), (2, "0 1"), (10, "1 0"))
    ]
    command = models.echo((1, 2)), "--ground-truth", write("truth.txt", "0\n1\n0")
    assert "img10.txt comes before set/img2.txt" in fail(*command, "set")
    assert "--files-from" in fail(*command, *sorted(names))
    assert records(*command, *names)[0]["top1"] == 1
    assert records(*command, "--files-from", write("list", "\n".join(sorted(names))))[0]["top1"] == 1 / 3


@pytest.mark.parametrize(
    ("labels", "truth"),
    [
        ("1 0 2", "name 1 0 2"),
        ("1 0 2", "index 0 1 2"),
        ("10 20 30", "10 20 30"),
        ("1 2 3", "1 2 3"),
        ("1 2 3", "0 1 2"),
        ("0 1 2", "0 1 2"),
        ("1 0 x", "1 0 x"),
    ],
)
def test_labels_that_are_numerals(labels, truth):
    files = [write(name, "\n".join(text.split())) for name, text in (("l.txt", labels), ("t.txt", truth))]
    [record] = records(
        models.echo((3,)), "-", "--labels", files[0], "--ground-truth", files[1], stdin="1 0 0 0 1 0 0 0 1"
    )
    assert record["top1"] == 1


def test_numerals_that_may_be_labels_or_indices():
    numerals = write("l.txt", "1\n0\n2")
    assert "labels or indices" in fail(
        models.echo((3,)), "-", "--labels", numerals, "--ground-truth", numerals
    )


def test_scored_samples_are_independent():
    command = models.accumulator(), write("x.npy", npy(np.float32([[0.3], [0.3]]))), "--split"
    assert records(*command, "--ground-truth", write("t.txt", "0\n0"))[0]["top1"] == 1
    assert records(*command, "--ground-truth", "t.txt", "--keep-state")[0]["top1"] == 0.5


def test_a_bad_file_does_not_shift_the_true_classes(labelled_set):
    write("set/a.txt", "1 2")
    result = run(*labelled_set, "--ground-truth", write("truth.txt", "5\n0\n0"), "--keep-going")
    assert (result.exit_code, result.stdout.splitlines()[0]) == (1, "top-1 accuracy: 100.00% (2 of 2)")


@pytest.mark.parametrize(
    ("name", "text", "label"),
    [
        ("l.txt", "{0: 'ant',\n 1: \"bee's, wing\",\n 2: 'cat'}", "bee's, wing"),
        ("l.json", '{"0": ["n1", "ant"], "1": ["n2", "bee"], "2": ["n3", "cat"]}', "bee"),
        ("l.txt", "ant\t2\ncat\t0\nbee\t1\n", "bee"),
        ("l.txt", "0,/m/1,ant\n1,/m/2,bee\n2,/m/3,cat\n", "bee"),
        ("l.txt", "0,ant, emmet\n1,bee, drone\n2,cat, puss\n", "bee, drone"),
        ("l.csv", "name,r,g,b\nant,2,0,0\nbee,0,9,0\ncat,1,0,0\n", "bee"),
        ("l.txt", "1 euro\n2 euro\n5 euro\n", "2 euro"),
    ],
)
def test_label_files_of_other_tools(name, text, label):
    (record,) = records(models.echo((1, 3)), "-", "--labels", write(name, text), stdin="1 3 2")
    assert record["top"][0]["label"] == label


def test_yaml_is_not_taken_for_a_name_on_each_line():
    labels = write("data.yaml", "nc: 3\npath: pets\nnames: [ant, bee, cat]\n")
    assert "YAML" in fail(models.echo((1, 3)), "--labels", labels)


@pytest.mark.parametrize(("name", "save"), [("truth.txt", np.savetxt), ("truth.npy", np.save)])
def test_true_classes_as_numpy_saves_them(name, save):
    save(name, np.array([True, False, True, True]))
    (summary,) = records(models.echo((1, 1)), "-", "--ground-truth", name, stdin=".9 .1 .8 .3")
    assert summary["top1"] == 0.75
