"""Bans and pins, from requests and from --rules."""

import fnmatch
import json
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.common import (
    ROOT,
    Code,
    command,
    command_json,
    conv,
    conv_feeds,
    device_flags,
    noise,
    refused,
    unary,
)
from tests.support.harness.compare import relative_error

SECONDS = {"slow": 3, "fast": 1, "second": 2}
BAN = {"action": "ban", "tactic": "test/fast", "reason": "it is wrong"}


@pytest.fixture
def serve(start, tmp_path):
    """Starts a server whose test device has three convolutions, and one that is wrong."""

    def server(*flags, tuning="blocking"):
        kernels = [{"op": "conv2d", "name": x, "seconds": [s]} for x, s in SECONDS.items()]
        kernels.append({"op": "conv2d", "name": "wrong", "seconds": [0.5], "fault": "wrong"})
        kernels = [kernel | {"version": "2.5.1-rc"} for kernel in kernels]
        return start("--tuning", tuning, *device_flags(tmp_path, kernels), *flags)

    return server


def run(client, side=8, **options):
    return client.run([conv()], conv_feeds(side), device="test", **options)


def winner(client, side=8):
    (tactic,) = run(client, side).tactics
    return tactic.removeprefix("test/")


def rules_file(folder, *rules):
    (folder / "rules.json").write_text(json.dumps({"format": 1, "rules": rules}))
    return "--rules", folder / "rules.json"


def test_ban_moves_a_ready_plan_to_the_runner_up_without_tuning(serve):
    client = serve().client
    feeds = conv_feeds()
    model = client.load([conv()], constants={"w": feeds.pop("w")}, device="test")
    before = model.run(feeds)
    measurements = client.cache_stats().measurements
    rule = client.ban(before.tactics[0], reason="it is wrong")
    after = model.run(feeds)
    assert (before.tactics, after.tactics) == (["test/fast"], ["test/second"])
    assert after.plan_fingerprint != before.plan_fingerprint
    assert after.cache.misses == 0
    assert client.remove_rule(rule) == rule
    assert model.run(feeds).plan_fingerprint == before.plan_fingerprint
    assert client.cache_stats().measurements == measurements


@pytest.mark.parametrize("tuning", ["blocking", "background", "frozen", "off"])
def test_banning_each_winner_in_turn_ends_with_an_error_that_names_a_rule(start, tuning):
    client = start("--tuning", tuning).client
    expected = client.run([conv()], conv_feeds(), reference=True)["y"]
    banned = []
    with refused(Code.FAILED_PRECONDITION, "conv2d", "in turn"):
        while True:
            result = client.run([conv()], conv_feeds())
            (tactic,) = (x for x in result.tactics if "reorder" not in x)
            assert tactic not in banned
            assert relative_error(result["y"], expected) < 1e-5
            banned += client.ban(tactic, reason="in turn").tactics
    assert len(banned) > 1
    assert client.run([unary("relu")], {"x": np.float32([-1])})["y"] == 0


def test_error_names_the_rule(serve):
    client = serve().client
    rule = client.ban(family="conv_forward", reason="no convolutions today")
    with refused(Code.FAILED_PRECONDITION, rule.id, "no convolutions today"):
        run(client)


def test_rules_bind_ops_that_are_not_tuned(start):
    client = start().client

    def tactic():
        return client.run([unary("relu")], {"x": noise(64)}, profile=True).steps[0].tactic

    before = tactic()
    client.ban(before, family="relu", reason="it is wrong")
    assert tactic() != before


def test_each_condition_narrows_a_ban(serve):
    client = serve().client
    steps = run(client, profile=True).steps
    (problem,) = (step.problem for step in steps if step.tactic == "test/fast")
    cases = [
        ("library", "TEST", "onednn"),
        ("from_version", "2.5.1", "2.5.1.1"),
        ("before_version", "2.5.1.1", "2.5.1"),
        ("device", "test", "cpu"),
        ("device", "test:0", "test:1"),
        ("device", "test dev*", "H100*"),
        ("family", ["matmul", "conv_forward"], "matmul"),
        ("dtype", "float32", ["float16", "int8"]),
        ("layout", "plain", "nChw8c"),
        ("problem", problem, "conv2d Input=float32[1,8,9,9] Filter=float32[8,8,3,3]"),
        ("problem", "conv2d Input=float32[1,8,8,8] Filter=float32[8,8,3,3]", "*[1,8,9,9]*"),
        ("problem", client.cache_entries(family="conv_forward")[0].id, "matmul *"),
    ]
    for condition, matching, other in cases:
        for value, expected in ((matching, "second"), (other, "fast")):
            rule = client.ban("test/fast", reason="to try", **{condition: value})
            assert winner(client) == expected, (condition, value)
            client.remove_rule(rule.id)


def test_pins_and_their_conflicts(serve):
    client = serve().client
    assert winner(client) == "fast"
    client.pin("test/slow", reason="trusted")
    assert [winner(client), winner(client, side=9)] == ["slow", "slow"]
    later = client.pin("test/second", problem="*[1,8,8,8]*", reason="later")
    assert [winner(client), winner(client, side=9)] == ["second", "slow"]
    client.ban("test/second", reason="a ban beats a pin")
    assert winner(client) == "slow"
    client.remove_rule(later)
    client.pin("test/absent", reason="it cannot run this")
    client.pin("test/wrong", reason="it fails verification")
    assert [winner(client), winner(client, side=10)] == ["slow", "slow"]


def test_added_rules_and_their_removal_survive_a_kill(serve):
    server = serve()
    server.client.ban("test/fast", reason="first wording")
    kept = server.client.ban("test/fast", reason="größer als erlaubt", source="ticket 12")
    server.client.remove_rule(server.client.ban("test/second", reason="a mistake"))
    server.stop(signal.SIGKILL)
    client = serve().client
    assert client.rules() == [kept]
    assert winner(client) == "second"


def test_rules_change_under_load(serve):
    client = serve().client
    expected = run(client, reference=True)["y"]
    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(run, client) for _ in range(60)]
        for _ in range(5):
            rule = client.ban("test/fast", reason="for a moment")
            assert winner(client) == "second"
            client.remove_rule(rule)
        assert all(relative_error(done.result()["y"], expected) < 1e-6 for done in runs)


def test_patterns_and_ranges_agree_with_python(start):
    client = start().client
    rng = random.Random(0)

    def version():
        return tuple(rng.choice([0, 2, 10]) for _ in range(4))

    def text(parts):
        return ".".join(map(str, parts)).removesuffix(".0").removesuffix(".0")

    outcomes = set()
    for _ in range(25):
        pattern = "x/" + "".join(rng.choices("ab**", k=rng.randint(1, 5)))
        low, high = sorted((version(), version()))
        if low == high:
            continue
        rule = client.ban(pattern, from_version=text(low), before_version=text(high), reason="r")
        for _ in range(12):
            tactic, asked = (
                "x/" + "".join(rng.choices("ab", k=rng.randint(0, 5))),
                rng.choice([low, high, version()]),
            )
            expected = fnmatch.fnmatchcase(tactic, pattern) and low <= asked < high
            answer = client.check_rules("x", text(asked), tactic=tactic)
            assert answer.tactic_banned_by == (rule.id if expected else ""), (pattern, tactic)
            assert bool(answer.rules) == (low <= asked < high)
            outcomes.add(expected)
        client.remove_rule(rule)
    assert outcomes == {True, False}


def test_bad_rules_are_refused(client):
    cases = [
        ({"reason": " "}, "needs a reason"),
        ({"tactic": ()}, "a ban needs"),
        ({"tactic": ""}, "tactic is empty"),
        ({"tactic": "fast"}, "'fast' is neither"),
        ({"tactic": "a/" + "b" * 5000}, "longer than"),
        ({"library": "onednn/*"}, "library 'onednn/*'"),
        ({"from_version": "1.2.3.4.5"}, "from_version '1.2.3.4.5'"),
        ({"before_version": "v8"}, "before_version 'v8'"),
        ({"from_version": "8", "before_version": "8.0"}, "no version is from 8.0.0.0"),
        ({"tactic": (), "dtype": "int8", "from_version": "8"}, "needs a library"),
        ({"dtype": "flaot32"}, "did you mean 'float32'"),
        ({"layout": "nChw61c"}, "did you mean 'nChw16c'"),
        ({"family": "shufle"}, "did you mean 'shuffle'"),
        ({"family": "conv2d"}, "its family is 'conv_forward'"),
        ({"problem": "conv2d Input=float32[1"}, "problem 'conv2d"),
        ({"familly": "matmul"}, "'familly'"),
    ]
    for fields, cause in cases:
        with refused(Code.INVALID_ARGUMENT, cause):
            client.ban(**{"tactic": "none/such", "reason": "to try"} | fields)
    with refused(Code.INVALID_ARGUMENT, "a pin needs"):
        client.pin(family="matmul", reason="to try")
    with refused(Code.NOT_FOUND, "'123'"):
        client.remove_rule("123")
    assert client.rules() == []


def test_file_as_windows_saves_it(serve, tmp_path):
    text = json.dumps({"format": 1, "rules": [BAN]}, indent="\t")
    (tmp_path / "r.json").write_text("\ufeff// Ours.\n" + text, newline="\r\n")
    client = serve("--rules", tmp_path / "r.json").client
    assert winner(client) == "second"
    (rule,) = client.rules()
    assert (rule.reason, rule.added_unix_ms) == ("it is wrong", 0)
    with refused(Code.FAILED_PRECONDITION, "--rules"):
        client.remove_rule(rule)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([BAN], 'expected {"format": 1'),
        ({"format": 2, "rules": []}, "this server reads format 1"),
        ({"format": 1, "rule": []}, "did you mean 'rules'"),
        ({"format": 1, "rules": [BAN, BAN | {"dtyp": "x"}]}, "rule 2: unknown field 'dtyp'; did"),
        ({"format": 1, "rules": [BAN | {"from_version": 7.10}]}, "must be text in double quotes"),
        ({"format": 1, "rules": [BAN | {"dtype": []}]}, "dtype is empty"),
        ({"format": 1, "rules": [BAN | {"family": "mamtul"}]}, "rule 1: unknown family"),
        ({"format": 1, "rules": [BAN | {"problem": "conv2d"}]}, "rule 1: problem 'conv2d'"),
        (b'{"format": 1, "rules": [{"dtype": "int8", "dtype": "bool"}]}', "given twice"),
        (b'{"format": 1,\n"rules": [}', "line 2"),
        (b'{"format": 1, "rules": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "too deeply"),
        ('{"format": 1, "rules": []}'.encode("utf-16"), "UTF-8"),
        (None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file_stops_the_start(start, tmp_path, content, cause):
    path = tmp_path / "bad.json"
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(RuntimeError, match=r"--rules '.*bad\.json'") as caught:
        start("--rules", path)
    assert cause in str(caught.value)


def test_shipped_rules_are_the_default_and_have_sources(client):
    shipped = json.loads((ROOT / "deploy/rules.json").read_text())["rules"]
    assert [rule.source for rule in client.rules()] == [rule["source"] for rule in shipped]


def test_the_command(serve, tmp_path):
    server = serve(*rules_file(tmp_path, BAN))
    ban = command_json(
        *(server, "ban", "test/second", "test/other", "--reason", "slow on Tuesdays"),
        *("--from-version", "2", "--dtype", "float32", "--dtype", "int8"),
    )
    assert (ban["tactics"], ban["dtypes"]) == (["test/other", "test/second"], ["float32", "int8"])
    assert winner(server.client) == "slow"
    assert "slow on Tuesdays" in command(server, "rules").stdout
    command(server, "rules", "remove", ban["id"])
    assert winner(server.client) == "second"
    assert "trusted" in command(server, "pin", "test/slow", "--reason", "trusted").stdout
    assert winner(server.client) == "slow"
    rules = command_json(server, "rules", "list")["rules"]
    assert [rule["action"] for rule in rules] == ["ban", "pin"]
    check = command(server, "rules", "check", "test", "9", "--tactic", "test/fast").stdout
    assert f"banned by rule {rules[0]['id']}" in check
    assert "--reason" in command(server, "ban", "test/slow", status=2).stderr


def test_mistyped_tactic_gets_a_warning_and_the_near_id(serve, recwarn):
    server = serve()
    run(server.client)
    server.client.ban("test/sl*", reason="it is known")
    assert not recwarn
    warning = "'test/fsat' matches no tactic in the autotune cache; did you mean 'test/fast'"
    with pytest.warns(UserWarning, match=warning):
        server.client.ban("test/fsat", reason="it is mistyped")
    assert warning in command(server, "pin", "test/fsat", "--reason", "again").stderr
    assert warning in server.log()
    assert len(server.client.rules()) == 3
