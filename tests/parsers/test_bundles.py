"""Models inside .task and .litertlm files and in C source."""

import json
import pickle
import zipfile

import numpy as np
import pytest

import armnn_cli
from armnn_cli.network import limits
from armnn_cli.parsers import parse
from tests.bundle_builder import LLM_METADATA, TFLITE_MODEL, litertlm, task
from tests.cli.helpers import fail, succeed, values
from tests.model_builder import ModelBuilder


def adder(amount):
    model = ModelBuilder()
    return model.build(model.op("ADD", [model.input((1,)), np.float32([amount])]))


def amount_of(source, member=None):
    return armnn_cli.load(source, "CpuRef", member=member).run(np.float32([0]))[0].item()


def c_array(data, literal="0x{:02x}".format, name="g_model", between=", "):
    return f"alignas(8) const unsigned char {name}[] = {{\n  {between.join(map(literal, data))}}};\n"


ONE, TWO = adder(1), adder(2)
WITH_ONE = {
    "stored": task({"labels.txt": b"cat", "odd.tflite": ONE}),
    "deflated": task({"TF_LITE_PREFILL_DECODE": ONE}, zipfile.ZIP_DEFLATED),
    "litertlm": litertlm([(LLM_METADATA, b""), (TFLITE_MODEL, ONE, "tf_lite_prefill_decode")]),
    "xxd": f"{c_array(ONE)}unsigned int g_model_len = {len(ONE)};\n".encode(),
    "decimal": c_array(ONE, str).replace("}", ",\n}").encode(),
    "signed": c_array(np.frombuffer(ONE, np.int8).tolist(), str).encode(),
    "edited": (
        f'\ufeff/* {c_array(TWO)} */\r\n#include "model.h"\r\nnamespace m {{\r\nint a[] = {{1, 2}};\r\n'
        + c_array(ONE, "0X{:X}u".format, between=", // a {remark}, 7\r\n")
        + "}"
    ).encode(),
}
WITH_TWO = {
    "task": task({"first.tflite": ONE, "inner.task": task({"second.tflite": TWO})}),
    "litertlm": litertlm([(TFLITE_MODEL, ONE, "tf_lite_first"), (TFLITE_MODEL, TWO, "TF_LITE_SECOND")]),
    "c": (c_array(ONE, name="first") + c_array(TWO, name="second")).encode(),
}


@pytest.mark.parametrize("kind", WITH_ONE)
def test_the_only_model_needs_no_name(kind, tmp_path):
    (path := tmp_path / "model").write_bytes(WITH_ONE[kind])
    assert amount_of(path) == amount_of(WITH_ONE[kind]) == 1
    assert values(path, "-", "-A", stdin="2.0") == [[3]]


@pytest.mark.parametrize("kind", WITH_TWO)
def test_one_of_several_models_is_chosen_by_name(kind, tmp_path):
    (path := tmp_path / "model").write_bytes(WITH_TWO[kind])
    assert [amount_of(path, name) for name in ("first", "second")] == [1, 2]
    assert values(path, "-", "--member", "second", stdin="2.0") == [[4]]
    assert all(word in fail(path) for word in ("--member", "first", "second"))
    assert "no model 'third'" in fail(path, "--member", "third")
    copy = pickle.loads(pickle.dumps(armnn_cli.load(path, "CpuRef", member="second")))
    assert copy.run(np.float32([0]))[0] == 2


@pytest.mark.parametrize("choice", [(), ("--member", "first")])
def test_info_lists_the_members(choice, tmp_path):
    (path := tmp_path / "model.task").write_bytes(WITH_TWO["task"])
    assert "inner.task/second.tflite" in succeed(path, "--info", *choice).stdout
    members = json.loads(succeed(path, "--info", "--json", *choice).stdout)["members"]
    assert [(each["bytes"], each["chosen"]) for each in members] == [
        (len(ONE), bool(choice)),
        (len(TWO), False),
    ]


def test_a_plain_model_has_no_members():
    with pytest.raises(armnn_cli.InputError, match="not a bundle"):
        amount_of(ONE, "first")


@pytest.mark.parametrize("kind", ["stored", "deflated", "litertlm", "decimal"])
def test_a_bundle_that_is_cut_or_damaged_anywhere_is_no_internal_fault(kind):
    data = WITH_ONE[kind]
    for size in range(0, len(data) - 80, 7):
        with pytest.raises(armnn_cli.ModelError):
            parse(data[:size])
    for at in range(0, len(data), 3):
        try:
            assert parse(data[:at] + b"\xfe" + data[at + 1 :]).graphs
        except armnn_cli.ArmnnError as error:
            assert "\n" not in str(error)


def test_faults_are_named(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100)
    monkeypatch.setattr(limits, "MAX_MEMBERS", 1)
    faults = {
        "'0x100', which is not a byte": c_array([*ONE, 256]).encode(),
        "UTF-16": c_array(ONE).encode("utf-16"),
        "version 2": litertlm([], version=2),
        "would unpack to more than the limit": WITH_ONE["deflated"],
        "limit of 1 members": WITH_TWO["task"],
    }
    for message, data in faults.items():
        with pytest.raises(armnn_cli.ArmnnError, match=message):
            parse(data)


@pytest.mark.parametrize(
    "form", ["%s\n", "#define MODEL { \\\n%s \\\n}", 'char *from = "a://b", m[] = {%s};']
)
def test_other_forms_of_c_source(form):
    model = ModelBuilder()
    content = model.build(model.op("NEG", [model.input((1,))]))
    source = form % ", ".join(map(hex, content))
    assert armnn_cli.load(source.encode(), "CpuRef").run(np.float32([2]))[0] == -2
