"""A client's token and TLS settings."""

import os
import re
import ssl
from pathlib import Path
from typing import TypedDict

import grpc

from opserve._errors import invalid_argument

File = str | os.PathLike[str]
Metadata = tuple[tuple[str, str], ...]

_TRUTH = {"1": True, "true": True, "yes": True, "on": True}
_TRUTH |= {"0": False, "false": False, "no": False, "off": False}


class AccessOptions(TypedDict, total=False):
    """An option that is absent or None comes from its variable, such as OPSERVE_CLIENT_CA_FILE."""

    token: str | None
    token_file: File | None
    tls: bool | None
    ca_file: File | None
    cert_file: File | None
    key_file: File | None
    server_name: str | None


def _read(option: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        # The path is not shown, because users sometimes pass the secret itself by mistake.
        name = "" if option in ("token_file", "key_file") else f" {path!r}"
        raise invalid_argument(f"cannot read {option}{name}: {error.strerror}") from None


def _bearer(token: str, origin: str) -> Metadata:
    # Checked here, because gRPC's error for a bad header would print the token.
    if not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise invalid_argument(f"{origin} must hold one token: printable ASCII without spaces")
    return (("authorization", f"Bearer {token}"),)


def _credentials(ca_file: str, cert_file: str, key_file: str) -> grpc.ChannelCredentials:
    if bool(cert_file) != bool(key_file):
        raise invalid_argument("cert_file and key_file go together")
    files = {"ca_file": ca_file, "key_file": key_file, "cert_file": cert_file}
    contents = [_read(option, path) if path else None for option, path in files.items()]
    # Checked here, because for a bad file gRPC reports only that it could not connect.
    trial = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        problem = f"ca_file {ca_file!r} holds no PEM certificate"
        if ca_file:
            trial.load_verify_locations(ca_file)
        problem = f"cert_file {cert_file!r} and key_file are not a PEM certificate and its key"
        if cert_file:
            trial.load_cert_chain(cert_file, key_file, password="")
    except ssl.SSLError:
        raise invalid_argument(problem) from None
    return grpc.ssl_channel_credentials(*contents)


class Credentials:
    """`for_channel` is None without TLS. `metadata` goes with every call."""

    def __init__(self, options: AccessOptions) -> None:
        if unknown := sorted(options.keys() - AccessOptions.__optional_keys__):
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        given = {name: value for name, value in options.items() if value is not None}
        if given.keys() & {"token", "token_file"}:
            given = {"token": "", "token_file": ""} | given

        def setting(name: str) -> str:
            value = given.get(name, os.environ.get(f"OPSERVE_CLIENT_{name.upper()}", ""))
            return str(os.fspath(value) if isinstance(value, os.PathLike) else value)

        self.server_name = setting("server_name")
        files = [setting(name) for name in ("ca_file", "cert_file", "key_file")]
        tls = _TRUTH.get(setting("tls").lower() or str(any(files)).lower())
        if tls is None:
            raise invalid_argument(f"tls is {setting('tls')!r}: it must be true or false")
        self.for_channel = _credentials(*files) if tls else None

        token, self._token_file = setting("token"), setting("token_file")
        if token and self._token_file:
            raise invalid_argument("give token or token_file, not both")
        self.metadata: Metadata = _bearer(token, "token") if token else ()
        self.read_token_file()

    def read_token_file(self) -> None:
        if self._token_file:
            text = _read("token_file", self._token_file).decode("utf-8-sig", "replace")
            self.metadata = _bearer(text, f"token_file {self._token_file!r}")
