"""Resolves addresses to replicas, and orders the replicas round-robin."""

import itertools
import math
import os
import random
import re
import socket
import threading
import time
from collections.abc import Sequence
from functools import partial

from opserve._errors import invalid_argument
from opserve._transport import Replica, Transport

COOLDOWN_SECONDS = 0.25
_LOOKUP_SECONDS = 5.0
_LOOKUP_MAX_AGE_SECONDS = 30.0
_LOOKUP_TIMEOUT_SECONDS = 5.0
_DRAIN_SECONDS = 60.0
_NAMED = re.compile(r"(?:dns:(?:///)?)?(?!(?:[\d.]+|localhost|unix|unix-abstract):)([\w.-]+):(\d+)")


def split_addresses(address: str | Sequence[str]) -> list[str]:
    if isinstance(address, str):
        parts = [part.strip() for part in address.split(",") if part.strip()]
        # A path may hold commas, and so may gRPC's own lists.
        whole = address.startswith(("ipv4:", "ipv6:")) or not all(":" in part for part in parts)
        address = [address] if whole else parts
    if not address or not all(address):
        raise invalid_argument("the address is empty: give HOST:PORT or unix:PATH")
    return list(dict.fromkeys(address))


def _look_up(host: str, port: str) -> list[str]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    hosts = {str(entry[4][0]) for entry in found}
    return sorted(f"[{x}]:{port}" if ":" in x else f"{x}:{port}" for x in hosts)


def _is_proxied(host: str) -> bool:
    """Whether to use a proxy. gRPC would match no_proxy against the IP address, not the name."""
    exempt = os.environ.get("no_grpc_proxy", os.environ.get("no_proxy", ""))  # noqa: SIM112
    return not any(x.strip() and host.endswith(x.strip()) for x in exempt.split(","))


class Replicas:
    """The servers behind a client's addresses. `several` stays true once there were two."""

    def __init__(self, addresses: list[str], transport: Transport) -> None:
        self._transport = transport
        self.several = len(addresses) > 1
        self.all = [Replica(address, self.several) for address in addresses]
        self._by_address = {replica.address: [replica] for replica in self.all}
        self._names = {x: name for x in addresses if (name := _NAMED.fullmatch(x))}
        self._found: dict[tuple[str, str, bool], Replica] = {}
        self._last_seen: dict[Replica, float] = {}
        self._looking = threading.Lock()
        self._looked_up = -math.inf
        self.next_lookup = 0.0 if self._names else math.inf
        # Clients that make one call each would otherwise all pick the first.
        self._counter = itertools.count(random.SystemRandom().randrange(1 << 16))

    def round_robin(self, now: float) -> list[Replica]:
        """All of them, in the order in which a call should try them."""
        replicas = self.all
        if len(replicas) == 1:
            return replicas
        ready = [replica for replica in replicas if replica.cooldown_ends <= now]
        first = next(self._counter) % max(len(ready), 1)
        return ready[first:] + ready[:first] + [x for x in replicas if x not in ready]

    def start_cooldown(self, replica: Replica) -> None:
        """Puts a failed replica last for a while, and brings the next DNS lookup forward."""
        replica.cooldown_ends = time.monotonic() + COOLDOWN_SECONDS
        if self._names:
            self.next_lookup = min(self.next_lookup, self._looked_up + 2 * COOLDOWN_SECONDS)

    async def refresh(self, deadline: float) -> None:
        """Looks the names up again. Waits for that only if the last answer is old."""
        now = time.monotonic()
        if now < self.next_lookup:
            return
        if self._looking.acquire(blocking=False):
            self._transport.spawn(self._look_up_all())
        deadline = min(deadline, now + _LOOKUP_TIMEOUT_SECONDS)
        while self._looked_up < now - _LOOKUP_MAX_AGE_SECONDS and time.monotonic() < deadline:
            await self._transport.sleep(0.001)

    async def _look_up_all(self) -> None:
        try:
            for address, name in self._names.items():
                found = await self._transport.offload(partial(_look_up, name[1], name[2]))
                self.several |= len(found) > 1
                # While the name server fails, the replicas that it last named may still serve.
                if found:
                    self._by_address[address] = [self._replica(name, x) for x in found]
            self.all = [replica for some in self._by_address.values() for replica in some]
            self._looked_up = time.monotonic()
            self.next_lookup = self._looked_up + _LOOKUP_SECONDS
            await self._disconnect_departed()
        finally:
            self._looking.release()

    def _replica(self, name: re.Match[str], address: str) -> Replica:
        # With only one server, gRPC gets the name and resolves it itself.
        new = Replica(name[0])
        if self.several:
            new = Replica(address, True, f"{name[1]}:{name[2]}", _is_proxied(name[1]))
        return self._found.setdefault((name[0], address, self.several), new)

    async def _disconnect_departed(self) -> None:
        """Disconnects the replicas that DNS no longer lists, once their calls had time to end."""
        self._last_seen |= dict.fromkeys(self.all, self._looked_up)
        for replica, seen in list(self._last_seen.items()):
            if seen < self._looked_up - _DRAIN_SECONDS:
                del self._last_seen[replica]
                self._found = {key: x for key, x in self._found.items() if x is not replica}
                await self._transport.disconnect(replica)
