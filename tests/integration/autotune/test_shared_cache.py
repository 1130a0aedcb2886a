"""Replicas that share a real Valkey."""

import itertools
import json
import re
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from tests.support.cache import (
    BLOCKING,
    entries_of,
    entry,
    import_text,
    measurements,
    misses,
    run,
    two_tactics,
)
from tests.support.common import ROOT, conv, conv_feeds, distant_sides, wait_until
from tests.support.front_ends import KServe, OneShot
from tests.support.harness.cache_records import export_text, sealed
from tests.support.harness.server import Server
from tests.support.valkey import HOST, SlowLink, Valkey, make_certificate

SECRET = "s3cret/p@ss%"
SECRET_IN_URL = "s3cret%2Fp@ss%25"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_valkey(stack):
    # A socket's path must be short.
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    return lambda *flags, **options: stack.enter_context(Valkey(folder, *flags, **options))


@pytest.fixture
def valkey(start_valkey):
    return start_valkey()


@pytest.fixture
def replica(stack, start_valkey, tmp_path):
    """Starts a server with a test device, on an empty folder unless it is given a name."""
    numbers = itertools.count()

    def start(url, *flags, name=None, **script):
        folder = tmp_path / (name or f"replica{next(numbers)}")
        sharing = ["--shared-cache", url] if url else []
        flags = *two_tactics(folder, **script), *sharing, *flags
        return stack.enter_context(Server(folder, *flags, env=BLOCKING))

    return start


def shared(server):
    return server.client.cache_stats().sharing


def reasons(server):
    return [rule.reason for rule in server.client.rules()]


def size(server):
    return server.client.cache_stats().size


def test_second_replica_needs_no_measurement_and_none_fails_without_valkey(replica, valkey):
    def convolve(server, side):
        result = server.client.run([conv()], conv_feeds(side), device="cpu")
        expected = server.client.run([conv()], conv_feeds(side), reference=True)
        np.testing.assert_allclose(result["y"], expected["y"], atol=1e-4)
        return result

    first = replica(valkey.url)
    tuned = convolve(first, 8)
    wait_until(lambda: len(valkey.values("entries:*")) == size(first))
    second = replica(valkey.url, "--tuning=background")
    result = convolve(second, 8)
    assert (result.tactics, result.cache.misses, measurements(second)) == (tuned.tactics, 0, 0)
    assert result.cache.hits > 0

    valkey.kill()
    third = replica(valkey.url)
    for server in (first, second, third):
        for side in (8, 10):
            convolve(server, side)
        wait_until(lambda server=server: shared(server).errors > 0)
        assert server.metrics()["opserve_shared_cache_connected"] == 0
        assert server.stop() == 0


def test_shared_entries_reach_the_local_file(replica, valkey):
    listener = replica(valkey.url, name="listener")
    run(replica(valkey.url, a=2, b=1))
    wait_until(lambda: size(listener) == 1)
    listener.stop()
    alone = replica(None, name="listener")
    assert (run(alone).tactics, measurements(alone)) == (["test/b"], 0)


def test_values_of_format_1_are_read(replica, valkey):
    for key, field, text in json.loads(
        (ROOT / "tests/fixtures/autotune-shared-v1.json").read_text()
    ):
        valkey.put(key, field, text)
    server = replica(valkey.url)
    assert (run(server).tactics, measurements(server)) == (["test/b"], 0)
    assert (shared(server).received, shared(server).rejected) == (3, 0)
    assert "from the fixture" in reasons(server)


def test_replicas_of_two_library_versions_keep_both(replica, valkey, tmp_path):
    old, new = replica(valkey.url), replica(valkey.url, version="2", a=2, b=1)
    assert (run(old).tactics, run(new).tactics) == (["test/a"], ["test/b"])
    wait_until(lambda: entries_of(old, tmp_path) == entries_of(new, tmp_path))
    assert len(entries_of(old, tmp_path)[0]["measurements"]) == 4
    assert run(old).tactics == ["test/a"]


def test_frozen_replica_takes_entries_only_at_its_start(replica, valkey):
    tuner = replica(valkey.url, a=2, b=1)
    run(tuner)
    wait_until(lambda: valkey.values("entries:*"))
    frozen = replica(valkey.url, "--tuning=frozen")
    assert run(frozen).tactics == ["test/b"]
    run(tuner, 10)
    wait_until(lambda: len(valkey.values("entries:*")) == 2)
    # Rules still bind it, and each is read before the entries of its round.
    for tactic in ("test/other", "test/b"):
        tuner.client.ban(tactic, reason=f"bans {tactic}")
        wait_until(lambda tactic=tactic: f"bans {tactic}" in reasons(frozen))
    assert (size(frozen), run(frozen).tactics) == (1, ["test/a"])


def hold_a_lease(replica, valkey, pool, gate, *flags):
    """Returns a replica that is stuck in a measurement for as long as `gate` exists."""
    gate.touch()
    holder = replica(valkey.url, *flags, gate=str(gate), a=2, b=1)
    call = pool.submit(run, holder)
    wait_until(lambda: valkey("KEYS", "*:lease:*"))
    return holder, call


@pytest.fixture
def pool(stack):
    pool = ThreadPoolExecutor()
    yield pool
    pool.shutdown(wait=False)


@pytest.mark.parametrize("mode", ["blocking", "background"])
def test_one_replica_tunes_while_the_other_waits_for_its_entry(
    replica, valkey, pool, tmp_path, mode
):
    holder, call = hold_a_lease(replica, valkey, pool, tmp_path / "gate")
    other = replica(valkey.url, "--tuning", mode)
    waiting = pool.submit(run, other)
    wait_until(lambda: shared(other).leases_lost > 0)
    if mode == "background":
        assert waiting.result(30).tactics == ["test/a"]
    (tmp_path / "gate").unlink()
    call.result(30)
    waiting.result(30)
    wait_until(lambda: run(other).tactics == ["test/b"])
    assert (measurements(holder), measurements(other)) == (2, 0)
    wait_until(lambda: not valkey("KEYS", "*:lease:*"))


def test_lease_is_prolonged_while_its_holder_lives_and_then_expires(
    replica, valkey, pool, tmp_path
):
    gate = tmp_path / "gate"
    holder, _ = hold_a_lease(replica, valkey, pool, gate, "--shared-cache-lease-seconds=1.5")
    (lease,) = valkey("KEYS", "*:lease:*")
    expiry = valkey("PEXPIRETIME", lease)
    other = replica(valkey.url)
    waiting = pool.submit(run, other)
    wait_until(lambda: valkey("PEXPIRETIME", lease) > expiry)
    holder.stop(signal.SIGKILL)
    assert (waiting.result(30).tactics, measurements(other)) == (["test/a"], 2)


def test_hung_store_fails_nothing(replica, valkey):
    server = replica(valkey.url)
    valkey.hang()
    late = replica(valkey.url)
    for each, kind in ((server, KServe), (late, OneShot)):
        assert [misses(each, side, kind, device="test") for side in (8, 10, 8)] == [1, 1, 0]
        wait_until(lambda each=each: "no answer in time" in each.log())
    valkey.process.send_signal(signal.SIGCONT)
    wait_until(lambda: len(valkey.values("entries:*")) == 2)


def test_replica_takes_the_range_of_a_shared_entry(replica, valkey):
    run(replica(valkey.url, a=2, b=1), 32)
    wait_until(lambda: valkey.values("entries:*"))
    second = replica(valkey.url, a=2, b=1)
    result = run(second, 35)
    assert (result.tactics, result.cache.misses, measurements(second)) == (["test/b"], 0, 0)


def test_slow_store_is_not_waited_for_but_gets_the_entries(replica, valkey):
    link = SlowLink(valkey)
    server = replica(link.url)
    link.delay = 0.6
    sides = distant_sides(8)
    for side, kind in zip(sides, itertools.cycle((OneShot, KServe))):
        assert misses(server, side, kind, device="test") == 1
    link.delay = 0
    wait_until(lambda: len(valkey.values("entries:*")) == len(sides))
    assert shared(server).leases_won <= 2


@pytest.mark.parametrize("loss", ["restart", "flush", "eviction"])
def test_what_the_store_loses_is_written_back(replica, valkey, loss):
    server = replica(valkey.url)
    run(server)
    server.client.ban("test/a", reason="is wrong")
    wait_until(lambda: valkey.values("rules") and valkey.values("entries:*"))
    if loss == "restart":
        valkey.kill()
        run(server, 10)
        valkey.start()
    elif loss == "flush":
        valkey("FLUSHALL")
    else:
        valkey("DEL", *valkey("KEYS", "*:order"))
    wait_until(lambda: valkey("EXISTS", "opserve:1:rules:order") and valkey("KEYS", "*entr*order"))
    wait_until(lambda: len(valkey.values("entries:*")) == size(server))
    second = replica(valkey.url)
    assert (run(second).tactics, measurements(second)) == (["test/b"], 0)


def test_store_that_refuses_writes_is_counted_and_still_read(replica, valkey):
    run(replica(valkey.url))
    wait_until(lambda: valkey.values("entries:*"))
    valkey("CONFIG", "SET", "min-replicas-to-write", 1)
    second = replica(valkey.url)
    assert [run(second, side).cache.misses for side in (8, 10)] == [0, 1]
    wait_until(lambda: shared(second).errors > 0)
    valkey("CONFIG", "SET", "min-replicas-to-write", 0)
    wait_until(lambda: len(valkey.values("entries:*")) == 2)


def test_faulty_shared_values_are_counted_misses_and_are_repaired(replica, valkey):
    def altered(record):
        return json.dumps(record).replace("2.0", "0.5")

    def negative(record):
        return json.dumps(sealed(record | {"measurements": [{"tactic": "test/b", "seconds": -1}]}))

    faults = [
        altered,
        negative,
        lambda record: json.dumps(sealed(record | {"problem": "another"})),
        lambda record: json.dumps(record)[:50],
        lambda _: b"\xff\x00",
        lambda _: "x" * (5 << 20),
    ]
    sides = distant_sides(len(faults))
    first = replica(valkey.url)
    for side in sides:
        run(first, side)
    assert first.stop() == 0
    values = valkey.values("entries:*").items()
    for ((key, field), text), fault in zip(values, faults, strict=True):
        valkey.put(key, field, fault(json.loads(text)))
    valkey.put("opserve:1:rules:values", "field", "{}")

    second = replica(valkey.url)
    assert (shared(second).rejected, size(second)) == (len(faults) + 1, 0)
    assert all(run(second, side).tactics == ["test/a"] for side in sides)
    misses = second.client.cache_stats().families["conv_forward"].misses_by_reason
    assert misses == {"corrupt": len(faults)}
    assert second.stop() == 0
    assert size(replica(valkey.url)) == len(faults)


def test_ban_and_its_removal_reach_every_replica_even_one_that_was_away(replica, valkey):
    first, second = replica(valkey.url), replica(valkey.url)
    away = replica(valkey.url, name="away")
    assert run(second).tactics == ["test/a"]
    rule = first.client.ban("test/a", reason="is wrong")
    for server in (second, away):
        wait_until(lambda server=server: run(server).tactics == ["test/b"])
    away.stop()
    second.client.remove_rule(rule.id)
    wait_until(lambda: run(first).tactics == ["test/a"])
    assert run(replica(valkey.url, name="away")).tactics == ["test/a"]


def test_clear_reaches_every_replica_even_one_that_was_away(replica, valkey):
    first, second = replica(valkey.url), replica(valkey.url)
    away = replica(valkey.url, name="away", a=2, b=0.5)
    run(away)
    away.stop()
    wait_until(lambda: size(first) == size(second) == 1)
    first.client.clear_cache()
    wait_until(lambda: size(second) == 0)
    back = replica(valkey.url, name="away")
    assert size(back) == 0
    assert run(second).tactics == ["test/a"]
    wait_until(lambda: size(back) == 1)
    assert (run(back).tactics, measurements(back)) == (["test/a"], 0)


def test_hot_shapes_of_replicas_unite(replica, valkey, tmp_path):
    servers = replica(valkey.url), replica(valkey.url)
    for server, side in zip(servers, (8, 10), strict=True):
        feeds = conv_feeds(side)
        model = server.client.load([conv()], constants={"w": feeds.pop("w")}, device="test")
        model.run(feeds)
        assert server.stop() == 0
    assert len(valkey.values("hot-shapes")) == 2
    third = replica(valkey.url)
    model = third.client.load([conv()], constants={"w": conv_feeds()["w"]}, device="test")
    wait_until(lambda: third.metrics()["opserve_plan_cache_entries"] == 2)


def test_many_entries_arrive_whole_and_the_store_keeps_to_the_limit(replica, valkey, tmp_path):
    first = replica(valkey.url, "--max-cache-size=400KiB")
    for batch in range(3):
        records = [entry(f"problem {batch} {i}") for i in range(1000)]
        import_text(first, tmp_path, export_text(*records))
        wait_until(lambda batch=batch: shared(first).sent >= 1000 * (batch + 1))
    values = valkey.values("entries:*")
    assert 1000 < len(values) < 3000
    assert sum(map(len, values.values())) <= 400 << 10
    assert size(replica(valkey.url)) == len(values)


def documented_user():
    """The name and the rules of the user that the docs ask for."""
    (line,) = re.findall("^ACL SETUSER (.*)", (ROOT / "docs/autotuning.md").read_text(), re.M)
    return line.replace("PASSWORD", SECRET).split()


def test_documented_user_may_do_all_that_a_replica_does_and_no_more(replica, start_valkey):
    valkey = start_valkey("--user", *documented_user())
    url = f"redis://tuner:{SECRET_IN_URL}@{HOST}:{valkey.port}/3"
    first = replica(url, "--max-cache-size=1MiB")
    run(first)
    wait_until(lambda: valkey.values("entries:*", database=3))
    second = replica(url)
    assert size(second) == 1
    second.stop()

    # A full store drops its oldest entry.
    (key, field), *_ = valkey.values("entries:*", database=3)
    valkey("HSET", key, "#bytes", 1 << 30, database=3)
    run(first, 10)
    wait_until(lambda: (key, field) not in valkey.values("entries:*", database=3))
    ((key, field),) = valkey.values("entries:*", database=3)
    first.stop()

    # A lease that would never expire is taken over.
    valkey("FLUSHALL")
    valkey("SET", key.replace(":values", f":lease:{field}"), "another", database=3)
    run(replica(url), 10)

    assert valkey("ACL", "LOG") == []
    used = set(re.findall(r"^cmdstat_(\w+):calls=[1-9]", valkey("INFO", "commandstats"), re.M))
    assert {rule[1:] for rule in documented_user() if rule.startswith("+")} <= used


def test_passwords_users_and_databases(replica, start_valkey, tmp_path):
    valkey = start_valkey("--user", *documented_user(), password=SECRET)
    place = f"{HOST}:{valkey.port}/3"
    file = tmp_path / "password"
    file.write_text(f"\ufeff{SECRET}\r\n")
    first = replica(f"redis://:{SECRET_IN_URL}@{place}", "--log-level=debug")
    run(first)
    wait_until(lambda: valkey.values("entries:*", database=3))
    admitted = [
        replica(f"redis://tuner:{SECRET_IN_URL}@{place}"),
        replica(f"redis://tuner@{place}", "--shared-cache-password-file", file),
    ]
    assert [size(server) for server in admitted] == [1, 1]

    file.write_text("s3cret but wrong")
    refused = replica(f"redis://{place}", "--shared-cache-password-file", file)
    assert "refused the user or the password" in refused.log()
    assert (size(refused), run(refused, 10).tactics) == (0, ["test/a"])
    file.write_text(SECRET)
    wait_until(lambda: size(refused) == 2)
    for server in (first, *admitted, refused):
        assert "s3cret" not in server.log() + json.dumps(server.metrics())


def test_tls_checks_the_chain_and_the_name(replica, start_valkey, tmp_path):
    for authority in ("ca", "stranger"):
        make_certificate(tmp_path, authority)
    make_certificate(tmp_path, "client", "ca")
    make_certificate(tmp_path, "by-address", "ca", f"IP:{HOST}")
    make_certificate(tmp_path, "by-name", "ca", "DNS:localhost")

    def identity(name):
        return "tls-cert-file", tmp_path / f"{name}.crt", "tls-key-file", tmp_path / f"{name}.key"

    words = [f"--{word}" if isinstance(word, str) else word for word in identity("by-address")]
    valkey = start_valkey(*words, "--tls-ca-cert-file", tmp_path / "ca.crt", tls=True)

    def connect(host=HOST, authority="ca", certified=True):
        flags = ["--shared-cache-ca-file", tmp_path / f"{authority}.crt"] if authority else []
        if certified:
            flags += ["--shared-cache-cert-file", tmp_path / "client.crt"]
            flags += ["--shared-cache-key-file", tmp_path / "client.key"]
        return replica(f"rediss://{host}:{valkey.port}", *flags)

    first = connect()
    import_text(first, tmp_path, export_text(*(entry(f"p{i}") for i in range(500))))
    wait_until(lambda: len(valkey.values("entries:*")) == 500)
    assert size(connect()) == 500
    for options, cause in (
        ({"host": "localhost"}, "hostname mismatch"),
        ({"authority": "stranger"}, "certificate verify failed"),
        ({"authority": None}, "certificate verify failed"),
        ({"certified": False}, "cannot use the shared cache"),
    ):
        server = connect(**options)
        assert cause in server.log()
        assert size(server) == 0
    valkey("CONFIG", "SET", *identity("by-name"))
    assert size(connect("localhost")) == 500
    assert "IP address mismatch" in connect().log()
    valkey.kill()
    wait_until(lambda: shared(first).errors > 0)
    assert first.stop() == 0


def test_faulty_options_stop_the_start_without_showing_the_password(replica, valkey, tmp_path):
    place, missing = f"{HOST}:{valkey.port}", tmp_path / "missing"
    for url, flags, cause in (
        (f":s3cret@{place}", [], "scheme"),
        ("redis://user:s3cret", [], "port"),
        ("redis://:s3cret@", [], "host"),
        (f"redis://:s3cret@{place}/one", [], "database"),
        (f"redis://:s3cret%@{place}", [], "%25"),
        (f"redis://s3cret@{place}", [], "no password"),
        (f"redis://:s3cret@{place}", ["--shared-cache-password-file", missing], "not in both"),
        (valkey.url, ["--shared-cache-password-file", missing], "missing' is empty or"),
        (valkey.url, ["--shared-cache-ca-file", missing], "rediss://"),
        (f"rediss://{place}", ["--shared-cache-ca-file", missing], "missing': No such file"),
    ):
        with pytest.raises(RuntimeError, match=cause) as caught:
            replica(url, *flags)
        assert "s3cret" not in str(caught.value)
