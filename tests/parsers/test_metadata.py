"""Labels, normalization and roles from a model's metadata."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import armnn_cli
from armnn_cli.errors import ModelError
from armnn_cli.parsers.metadata import BUFFER_NAME, TensorMetadata, read_metadata
from tests.metadata_builder import boxes, build_with_metadata, classes, picture, plain, scores
from tests.model_builder import ModelBuilder

SAMPLES = Path(__file__).parents[2] / "models"


def with_outputs(count=1):
    model = ModelBuilder()
    x = model.input((1, 2, 2, 3))
    model.output(*(model.op("ABS", [x]) for _ in range(count)))
    return model


def test_a_model_without_metadata():
    metadata = read_metadata(with_outputs(2).build())
    assert (metadata.inputs, metadata.outputs) == ((TensorMetadata(),), (TensorMetadata(),) * 2)


def test_a_classifier():
    labels = ["\ufeffcat\r", "", "café"]
    metadata = read_metadata(
        build_with_metadata(with_outputs(), [picture([1, 2, 3], 4)], [scores(labels)], name="Pets")
    )
    assert (metadata.name, metadata.inputs[0].mean, metadata.inputs[0].std) == ("Pets", (1, 2, 3), (4,))
    assert metadata.outputs[0].labels == ("cat", "", "café")
    assert not metadata.outputs[0].labels_name_values


def test_a_detector():
    described = [plain("score"), boxes(), plain("number of detections"), classes(["person"])]
    outputs = read_metadata(build_with_metadata(with_outputs(4), outputs=described)).outputs
    assert [output.role for output in outputs] == ["scores", "boxes", "count", "classes"]
    assert outputs[1].box_fields == ("top", "left", "bottom", "right")
    assert (outputs[3].labels, outputs[3].labels_name_values) == (("person",), True)


def test_a_dropped_zip_leaves_the_rest():
    model = with_outputs()
    build_with_metadata(model, [picture(127.5, 127.5)], [scores(["cat"])])
    metadata = read_metadata(model.build())
    assert (metadata.inputs[0].mean, metadata.outputs[0].labels) == ((127.5,), ())


def test_damaged_metadata_is_named():
    model = with_outputs()
    model.metadata[BUFFER_NAME] = b"\xff\xff\0\0M001"
    with pytest.raises(ModelError, match="metadata cannot be read"):
        read_metadata(model.build())


def test_a_damaged_label_file_is_named():
    data = build_with_metadata(with_outputs(), outputs=[scores(["tabby"])], compression=zipfile.ZIP_STORED)
    with pytest.raises(ModelError, match=r"probability_labels\.txt' is damaged"):
        read_metadata(data.replace(b"tabby", b"tubby"))


def test_a_deviation_of_zero_is_refused():
    with pytest.raises(ModelError, match="normalization"):
        read_metadata(build_with_metadata(with_outputs(), [picture(0, 0)]))


def test_the_sample_knows_its_picture():
    model = SAMPLES / "mobilenet_v3_small.tflite"
    metadata = read_metadata(model)
    (image,), (probability,) = metadata.inputs, metadata.outputs
    pixels = np.asarray(Image.open(SAMPLES / "picture.jpg").resize((224, 224), Image.Resampling.BILINEAR))
    (result,) = armnn_cli.load(model, ["CpuRef"]).run(
        ((pixels[None] - image.mean) / image.std).astype(np.float32)
    )
    assert probability.labels[result.argmax()] == "espresso"
    assert result.max() == pytest.approx(0.853, abs=0.01), "PyTorch's answer with the original weights"
    assert list(probability.labels) == (SAMPLES / "labels.txt").read_text("utf-8").splitlines()
