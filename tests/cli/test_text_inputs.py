"""Text, CSV and JSON, as people save and type them."""

import numpy as np
import pytest

from tests.cli import models
from tests.cli.helpers import fail, records, run, succeed, values
from tests.cli.models import write


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2 0.25 4",
        "1.5,-2,0.25,4\n",
        "1.5, -2, .25, +4,\n",
        "1.5;-2;0.25;4;;\n;;;\n",
        "1.5\t-2\n0.25:4",
        "1.5\r\n-2\r\n\r\n0.25\r\n4\r\n",
        "1.5\r-2\r0.25\r4\r",
        "\ufeff1.5,-2,0.25,4",
        "[[1.5, -2], [0.25, 4]]",
        "{1.5,\N{MINUS SIGN}2,2.5E-1,4}",
        '"1.5","-2","0.25","4"',
        "a,b,c,d\n1.5,-2,0.25,4",
        "Sensor export 2024\n\nFeature 1;Feature 2\n1.5;-2\n0.25;4",
        "# saved by NumPy\n1.5 -2 # two more follow\n0.25 4",
        "Identity:0: 1.5 -2 0.25 4",
        "495: 1.5 -2 0.25 4",
        "dense/out:0, Float32 : 1.5 -2 0.25 4 ",
    ],
)
def test_forms_of_text(text):
    model = models.echo()
    assert values(model, write("x.txt", text)) == [[1.5, -2, 0.25, 4]]
    assert values(model, "-", stdin=text.encode()) == [[1.5, -2, 0.25, 4]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,5 2,5", "line 1: '1,5' may hold a decimal comma"),
        ("0,5;1,5;2,5;3,5", "decimal comma"),
        ("x\n0,5\n1,5\n", "line 2: '0,5' may hold a decimal comma"),
        ('"0,5","1,5"', "decimal comma"),
        ("1.234,5 2", "decimal comma"),
        ("1,234.5 1 2", "thousands separator"),
        ('1.5,"1,234.5",2', "thousands separator"),
        ("1.5,(2.25),3,4", "'(2.25)' may be negative"),
        ("#DIV/0!,2,3,4\n1,2,3,4", "line 1: '#DIV/0!' is not a number"),
        ("1,2,3,4\n,2,3,4\n5", "line 2: a cell is empty"),
        ("1 2 3", "the table has 3 columns, which do not make up the 4 values of 'x' float32[1,4]"),
        ("1 2\n3 four", "line 2: 'four' is not a number"),
        ("x 2 3 4\n1 2 3 4", "line 1: 'x' is not a number"),
        ("1,,3,4\n1,2,3,4\n5", "line 1: a cell is empty"),
        ("id,a,b,c,d\n" + "1,2,3,4,5\n" * 4, "the table has 5 columns"),
        ("0,1,2,3\n0.5,0.5,0.5,0.5", "column numbers"),
        ("1 2 3 1e39", "range of 'x' float32[1,4], got 1e+39"),
        ('{"x": [1, 2, 3, 4]}', "--input-format json"),
        ("1 2 3 4".encode("utf-16"), "UTF-16"),
        (b"1 \x90\xa0\xb0", "--input-format raw"),
        ("", "got no values"),
        ("only,a,header\n", "got no values"),
    ],
)
def test_text_that_could_be_misread_is_refused(text, cause):
    assert cause in fail(models.echo(), write("x.csv", text))


def test_too_many_numbers_are_counted():
    assert "expected 4 values for 'x' float32[1,4], got 5" in fail(models.echo(), write("x.txt", "1 2 3 4 5"))


def test_a_faulty_file_of_one_sample_gives_no_result():
    assert run(models.echo(), write("x.txt", "1 2 3 4 5")).stdout == ""


def test_commas_between_integers_separate_where_nothing_else_fits():
    assert values(models.echo((2, 2)), "-", stdin="1,2\n3,4") == [[1, 2, 3, 4]]
    assert values(models.echo((1, 4), "int32"), "-", stdin="1,2 3,4") == [[1, 2, 3, 4]]
    assert values(models.echo(), "-", stdin="[[1,2], [3,4]]") == [[1, 2, 3, 4]]
    assert values(models.echo(), "-d", write("x.txt", "1,,2,3,4")) == [[1, 2, 3, 4]]


def test_text_is_cut_by_count_and_not_by_line():
    found = records(models.echo((2,)), write("x.txt", "1 2 3\n4 5\n6"))
    assert [(record["sample"], record["outputs"]["y"]) for record in found] == [
        (0, [1, 2]),
        (1, [3, 4]),
        (2, [5, 6]),
    ]


def test_text_longer_than_a_block_and_on_one_line():
    numbers = list(range(100_000, 400_000))
    text = " ".join(map(str, numbers))
    assert values(models.echo((150_000,), "int32"), "-", stdin=text) == [numbers[:150_000], numbers[150_000:]]


@pytest.mark.parametrize("largest", [9, 128, 9999, 10_000])
def test_integers_of_each_length(largest):
    numbers = [largest, -largest, 0, *np.random.default_rng(0).integers(-largest, largest, 997).tolist()]
    model = models.echo((1, 1000), "int32")
    assert values(model, write("x.txt", "\n".join(map(str, numbers)))) == [numbers]
    assert values(model, write("x.jsonl", f"{numbers}\n[{numbers}]\n")) == [numbers] * 2


@pytest.mark.parametrize("token", ["1-2", "-", "--1", "2-"])
def test_a_stray_minus_sign_is_no_number(token):
    assert f"'{token}' is not a number" in fail(models.echo(), "-", stdin=f"1 2 3 {token}")


def test_several_inputs_take_their_values_in_turn():
    assert (
        succeed(models.sum_and_difference(), "-", stdin="5 6 1 2").stdout
        == "sum: 6.0 8.0\ndifference: 4.0 4.0\n"
    )


def test_integers_are_raw_and_floats_are_quantized():
    model = models.quantized_echo()
    assert values(model, "-", stdin="1 -1 0 100") == [[1, -1, 0, 100]]
    assert values(model, "-", stdin="1 -1 0 0.556") == [[100, -100, 0, 56]]
    assert values(model, "-", "-q", stdin="1 -1 0 1") == [[100, -100, 0, 100]]


def test_one_float_makes_the_whole_text_real():
    assert values(models.quantized_echo((1,)), write("x.txt", "0\n1\n0.5\n1\n")) == [[0], [100], [50], [100]]


def test_real_values_beyond_the_range_are_clipped_with_a_note():
    result = succeed(models.quantized_echo(), "-", stdin="1.5 -7.5 0 0")
    assert result.stdout == "y: 127 -128 0 0\n"
    assert "-1.28..1.27 are clipped" in result.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3 300", "expected values in -128..127 for 'x' int8[1,4], got 300"),
        ("12.0 -100.0 3.0 0.0", "--raw-input if they are stored values"),
        ("nan 0 0 0", "got NaN"),
    ],
)
def test_values_that_a_quantized_input_cannot_take(text, cause):
    assert cause in fail(models.quantized_echo(), "-", stdin=text)


def test_floats_on_another_scale_are_not_clipped_away():
    model, pixels = models.quantized_echo((64,)), "100.5 " * 64
    assert "most of these, in 100.5..100.5, lie outside" in fail(model, "-", stdin=pixels)
    assert values(model, "-", "-q", stdin=pixels) == [[127] * 64]


def test_plain_integers_and_booleans():
    assert values(models.echo((2,), "int64"), "-", stdin=f"{2**62 + 1} -3") == [[2**62 + 1, -3]]
    assert values(models.echo((2,), "bool"), "-", stdin="TRUE false") == [[True, False]]
    assert "whole numbers for 'x' int32[2], got 0.7" in fail(models.echo((2,), "int32"), "-", stdin="0.7 1")


@pytest.mark.parametrize(
    "text",
    [
        "[1.5, -2, 0.25, 4]",
        "[[1.5, -2, 0.25, 4]]\n\n",
        '\ufeff{"x": [1.5, -2, 0.25, 4]}',
        '{\r\n  "x": [\r\n    1.5, -2,\r\n    0.25, 4\r\n  ],\r\n  "id": 7\r\n}',
        '[{"x": [1.5, -2, 0.25, 4]}]',
        '["1.5", "-2", "0.25", "4"]',
        '{"inputs": {"x": [1.5, -2, 0.25, 4]}}',
        '{"input": "a.npy", "outputs": {"y": [[1.5, -2, 0.25, 4]]}}',
    ],
)
def test_forms_of_json(text):
    assert values(models.echo(), write("x.json", text)) == [[1.5, -2, 0.25, 4]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[1, 2, 3]", "got shape [3]"),
        ("[1, 2, 3, 4]\n[1, 2,", "line 2, column 7: invalid JSON"),
        ("[1, 2, null, 4]", "got null"),
        ("[[1, 2, 3], [4]]", "lists of equal length"),
        ('{"a": [1, 2, 3, 4], "b": 1}', "expected an entry named 'x', got 'a', 'b'"),
        ("[[1, 2, 3, 4], [1, 2, 3, 4]]", "--split runs it as 2 samples"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_faulty_json(text, cause):
    assert cause in fail(models.echo(), write("x.json", text))


def test_json_lines_by_tensor_name_signature_name_or_position():
    lines = '{"b": [1, 2], "a": [5, 6]}\n{"right": [1, 2], "left": [5, 6]}\n\n[[5, 6], [1, 2]]\n'
    found = records(models.sum_and_difference(), "-", "--input-format", "jsonl", stdin=lines)
    assert [record["outputs"]["difference"] for record in found] == [[[4, 4]]] * 3


def test_json_lines_do_not_mix_raw_and_real_values():
    model = models.quantized_echo((1,))
    assert values(model, write("x.jsonl", "[0.5]\n[1]\n")) == [[50], [100]]
    assert "line 1: are these whole numbers real values" in fail(model, write("x.jsonl", "[1]\n[0.5]\n"))


@pytest.mark.parametrize("character", ["\U000e0100", "\U0010fffd", "\U0001f600"])
def test_a_character_far_beyond_ascii_is_named(character):
    content = f"1 2 3\n4 5{character} 6\n".encode()
    assert "line 2" in fail(models.echo((6,)), write("x.txt", content))


@pytest.mark.parametrize("text", ["1 2 - 3 4", "1 2 3 -", "1 2 3 +\n", "1 2 3-4"])
def test_a_sign_alone_is_no_number(text):
    assert "is not a number" in fail(models.echo(), "-", stdin=text)


def test_integers_beyond_64_bits_are_not_clipped():
    assert values(models.echo((1, 1)), "-", stdin=str(2**70)) == [[2.0**70]]
