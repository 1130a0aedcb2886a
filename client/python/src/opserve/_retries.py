"""Bounds how often one call is sent to servers that fail it."""

import random
import re
from dataclasses import dataclass
from time import monotonic

from opserve._errors import Error
from opserve._transport import Replica

_MAX_ATTEMPTS = 5
_FIRST_PAUSE_SECONDS = 0.1
_PAUSE_GROWTH = 4
# Only the text of gRPC's error shows that a call was never sent, for lack of a connection.
_UNSENT = re.compile(
    "failed to connect to all addresses|connections to all backends failing|empty address list"
    "|errors resolving|DNS resolution failed"
)
# Unlike the global generator, it differs between processes that were forked or given one seed.
_JITTER = random.SystemRandom()


@dataclass
class _Failure:
    error: Error
    count: int
    pause_ends: float


class Retries:
    """Counts one call's failed attempts. Those that reached no server do not count."""

    def __init__(self) -> None:
        self._failures: dict[Replica, _Failure] = {}
        self._sent = 0

    @property
    def exhausted(self) -> bool:
        return self._sent >= _MAX_ATTEMPTS

    def record_failure(self, replica: Replica, outage: Error) -> None:
        if _UNSENT.match(outage.message):
            return
        self._sent += 1
        count = self._failures[replica].count if replica in self._failures else 0
        pause = _FIRST_PAUSE_SECONDS * _PAUSE_GROWTH**count * _JITTER.uniform(0.5, 1)
        self._failures[replica] = _Failure(outage, count + 1, monotonic() + pause)

    def skip_reason(self, replica: Replica, *, another_is_loading: bool = False) -> Error | None:
        """The replica's last failure, unless it may get the call again now.

        While another replica is loading the model, no attempt is spent on one that has failed.
        """
        failure = self._failures.get(replica)
        if failure and (self.exhausted or another_is_loading or monotonic() < failure.pause_ends):
            return failure.error
        return None
