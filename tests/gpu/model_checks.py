"""Whole models: the CPU against PyTorch, and the GPU against the CPU."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import opserve
from tests.gpu.machine import pytorch_sees_a_gpu
from tests.gpu.op_checks import MismatchError, expect_close
from tests.gpu.report import SkipError
from tests.gpu.servers import Servers
from tests.support.harness.compare import TOLERANCE, relative_error
from tests.zoo.case import Array, Feeds

if TYPE_CHECKING:
    from tests.gpu.networks import Network

Workload = Callable[[opserve.Client], opserve.Result]

LIMITS = {"float32": TOLERANCE, "tf32": 2e-2, "float16": 2e-2, "bfloat16": 1.6e-1}
"""The relative L2 error of a whole model. bfloat16 has three bits fewer than the two before it."""


def expect_fast_path(result: opserve.Result, precision: str) -> None:
    """Either fault would leave the answers right, and only cost time."""
    if not result.replayed:
        raise MismatchError("no CUDA graph was replayed")
    attention = {x for x in result.tactics if "/attention" in x}
    if "16" in precision and not all(x.startswith("cudnn/") for x in attention):
        raise MismatchError(f"attention has missed cuDNN: {attention}")


class Models:
    """Makes each network when it is first needed."""

    def __init__(self, servers: Servers, folder: Path) -> None:
        self.servers = servers
        self.tuned_workloads: list[Workload] = []
        self._folder = folder
        self._networks: dict[str, Network] = {}
        self._cpu_results: dict[tuple[str, bytes], Array] = {}

    def network(self, name: str) -> "Network":
        try:
            from tests.gpu import networks  # noqa: PLC0415 - needs PyTorch
        except ModuleNotFoundError as error:
            raise SkipError(error) from None
        if name not in self._networks:
            self._networks[name] = networks.make(name, self._folder, small=not pytorch_sees_a_gpu())
        return self._networks[name]

    def loaded(self, name: str, client: opserve.Client, **options: Any) -> opserve.Model:
        """The model is loaded again after a restart, and to give it `options`."""
        if not options and any(model.name == name for model in client.models()):
            return client.model(name)
        return client.load(self.network(name).path, name=name, **options)

    def cpu_result(self, name: str, feeds: Feeds) -> Array:
        key = name, b"".join(x.tobytes() for x in feeds.values())
        if key not in self._cpu_results:
            model = self.loaded(name, self.servers.client("off"))
            self._cpu_results[key] = model.run(feeds, device="cpu")["y"]
        return self._cpu_results[key]

    def error_of(self, result: opserve.Result, name: str, feeds: Feeds, precision: str) -> float:
        """Fails unless the GPU alone has computed what the CPU does."""
        error = relative_error(result["y"], self.cpu_result(name, feeds))
        expect_close(
            error, LIMITS[precision], f"the result for {[x.shape for x in feeds.values()]}"
        )
        if result.fallbacks:
            raise MismatchError(f"{result.fallbacks} ran on the CPU")
        return error

    def check_cpu(self, name: str) -> str:
        network = self.network(name)
        feeds = network.feeds(2)
        error = relative_error(self.cpu_result(name, feeds), network.expected(feeds))
        expect_close(error, TOLERANCE, "the result")
        return f"error {error:.1e} against {network.origin()}"

    def check_gpu(self, name: str, batch: int, precision: str, mode: str) -> str:
        def run(client: opserve.Client, given: Feeds) -> opserve.Result:
            return self.loaded(name, client).run(given, device="gpu", precision=precision)

        feeds = self.network(name).feeds(batch)
        # The last run has other inputs, to show that a replay computes again.
        inputs = [feeds, feeds, {key: x[..., ::-1] for key, x in feeds.items()}]
        results = [run(self.servers.client(mode), given) for given in inputs]
        error = max(
            self.error_of(x, name, given, precision)
            for x, given in zip(results, inputs, strict=True)
        )
        expect_fast_path(results[-1], precision)
        if mode == "blocking":
            self.tuned_workloads.append(lambda client: run(client, feeds))
        return f"error {error:.1e} against the CPU; planned in {results[0].plan_seconds:.1f} s"
