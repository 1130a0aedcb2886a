"""Models' lifetimes, large messages, health, settings and metrics."""

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from tests.support.common import Code, binary, conv, conv_feeds, noise, refused, unary
from tests.support.faults import is_healthy

FEEDS = {"x": np.float32([-1, 2])}


def test_health_and_reflection(server):
    assert is_healthy(server)
    assert is_healthy(server, "opserve.v1.OpserveService")
    with grpc.insecure_channel(server.address) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        assert "opserve.v1.OpserveService" in database.get_services()
        assert database.FindFileContainingSymbol("opserve.v1.OpDesc").package == "opserve.v1"
        pool = DescriptorPool(database)
        assert all(pool.FindServiceByName(name).methods for name in database.get_services())
        with pytest.raises(KeyError):
            database.FindFileContainingSymbol("no.Such")


def test_health_of_an_unknown_service(server):
    request = health_pb2.HealthCheckRequest(service="no.Such")
    with grpc.insecure_channel(server.address) as channel:
        health = health_pb2_grpc.HealthStub(channel)
        with pytest.raises(grpc.RpcError) as caught:
            health.Check(request)
        assert caught.value.code() == Code.NOT_FOUND
        assert next(health.Watch(request)).status == health_pb2.HealthCheckResponse.SERVICE_UNKNOWN


def test_ops_are_listed_with_documented_schemas(client):
    ops = client.ops()
    for op in ops.values():
        assert all(part.doc for part in [op, *op.inputs, *op.outputs, *op.attrs]), op.name
    strides = next(attr for attr in ops["conv2d"].attrs if attr.name == "strides")
    assert (strides.type, strides.default_value) == ("ints", "[1,1]")
    assert "greater than 0" in strides.rules
    assert ops["concat"].inputs[0].duplicable


def test_handle_depends_on_graph_and_weights_alone(server, untuned_server):
    def handle(client, weight, **options):
        model = client.load([binary("elementwise_add")], constants={"w": weight}, **options)
        model.unload()
        return model.handle

    first = handle(server.client, np.float32([1]))
    assert handle(untuned_server.client, np.float32([1]), name="other") == first
    assert handle(server.client, np.float32([2])) != first
    assert handle(server.client, np.float32([[1]])) != first


def test_each_load_is_undone_by_one_unload(start):
    server = start()
    first, second = (
        server.client.load([binary("elementwise_add")], constants={"w": noise(2)}) for _ in "12"
    )
    first.unload()
    second.run(FEEDS)
    second.unload()
    with refused(Code.NOT_FOUND, second.handle):
        second.run(FEEDS)
    metrics = server.metrics()
    assert metrics["opserve_memory_used_bytes"] == metrics["opserve_plan_cache_entries"] == 0


def test_name_moves_to_the_newest_model(start):
    client = start().client
    client.load([unary("relu")], name="activation")
    client.load([unary("abs")], name="activation")
    (model,) = client.models()
    assert client.model("activation").run(FEEDS)["y"].tolist() == [1, 2]
    model.name = "activaton"
    with refused(Code.NOT_FOUND, "did you mean 'activation'"):
        model.run(FEEDS)


def test_flag_beats_variable_beats_config_file(start, tmp_path):
    def threads(*flags, **env):
        return start("--config", str(config), *flags, env=env).client.devices()[0].fingerprint[-9:]

    config = tmp_path / "opserve.toml"
    config.write_bytes(b'\xef\xbb\xbfthreads = 3\r\n\r\n# a note\r\n\tmax_memory = "2GiB"\r\n')
    assert threads() == "threads=3"
    assert threads(OPSERVE_THREADS="4") == "threads=4"
    assert threads("--threads", "5", OPSERVE_THREADS="4") == "threads=5"
    assert threads("--workers", "3") == "threads=1"
    config.write_bytes(b'# a note\rlog-level = "INFO"\rthreads = 6\r')
    assert threads() == "threads=6"
    config.write_text("thread = 3")
    with pytest.raises(RuntimeError, match="--config: 'thread' is not a flag"):
        threads()


def test_bad_variable_stops_the_start(start):
    with pytest.raises(RuntimeError, match="sometimes"):
        start(env={"OPSERVE_TUNING": "sometimes"})


def test_cache_metrics(start):
    server = start("--tuning", "blocking")
    for side in (8, 8, 12):
        server.client.run([conv()], conv_feeds(side))
    metrics, stats = server.metrics(), server.client.cache_stats()
    assert metrics['opserve_autotune_cache_hits_total{family="conv_forward"}'] == 1
    assert metrics['opserve_autotune_cache_misses_total{family="conv_forward",reason="new"}'] == 2
    assert metrics['opserve_autotune_cache_entries{family="conv_forward"}'] == 2
    assert metrics["opserve_autotune_cache_hit_ratio"] == pytest.approx(stats.hit_rate)
