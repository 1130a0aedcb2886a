"""opserve.Graph, and Paddle's own objects as sources of OpDescs."""

import inspect
import operator

import numpy as np
import paddle
import pytest

import opserve
from tests.support.common import Code, noise, refused


@pytest.fixture
def client(untuned_server):
    return untuned_server.client


def test_every_op_has_a_documented_method(client):
    for name, info in client.ops().items():
        method = getattr(opserve.Graph, name + "_" * (name == "if"))
        assert inspect.getdoc(method).split()[0] == info.doc.split()[0]


def test_convolution_matches_paddle_and_is_plain_opdescs(client):
    x, w = noise(1, 3, 9, 9), noise(4, 3, 3, 3, seed=1)
    g = opserve.Graph()
    g.output(y=g.relu(g.conv2d(g.input("x"), w, strides=[2, 2]) * 2.0))
    expected = paddle.nn.functional.conv2d(paddle.to_tensor(x), paddle.to_tensor(w), stride=2)
    ops = [op.SerializeToString() for op in g]
    for result in (client.load(g).run({"x": x}), client.run(ops, {"x": x}, constants=g.constants)):
        np.testing.assert_allclose(result["y"], np.maximum(expected.numpy() * 2, 0), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge"])
def test_operators_are_numpys(client, name, dtype):
    x, row = noise(2, 3, dtype=dtype) + 2, noise(3, seed=1, dtype=dtype) + 2
    apply = getattr(operator, name)

    def expressions(v):
        return [apply(v, 2.1), apply(3, v), apply(v, row), apply(row, v), apply(abs(-v), v + 1)]

    g = opserve.Graph()
    g.output(**{f"y{i}": value for i, value in enumerate(expressions(g.input("x")))})
    for actual, expected in zip(client.run(g, {"x": x}).values(), expressions(x), strict=True):
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def test_lists_several_results_and_names(client):
    g = opserve.Graph()
    x = g.input("x")
    left, right = g.split(x, num=2, axis=1)
    values, indices = g.top_k_v2(g.concat([right, left], axis=1), k=1)
    g.output(best=values, again=values, place=g.cast(indices, out_dtype=np.int32), same=x)
    result = client.run(g, {"x": np.float32([[1, 9, 3, 4]])})
    assert {name: y.tolist() for name, y in result.items()} == {
        "best": [[9]],
        "again": [[9]],
        "place": [[3]],
        "same": [[1, 9, 3, 4]],
    }
    assert result["place"].dtype == np.int32


def test_array_is_stored_once_and_as_it_was_when_used(client):
    g = opserve.Graph()
    w = np.float32([1, 2])
    first = g.input("x") * w + w
    w += 10
    g.output(y=first + w)
    assert len(g.constants) == 2
    assert client.run(g, {"x": np.float32([1, 1])})["y"].tolist() == [13, 16]


def test_mistakes_are_named_where_they_are_made():
    g = opserve.Graph()
    x = g.input("x")
    for words, mistake in {
        "another graph": lambda: opserve.Graph().relu(x),
        "graph.input('x')": lambda: g.relu("x"),
        "pieces=": lambda: g.unbind(x),
        "already has a variable 'x'": lambda: g.output(x=x + 1),
        "no value": lambda: bool(x > 0),
        "attribute 'axis'": lambda: g.softmax(x, axis={}),
        "slot 'X' holds a ndarray": lambda: opserve.op("relu", {"X": noise(2)}),
    }.items():
        with refused(Code.INVALID_ARGUMENT, words):
            mistake()


def test_plain_ops_take_dtype_names_and_suggest_paddles_names(client):
    cast = opserve.op("cast", {"X": "x"}, {"Out": "y"}, {"out_dtype": "int32"})
    assert client.run([cast], {"x": noise(2)})["y"].dtype == np.int32
    with pytest.raises(opserve.Error, match="elementwise_add"):
        client.run([opserve.op("add")])


@pytest.fixture
def scope():
    with paddle.static.scope_guard(paddle.static.Scope()):
        yield


def dense_program():
    """Returns a program that has its weights in the scope, its ends, and Paddle's answer."""
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        x = paddle.static.data("x", [-1, 4])
        y = paddle.nn.functional.relu(paddle.nn.Linear(4, 3)(x))
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(startup)
    return main, x, y, executor.run(main, {"x": noise(2, 4)}, [y])[0]


def assert_answers(client, source, expected, **options):
    model = client.load(source, **options)
    assert [x.name for x in model.inputs] == ["x"]
    (actual,) = model.run({"x": noise(2, 4)}).values()
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.usefixtures("scope")
def test_paddles_programs_operators_and_descs(client, tmp_path):
    with paddle.pir_utils.OldIrGuard():
        main, x, y, expected = dense_program()
        executor = paddle.static.Executor(paddle.CPUPlace())
        paddle.static.save_inference_model(f"{tmp_path}/m", [x], [y], executor, program=main)
        saved, _, _ = paddle.static.load_inference_model(f"{tmp_path}/m", executor)
    assert {"feed", "fetch"} <= {op.type for op in saved.global_block().ops}
    for program in (main, saved):
        ops = program.global_block().ops
        for source in (program, program.global_block(), ops, [op.desc for op in ops]):
            assert_answers(client, source, expected)
    weights = {p.name: np.array(p.get_value()) for p in main.all_parameters()}
    assert_answers(
        client, [op.desc.serialize_to_string() for op in ops], expected, constants=weights
    )
    with paddle.static.scope_guard(paddle.static.Scope()):
        with refused(Code.INVALID_ARGUMENT, "has no value in Paddle's scope"):
            client.load(main)
        assert_answers(client, main, expected, constants=weights)


@pytest.mark.usefixtures("scope")
def test_program_with_several_blocks(client, exported):
    folder = exported / "control_flow"
    with paddle.pir_utils.OldIrGuard():
        executor = paddle.static.Executor(paddle.CPUPlace())
        program, _, _ = paddle.static.load_inference_model(str(folder / "inference"), executor)
    assert program.num_blocks > 1
    (actual,) = client.load(program).run({"x": np.load(folder / "input.npy")}).values()
    np.testing.assert_allclose(actual, np.load(folder / "expected.npy"), atol=1e-5)


@pytest.mark.usefixtures("scope")
def test_program_of_paddle_3(client):
    with paddle.pir_utils.IrGuard():
        main, _, _, expected = dense_program()
    before = str(main)
    for source in (main, main.global_block().ops):
        assert_answers(client, source, expected)
    assert str(main) == before
