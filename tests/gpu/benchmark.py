"""Times opserve and PyTorch in turns, in float16 on one GPU.

Both start from float32 or integer arrays in the host's ordinary memory, and end with float32 there.
PyTorch has cuDNN's autotuning, channels-last images, and the whole network in one CUDA graph.
"""

import copy
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

import opserve
from tests.gpu.networks import Network
from tests.zoo.case import Array, Feeds

_TURNS = 5
_RUNS_PER_TURN = 20


class Replayed:
    """A network in PyTorch, captured for inputs of one shape."""

    def __init__(self, network: Network, feeds: Feeds) -> None:
        torch.backends.cudnn.benchmark = True
        self._module = copy.deepcopy(network.module).to(
            "cuda", torch.float16, memory_format=torch.channels_last
        )
        self._feeds = [torch.from_numpy(x) for x in feeds.values()]
        self._inputs = [x.cuda() for x in self._feeds]
        # Autotuning must be over before the capture, and on a stream of its own.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                self._forward()
        torch.cuda.synchronize()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._output = self._forward()

    def _forward(self) -> Any:
        inputs = [
            x.to(torch.float16, memory_format=torch.channels_last) if x.is_floating_point() else x
            for x in self._inputs
        ]
        with torch.no_grad():
            return self._module(*inputs).float()

    def run(self) -> Array:
        for target, source in zip(self._inputs, self._feeds, strict=True):
            target.copy_(source, non_blocking=True)
        self._graph.replay()
        result: Array = self._output.cpu().numpy()
        return result

    def replay_alone(self) -> None:
        self._graph.replay()
        torch.cuda.synchronize()


@dataclass(frozen=True)
class Medians:
    """In seconds."""

    tuned: float
    untuned: float
    round_trip: float
    peer: float
    peer_without_copies: float

    def __str__(self) -> str:
        return (
            f"{self.peer / self.tuned:.2f} times PyTorch's speed: {self.tuned * 1e3:.3f} ms "
            f"against {self.peer * 1e3:.3f} ms; {self.untuned / self.tuned:.2f} times the untuned "
            f"speed; opserve over gRPC {self.round_trip * 1e3:.3f} ms; "
            f"PyTorch without copies {self.peer_without_copies * 1e3:.3f} ms"
        )


def _seconds(run: Callable[[], object]) -> list[float]:
    samples = []
    for _ in range(_RUNS_PER_TURN + 1):
        started = time.perf_counter()
        run()
        samples.append(time.perf_counter() - started)
    return samples[1:]


def take_turns(
    tuned: Callable[[], opserve.Result], untuned: Callable[[], opserve.Result], peer: Replayed
) -> Medians:
    ours: list[float] = []
    defaults, round_trips, peers, replays = [], [], [], []
    for _ in range(_TURNS):
        round_trips += _seconds(lambda: ours.append(tuned().compute_seconds))
        del ours[-_RUNS_PER_TURN - 1]
        defaults += [untuned().compute_seconds for _ in range(_RUNS_PER_TURN + 1)][1:]
        peers += _seconds(peer.run)
        replays += _seconds(peer.replay_alone)
    return Medians(*map(statistics.median, (ours, defaults, round_trips, peers, replays)))
