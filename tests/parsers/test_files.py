"""Files that are not models, or not whole ones."""

import gzip
import io
import os
import subprocess
import sys
import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from armnn_cli.errors import ModelError
from armnn_cli.parsers import parse
from tests.model_builder import ModelBuilder, pack


def small_model():
    model = ModelBuilder()
    return model.build(model.op("ADD", [model.input((4,)), np.ones(4, np.float32)]))


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("model.tflite", data)
    return file.getvalue()


NOT_MODELS = {
    "empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "HTML page": b"\n\n<!DOCTYPE html>\n<html lang='en'><head><title>Sign in</title>",
    "ONNX model": b"\x08\x08\x12\x07pytorch\x1a\x052.1.0:\x10",
    "zip archive": zipped(b"weights"),
    "gzip archive": gzip.compress(small_model(), mtime=0),
    "picture": b"\x89PNG\r\n\x1a\n" + bytes(20),
    "cut short": small_model()[: len(small_model()) // 2],
    "lacks the identifier": b"just some words in a file",
}


@pytest.mark.parametrize("what", NOT_MODELS)
def test_a_file_is_named_for_what_it_is(what, tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(NOT_MODELS[what])
    for source in (path, NOT_MODELS[what]):
        with pytest.raises(ModelError, match=what):
            parse(source)


def test_a_path_that_cannot_be_read(tmp_path):
    with pytest.raises(ModelError, match=r"absent\.tflite.*No such file"):
        parse(tmp_path / "absent.tflite")
    with pytest.raises(ModelError, match="Is a directory"):
        parse(tmp_path)


def test_a_pipe_is_read():
    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "wb") as pipe:
            pipe.write(small_model())
        assert parse(f"/dev/fd/{reader}").operator_names == [["ADD"]]


def test_an_endless_device_is_not_read_to_its_end():
    with pytest.raises(ModelError, match="not a TFLite model"):
        parse("/dev/zero")


def test_a_file_cut_anywhere_is_refused():
    data = small_model()
    padding_of_the_last_string = 4
    for size in range(len(data) - padding_of_the_last_string):
        with pytest.raises(ModelError):
            parse(data[:size])


def test_another_schema_version_and_no_subgraph():
    with pytest.raises(ModelError, match="schema version 2"):
        parse(pack(schema.ModelT(version=2)))
    with pytest.raises(ModelError, match="no subgraph"):
        parse(pack(schema.ModelT(version=3)))


def test_tables_that_repeat_endlessly_are_refused():
    """A file of 16 KB that describes four million tensors."""
    builder = flatbuffers.Builder()

    def repeated(table):
        builder.StartVector(4, 2000, 4)
        for _ in range(2000):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()

    tensors = repeated(schema.TensorT().Pack(builder))
    schema.SubGraphStart(builder)
    schema.SubGraphAddTensors(builder, tensors)
    subgraphs = repeated(schema.SubGraphEnd(builder))
    schema.ModelStart(builder)
    schema.ModelAddVersion(builder, 3)
    schema.ModelAddSubgraphs(builder, subgraphs)
    builder.Finish(schema.ModelEnd(builder), b"TFL3")
    with pytest.raises(ModelError, match="over and over"):
        parse(bytes(builder.Output()))


def test_parsing_leaves_slow_packages_alone():
    script = "import sys, armnn_cli.parsers as p; p.parse(sys.stdin.buffer.read()); print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", script], input=small_model(), capture_output=True, check=True
    )
    assert not {b"tflite", b"ml_dtypes", b"PIL", b"pyopencl"} & set(result.stdout.split())
