"""WAV files as inputs."""

import struct
import wave

import numpy as np
import pytest

from tests.cli import models
from tests.cli.helpers import fail, records, succeed, values
from tests.metadata_builder import sound
from tests.model_builder import ModelBuilder, tensor


def wav(frames, width=2, channels=1, rate=16000):
    with wave.open("x.wav", "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        file.writeframes(frames)
    return "x.wav"


@pytest.mark.parametrize(
    ("frames", "width", "channels"),
    [
        (bytes([128, 192, 64, 0]), 1, 1),
        (np.int16([0, 16384, -16384, -32768]).tobytes(), 2, 1),
        (bytes([0, 0, 0, 0, 0, 64, 0, 0, 192, 0, 0, 128]), 3, 1),
        (np.int16([100, -100, 8192, 24576, 0, -32768, -32768, -32768]).tobytes(), 2, 2),
    ],
    ids=["8-bit", "16-bit", "24-bit", "stereo"],
)
def test_wav_becomes_a_waveform(frames, width, channels):
    assert values(models.echo(), wav(frames, width, channels)) == [[0, 0.5, -0.5, -1]]
    assert values(models.echo(dtype="int16"), "x.wav") == [[0, 16384, -16384, -32768]]
    assert values(models.quantized_echo(), "x.wav") == [[0, 50, -50, -100]]


def test_float_wav_from_a_pipe_of_unknown_length():
    header = struct.pack(
        "<4sI4s4sIHHIIHH4sI", b"RIFF", 0, b"WAVE", b"fmt ", 16, 3, 1, 8000, 0, 4, 32, b"data", 0
    )
    assert values(models.echo((2,)), "-", stdin=header + np.float32([0.5, -1]).tobytes()) == [[0.5, -1]]


def test_sound_of_another_length_needs_the_models_rate():
    six, model = wav(np.int16([1, 2, 3, 4, 5, 6]).tobytes()), models.echo(dtype="int16")
    rate = ("--sample-rate", 16000)
    assert "--sample-rate HZ" in fail(model, six, "--split")
    assert "expected 4 samples of sound" in fail(model, six, *rate)
    assert values(model, six, "--split", *rate) == [[1, 2, 3, 4], [5, 6, 0, 0]]
    model = models.echo((1, 1), "int16", signature=(1, -1))
    assert values(model, six, *rate) == [[1, 2, 3, 4, 5, 6]]
    assert "-s 1,N" in fail(model, six, "--split", *rate)


@pytest.mark.parametrize("rate", [8000, 44100])
@pytest.mark.parametrize("in_metadata", [False, True])
def test_sound_is_resampled(rate, in_metadata):
    def tones(rate, *pitches):
        time = np.arange(round(1561 / 16000 * rate)) / rate
        return sum(0.25 * np.sin(2 * np.pi * pitch * time) for pitch in pitches if pitch < rate / 2)

    name = wav((tones(rate, 1000, 15000) * 32768).astype("<i2").tobytes(), rate=rate)
    model = models.echo((1, 1561), inputs=[sound(16000)] * in_metadata)
    [given] = values(model, name, *([] if in_metadata else ["--sample-rate", 16000]))
    assert np.allclose(given[200:-200], tones(16000, 1000)[200:-200], atol=1e-3)


def test_normalize_counts_sound_as_16_bit_pcm():
    name = wav(np.int16([0, 8192, -100, 4]).tobytes())
    assert values(models.echo(), name, "--normalize", "0,1") == [[0, 8192, -100, 4]]
    assert values(models.echo(dtype="uint8"), name, "--normalize", "-32768,256") == [[128, 160, 128, 128]]
    assert "--normalize" in fail("model.tflite", name)


def test_an_int16_input_of_an_odd_range_asks():
    model, name = models.echo((2,), "int16", scale=2**-16), wav(np.int16([100, -4]).tobytes())
    assert "-q" in fail(model, name)
    assert values(model, name, "-q") == [[200, -8]]
    assert values(model, name, "--raw-input") == [[100, -4]]


def test_each_window_says_its_time():
    name = wav(np.int16([0, 16384, 16384, 0, 16384]).tobytes(), rate=8)
    command = models.echo((1, 2), inputs=[sound(8)]), name, "--split"
    assert [(each["start"], each["end"]) for each in records(*command)] == [
        (0, 0.25),
        (0.25, 0.5),
        (0.5, 0.625),
    ]
    assert succeed(*command).stdout.splitlines()[1] == "0.250-0.500\ty: 0.5 0.0"
    assert succeed(*command, "--top", 1).stdout.splitlines()[0] == "0.000-0.250\t1\t0.5000"


@pytest.mark.parametrize("name", ["sr", "unnamed"])
def test_a_rate_input_takes_the_sounds_rate(name):
    model = ModelBuilder()
    rate, samples = model.input((1,), "int32", name=name), model.input((64, 1))
    outputs = [model.op("ADD", [rate, 0])]
    if name == "unnamed":
        powers = model.op(
            "AudioSpectrogram", [samples], tensor(), window_size=32, stride=32, magnitude_squared=True
        )
        bands = {"lower_frequency_limit": 20, "upper_frequency_limit": 4000, "filterbank_channel_count": 4}
        outputs.append(model.op("Mfcc", [powers, rate], tensor(), dct_coefficient_count=2, **bands))
    file, clip = models.save(model.build(*outputs)), wav(bytes(128), rate=11025)
    assert values(file, clip) == values(file, "-d", clip) == [[11025]]
    assert values(file, clip, "--sample-rate", 22050, "--split") == [[22050]] * 2
    assert values(file) == values(file, "--random") == [[16000]]


def test_an_input_without_negative_values_takes_no_waveform():
    with wave.open("x.wav", "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(bytes(8))
    assert "features" in fail(models.echo(dtype="int8", scale=0.1, zero_point=-128), "x.wav")
