"""Kubernetes' own API server over an etcd, as child processes on loopback. No pod runs."""

import secrets
import subprocess
import time
from contextlib import ExitStack, contextmanager

from tests.support.common import wait_until
from tests.support.valkey import HOST, free_port, make_certificate


@contextmanager
def running(words, log, env=None):
    with (
        log.open("w") as file,
        subprocess.Popen(words, env=env, stdout=file, stderr=file) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def api_server(tools, folder):
    """Yields a function that runs kubectl against it."""
    make_certificate(folder, "authority")
    make_certificate(folder, "server", issuer="authority", names=f"IP:{HOST}")
    token = secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    store, peers, port = f"http://{HOST}:{free_port()}", f"http://{HOST}:{free_port()}", free_port()
    etcd = [tools / "etcd", f"--data-dir={folder}/etcd", f"--initial-cluster=default={peers}"]
    etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
    api = [
        tools / "kube-apiserver",
        f"--etcd-servers={store}",
        f"--bind-address={HOST}",
        f"--advertise-address={HOST}",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--tls-cert-file={folder}/server.crt",
        f"--tls-private-key-file={folder}/server.key",
        f"--token-auth-file={folder}/tokens.csv",
        f"--service-account-key-file={folder}/server.crt",
        f"--service-account-signing-key-file={folder}/server.key",
        "--service-account-issuer=test",
        "--service-cluster-ip-range=10.96.0.0/24",
    ]
    (folder / "kubeconfig").touch()

    def kubectl(*words, given=None):
        command = [tools / "kubectl", f"--kubeconfig={folder}/kubeconfig", f"--token={token}"]
        command += [f"--server=https://{HOST}:{port}", f"--cache-dir={folder}/kubectl"]
        command += [f"--certificate-authority={folder}/authority.crt", *words]
        return subprocess.run(command, input=given, capture_output=True, text=True, check=False)

    def is_ready():
        assert process.poll() is None, (folder / "api.log").read_text()[-2000:]
        time.sleep(0.5)
        return kubectl("get", "--raw=/readyz").returncode == 0

    with ExitStack() as stack:
        stack.enter_context(running(etcd, folder / "etcd.log"))
        process = stack.enter_context(running(api, folder / "api.log"))
        wait_until(is_ready, seconds=180)
        yield kubectl
