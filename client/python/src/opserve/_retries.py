"""Bounds how often one call is sent to servers that fail it."""

import random
import re
from dataclasses import dataclass
from time import monotonic

from opserve._errors import Error
from opserve._transport import Replica

_MOST_SENT = 5
_FIRST_PAUSE_SECONDS = 0.1
_PAUSE_GROWTH = 4
# gRPC says only in words that it had no connection to put a call on.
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
    """The outages that one call has met. Those in which it reached no server do not count."""

    def __init__(self) -> None:
        self._failures: dict[Replica, _Failure] = {}
        self._sent = 0

    @property
    def spent(self) -> bool:
        return self._sent >= _MOST_SENT

    def note(self, replica: Replica, outage: Error) -> None:
        if _UNSENT.match(outage.message):
            return
        self._sent += 1
        count = self._failures[replica].count if replica in self._failures else 0
        pause = _FIRST_PAUSE_SECONDS * _PAUSE_GROWTH**count * _JITTER.uniform(0.5, 1)
        self._failures[replica] = _Failure(outage, count + 1, monotonic() + pause)

    def objection(self, replica: Replica, *, has_prospect: bool = False) -> Error | None:
        """The replica's last failure, unless it may get the call again now.

        `has_prospect` says that another will soon take the call, so no try is spent on this one.
        """
        failure = self._failures.get(replica)
        if failure and (self.spent or has_prospect or monotonic() < failure.pause_ends):
            return failure.error
        return None
