"""What a caller may do when the server asks for no credentials."""

import subprocess
import sys
import tempfile

import pytest

import opserve
from tests.integration.auth.test_tokens import ADMINS_ONLY, CLEAR, served_methods
from tests.support.access import ADMIN, FEEDS, TOKENS, connect, replace, status_of
from tests.support.common import Code, refused, unary

# Runs in a network namespace that has nothing but loopback, so no port opens to the network.
_IN_A_NAMESPACE = """
import fcntl, socket, struct, sys
import opserve
from tests.support.harness.server import Server

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
with Server(*sys.argv[1:]) as server:
    client = opserve.Client("127.0.0.1:" + server.address.rpartition(":")[2])
    assert client.cache_stats().size == 0
    try:
        client.clear_cache()
        print("admin")
    except opserve.Error as error:
        print(error.code.name)
"""


@pytest.mark.parametrize(
    ("flags", "outcome"),
    [
        (["--listen=0.0.0.0:0"], "PERMISSION_DENIED"),
        (["--listen=0.0.0.0:0", "--anonymous-role=admin"], "admin"),
        (["--listen=127.0.0.1:0"], "admin"),
    ],
)
def test_default_follows_the_address(cache_dir, flags, outcome):
    unshare = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*unshare, "true"], check=False).returncode != 0:
        pytest.skip("the host allows no network namespace")
    command = [*unshare, sys.executable, "-c", _IN_A_NAMESPACE, cache_dir, *flags]
    assert subprocess.check_output(command, text=True).strip() == outcome


def test_unix_socket_gives_admin(start):
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        client = start(f"--listen=unix:{folder}/socket").client
        assert client.load([unary("relu")], name="m").name == "m"


def test_user_runs_and_loads_but_changes_nothing_for_others(start):
    server = start("--anonymous-role=user")
    assert server.client.load([unary("relu")]).run(FEEDS)["y"].tolist() == [0, 2]
    with refused(Code.PERMISSION_DENIED, "--anonymous-role"):
        server.client.load([unary("relu")], name="m")
    with connect(server.address) as channel:
        denied = {
            name
            for path, name in served_methods(channel)
            if status_of(channel, path) == Code.PERMISSION_DENIED
        }
    assert denied == ADMINS_ONLY


def test_it_opens_no_way_past_the_tokens(start, tmp_path):
    server = start("--anonymous-role=admin", "--token-file", replace(tmp_path / "tokens", TOKENS))
    with connect(server.address) as channel:
        assert status_of(channel, CLEAR) == Code.UNAUTHENTICATED
    with opserve.Client(server.address, token=ADMIN) as admin:
        admin.clear_cache()
