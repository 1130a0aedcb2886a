"""Real servers that can be restarted at their addresses, and the asyncio client made to block."""

import asyncio
import inspect
import random
import signal
import threading
from contextlib import contextmanager

import numpy as np

import opserve
from tests.support.common import binary
from tests.support.harness.server import Server


class Fleet:
    """All listen on one port, at loopback addresses on which nothing else would take it."""

    def __init__(self, folder, count, *flags, **options):
        network = f"127.{random.SystemRandom().randrange(1, 255)}.{count}"
        self.hosts = [f"{network}.{i + 1}" for i in range(count)]
        self.port = 0
        self.servers = [None] * count
        self._folder, self._flags, self._options = folder, flags, options
        for index in range(count):
            self.start(index)
        self.addresses = [server.address for server in self.servers]
        self.address = ",".join(self.addresses)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for index in range(len(self.servers)):
            self.stop(index)

    def __getitem__(self, index):
        return self.servers[index]

    def start(self, index):
        flags = (f"--listen={self.hosts[index]}:{self.port}", "--threads=1", *self._flags)
        self.servers[index] = Server(self._folder / f"replica{index}", *flags, **self._options)
        self.port = int(self[index].address.rpartition(":")[2])

    def stop(self, index, how=signal.SIGKILL):
        self[index].client.close()
        return self[index].stop(how)

    def restart(self, index):
        self.stop(index)
        self.start(index)

    def loaded(self):
        return [sorted(x.name or x.handle for x in server.client.models()) for server in self]


def answered(server, method="Run", code="OK"):
    return server.metrics().get(f'opserve_requests_total{{method="{method}",code="{code}"}}', 0)


def times(factor):
    """The arguments of a load of the model that gives x times `factor`."""
    return {"source": [binary("matmul_v2")], "constants": {"w": np.float32([[factor]])}}


def factor_of(model, **options):
    return model.run({"x": np.float32([[1]])}, **options)["y"].item()


class _Awaited:
    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if not inspect.iscoroutinefunction(member):
            return member
        return lambda *args, **kwargs: self._wrap(
            asyncio.run_coroutine_threadsafe(member(*args, **kwargs), self._loop).result()
        )

    def _wrap(self, value):
        if isinstance(value, list):
            return [self._wrap(item) for item in value]
        return _Awaited(value, self._loop) if isinstance(value, opserve.AsyncModel) else value


@contextmanager
def awaited_client(*arguments, **options):
    """An AsyncClient on a loop of its own, which a test calls as it would a Client."""
    inner = opserve.AsyncClient(*arguments, **options)
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    client = _Awaited(inner, loop)
    try:
        yield client
    finally:
        client.close()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


CLIENTS = {"blocking": opserve.Client, "asyncio": awaited_client}
