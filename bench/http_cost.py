"""What a request with the binary extension costs over HTTP, compared with gRPC."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import tritonclient.grpc
import tritonclient.http

import opserve
from bench.comparison import Settings
from bench.servers import fresh_server
from bench.targets import Row
from bench.turns import time_in_turns

_TARGET = 1.2


def _infer(module: Any, client: Any, x: np.ndarray[Any, Any]) -> object:
    given = module.InferInput("x", x.shape, "FP32").set_data_from_numpy(x)
    return client.infer("relu", [given]).as_numpy("y")


def round_trips(settings: Settings) -> Iterator[Row]:
    """Each protocol has Triton's own client, and the model does next to nothing."""
    g = opserve.Graph()
    g.output(y=g.relu(g.input("x")))
    with (
        fresh_server("--http-listen=127.0.0.1:0") as server,
        tritonclient.grpc.InferenceServerClient(server.address) as over_grpc,
        tritonclient.http.InferenceServerClient(server.http_address) as over_http,
    ):
        server.client.load(g, name="relu")
        for count in (256, 150_528, 2_000_000):
            x = np.ones(count, np.float32)
            runners = {
                "gRPC": partial(_infer, tritonclient.grpc, over_grpc, x),
                "HTTP": partial(_infer, tritonclient.http, over_http, x),
            }
            times = {k: v.round_trip for k, v in time_in_turns(runners, settings.turns).items()}
            detail = ", ".join(f"{name} {seconds * 1e3:.2f} ms" for name, seconds in times.items())
            title = f"HTTP over gRPC, {x.nbytes / 1000:,.0f} kB each way"
            yield Row(title, times["HTTP"] / times["gRPC"], _TARGET, detail=detail)


PARTS = {"binary": round_trips}
