"""Makes requests wait in a server's queue, so that a test decides which of them meet there."""

from contextlib import contextmanager

from tests.support.common import noise, unary, wait_until


def queued(server):
    return server.metrics()["opserve_requests_queued"]


def queue_up(server, pool, run, *arguments, **options):
    """Returns the call's future once the server has admitted it."""
    before = queued(server)
    future = pool.submit(run, *arguments, **options)
    wait_until(lambda: queued(server) > before or future.done())
    return future


@contextmanager
def occupied(server, points, pool):
    """Keeps every worker of the CPU busy. The server must have the fault points."""
    workers = server.client.devices()[0].workers
    with points.pause("step", lambda number: number <= workers) as held:
        blockers = []
        for count in range(1, workers + 1):
            blockers.append(pool.submit(server.client.run, [unary("relu")], {"x": noise(1)}))
            held.wait(count)
        yield held
    for blocker in blockers:
        blocker.result()
