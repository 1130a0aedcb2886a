import asyncio
import inspect

import numpy as np
import pytest

import opserve
from tests.support.common import Code, conv, conv_feeds, noise, refused, unary, wait_until
from tests.support.replicas import answered, times


def operations(kind):
    return {name: x for name, x in inspect.getmembers(kind, callable) if not name.startswith("_")}


@pytest.mark.parametrize(
    ("blocking", "awaited"),
    [(opserve.Client, opserve.AsyncClient), (opserve.Model, opserve.AsyncModel)],
)
def test_both_clients_have_the_same_operations(blocking, awaited):
    assert operations(blocking).keys() == operations(awaited).keys()
    for name, method in operations(awaited).items():
        assert inspect.iscoroutinefunction(method)
        twin = getattr(blocking, name)
        assert not inspect.iscoroutinefunction(twin)
        assert inspect.signature(twin).parameters == inspect.signature(method).parameters


def test_every_kind_of_call(start, tmp_path):
    server = start("--tuning=blocking")
    x, w = conv_feeds().values()
    client = opserve.AsyncClient(server.address)  # Before there is a loop.

    async def use():
        async with client:
            model = await client.load([conv()], constants={"w": w}, name="conv")
            steps, cases = [], []
            await model.tune({"x": x}, progress=lambda *step: steps.append(step))
            assert steps[-1] == (1, 1)
            result = await (await client.model("conv")).run({"x": x}, profile=True)
            expected = await client.run([conv()], conv_feeds(), reference=True)
            np.testing.assert_allclose(result["y"], expected["y"], atol=1e-4)
            assert (result.cache.misses, (await client.cache_stats()).size > 0) == (0, True)
            report = await client.bench(model=model, feeds={"x": x}, on_case=cases.append)
            assert (report.cases, report.failed, report.passed > 0) == (cases, 0, True)

            rule = await client.ban(result.tactics[0], reason="a trial")
            assert await client.remove_rule(rule) == rule
            entries = await client.export_cache(tmp_path / "export")
            assert await client.clear_cache() == entries > 0
            assert (await client.import_cache(tmp_path / "export")).added == entries

            await model.unload()
            assert await client.models() == []
            with refused(Code.NOT_FOUND, "conv"):
                await model.run({"x": x})

    asyncio.run(use())


def test_upload_that_is_cut_short_reports_why(untuned_server):
    constants = {"x": noise(1 << 21)}

    async def use():
        # The refusal races with a write, so one try proves little.
        for _ in range(50):
            async with opserve.AsyncClient(untuned_server.address) as client:
                with refused(Code.INVALID_ARGUMENT, "model name"):
                    await client.load([unary("relu")], constants=constants, name="a/b")

    asyncio.run(use())


def test_tasks_overlap_and_share_a_batch(untuned_server):
    async def use():
        async with opserve.AsyncClient(untuned_server.address) as client:
            batching = opserve.Batching(8, max_delay_seconds=30)
            model = await client.load(**times(7), batching=batching)
            results = await asyncio.gather(*(model.run({"x": np.float32([[i]])}) for i in range(8)))
            await model.unload()
            return [(result["y"].item(), result.batch_size) for result in results]

    assert asyncio.run(use()) == [(7 * i, 8) for i in range(8)]


def test_cancelled_task_cancels_its_call(start):
    server = start("--tuning=off")

    async def use():
        async with opserve.AsyncClient(server.address) as client:
            model = await client.load(
                **times(2), batching=opserve.Batching(2, max_delay_seconds=30)
            )
            task = asyncio.create_task(model.run({"x": noise(1, 1)}))
            await asyncio.to_thread(wait_until, lambda: server.metrics()["opserve_requests_queued"])
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            await asyncio.to_thread(wait_until, lambda: answered(server, code="CANCELLED"))
            assert (await model.run({"x": np.float32([[1], [2]])}))["y"].tolist() == [[2], [4]]

    asyncio.run(use())


def test_blocking_client_works_inside_a_loop(client):
    async def use():
        return client.run([unary("abs")], {"x": np.float32([-2])})["y"]

    assert asyncio.run(use()) == 2


@pytest.mark.parametrize("batching", [opserve.Batching(-1), opserve.Batching(2, "soon")])
def test_bad_batching_names_its_field(client, batching):
    with refused(Code.INVALID_ARGUMENT, "batching: max_"):
        client.load([unary("relu")], batching=batching)
