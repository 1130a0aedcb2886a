"""Plain HTTP calls, with nothing added or hidden."""

import http.client
import json
from contextlib import closing
from dataclasses import dataclass

HEADER_LENGTH = "Inference-Header-Content-Length"


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body[: int(self.headers.get(HEADER_LENGTH, len(self.body)))])

    @property
    def binary(self):
        return self.body[int(self.headers.get(HEADER_LENGTH, len(self.body))) :]


def call(address, method, path, body=None, headers=None, tls=None):
    """A body that is a dictionary is sent as JSON."""
    options = {"context": tls} if tls else {}
    kind = http.client.HTTPSConnection if tls else http.client.HTTPConnection
    with closing(kind(address, timeout=60, **options)) as connection:
        connection.request(
            method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {}
        )
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())


def with_binary(request, data):
    """The body and the headers of a request with the binary extension."""
    header = json.dumps(request).encode()
    return header + data, {HEADER_LENGTH: str(len(header))}
