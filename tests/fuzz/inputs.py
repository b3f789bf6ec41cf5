"""One case: mutate an input file or a label file, then read it."""

import io
import json
import tempfile
import wave
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from armnn_cli.network import Quantization, Tensor
from armnn_cli.tensor_io.labels import read_labels
from armnn_cli.tensor_io.reading import read_file
from armnn_cli.tensor_io.spec import SampleSpec
from tests.fuzz.mutations import mutate_bytes
from tests.fuzz.seeds import choose
from tests.oracle import random_array

SHAPE = (1, 4, 4, 3)
TYPES = ["float32", "float16", "uint8", "int8", "int16", "int32", "int64", "bool", "complex64"]
WORDS = [
    b"nan",
    b"-inf",
    b"1e999",
    b"9" * 30,
    b"0x1f",
    b"null",
    b"true",
    b"[]",
    b"{}",
    b'"',
    b",",
    b"\n",
    b"\0",
]
LABEL_FILES = [b"cat\ndog\n", b"0 cat\n2 dog\n", b'["cat", "dog"]', b'{"0": "cat", "1": ["n1", "dog"]}']


def try_input(rng, compute):
    suffix = choose(rng, [*WRITERS, "labels"])
    tensor = _tensor(rng)
    if suffix == "labels":
        content, name = choose(rng, LABEL_FILES), choose(rng, ["labels.txt", "labels.json"])
    else:
        WRITERS[suffix](file := io.BytesIO(), random_array(rng, SHAPE, tensor.dtype))
        content, name = file.getvalue(), choose(rng, [f"input.{suffix}"] * 4 + ["input"])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(choose(rng, [mutate_bytes, mutate_bytes, _insert_word])(rng, content))
        if suffix == "labels":
            assert all(isinstance(label, str) for label in read_labels(path).names)
            return
        for (array,) in read_file(path, _spec(rng, tensor)):
            assert (array.dtype, array.shape[1:]) == (tensor.dtype, SHAPE[1:])


def _tensor(rng):
    dtype = np.dtype(choose(rng, TYPES))
    is_quantized = dtype.kind in "iu" and dtype.itemsize <= 2 and rng.random() < 0.7
    quantization = Quantization(np.float32([1 / 128]), np.int64([0])) if is_quantized else None
    return Tensor("input", dtype, SHAPE, quantization, signature=choose(rng, [None, (-1, *SHAPE[1:])]))


def _spec(rng, tensor):
    return SampleSpec(
        [tensor],
        whole_numbers=choose(rng, [None, "real", "stored"]),
        sample_rate=choose(rng, [None, 8000]),
        split=rng.random() < 0.2,
        resize=choose(rng, ["stretch", "crop", "pad", "letterbox"]),
        normalize=choose(rng, [None, ((0.0,), (1.0,))]),
    )


def _insert_word(rng, content):
    at = rng.integers(len(content))
    return content[:at] + choose(rng, WORDS) + content[at + rng.integers(8) :]


def _write_text(file, values, separator):
    file.write(separator.join(map(str, values.ravel().tolist())).encode() + b"\n")


def _write_json(file, values):
    file.write(json.dumps({"input": values.real.tolist()}).encode() + b"\n")


def _write_wav(file, values):
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 16_000, 0, "NONE", ""))
        sound.writeframes(values.tobytes().ljust(2 * values.size)[: 2 * values.size])


def _write_picture(file, values, format):
    Image.frombytes("RGB", (4, 4), values.tobytes()).resize((9, 6)).save(file, format)


WRITERS = {
    "npy": np.save,
    "npz": lambda file, values: np.savez_compressed(file, input=values),
    "raw": lambda file, values: file.write(values.tobytes()),
    "txt": partial(_write_text, separator=" "),
    "csv": partial(_write_text, separator=","),
    "json": _write_json,
    "wav": _write_wav,
    **{
        name: partial(_write_picture, format=name)
        for name in ("png", "jpeg", "bmp", "gif", "tiff", "webp", "ppm")
    },
}
