"""The metrics of runs, and the dashboard and alerts of deploy/ against a real Prometheus."""

import json
import math
import os
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import opserve
from tests.support.access import ADMIN, TOKENS, make_certificates, replace, tls_flags
from tests.support.common import ROOT, Code, conv, conv_feeds, refused, unary, wait_until
from tests.support.front_ends import KServe
from tests.support.harness.server import Server
from tests.support.valkey import HOST, Valkey, free_port

RULES = ROOT / "deploy/prometheus"
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/opserve.json").read_text())
FEEDS = {"x": np.float32([[-1, 2]])}
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def page_of(server):
    with HTTP.open(f"http://{server.metrics_address}/metrics") as page:
        return page.read().decode()


def labelled_models(server):
    return set(re.findall(r'^opserve_run_seconds_count\{model="(.*)"\}', page_of(server), re.M))


def test_histograms_add_up_to_what_the_clients_saw(start, tmp_path):
    server = start()
    model = server.client.load([unary("relu")], name="relu")
    results = [model.run(FEEDS) for _ in range(3)]
    KServe(server, tmp_path).infer("relu", FEEDS)
    server.client.run([unary("abs")], FEEDS)
    with refused(Code.INVALID_ARGUMENT):
        model.run({})
    metrics = server.metrics()
    assert metrics['opserve_runs_total{model="relu",code="OK"}'] == 4
    assert metrics['opserve_runs_total{model="relu",code="INVALID_ARGUMENT"}'] == 1
    assert metrics['opserve_runs_total{model="/unnamed",code="OK"}'] == 1
    assert metrics['opserve_requests_total{method="Run",code="OK"}'] == len(results) + 1
    sums = {}
    for name in ("run_seconds", "run_queue_seconds", "run_compute_seconds", "batch_rows"):
        start_of_name = f'opserve_{name}_bucket{{model="relu"'
        buckets = [count for key, count in metrics.items() if key.startswith(start_of_name)]
        assert buckets == sorted(buckets)
        assert buckets[-1] == metrics[f'opserve_{name}_count{{model="relu"}}'] == 4
        sums[name] = metrics[f'opserve_{name}_sum{{model="relu"}}']
    assert 0 < sums["run_compute_seconds"] < sums["run_seconds"]
    assert 0 < sums["run_queue_seconds"] < sums["run_seconds"]
    assert metrics['opserve_batch_rows_bucket{model="relu",le="1"}'] == sums["batch_rows"] == 4

    pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1])
    resident = pytest.approx(pages * os.sysconf("SC_PAGE_SIZE"), rel=0.25)
    assert metrics["opserve_process_resident_memory_bytes"] == resident


def test_batch_is_counted_once_with_all_its_rows(start):
    server = start()
    batching = opserve.Batching(4, max_delay_seconds=30)
    model = server.client.load([unary("relu")], name="relu", batching=batching)
    with ThreadPoolExecutor(4) as pool:
        assert {result.batch_size for result in pool.map(model.run, [FEEDS] * 4)} == {4}
    metrics = server.metrics()
    assert metrics['opserve_run_seconds_count{model="relu"}'] == 4
    assert metrics['opserve_batch_rows_bucket{model="relu",le="2"}'] == 0
    assert metrics['opserve_batch_rows_bucket{model="relu",le="4"}'] == 1


def test_model_labels_are_bounded_and_freed(start):
    server = start()
    models = [server.client.load([unary("relu")], name=f"m{i}") for i in range(110)]
    for model in models:
        model.run(FEEDS)
    assert labelled_models(server) == {"/unnamed", "/other", *(f"m{i}" for i in range(100))}
    assert server.metrics()['opserve_runs_total{model="/other",code="OK"}'] == 10
    models[0].unload()
    assert "m0" in labelled_models(server)
    models[-1].run(FEEDS)
    assert labelled_models(server) & {"m0", "m109"} == {"m109"}


@contextmanager
def prometheus_scraping(server, folder):
    """Runs the shipped configuration, but for its target and its pace."""
    config = (RULES / "prometheus.yml").read_text().replace("15s", "200ms")
    config = config.replace("opserve:8002", server.metrics_address)
    (folder / "prometheus.yml").write_text(config.replace("alerts.yml", str(RULES / "alerts.yml")))
    address = f"{HOST}:{free_port()}"

    def ask(what, **parameters):
        url = f"http://{address}/api/v1/{what}?{urllib.parse.urlencode(parameters)}"
        with HTTP.open(url) as answer:
            return json.load(answer)["data"]

    def is_up():
        with suppress(OSError):
            return ask("query", query="up == 1")["result"]

    with subprocess.Popen(["prometheus", f"--web.listen-address={address}"], cwd=folder) as process:
        try:
            wait_until(is_up, 120)
            yield ask
        finally:
            process.kill()


def dashboard_queries():
    variables = {"$job": "opserve", "$instance": ".+", "$__rate_interval": "5m"}
    queries = [x["expr"] for panel in DASHBOARD["panels"] for x in panel.get("targets", [])]
    for variable in DASHBOARD["templating"]["list"]:
        if values := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            queries.append(f"count by ({values[2]}) ({values[1]})")
    return [re.sub(r"\$\w+", lambda name: variables[name[0]], query) for query in queries]


@pytest.fixture(scope="module")
def full_server(tmp_path_factory):
    """Has every option that adds metrics."""
    folder = make_certificates(tmp_path_factory.mktemp("full"))
    with ExitStack() as stack:
        flags = [*tls_flags(folder), "--token-file", replace(folder / "tokens", TOKENS)]
        flags += ["--shared-cache", stack.enter_context(Valkey(folder)).url, "--tuning=blocking"]
        options = {"token": ADMIN, "ca_file": folder / "ca.crt"}
        server = stack.enter_context(Server(folder / "cache", *flags, client_options=options))
        server.client.load([conv()], name='"quoted" 模型').run(conv_feeds())
        yield server


def test_every_query_of_the_dashboard_returns_data(full_server, tmp_path):
    model = full_server.client.model('"quoted" 模型')
    with prometheus_scraping(full_server, tmp_path) as ask:

        def values(query):
            return [float(x["value"][1]) for x in ask("query", query=query)["result"]]

        model.run(conv_feeds())
        stats = full_server.client.cache_stats()
        wait_until(lambda: values("sum(opserve_runs_total)") == [2])
        wait_until(lambda: values("sum(opserve_autotune_cache_hits_total)") == [stats.hits])
        queries = dashboard_queries()
        for query in queries:
            assert (found := values(query)) and all(map(math.isfinite, found)), query
        assert DASHBOARD["panels"][0]["title"] == "Cache hit rate"
        assert values(queries[0]) == [1]
        assert values("sum(opserve_autotune_cache_misses_total)") == [stats.misses]
        assert model.name in ask("label/model/values")

        (group,) = ask("rules")["groups"]
        for rule in group["rules"]:
            assert (rule["health"], rule["alerts"]) == ("ok", []), rule
            queries.append(rule["query"])
        for metric in set(re.findall(r"\bopserve_\w+", " ".join(queries))):
            assert values(metric), metric


def test_manual_lists_every_metric(full_server):
    manual = (ROOT / "docs/monitoring.md").read_text()
    served = set(re.findall(r"^# TYPE opserve_(\w+)", page_of(full_server), re.M))
    assert len(served) > 30
    assert served <= set(re.findall(r"`(\w+)[`{]", manual))


@pytest.mark.skipif(
    not shutil.which("promtool") and not os.environ.get("CI"), reason="promtool is not installed"
)
def test_promtool_passes_the_rules_and_the_page(full_server):
    def promtool(*words, page=None):
        subprocess.run(["promtool", *words], cwd=RULES, input=page, encoding="utf-8", check=True)

    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts_test.yml")
    # Triton's names break Prometheus' conventions, and its dashboards need them as they are.
    ours = re.sub(r"(?m)^(# \w+ )?nv_inference_.*\n", "", page_of(full_server))
    promtool("check", "metrics", page=ours)
    alerts = set(re.findall(r"alert: (\w+)", (RULES / "alerts.yml").read_text()))
    assert set(re.findall(r"alertname: (\w+)", (RULES / "alerts_test.yml").read_text())) == alerts
