"""Clients that each send the same bytes again as soon as they have an answer."""

import time
from concurrent.futures import ThreadPoolExecutor

import grpc

_RAMP_SECONDS = 0.2
_OPTIONS = (
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
)


class Load:
    """Each client has a connection and a thread of its own."""

    def __init__(self, address: str, method: str, request: bytes, clients: int) -> None:
        self._channels = [grpc.insecure_channel(address, _OPTIONS) for _ in range(clients)]
        self._calls: list[grpc.UnaryUnaryMultiCallable[bytes, bytes]] = [
            channel.unary_unary(method) for channel in self._channels
        ]
        self._request = request
        self.answers: list[bytes] = []
        """One answer for each client, taken under full load in the last turn."""

    def close(self) -> None:
        for channel in self._channels:
            channel.close()

    def take_turn(self, seconds: float) -> float:
        """The answers per second, once all clients are under way."""
        start = time.perf_counter() + _RAMP_SECONDS

        def drive(call: "grpc.UnaryUnaryMultiCallable[bytes, bytes]") -> tuple[float, bytes]:
            # A call that lies partly outside the turn counts by the fraction that is inside.
            count, kept = 0.0, b""
            while (sent := time.perf_counter()) < start + seconds:
                answer = call(self._request, timeout=120)
                received = time.perf_counter()
                count += max(0, min(received, start + seconds) - max(sent, start)) / (
                    received - sent
                )
                if not kept or sent < start:
                    kept = answer
            return count, kept

        with ThreadPoolExecutor(len(self._calls)) as pool:
            counts, answers = zip(*pool.map(drive, self._calls), strict=True)
        self.answers = list(answers)
        return float(sum(counts)) / seconds
