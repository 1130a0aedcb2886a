"""Starts a run through each protocol, and lets the caller wait for it or cancel it."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import grpc
import tritonclient.grpc as triton
from tritonclient.utils import np_to_triton_dtype

from opserve._wire import model_request, outputs_and_report, with_feeds
from tests.soak.networks import Array

PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Refusal:
    code: str
    """Empty on a KServe stream, which reports a failed request as text alone."""
    message: str


Answer = Array | Refusal


@dataclass(frozen=True)
class Call:
    wait: Callable[[], Answer]
    cancel: Callable[[], object]


class Connections:
    """One client's channels. Each of `PROTOCOLS` takes a model's name, feeds and a timeout."""

    def __init__(self, address: str) -> None:
        self._address = address
        # Without a pool of its own, a channel shares the connection of any other.
        own = [("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.insecure_channel(address, own)
        self.kserve = triton.InferenceServerClient(address, channel_args=own)

    def close(self) -> None:
        self.channel.close()
        self.kserve.close()

    def native(self, name: str, feeds: dict[str, Array], timeout: float) -> Call:
        run: Any = self.channel.unary_unary("/opserve.v1.OpserveService/Run")
        future = run.future(with_feeds(model_request(name), feeds), timeout)

        def wait() -> Answer:
            if future.code() != grpc.StatusCode.OK:
                return Refusal(future.code().name, future.details())
            return outputs_and_report(future.result())[0]["y"]

        return Call(wait, future.cancel)

    def unary(self, name: str, feeds: dict[str, Array], timeout: float) -> Call:
        answer, keep = _promise()
        call = self.kserve.async_infer(name, _inputs(feeds), keep, client_timeout=timeout)
        return Call(lambda: answer.result(PATIENCE_SECONDS), call.cancel)

    def stream(self, name: str, feeds: dict[str, Array], timeout: float) -> Call:
        answer, keep = _promise()
        client = triton.InferenceServerClient(self._address)
        client.start_stream(keep, timeout)
        # If the stream has ended already, `keep` gets the cause.
        with suppress(triton.InferenceServerException):
            client.async_stream_infer(name, _inputs(feeds))

        def wait() -> Answer:
            with client:
                return answer.result(PATIENCE_SECONDS)

        return Call(wait, lambda: client.stop_stream(cancel_requests=True))


PROTOCOLS = (Connections.native, Connections.unary, Connections.stream)


def _inputs(feeds: dict[str, Array]) -> list[triton.InferInput]:
    return [
        triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
        for name, x in feeds.items()
    ]


def _promise() -> tuple[Future[Answer], Callable[[Any, Any], None]]:
    answer: Future[Answer] = Future()

    def keep(result: Any, error: Any) -> None:
        if answer.done():
            return
        if error is None:
            answer.set_result(result.as_numpy("y"))
        else:
            code = (error.status() or "").removeprefix("StatusCode.")
            answer.set_result(Refusal(code, error.message()))

    return answer, keep
