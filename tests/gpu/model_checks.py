"""Whole models: the CPU against PyTorch, the GPU against the CPU, and the benchmark."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import opserve
from tests.gpu.op_checks import MismatchError, expect_close
from tests.gpu.report import Report, SkipError
from tests.support.harness.compare import TOLERANCE, relative_error
from tests.zoo.case import Array, Feeds

if TYPE_CHECKING:
    from tests.gpu.networks import Network

Workload = Callable[[opserve.Client], opserve.Result]

NETWORKS = ("resnet50", "mobilenet_v3_large", "bert_base")
LIMITS = {"float32": TOLERANCE, "tf32": 2e-2, "float16": 2e-2, "bfloat16": 1.6e-1}
"""The relative L2 error of a whole model. bfloat16 has three bits fewer than the two before it."""


def _run_on_gpu(path: Path, feeds: Feeds, precision: str, client: opserve.Client) -> opserve.Result:
    loaded = {model.name: model for model in client.models()}
    model = loaded.get(path.stem) or client.load(path, name=path.stem)
    return model.run(feeds, device="gpu", precision=precision)


class ModelChecks:
    def __init__(self, tuned: opserve.Client, untuned: opserve.Client, folder: Path) -> None:
        self.tuned_workloads: list[Workload] = []
        self._tuned = tuned
        self._untuned = untuned
        self._folder = folder
        self._networks: dict[str, Network] = {}

    def run(self, report: Report, no_gpu: str) -> None:
        for name in NETWORKS:
            report.check(f"{name} on the CPU", partial(self._on_cpu, name))
        for name in NETWORKS:
            for precision in LIMITS:
                check = partial(self._parity, name, 2, precision, self._untuned)
                report.check(f"{name} on the GPU, {precision}, untuned", check, no_gpu)
        for name in ("resnet50", "bert_base"):
            for batch in (1, 32):
                check = partial(self._benchmark, name, batch)
                report.check(f"{name} speed, float16, batch {batch}", check, no_gpu)
        for name in NETWORKS:
            check = partial(self._parity, name, 1, "float32", self._tuned)
            report.check(f"{name} on the GPU, float32, tuned", check, no_gpu)

    def _network(self, name: str) -> "Network":
        try:
            from tests.gpu import networks  # noqa: PLC0415 - needs PyTorch
        except ModuleNotFoundError as error:
            raise SkipError(error) from None
        if name not in self._networks:
            network = networks.make(name, self._folder, small=not networks.has_cuda())
            self._untuned.load(network.path, name=name)
            self._networks[name] = network
        return self._networks[name]

    def _cpu_result(self, name: str, feeds: Feeds) -> Array:
        return self._untuned.model(name).run(feeds, device="cpu")["y"]

    def _on_cpu(self, name: str) -> str:
        network = self._network(name)
        feeds = network.feeds(2)
        error = relative_error(self._cpu_result(name, feeds), network.expected(feeds))
        expect_close(error, TOLERANCE, "the result")
        return f"error {error:.1e} against {network.origin()}"

    def _parity(self, name: str, batch: int, precision: str, client: opserve.Client) -> str:
        network = self._network(name)
        feeds = network.feeds(batch)
        # The third run replays a CUDA graph. Its inputs differ, to show that it computes again.
        other = {key: x[..., ::-1] for key, x in feeds.items()}
        errors = []
        for given in (feeds, feeds, other):
            result = _run_on_gpu(network.path, given, precision, client)
            errors.append(relative_error(result["y"], self._cpu_result(name, given)))
            expect_close(errors[-1], LIMITS[precision], f"run {len(errors) - 1}")
            if result.fallbacks:
                raise MismatchError(f"{result.fallbacks} ran on the CPU")
        if client is self._tuned:
            self.tuned_workloads.append(partial(_run_on_gpu, network.path, feeds, precision))
        return f"error {max(errors):.1e} against the CPU"

    def _benchmark(self, name: str, batch: int) -> str:
        network = self._network(name)
        if network.small:
            raise SkipError("PyTorch sees no GPU")
        from tests.gpu import benchmark  # noqa: PLC0415 - needs PyTorch

        parity = self._parity(name, batch, "float16", self._tuned)
        feeds = network.feeds(batch)
        peer = benchmark.Replayed(network, feeds)
        peer_error = relative_error(peer.run(), self._cpu_result(name, feeds))
        run = partial(self._tuned.model(name).run, feeds, device="gpu", precision="float16")
        medians = benchmark.take_turns(run, peer)
        details = f"{medians}; {parity}, and PyTorch's {peer_error:.1e}"
        if medians.ours > medians.peer:
            raise MismatchError(f"slower than PyTorch: {details}")
        return details
