"""Clients that send requests as bytes, so that they cost every server the same."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import numpy as np

_RAMP_SECONDS = 0.2
_TIMEOUT_SECONDS = 120
_OPTIONS = (
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
)


class Load:
    """Each client has a connection and a thread of its own."""

    def __init__(
        self,
        address: str,
        method: str,
        requests: Sequence[bytes],
        shares: Sequence[float],
        clients: int,
    ) -> None:
        """`shares` are the requests' sizes over their mean. A request counts by its share, so that
        a rate does not depend on which requests fell into a turn.
        """
        self._channels = [grpc.insecure_channel(address, _OPTIONS) for _ in range(clients)]
        self._calls: list[grpc.UnaryUnaryMultiCallable[bytes, bytes]] = [
            channel.unary_unary(method) for channel in self._channels
        ]
        self._requests = requests
        self._shares = shares
        self._next = [len(requests) * client // clients for client in range(clients)]
        self.answers: dict[int, bytes] = {}
        """The latest answer to each request, by its position."""

    def close(self) -> None:
        for channel in self._channels:
            channel.close()

    def take_turn(self, seconds: float) -> float:
        """Each client sends its next request as soon as it has an answer.

        Returns the answers per second, once all clients are under way.
        """
        start = time.perf_counter() + _RAMP_SECONDS

        def drive(client: int) -> float:
            count = 0.0
            while (sent := time.perf_counter()) < start + seconds:
                index = self._next[client]
                self._next[client] = (index + 1) % len(self._requests)
                call = self._calls[client]
                self.answers[index] = call(self._requests[index], timeout=_TIMEOUT_SECONDS)
                received = time.perf_counter()
                # A call that lies partly outside the turn counts by the fraction that is inside.
                inside = max(0, min(received, start + seconds) - max(sent, start))
                count += self._shares[index] * inside / (received - sent)
            return count

        with ThreadPoolExecutor(len(self._calls)) as pool:
            return sum(pool.map(drive, range(len(self._calls)))) / seconds

    def latencies(self, rate: float, seconds: float, seed: int) -> list[float]:
        """Requests arrive at random, `rate` a second on average, however slow the answers are."""
        random = np.random.default_rng(seed)
        moments = np.sort(random.uniform(0, seconds, round(rate * seconds))) + time.perf_counter()
        latencies: list[float] = []

        def answered(due: float, call: "grpc.Future[bytes]") -> None:
            latencies.append(time.perf_counter() - due)

        calls = []
        for number, due in enumerate(moments):
            time.sleep(max(0, due - time.perf_counter()))
            request = self._requests[int(random.integers(len(self._requests)))]
            calls.append(self._calls[number % len(self._calls)].future(request, _TIMEOUT_SECONDS))
            calls[-1].add_done_callback(partial(answered, due))
        for call in calls:
            call.result()
        return latencies
