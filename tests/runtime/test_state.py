from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armnn_cli
from tests.model_builder import ModelBuilder, constant, tensor
from tests.oracle import assert_matches_litert
from tests.runtime.models import accumulator, assign, doubler, ints, read, stateful_builder


def test_state_lasts_until_reset(compute):
    session = assert_matches_litert(accumulator(), [ints(1, 2)], [ints(10, 20)], **compute)
    assert session.stateful and not armnn_cli.load(doubler(), "CpuRef").stateful
    assert session.run(ints(0, 0))[0].tolist() == [111, 222]
    session.reset()
    assert session.run(ints(0, 0))[0].tolist() == [100, 200]


def test_a_streaming_model_is_one_workload(compute):
    model = stateful_builder("abc")
    x = model.input((2,), "int32")
    for name in "abca":
        x = model.op("SUB", [x, read(model, name)])
        assign(model, x, name)
    session = assert_matches_litert(model.build(x), *([ints(n, -n)] for n in range(4)), **compute)
    assert len(session.plan().workloads) == 1


def test_changing_an_input_or_an_output_does_not_reach_the_state():
    model = stateful_builder()
    before = read(model)
    assign(model, model.input((2,), "int32"))
    session = armnn_cli.load(model.build(before, read(model)), "CpuRef")
    given = ints(1, 2)
    for array in (*session.run(given), given):
        array[...] = 0
    assert session.run(given)[0].tolist() == [1, 2]
    session.reset()
    assert session.run(given)[0].tolist() == [100, 200]


def test_a_failed_run_leaves_the_state_as_it_was():
    model = stateful_builder()
    x = model.input((2,), "int32")
    total = model.op("ADD", [read(model), 1])
    assign(model, total)
    # The branch keeps the failing layer after the assignment.
    branch = model.subgraph()
    branch.output(branch.op("FLOOR_DIV", [read(branch), branch.input((2,), "int32")]))
    options = {"then_subgraph_index": branch.index, "else_subgraph_index": branch.index}
    quotient = model.op("IF", [model.input((), "bool"), x], tensor((2,), "int32"), **options)
    session = armnn_cli.load(model.build(quotient), "CpuRef")
    assert session.run(ints(1, 1), True)[0].tolist() == [101, 201]
    with pytest.raises(armnn_cli.InputError):
        session.run(ints(1, 0), True)
    assert session.run(ints(1, 1), True)[0].tolist() == [102, 202]


def test_a_read_after_a_branch_sees_what_the_branch_assigned():
    model = stateful_builder()
    branch = model.subgraph()
    assign(branch, branch.input((2,), "int32"))
    branch.output(branch.inputs[0])
    before = read(model)
    options = {"then_subgraph_index": branch.index, "else_subgraph_index": branch.index}
    model.op("IF", [model.input((), "bool"), model.input((2,), "int32")], tensor((2,), "int32"), **options)
    session = armnn_cli.load(model.build(before, read(model)), "CpuRef")
    assert np.array(session.run(True, ints(5, 6))).tolist() == [[100, 200], [5, 6]]


def test_a_variable_may_grow():
    model = stateful_builder()
    history = model.op(
        "CONCATENATION", [read(model), model.input((1,), "int32")], tensor(None, "int32"), axis=0
    )
    assign(model, history)
    session = armnn_cli.load(model.build(history), "CpuRef")
    assert [session.run([n])[0].tolist() for n in (1, 2)] == [[100, 200, 1], [100, 200, 1, 2]]


def test_reading_a_variable_that_has_no_value_is_an_error():
    model = ModelBuilder()
    with pytest.raises(armnn_cli.ModelError, match="no value yet"):
        armnn_cli.load(model.build(read(model)), "CpuRef").run()


def test_a_handle_must_be_one_value():
    model = ModelBuilder()
    data = model.build(model.op("READ_VARIABLE", [model.input((2,), "int32")], tensor((2,), "int32")))
    with pytest.raises(armnn_cli.ModelError, match="is not a resource handle"):
        armnn_cli.load(data, "CpuRef")


def test_signatures_share_variables_and_name_their_tensors():
    add = armnn_cli.load(accumulator(), "CpuRef", signature="add")
    peek = add.signature("peek")
    assert [tensor.name for tensor in add.inputs + add.outputs] == ["amount", "sum"]
    assert peek.run()[0].tolist() == [100, 200]
    add.run(ints(1, 2))
    assert peek.run()[0].tolist() == [101, 202]
    assert armnn_cli.load(accumulator(), "CpuRef", signature="peek").run()[0].tolist() == [100, 200]


def test_runs_take_turns_and_streams_keep_their_order():
    session = armnn_cli.load(accumulator(), "CpuRef")
    totals = [total[0] for (total,) in session.run_many([ints(1, 1)] * 100, workers=4)]
    assert totals == list(range(101, 201))
    with ThreadPoolExecutor(4) as pool:
        totals = [total[0] for (total,) in pool.map(session.run, [ints(1, 1)] * 1000)]
    assert sorted(totals) == list(range(201, 1201))


def test_measuring_leaves_no_mark():
    session = armnn_cli.load(accumulator(), "CpuRef")
    session.run(ints(1, 1))
    assert session.profile(ints(5, 5), runs=2).layers
    assert session.run(ints(0, 0))[0].tolist() == [101, 201]


def test_a_hash_table_is_filled_once_and_looked_up():
    def table(graph):
        types = {"key_dtype": "STRING", "value_dtype": "INT64"}
        return graph.op("HASHTABLE", [], tensor((1,), "resource"), table_id=7, **types)

    model = ModelBuilder()
    fill = model.subgraph()
    fill.op("HASHTABLE_IMPORT", [table(fill), constant([b"cat", b"owl"]), np.array([3, 4], np.int64)], [])
    model.op("CALL_ONCE", [], [], init_subgraph_index=fill.index)
    keys, default = model.input((3,), "string"), np.array([-1], np.int64)
    found = model.op("HASHTABLE_FIND", [table(model), keys, default], tensor(dtype="int64"))
    size = model.op("HASHTABLE_SIZE", [table(model)], tensor(dtype="int64"))
    session = armnn_cli.load(model.build(found, size))
    assert not session.stateful
    for words in ([b"owl", b"dog", b"cat"], ["owl", "dog", "cat"], np.array([b"owl", b"dog", b"cat"])):
        assert [array.tolist() for array in session.run(words)] == [[4, -1, 3], [2]]


def test_a_hash_table_of_another_type_is_an_error():
    model = ModelBuilder()
    table = model.op("HASHTABLE", [], tensor((1,), "resource"), table_id=7)
    keys = np.array([1], np.int64)
    model.op("HASHTABLE_IMPORT", [table, keys, constant([b"one"])], [])
    found = model.op("HASHTABLE_FIND", [table, model.input((1,), "int64"), keys], tensor(dtype="int64"))
    with pytest.raises(armnn_cli.ModelError, match="finds another type"):
        armnn_cli.load(model.build(found), "CpuRef").run(keys)
