"""Pictures as inputs."""

import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.cli import models
from tests.cli.helpers import fail, records, run, start, values
from tests.cli.models import write
from tests.metadata_builder import picture

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
SHAPE = (1, 5, 6, 3)


def saved(image=None, name="x.png", **options):
    (image or Image.fromarray(PIXELS)).save(name, **options)
    return name


def given(model, *args, stdin=None):
    """What the model was given."""
    [record] = records(model, *args, stdin=stdin)
    return np.array(record["outputs"]["y"])[0]


@pytest.mark.parametrize("name", ["x.png", "x.BMP", "x.ppm", "x.tiff"])
def test_uint8_takes_the_pixels_from_a_file_or_a_pipe(name):
    model = models.echo(SHAPE, "uint8", scale=1 / 128, zero_point=128)
    assert np.array_equal(given(model, saved(name=name)), PIXELS)
    assert np.array_equal(given(model, "-", stdin=Path(name).read_bytes()), PIXELS)


@pytest.mark.parametrize(("scale", "zero_point"), [(1 / 255, -128), (1 / 127.5, -1), (1, -128)])
def test_int8_with_a_usual_range_takes_pixel_less_128(scale, zero_point):
    model = models.echo(SHAPE, "int8", scale=scale, zero_point=zero_point)
    assert np.array_equal(given(model, saved()), PIXELS.astype(int) - 128)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"dtype": "int8", "scale": 0.0186, "zero_point": -14},
        {"dtype": "uint8", "scale": 0.0186, "zero_point": 114},
    ],
)
def test_scaling_is_never_guessed(fields):
    model = models.echo(SHAPE, **fields)
    assert "--normalize MEAN,STD" in fail(model, saved(), "x.png", "--keep-going")


def test_normalize_and_metadata():
    model = models.echo(SHAPE, inputs=[picture(127.5, 127.5)])
    assert np.allclose(given(model, saved()), PIXELS / 127.5 - 1, atol=1e-6)
    assert np.allclose(given(model, "x.png", "--normalize", "0,255"), PIXELS / 255)
    assert np.allclose(given(model, "x.png", "--normalize", "1/2/3,2/4/8"), (PIXELS - [1, 2, 3]) / [2, 4, 8])


@pytest.mark.parametrize(("dtype", "zero_point"), [("uint8", 114), ("int8", -14)])
def test_the_metadata_holds_for_8_bit_inputs(dtype, zero_point):
    mean, deviation = [124, 116, 104], [58, 57, 57]
    model = models.echo(SHAPE, dtype, scale=0.0187, zero_point=zero_point, inputs=[picture(mean, deviation)])
    assert np.allclose(given(model, saved(), "-l"), (PIXELS - mean) / deviation, atol=0.02)


def test_the_metadata_comes_before_a_usual_range_unless_it_means_the_pixels():
    fields = {"dtype": "uint8", "scale": 1 / 128, "zero_point": 128}
    assert np.array_equal(
        given(models.echo(SHAPE, inputs=[picture(127.5, 127.5)], **fields), saved()), PIXELS
    )
    model = models.echo(SHAPE, inputs=[picture(0, 255)], **fields)
    assert np.allclose(given(model, "x.png", "-l"), PIXELS / 255, atol=0.01)
    assert "does not suit" in fail(models.echo(SHAPE, "uint8", scale=1.0, inputs=[picture(0, 255)]), "x.png")


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparent_parts_are_white(mode):
    ink = Image.fromarray(np.uint8([[[0, 0, 0, 0], [0, 0, 0, 255], [0, 0, 0, 51]]])).convert(mode)
    assert values(models.echo((1, 1, 3, 1), "uint8"), saved(ink)) == [[255, 0, 204]]
    assert values(models.echo((1, 1, 3, 4), "uint8"), "x.png")[0][3::4] == [0, 255, 51]


def test_a_jpeg_of_200_megapixels():
    """A flat picture's blocks are all alike, so a strip with a larger size in its header stands for it."""
    strip = Path(saved(Image.new("L", (16320, 8), 128), "x.jpg")).read_bytes()
    start = strip.index(b"\xff\xda") + 10
    header, blocks = strip[:start], strip[start:-2]

    def of_height(height):
        sized = header.replace(struct.pack(">HH", 8, 16320), struct.pack(">HH", height, 16320))
        return write("x.jpg", sized + blocks * (height // 8) + b"\xff\xd9")

    model = models.echo((1, 2, 2, 1), "uint8")
    assert values(model, of_height(12240)) == [[128] * 4]
    assert "limit of 300000000 pixels" in fail(model, of_height(20000))
    assert Image.MAX_IMAGE_PIXELS < 10**8


def test_one_free_side_needs_a_shape():
    model = models.echo((1, 5, 1, 3), "uint8", signature=(1, 5, -1, 3))
    assert "-s 1,5,N,3" in fail(model, saved())
    assert np.array_equal(given(model, "x.png", "-s", "1,5,6,3"), PIXELS)


def test_normalized_pixels_are_quantized():
    model = models.quantized_echo(SHAPE)
    assert np.array_equal(given(model, saved(), "--normalize", "128,100"), PIXELS.astype(int) - 128)


@pytest.mark.parametrize("text", ["127.5", "0,0", "1/2,3", "a,b", "0,5,255", "nan,1"])
def test_faulty_normalize(text):
    assert "--normalize" in fail(models.echo(SHAPE), saved(), "--normalize", text, status=2)


def test_channels_first_grey_and_free_sizes():
    grey = np.asarray(Image.fromarray(PIXELS).convert("L"))
    assert np.array_equal(given(models.echo((1, 3, 5, 6), "uint8"), saved()), PIXELS.transpose(2, 0, 1))
    assert np.array_equal(given(models.echo((1, 5, 6, 1), "uint8"), "x.png")[..., 0], grey)
    assert np.array_equal(given(models.echo((1, 5, 6), "uint8"), "x.png"), grey)
    assert np.array_equal(
        given(models.echo((1, 1, 1, 3), "uint8", signature=(1, -1, -1, 3)), "x.png"), PIXELS
    )


def test_grey_alpha_palette_and_16_bits():
    model, grey = models.echo(SHAPE, "uint8"), PIXELS[..., 0]
    palette = Image.fromarray(PIXELS).quantize(30)
    assert np.array_equal(given(model, saved(Image.fromarray(PIXELS).convert("RGBA"))), PIXELS)
    assert np.array_equal(
        given(model, saved(palette, transparency=bytes([255] * 30))), palette.convert("RGB")
    )
    for image in (Image.fromarray(grey), Image.fromarray(grey.astype(np.uint16) * 257)):
        assert np.array_equal(given(model, saved(image)), np.dstack([grey] * 3))


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    name = saved(Image.fromarray(np.rot90(PIXELS)), exif=exif)
    assert np.array_equal(given(models.echo(SHAPE, "uint8"), name), PIXELS)


def test_stretch_crop_and_pad():
    wide = Image.fromarray(np.uint8([[10, 20, 30, 40]] * 2))
    name, small, large = saved(wide), models.echo((1, 2, 2, 1), "uint8"), "large.tflite"
    models.echo((1, 4, 4, 1), "uint8", file=large)
    assert values(small, name) == [np.ravel(wide.resize((2, 2), Image.BILINEAR)).tolist()]
    assert values(small, name, "--resize", "crop") == [[20, 30, 20, 30]]
    assert values(large, name, "--resize", "pad") == [[0] * 4 + [10, 20, 30, 40] * 2 + [0] * 4]
    assert values(large, name, "--resize", "letterbox") == [[114] * 4 + [10, 20, 30, 40] * 2 + [114] * 4]


def test_raw_video_frames_are_scaled_as_pictures_are():
    frame = PIXELS.tobytes()
    scaled = given(models.echo(SHAPE), "-", "--input-format", "raw", "--normalize", "0,2", stdin=frame)
    assert np.array_equal(scaled, PIXELS / 2)
    model = models.echo(SHAPE, "int8", scale=1 / 255, zero_point=-128)
    assert np.array_equal(
        given(model, "-", "--input-format", "pixels", stdin=frame), PIXELS.astype(int) - 128
    )


@pytest.mark.parametrize("name", ["x.png", "x.jpg"])
def test_each_picture_in_a_pipe_runs(name):
    pictures = [Path(saved(Image.new("L", (8, 8), shade), name)).read_bytes() for shade in (10, 200)]
    child = start(models.echo((1, 1, 1, 1), "uint8"), "-")
    assert child.communicate(b"".join(pictures))[0].split() == [b"y:", b"10", b"y:", b"200"]


def test_faulty_pictures():
    whole = Path(saved(name="x.jpg")).read_bytes()
    assert "cut.jpg: cannot read the picture" in fail(
        models.echo(SHAPE, "uint8"), write("cut.jpg", whole[:-40])
    )
    assert "not a picture" in fail("model.tflite", write("page.jpg", "<html>"))
    assert "not the shape of a picture" in fail(models.echo((1, 90), "uint8"), "x.jpg")


def test_pictures_keep_their_order_and_a_bad_one_its_place():
    Path("photos").mkdir()
    for shade in range(40):
        saved(Image.new("L", (400 - 9 * shade,) * 2, shade), f"photos/{shade:02}.png")
    write("photos/20.png", "broken")
    model = models.echo((1, 1, 1, 1), "uint8")
    assert run(model, "photos").stdout == "".join(f"y: {shade}\n" for shade in range(20))
    kept_going = run(model, "photos", "--keep-going")
    assert kept_going.stdout == "".join(f"y: {shade}\n" for shade in range(40) if shade != 20)
