"""Module paths, and the reports of models with many layers."""

import re

import numpy as np
import pytest

from armnn_cli.network import Layer, Tensor
from armnn_cli.profiling.modules import ModulePaths
from armnn_cli.reports.tree import folded_names
from tests.cli.helpers import records, succeed
from tests.model_builder import ModelBuilder, constant, pack, tensor
from tests.profiling import models


@pytest.fixture(scope="module")
def transformer(tmp_path_factory):
    return models.saved(tmp_path_factory.mktemp("large"), models.transformer(60))


@pytest.mark.parametrize(
    ("names", "paths"),
    [
        (["a.Top/a.b.Block_3/torch.nn.Conv2d_0;2", "a.Top/a.Norm_final_norm;"], ["blocks.3 0", "final_norm"]),
        (["net/dense/Relu;net/dense/BiasAdd", "net/pool/Mean", "Identity"], ["dense", "pool", "Identity"]),
        (["net/conv2_block1_out/Relu", "net/block1a_se/Mul"], ["conv2_block1 out", "block1a se"]),
        (["/enc/layer.0/attn/Add_output_0", "/head/Gemm"], ["enc layer.0 attn", "head"]),
        (["blocks.1.0.conv_pw", "conv_stem", ""], ["blocks.1.0 conv_pw", "conv_stem", "ABS"]),
    ],
)
def test_paths_from_each_converter(names, paths):
    layers = [Layer("ABS", [], [], name=name) for name in names]
    found = ModulePaths(layers)
    assert [" ".join(found[layer]) for layer in layers] == paths


def test_a_product_is_named_after_its_weights_and_not_what_was_folded_into_it(tmp_path):
    model = ModelBuilder()
    x = model.op("ABS", [model.input((1, 4))], tensor(name="a.Top/a.LayerNorm_norm;1"))
    kernel = constant(models.weights(4, 4), name="a.Top/nn.Linear_k_proj;")
    name = "a.Top/a.LayerNorm_norm;;a.Top/nn.Linear_q_proj;;a.Top/nn.Linear_k_proj;"
    content = model.build(model.op("FULLY_CONNECTED", [x, kernel, None], tensor(name=name)))
    (record,) = records(models.saved(tmp_path, content), "--info")
    assert [layer["module"] for layer in record["layers"]] == ["norm", "k_proj"]


@pytest.mark.parametrize("merged", [["q", "q k", "q k v"], ["q", "k q", "v q"]])
def test_products_of_one_input_have_the_names_that_they_do_not_share(merged):
    names = [";;".join(f"a.Top/nn.Linear_{each}" for each in text.split()) for text in merged]
    weights = [Tensor(name, np.dtype("f"), data=np.zeros(1)) for name in names]
    layers = [Layer("FULLY_CONNECTED", [each, each], [], name=each.name) for each in weights]
    assert [ModulePaths(layers)[layer] for layer in layers] == [("q",), ("k",), ("v",)]


def test_only_the_numbers_that_count_a_series_are_folded():
    names = ["fc1", "fc2", "conv2d_1", "conv2d_2", "conv2d_3", *(f"p_128_k_{n}" for n in range(3))]
    assert set(folded_names(names).values()) == {"fc1", "fc2", "conv2d_*", "p_128_k_*"}


@pytest.mark.parametrize("report", ["--info", "--profile"])
def test_a_large_model_is_summed_up_first_and_then_by_module(transformer, report):
    text = succeed(transformer, report, "-I", 1).stdout
    assert text.startswith("Model")
    assert len(text.splitlines()) <= 200
    assert re.search(r"layers\.\* x60 +300 .*11\.5k", text)
    assert re.search(r"\n +q_proj +60 .*3\.84k", text)
    assert re.search(r"odml\.rms_norm +(60|120) .*3\.84k", text)

    whole = succeed(transformer, report, "-I", 1, "--group-by", "none").stdout
    assert whole.count(".self_attn.o_proj") >= 60
    assert "layers.*" not in succeed(transformer, report, "-I", 1, "--group-by", "operator").stdout
    assert len(records(transformer, report, "-I", 1, "--group-by", "module")[0]["layers"]) == 300


@pytest.mark.parametrize("report", ["--info", "--profile"])
def test_names_that_do_not_fold_still_fit(tmp_path, report):
    model = ModelBuilder()
    x = model.input((4,))
    for index in range(400):
        x = model.op("TANH", [x], tensor(name=chr(97 + index % 26) + chr(97 + index // 26)))
    text = succeed(models.saved(tmp_path, model.build(x)), report, "-I", 1).stdout
    assert 190 < len(text.splitlines()) <= 200
    assert re.search(r"\(\d+ others\)", text)


def test_a_row_names_its_composite_and_module(transformer):
    row = records(transformer, "--profile", "-I", 1)[0]["layers"][6]
    assert (row["composite"], row["module"], row["macs"]) == ("odml.rms_norm", "layers.1.input_layernorm", 64)


def test_a_look_up_is_not_charged_its_whole_table(tmp_path, cpu_device):
    model = ModelBuilder()
    rows = model.op("EMBEDDING_LOOKUP", [model.input((2,), "int32"), models.weights(5000, 8)], tensor())
    path = models.saved(tmp_path, model.build(rows))
    (record,) = records(path, "--profile", "-I", 1, "-c", "CpuAcc", "--device", cpu_device)
    assert [layer["bytes"] for layer in record["layers"]] == [4 * (2 + 16 + 16)]


def test_an_update_of_state_is_charged_only_its_slice(tmp_path, cpu_device):
    model = ModelBuilder()
    cache, row, place = model.input((4096, 16), name="old"), model.input((1, 16)), model.input((2,), "int32")
    updated = model.op("DYNAMIC_UPDATE_SLICE", [cache, row, place], tensor((4096, 16), name="new"))
    path = models.saved(tmp_path, model.build(updated, model.op("EXP", [row])))
    on_device = ["-c", "CpuAcc", "--device", cpu_device, "--profile", "-I", 2]
    (copying,), (in_place,) = records(path, *on_device), records(path, *on_device, "--feedback", "new=old")
    assert sum(each["bytes"] for each in copying["layers"]) >= 2 * 4096 * 16 * 4
    assert sum(each["bytes"] for each in in_place["layers"]) < 1000


def test_weights_that_tensors_share_count_once(tmp_path):
    model = ModelBuilder()
    x = model.input((1, 16))
    for _ in range(2):
        x = model.op("FULLY_CONNECTED", [x, constant(np.ones((16, 16), np.int8), "int4", scale=1.0), None])
    tables = model.tables(x)
    first, second = (each for each in tables.subgraphs[0].tensors if each.buffer)
    second.buffer = first.buffer
    assert records(models.saved(tmp_path, pack(tables)), "--info")[0]["weight_bytes"] == 16 * 16 // 2
