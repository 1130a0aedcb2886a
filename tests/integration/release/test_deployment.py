"""The Dockerfile, the manifests and the Compose file, as far as they run without a cluster."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import grpc
import pytest
import yaml
from grpc_health.v1 import health_pb2, health_pb2_grpc

import opserve
from tests.integration.release.api_server import api_server, running
from tests.integration.release.deployment import (
    KUBERNETES,
    image_variables,
    instruction,
    localised,
    objects,
    render,
    stage,
    unknown_variables,
    variables_of,
)
from tests.support.common import ROOT, Code, conv, conv_feeds, refused, wait_until
from tests.support.harness.server import BUILD
from tests.support.valkey import HOST, Valkey, free_port, make_certificate

OVERLAYS = ["cpu", "gpu", "documented"]
SERVING = health_pb2.HealthCheckResponse.SERVING
TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def manifests(tools, tmp_path_factory):
    """Each overlay, the one that docs/deployment.md shows, and the ServingRuntime, rendered."""
    own = tmp_path_factory.mktemp("overlay")
    shutil.copytree(KUBERNETES, own / "opserve/deploy/kubernetes")
    manual = (ROOT / "docs/deployment.md").read_text()
    (own / "kustomization.yaml").write_text(
        re.search(r"```yaml\n(# kustomization.yaml.*?)```", manual, re.DOTALL)[1]
    )
    folders = {x.name: x for x in (KUBERNETES / "overlays").iterdir()}
    folders |= {"documented": own, "kserve": KUBERNETES / "kserve"}
    return {name: render(tools, folder) for name, folder in folders.items()}


@pytest.fixture(scope="module")
def kubectl(tools, tmp_path_factory):
    with api_server(tools, tmp_path_factory.mktemp("kubernetes")) as run:
        yield run


@pytest.fixture(scope="module")
def compose(tools):
    words = [
        tools / "docker-compose",
        "-f",
        ROOT / "deploy/compose.yaml",
        "config",
        "--format=json",
    ]
    done = subprocess.run(words, env={"MODELS": str(ROOT)}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def pod_of(manifest, kind="Deployment", name="opserve"):
    return objects(manifest)[kind, name]["spec"]["template"]["spec"]


def health(address):
    with grpc.insecure_channel(address) as channel:
        try:
            stub = health_pb2_grpc.HealthStub(channel)
            return stub.Check(health_pb2.HealthCheckRequest(), timeout=30).status
        except grpc.RpcError:
            return None


@pytest.fixture
def start_container(tmp_path):
    """Starts a server with a container's variables, whose root is tmp_path."""

    def start(variables, mounts):
        settings, addresses = localised(variables, tmp_path)
        for mount in mounts:
            Path(f"{tmp_path}{mount}").mkdir(parents=True, exist_ok=True)
        inherited = {key: x for key, x in os.environ.items() if not key.startswith("OPSERVE_")}
        environment = inherited | settings | {"CUDA_VISIBLE_DEVICES": ""}
        log = tmp_path / "server.log"
        process = stack.enter_context(running([BUILD / "bin/opserve-server"], log, environment))
        wait_until(lambda: process.poll() is not None or health(addresses[8003]) == SERVING, 60)
        assert process.poll() is None, log.read_text()
        return process, addresses

    with ExitStack() as stack:
        yield start


def test_both_images_are_set_up_alike():
    assert stage("gpu")[1:] == stage("cpu")[1:]
    assert [x.replace(" --gpu", "") for x in stage("build-gpu")] == stage("build-cpu")
    assert not unknown_variables(image_variables())
    assert instruction("VOLUME") == image_variables()["OPSERVE_CACHE_DIR"]


def test_health_check_of_the_image(start_container):
    process, addresses = start_container({}, [])
    assert sorted(addresses) == [int(port) for port in instruction("EXPOSE").split()]
    check = instruction("HEALTHCHECK").partition("CMD ")[2].replace("/opt/opserve", str(BUILD))
    environment = os.environ | {"OPSERVE_HEALTH_LISTEN": addresses[8003]}
    assert subprocess.call(check, shell=True, env=environment) == 0
    process.terminate()
    assert process.wait(60) == 0
    assert subprocess.call(check, shell=True, env=environment) == 1


def apply(kubectl, namespace, manifest):
    """Any warning fails it, such as for a pod that the restricted standard would not admit."""
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    head = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": namespace, "labels": labels},
    }
    words = ["create", "-n", namespace, "--validate=strict", "--warnings-as-errors", "-f-"]
    return kubectl(*words, given=f"{yaml.safe_dump(head)}---\n{manifest}")


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_kubernetes_accepts(kubectl, manifests, overlay):
    manifest = re.sub(r"\n  namespace: .*", "", manifests[overlay])
    done = apply(kubectl, overlay, manifest)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(" created") == len(objects(manifest)) + 1


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("readinessProbe", "readynessProbe"), ("runAsNonRoot", "runAsNonRoot: false #")],
)
def test_kubernetes_would_notice(kubectl, manifests, right, wrong):
    done = apply(kubectl, right.lower(), manifests["cpu"].replace(right, wrong))
    assert done.returncode != 0
    assert wrong.split(":")[0] in done.stderr


def test_kubernetes_accepts_the_pod_of_the_serving_runtime(kubectl, manifests):
    spec = objects(manifests["kserve"])["ServingRuntime", "opserve"]["spec"]
    pod = {"containers": spec["containers"], "volumes": spec["volumes"]}
    template = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "opserve"}}
    done = apply(kubectl, "kserve", yaml.safe_dump(template | {"template": {"spec": pod}}))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_objects_fit_together(manifests, overlay, server):
    found = objects(manifests[overlay])
    pod = pod_of(manifests[overlay])
    (container,) = pod["containers"]
    variables = variables_of(container)
    assert not unknown_variables(variables)
    assert container["image"].endswith(":gpu") == (
        "nvidia.com/gpu" in container["resources"]["limits"]
    )
    assert "{runAsUser}:{runAsGroup}".format(**pod["securityContext"]) == instruction("USER")
    stop_seconds = sum(int(variables[f"OPSERVE_{x}_SECONDS"]) for x in ("UNREADY", "DRAIN"))
    assert stop_seconds < pod["terminationGracePeriodSeconds"]
    writable = [x["mountPath"] for x in container["volumeMounts"] if not x.get("readOnly")]
    assert writable == [instruction("VOLUME")]

    templates = [x["spec"]["template"] for x in found.values() if "template" in x["spec"]]

    def selected(labels):
        (match,) = [x for x in templates if labels.items() <= x["metadata"]["labels"].items()]
        return match["spec"]

    for (kind, _), service in found.items():
        if kind == "Service":
            ports = selected(service["spec"]["selector"])["containers"][0]["ports"]
            offered = {(x["name"], x["containerPort"]) for x in ports}
            assert {(x["targetPort"], x["port"]) for x in service["spec"]["ports"]} <= offered
    assert found["Service", "opserve-headless"]["spec"]["clusterIP"] == "None"
    assert (
        selected(found["PodDisruptionBudget", "opserve"]["spec"]["selector"]["matchLabels"]) == pod
    )
    (allowed,) = found["NetworkPolicy", "opserve-valkey"]["spec"]["ingress"][0]["from"]
    assert selected(allowed["podSelector"]["matchLabels"]) == pod
    store = found["Service", "opserve-valkey"]
    url = f"redis://{store['metadata']['name']}:{store['spec']['ports'][0]['port']}"
    assert variables["OPSERVE_SHARED_CACHE"] == url

    (metric,) = found["HorizontalPodAutoscaler", "opserve"]["spec"]["metrics"]
    if metric["type"] == "Pods":
        assert metric["pods"]["metric"]["name"] in server.metrics()
    else:
        assert metric["resource"]["name"] in container["resources"]["requests"]


def test_pods_run_with_tls_tokens_and_valkey(manifests, start_container, tmp_path):
    pod = pod_of(manifests["documented"])
    (container,) = pod["containers"]
    make_certificate(tmp_path, "authority")
    make_certificate(tmp_path, "tls", issuer="authority", names=f"IP:{HOST}")
    secrets = {
        "opserve-valkey": {"password": "sesame"},
        "opserve-tokens": {"tokens": f"user {TOKEN}\n"},
        "opserve-tls": {name: (tmp_path / name).read_text() for name in ("tls.crt", "tls.key")},
    }
    mounts = {x["name"]: x["mountPath"] for x in container["volumeMounts"]}
    for volume in pod["volumes"]:
        folder = Path(f"{tmp_path}{mounts[volume['name']]}")
        folder.mkdir(parents=True)
        for name, text in secrets.get(volume.get("secret", {}).get("secretName"), {}).items():
            (folder / name).write_text(text)

    (valkey,) = pod_of(manifests["documented"], "StatefulSet", "opserve-valkey")["containers"]
    secret = valkey["env"][0]["valueFrom"]["secretKeyRef"]
    known = {"$(PASSWORD)": secrets[secret["name"]][secret["key"]], "/data": str(tmp_path)}
    port = free_port()
    words = [known.get(x, x) for x in valkey["command"] + valkey["args"]]
    with running([*words, "--bind", HOST, "--port", str(port)], tmp_path / "valkey.log"):
        variables = variables_of(container) | {"OPSERVE_SHARED_CACHE": f"redis://{HOST}:{port}"}
        process, addresses = start_container(variables, [])
        probes = [container[f"{x}Probe"]["grpc"] for x in ("startup", "readiness", "liveness")]
        (probed,) = {addresses[x["port"]] for x in probes}
        assert health(probed) == SERVING

        trust = {"ca_file": tmp_path / "authority.crt"}
        with opserve.Client(addresses[8001], **trust) as stranger, refused(Code.UNAUTHENTICATED):
            stranger.cache_stats()
        with opserve.Client(addresses[8001], token=TOKEN, **trust) as client:
            client.run([conv()], conv_feeds())
            wait_until(lambda: client.cache_stats().sharing.sent > 0, 120)
        process.send_signal(signal.SIGTERM)
        wait_until(lambda: health(probed) == health_pb2.HealthCheckResponse.NOT_SERVING)


def test_serving_runtime_runs(manifests, start_container):
    (container,) = objects(manifests["kserve"])["ServingRuntime", "opserve"]["spec"]["containers"]
    assert container["image"] == "opserve:cpu"
    assert not unknown_variables(variables_of(container))
    _, addresses = start_container(variables_of(container), ["/mnt/models"])
    assert health(addresses[container["readinessProbe"]["grpc"]["port"]]) == SERVING
    with opserve.Client(addresses[container["ports"][0]["containerPort"]]) as client:
        assert client.models() == []


def test_serving_runtime_for_http_runs(manifests, start_container):
    runtime = objects(manifests["kserve"])["ServingRuntime", "opserve-http"]
    (container,) = runtime["spec"]["containers"]
    _, addresses = start_container(variables_of(container), ["/mnt/models"])
    probe = container["readinessProbe"]["httpGet"]
    assert probe["port"] == container["ports"][0]["containerPort"]
    with closing(HTTPConnection(addresses[probe["port"]])) as connection:
        connection.request("GET", probe["path"])
        assert connection.getresponse().status == 200


def test_release_workflow_is_valid(tools):
    words = [tools / "actionlint", ROOT / ".github/workflows/release.yml"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_compose_services_fit_together(compose):
    assert sorted(compose) == ["grafana", "opserve", "prometheus", "valkey"]
    assert {x["host_ip"] for each in compose.values() for x in each.get("ports", [])} == {HOST}
    assert stage(compose["opserve"]["build"]["target"])

    def mounted(service, path):
        (volume,) = [x for x in compose[service]["volumes"] if path.startswith(x["target"])]
        return Path(volume["source"] + path.removeprefix(volume["target"]))

    def load(service, folder, pattern):
        (file,) = mounted(service, folder).glob(pattern)
        return yaml.safe_load(file.read_text())

    (job,) = load("prometheus", "/etc/prometheus", "prometheus.yml")["scrape_configs"]
    metrics_port = image_variables()["OPSERVE_METRICS_LISTEN"].split(":")[1]
    assert job["static_configs"][0]["targets"] == [f"opserve:{metrics_port}"]
    (source,) = load("grafana", "/etc/grafana/provisioning", "datasources/*")["datasources"]
    assert source["url"] == f"http://prometheus:{compose['prometheus']['ports'][0]['target']}"
    (provider,) = load("grafana", "/etc/grafana/provisioning", "dashboards/*")["providers"]
    home = compose["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert list(mounted("grafana", provider["options"]["path"]).iterdir()) == [
        mounted("grafana", home)
    ]


def test_nothing_that_ships_lets_a_stranger_administer(compose, manifests):
    runtime = objects(manifests["kserve"])["ServingRuntime", "opserve"]["spec"]
    pods = [runtime, *(pod_of(manifests[overlay]) for overlay in OVERLAYS)]
    settings = [
        compose["opserve"]["environment"],
        *(variables_of(x["containers"][0]) for x in pods),
    ]
    for own in [{}, *settings]:
        variables = image_variables() | own
        # See test_anonymous_role.py for what follows from that.
        assert variables["OPSERVE_LISTEN"].startswith("0.0.0.0:")
        assert "OPSERVE_ANONYMOUS_ROLE" not in variables
    stores = compose["valkey"]["networks"].keys()
    assert [x for x in compose if stores & compose[x]["networks"].keys()] == ["opserve", "valkey"]
    assert compose["grafana"]["environment"]["GF_AUTH_BASIC_ENABLED"] == "false"


def test_compose_server_runs(compose, start_container, tmp_path):
    service = compose["opserve"]
    assert not unknown_variables(service["environment"])
    assert service["environment"]["OPSERVE_SHARED_CACHE"] == "redis://valkey:6379"
    with Valkey(tmp_path) as valkey:
        variables = service["environment"] | {"OPSERVE_SHARED_CACHE": valkey.url}
        _, addresses = start_container(variables, [x["target"] for x in service["volumes"]])
        assert [port["target"] for port in service["ports"]] == [8000, 8001, 8002]
        with opserve.Client(addresses[8001]) as client:
            wait_until(lambda: client.cache_stats().sharing.connected)
