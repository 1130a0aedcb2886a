"""Triton's sequence_batching, through tritonclient."""

import queue

import numpy as np
import pytest
import tritonclient.grpc as triton
from onnx import helper

from tests.support.access import ADMIN, TOKENS, USER
from tests.support.common import Code, wait_until
from tests.support.kserve import connect, inputs_of, rejected, save_graph

STATE = """
  state [{
    input_name: "total" output_name: "next" data_type: TYPE_FP32 dims: [ -1 ]
    initial_state: { data_type: TYPE_FP32 dims: [ 1 ] zero_data: true name: "zeros" }
  }]
"""
CONFIG = f"""
max_batch_size: 4
input [{{ name: "x" data_type: TYPE_FP32 dims: [ 1 ] }}]
sequence_batching {{
  oldest {{ max_candidate_sequences: 4 }}
  control_input [
    {{ name: "start" control [{{ kind: CONTROL_SEQUENCE_START fp32_false_true: [ 0, 1 ] }}] }},
    {{ name: "end" control [{{ kind: CONTROL_SEQUENCE_END int32_false_true: [ 5, 7 ] }}] }},
    {{ name: "ready" control [{{ kind: CONTROL_SEQUENCE_READY bool_false_true: [false, true] }}] }},
    {{ name: "id" control [{{ kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_INT64 }}] }}
  ]
  {STATE}
}}
"""
PLAIN = f"max_batch_size: 4 sequence_batching {{ {STATE} }}"
CONTROLS = {"start": "float32", "end": "int32", "ready": "bool", "id": "int64"}


def save_sum(repository, config, version=1, op="Add"):
    """`y` is the total so far, and `seen` has the control inputs."""
    controls = CONTROLS if "control_input" in config else {}
    nodes = [helper.make_node(op, ["total", "x"], ["next"])]
    nodes += [helper.make_node("Identity", ["next"], ["y"])]
    nodes += [helper.make_node("Cast", [name], [f"{name}_"], to=1) for name in controls]
    nodes += [helper.make_node("Concat", ["x", *(f"{x}_" for x in controls)], ["seen"], axis=1)]
    inputs = {name: (t, [None, 1]) for name, t in (controls | {"x": "f", "total": "f"}).items()}
    save_graph(repository / f"sum/{version}/model.onnx", nodes, inputs, ["seen", "next", "y"])
    (repository / "sum/config.pbtxt").write_text(config)


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


@pytest.fixture
def serve(start, repository):
    return lambda *flags: start("--model-repository", repository, "--tuning=off", *flags)


def add(client, sequence, x, output="y", **options):
    result = client.infer("sum", inputs_of(x=np.float32([[x]])), sequence_id=sequence, **options)
    return result.as_numpy(output).ravel().tolist()


def test_implicit_state_and_control_inputs(serve, repository):
    save_sum(repository, CONFIG)
    with connect(server := serve()) as client:
        assert add(client, 9, 1, "seen", sequence_start=True) == [1, 1, 5, 1, 9]
        assert add(client, 8, 10, sequence_start=True) == [10]
        assert add(client, 9, 2, "seen") == [2, 0, 5, 1, 9]
        assert add(client, 9, 3) == [6]
        assert add(client, 9, 0, "seen", sequence_end=True) == [0, 0, 7, 1, 9]
        with rejected(Code.INVALID_ARGUMENT, "sequence 9", "START flag"):
            add(client, 9, 1)
        assert add(client, 8, 1, sequence_start=True) == [1]
        assert server.metrics()["opserve_sequences_open"] == 1
        with rejected(Code.INVALID_ARGUMENT, "sequence_id must be a number", "'id'"):
            add(client, "text", 1, sequence_start=True)

        metadata = client.get_model_metadata("sum")
        assert [x.name for x in (*metadata.inputs, *metadata.outputs)] == ["x", "seen", "y"]
        config = client.get_model_config("sum").config
        assert config.sequence_batching.state[0].input_name == "total"
        assert [x.name for x in config.input] == ["x"]


def test_failed_request_changes_nothing(serve, repository):
    save_sum(repository, PLAIN)
    one = np.float32([[1]])
    with connect(serve("--max-message-size=1MiB")) as client:
        assert add(client, "1", 5, sequence_start=True) == [5]
        for cause, inputs, options in (
            ("needs a sequence_id", {"x": one}, {}),
            ("sequence 1 ", {"x": one}, {"sequence_id": 1}),
            ("batch size of 2", {"x": one.repeat(2, 0)}, {"sequence_id": "1"}),
            ("supplied by", {"x": one, "total": one}, {"sequence_id": "1", "sequence_end": True}),
            ("[1,2]", {"x": one.repeat(2, 1)}, {"sequence_id": "1", "sequence_start": True}),
        ):
            with rejected(Code.INVALID_ARGUMENT, cause):
                client.infer("sum", inputs_of(**inputs), **options)
        assert add(client, "1", 1) == [6]


def test_stream_keeps_each_sequence_in_order(serve, repository):
    save_sum(repository, PLAIN)
    answers = queue.Queue()
    with connect(serve()) as client:
        client.start_stream(lambda result, error: answers.put(error or result.as_numpy("y").item()))
        for step in range(50):
            for sequence in (1, 2, 3):
                flags = {"sequence_start": step == 0, "sequence_end": step == 49}
                inputs = inputs_of(x=np.float32([[sequence * step]]))
                client.async_stream_infer("sum", inputs, sequence_id=sequence, **flags)
        expected = [x * step * (step + 1) / 2 for step in range(50) for x in (1, 2, 3)]
        assert [answers.get(timeout=60) for _ in expected] == expected


def test_sequence_stays_on_its_version(serve, repository):
    save_sum(repository, PLAIN)
    with connect(serve()) as client:
        assert add(client, 1, 5, sequence_start=True) == [5]
        save_sum(repository, PLAIN, version=2, op="Sub")
        client.load_model("sum")
        assert add(client, 2, 5, sequence_start=True) == [-5]
        assert add(client, 1, 5) == [10]


def test_sequence_belongs_to_its_caller(serve, repository, tmp_path):
    save_sum(repository, PLAIN)
    (tokens := tmp_path / "tokens").write_text(TOKENS)
    user, admin = ({"headers": {"authorization": f"Bearer {x}"}} for x in (USER, ADMIN))
    with connect(serve("--token-file", tokens)) as client:
        assert add(client, 1, 5, sequence_start=True, **user) == [5]
        with rejected(Code.INVALID_ARGUMENT, "not open"):
            add(client, 1, 1, **admin)
        assert add(client, 1, 7, sequence_start=True, sequence_end=True, **admin) == [7]
        assert add(client, 1, 1, **user) == [6]


def test_initial_state_from_a_file_and_idle_time(serve, repository):
    config = PLAIN.replace("zero_data: true", 'data_file: "first"')
    save_sum(
        repository, config.replace(" state [", "max_sequence_idle_microseconds: 300000 state [")
    )
    (repository / "sum/initial_state").mkdir()
    np.float32([40]).tofile(repository / "sum/initial_state/first")
    with connect(server := serve()) as client:
        wanted = [triton.InferRequestedOutput("y")]
        assert add(client, 1, 2, sequence_start=True, outputs=wanted) == [42]
        wait_until(lambda: server.metrics()["opserve_sequences_open"] == 0)
        with rejected(Code.INVALID_ARGUMENT, "idle"):
            add(client, 1, 1)


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ('"total"', '"totl"', "line 14: state 'totl': it is not an input of the model"),
        ('"next"', '"nxt"', "'nxt' is not an output"),
        ("zero_data: true", 'data_file: "none"', "must be a readable file of 4 bytes"),
        ("zero_data: true", 'data_file: "../config.pbtxt"', "must name a file inside"),
        ("dims: [ -1 ]", "dims: [ 2 ]", "its initial_state is TYPE_FP32[1]"),
        ("[ 5, 7 ]", "[ 5 ]", "control_input 'end': it needs two values"),
        ("TYPE_INT64", "TYPE_INT32", "but the model takes TYPE_INT64"),
        ('name: "x"', 'name: "total"', "sequence_batching supplies it too"),
    ],
)
def test_mistakes_in_the_configuration(serve, repository, right, wrong, cause):
    with connect(serve()) as client:
        save_sum(repository, CONFIG.replace(right, wrong))
        with rejected(Code.INVALID_ARGUMENT, cause):
            client.load_model("sum")
