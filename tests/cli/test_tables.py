"""Tables of several samples, and what whole numbers mean to a quantized input."""

import numpy as np
import pytest

from tests.cli import models
from tests.cli.helpers import fail, npy, records, run, values
from tests.cli.models import write
from tests.model_builder import ModelBuilder

ROW = "1.5,2.5,3.5,4.5\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,c,d\n" + "1.5,2.5,3.5,\n" * 4, "line 2: a cell is empty"),
        ("1.5,2.5,3.5,\n" * 4, "line 1: a cell is empty"),
        (",2.5,3.5,4.5\n" * 4, "line 1: a cell is empty"),
        ("1.5\t\t3.5\t4.5\n" * 4, "line 1: a cell is empty"),
        ('1.5;"";3.5;4.5\n' * 4, "line 1: a cell is empty"),
        ("1.5,,3.5,\n" * 2, "line 1: a cell is empty"),
        (ROW + "1.5,2.5,3.5\n1.5,2.5,3.5,4.5,5.5\n", "line 2: the row has 3 cells"),
        (f"2,{ROW}" * 4, "line 1: the table has 5 columns"),
        ("id,x\n" + "1,2.5\n" * 4, "the column 'id' would be taken for values"),
        ("id,x\n" + "1,2.5\n" * 2, "the column 'id' would be taken for values"),
        ("1.5,2.5\n\n\n" + "1.5,2.5\n" * 2 + "1.5\n" * 2, "the row has 1 cell"),
        ("1.5,2.5\n" * 3 + "\n" + "1.5,2.5\n" * 3, "line 4: an empty row lies within a sample"),
    ],
)
@pytest.mark.parametrize("name", ["x.csv", "x.txt", "-"])
def test_a_bad_row_gives_no_result(text, cause, name):
    result = run(models.echo(), name if name == "-" else write(name, text), stdin=text)
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr


def test_plain_text_has_no_empty_cells_either():
    text = "1 2 3 4\n1,,3,4\n5"
    assert "line 2: a cell is empty" in fail(models.echo(), "-", "--input-format", "text", stdin=text)


def test_a_sample_may_have_several_rows():
    text = "aX,aY\r\n" + "1,2\r\n3,4\r\n5,6\r\n\r\n" * 2
    assert values(models.echo((1, 6)), write("x.csv", text)) == [[1, 2, 3, 4, 5, 6]] * 2


def test_one_sample_may_be_wrapped_anyhow():
    assert values(models.echo(), write("x.csv", "1.5,2,3,\n4")) == [[1.5, 2, 3, 4]]


@pytest.mark.parametrize(
    "text",
    ["b_0,b_1,a_0,a_1\n1,2,5,6", "id;Right 1;Right 0;left[0];left[1];label\n7;2;1;5;6;cat", "b,a\n1,5\n2,6"],
)
def test_columns_go_to_the_inputs_that_they_name(text):
    [record] = records(models.sum_and_difference(), write("x.csv", text))
    assert record["outputs"] == {"sum": [[6, 8]], "difference": [[4, 4]]}


def test_a_header_names_all_inputs_or_none():
    assert "0 columns for 'a'" in fail(models.sum_and_difference(), write("x.csv", "b_0,b_1,p,q\n1,2,5,6"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.csv", "0,1,5,12"),
        ("x.tsv", "0\t1\t5\t12"),
        ("x.json", "[0, 1, 5, 12]"),
        ("x.npy", npy(np.array([0, 1, 5, 12]))),
        ("x.npy", npy(np.uint8([0, 1, 5, 12]))),
    ],
    ids=["csv", "tsv", "json", "int64", "uint8"],
)
def test_whole_numbers_may_be_real_or_stored(name, content):
    model = models.echo(dtype="int8", scale=0.1, zero_point=-20)
    assert "-q for real values, or --raw-input" in fail(model, write(name, content), name, "--keep-going")
    assert values(model, name, "-q") == [[-20, -10, 30, 100]]
    assert values(model, name, "--raw-input") == [[0, 1, 5, 12]]
    assert values(models.echo(dtype="int8", scale=1.0, zero_point=0), name) == [[0, 1, 5, 12]]


def test_plain_text_holds_stored_values():
    model = models.echo(dtype="int8", scale=0.1, zero_point=-20)
    assert values(model, write("x.txt", "0,1,5,12")) == [[0, 1, 5, 12]]
    assert values(model, write("x.txt", "0.0 1.0 5.0 12.0"), "--raw-input") == [[0, 1, 5, 12]]
    assert "cannot be used with" in fail(model, "x.txt", "-q", "--raw-input", status=2)


@pytest.mark.parametrize(
    ("shape", "text", "cause"),
    [
        ((1, 4), "1.5 2.5 3.5 4.5 0\n" * 4, "the table has 5 columns"),
        ((1, 2), "\t2.5\n3.5\t4.5\n5.5\t\n", "line 1: a cell is empty"),
        ((1, 1), 'x\n1.5\n""\n2.5\n', "line 3: a cell is empty"),
        ((1, 2), "a,b\nNA,NA\n1.5,2.5\n", "line 2: 'NA' is not a number"),
        ((1, 6), "ax,ay,gesture\n" + "1.5,2.5,0\n" * 6, "the column 'gesture'"),
        ((1, 6), "1.5,2.5,0\n" * 6, "the last column, of whole numbers"),
    ],
)
def test_text_files_that_would_shift_their_samples(shape, text, cause):
    assert cause in fail(models.echo(shape), write("x.txt", text))


def test_a_hash_in_a_cell_starts_no_comment():
    table = write("x.csv", "address,x\nFlat #2,1.5\nFlat #3,2.5 # checked\n")
    assert values(models.echo((1, 1)), table) == [[1.5], [2.5]]


def test_one_inputs_column_does_not_fill_the_others():
    model = ModelBuilder()
    difference = model.op("SUB", [model.input((1, 1), name="age"), model.input((1, 1), name="income")])
    table = write("x.csv", "income\n1.5\n2.5\n")
    assert "only the column 'income'" in fail(models.save(model.build(difference)), table)
