"""Tokens and certificates for tests, and calls that bypass our own client."""

import os
import re
from contextlib import contextmanager

import grpc
import numpy as np
import tritonclient.grpc as triton
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support.common import Code
from tests.support.valkey import make_certificate

USER, ADMIN, STRANGER = (f"{who}-0123456789abcdef" for who in ("reader", "owner", "stranger"))
TOKENS = f"# Who may call\nuser {USER}\nadmin {ADMIN}\n"
LOOPBACK = "DNS:localhost,IP:127.0.0.1"
FEEDS = {"x": np.float32([-1, 2])}


def triton_inputs():
    return [triton.InferInput("x", [2], "FP32").set_data_from_numpy(FEEDS["x"])]


def bearer(token):
    return [("authorization", f"Bearer {token}")] if token else []


def replace(path, content):
    """As Kubernetes updates a Secret: the path is a link, and gets another target at once."""
    target = path.with_name(os.urandom(8).hex())
    target.write_bytes(content if isinstance(content, bytes) else content.encode())
    (link := target.with_suffix(".link")).symlink_to(target)
    link.replace(path)
    return path


def make_certificates(folder):
    """`ca` signs `server` and `client`. `other-ca` signs `other-server` and `other-client`."""
    for prefix in ("", "other-"):
        make_certificate(folder, f"{prefix}ca")
        for name in ("server", "client"):
            make_certificate(folder, prefix + name, f"{prefix}ca", LOOPBACK)
    return folder


def tls_flags(folder):
    return f"--tls-cert-file={folder}/server.crt", f"--tls-key-file={folder}/server.key"


def health_address(server):
    return re.search(r"health is also on (\S+) ", server.log())[1]


@contextmanager
def connect(address, folder=None, ca="ca", identity=None):
    """A new connection: over TLS if `folder` holds the certificates."""
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    if folder is None:
        channel = grpc.insecure_channel(address, options)
    else:
        names = [f"{ca}.crt", *([f"{identity}.key", f"{identity}.crt"] if identity else [])]
        credentials = grpc.ssl_channel_credentials(*((folder / x).read_bytes() for x in names))
        channel = grpc.secure_channel(address, credentials, options)
    with channel:
        yield channel


def status_of(channel, path, metadata=()):
    """Sends one empty message, which is a valid start of any kind of call."""
    call = channel.stream_stream(path)(iter([b""]), metadata=list(metadata), timeout=60)
    try:
        list(call)
    except grpc.RpcError as error:
        return error.code()
    return Code.OK


def is_serving(channel):
    answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=30)
    return answer.status == health_pb2.HealthCheckResponse.SERVING
