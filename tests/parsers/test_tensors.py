"""Types, shapes, quantization and the ways in which a file stores constants."""

import itertools
import mmap

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from armnn_cli.errors import ModelError, UnsupportedError
from armnn_cli.network.quantization import dequantize
from armnn_cli.parsers import parse
from tests.model_builder import ModelBuilder, constant, pack, sparse_constant, tensor
from tests.oracle import assert_matches_litert


def holding(spec):
    """The tables of a model whose output is that constant."""
    return ModelBuilder().tables(spec)


def parsed(tables):
    return parse(pack(tables)).graphs[0].outputs[0]


@pytest.mark.parametrize(
    "dtype",
    [
        *("float16", "bfloat16", "float32", "float64", "complex64", "bool"),
        *("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    ],
)
def test_constants_of_each_type(dtype):
    values = np.array([[0, 1, 2], [3, 50, 100]]).astype(dtype)
    data = parsed(holding(constant(values))).data
    assert data.dtype == values.dtype
    np.testing.assert_array_equal(data, values)


@pytest.mark.parametrize(
    ("name", "bits", "values"),
    [("int4", 4, range(-8, 7)), ("uint4", 4, range(16)), ("int2", 2, [-2, -1, 0, 1, 1])],
)
def test_narrow_integers_are_widened(name, bits, values):
    result = parsed(holding(constant(list(values), name)))
    assert (result.data.tolist(), result.packed_bits, result.dtype.itemsize) == (list(values), bits, 1)


def test_int4_weights_per_channel_match_litert():
    rng = np.random.default_rng(0)
    model = ModelBuilder()
    weights = constant(rng.integers(-7, 8, (3, 6)), "int4", scale=[0.1, 0.2, 0.3])
    x = model.input((2, 6), "int8", scale=0.05)
    y = model.op("FULLY_CONNECTED", [x, weights, None], tensor(dtype="int8", scale=0.2))
    assert_matches_litert(model.build(y), compute=["CpuRef"])


def test_blockwise_scales():
    values, scales = np.arange(-8, 8).reshape(2, 8), np.array([[0.5, -2], [4, 0.25]])
    result = parsed(holding(constant(values, "int4", scale=scales, block_size=4)))
    np.testing.assert_array_equal(dequantize(result.data, result), values * scales.repeat(4, axis=1))


def test_blocks_that_do_not_fit_are_refused():
    with pytest.raises(ModelError, match="one number for each block"):
        parsed(holding(constant(np.zeros((2, 8)), "int4", scale=np.ones((2, 3)), block_size=4)))


def test_unknown_storage_is_refused_by_name():
    tables = holding(constant(np.zeros(4, np.int8), scale=1.0))
    quantization = tables.subgraphs[0].tensors[0].quantization
    quantization.detailsType, quantization.details = 3, schema.BlockwiseQuantizationT()
    with pytest.raises(UnsupportedError, match="MultiAxisQuantization"):
        parsed(tables)
    quantization.detailsType, quantization.details = 2, schema.BlockwiseQuantizationT(blockShape=[2, 2])
    with pytest.raises(UnsupportedError, match="blocks that span several rows"):
        parsed(tables)
    tables.subgraphs[0].tensors[0].externalBuffer = 1
    with pytest.raises(UnsupportedError, match="external buffer"):
        parsed(tables)


def test_floats_of_8_bits_are_refused_by_name():
    with pytest.raises(UnsupportedError, match="FLOAT8_E5M2"):
        parsed(holding(tensor((2,), "float8_e5m2")))


def test_strings():
    texts = np.array([[b"one", b""], [b"\0\xff", "é".encode()]], object)
    assert parsed(holding(constant(texts))).data.tolist() == texts.tolist()


def test_any_nonzero_byte_is_true():
    tables = holding(constant(np.zeros(3, bool)))
    tables.buffers[1].data = np.array([0, 1, 200], np.uint8)
    assert parsed(tables).data.view(np.uint8).tolist() == [0, 1, 1]


def test_an_empty_constant_needs_no_buffer():
    assert parsed(holding(tensor((0, 3)))).data.shape == (0, 3)


def test_the_weights_of_a_large_file_are_mapped_and_read_only(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(pack(holding(constant(np.arange(3 << 20, dtype=np.float32)))))
    data = owner = parse(path).graphs[0].outputs[0].data
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner.obj, mmap.mmap)
    assert not data.flags.writeable


@pytest.mark.parametrize("offset", [1024, 1027])
def test_a_buffer_after_the_flatbuffer(offset):
    values = np.arange(6, dtype=np.int64)
    tables = holding(constant(values))
    tables.buffers[1] = schema.BufferT(offset=offset, size=values.nbytes)
    file = pack(tables).ljust(offset, b"\0") + values.tobytes()
    data = parse(file).graphs[0].outputs[0].data
    assert data.flags.aligned
    np.testing.assert_array_equal(data, values)
    with pytest.raises(ModelError, match="cut short"):
        parse(file[:-1])


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_sparse_constants_in_any_order(order):
    rng = np.random.default_rng(1)
    values = (rng.standard_normal((3, 4, 5)) * (rng.random((3, 4, 5)) < 0.3)).astype(np.float32)
    np.testing.assert_array_equal(parsed(holding(sparse_constant(values, order))).data, values)


def test_block_sparse_weights_match_litert(compute):
    values = np.kron([[1, 0, 0], [0, 0, 1]], np.arange(1, 9).reshape(2, 4)).astype(np.float32)
    model = ModelBuilder()
    dense = model.op("DENSIFY", [sparse_constant(values, block=(2, 4))], tensor(values.shape))
    assert_matches_litert(model.build(model.op("ADD", [model.input(values.shape), dense])), **compute)


def test_a_sparse_index_out_of_range_is_refused():
    spec = sparse_constant(np.eye(3, dtype=np.float32))
    spec.sparsity.dimMetadata[1].arrayIndices.values[2] = 3
    with pytest.raises(ModelError, match=r"sparse index outside 0\.\.2"):
        parsed(holding(spec))


@pytest.mark.parametrize(("shape", "signature"), [((1, 4), (-1, 4)), ((-1, 4), None)])
def test_free_sizes(shape, signature):
    model = ModelBuilder()
    result = parsed(model.tables(model.input(shape, signature=signature)))
    assert (result.shape, result.signature) == ((1, 4), (-1, 4))


def test_stored_shapes_are_not_trusted(compute):
    weights, bias = np.full((2, 3, 3, 2), 0.1, np.float32), np.zeros(2, np.float32)
    model = ModelBuilder()
    middle = model.op("CONV_2D", [model.input((1, 7, 7, 2)), weights, bias], tensor(), padding="VALID")
    y = model.op("CONV_2D", [middle, weights, bias], tensor((9, 9)), padding="VALID")
    assert assert_matches_litert(model.build(y), **compute).outputs[0].shape == (1, 3, 3, 2)


def test_leftover_scales_do_not_make_a_tensor_quantized():
    assert parsed(holding(constant([1.5], scale=0.5))).quantization is None
    assert parsed(holding(constant([7], scale=0.0))).quantization is None


def test_a_bias_with_its_weights_axis():
    assert parsed(holding(constant([1, 2], scale=[0.5, 0.25], axis=3))).quantization.axis == 0


def test_one_zero_point_serves_every_channel():
    tables = holding(constant(np.zeros((2, 2), np.int8), scale=[0.5, 0.25]))
    tables.subgraphs[0].tensors[0].quantization.zeroPoint = [3]
    assert parsed(tables).quantization.zero_points.tolist() == [3, 3]
