"""What a client of the soak does. An action raises if the server's answer is not the right one."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import grpc
import numpy as np

import opserve
from tests.soak.models import Oracle, Slot, is_close, is_right
from tests.soak.networks import VOCABULARY, Array, noise
from tests.soak.protocols import PATIENCE_SECONDS, PROTOCOLS, Answer, Connections, Refusal

_T = TypeVar("_T")
_ABANDONED = ("CANCELLED", "DEADLINE_EXCEEDED")
_SECONDS_PER_SHAPE = 10


class WrongAnswerError(Exception):
    pass


@contextmanager
def _may_fail(*codes: str) -> Iterator[None]:
    try:
        yield
    except opserve.Error as error:
        if error.code.name not in codes:
            raise


def _binary(op: str, x: str, y: str, out: str) -> opserve.OpDesc:
    return opserve.op(op, {"X": x, "Y": y}, {"Out": out})


class Actor:
    """One client. `counts` has the answers that it has checked, by kind."""

    def __init__(self, address: str, slots: Sequence[Slot], scratch: Path, seed: int) -> None:
        self.counts: Counter[str] = Counter()
        self._address, self._slots = address, slots
        self._file = scratch / f"upload{seed}.onnx"
        self._random = np.random.default_rng(seed)
        self._client = opserve.Client(address, timeout=PATIENCE_SECONDS)
        self._connections = Connections(address)
        self._start = time.monotonic()
        weights: dict[Callable[[], None], int] = {
            self._infer: 40,
            self._burst: 8,
            self._one_shot: 6,
            self._bad_feeds: 10,
            self._bad_graph: 3,
            self._bad_bytes: 2,
            self._bad_upload: 2,
            self._abandon: 10,
            self._abandon_tune: 1,
            self._abandon_load: 1,
            self._change_model: 2,
            self._administer: 1,
        }
        self._actions = [action for action, weight in weights.items() for _ in range(weight)]

    def close(self) -> None:
        self._client.close()
        self._connections.close()

    def act(self) -> None:
        self._one_of(self._actions)()

    def load(self, slot: Slot) -> None:
        slot.replace(self._client, self._connections.kserve, int(self._random.integers(1 << 62)))

    def unload(self, slot: Slot) -> None:
        slot.unload(self._client, self._connections.kserve)

    def _one_of(self, choices: Sequence[_T]) -> _T:
        return choices[int(self._random.integers(len(choices)))]

    def _shape_number(self) -> int:
        """A few shapes are hot at a time, and they drift."""
        hottest = int((time.monotonic() - self._start) / _SECONDS_PER_SHAPE)
        return hottest + int(self._random.geometric(0.5))

    def _input(self, slot: Slot, number: int | None = None) -> Array:
        return slot.network.draw(self._random, self._shape_number() if number is None else number)

    def _judge(self, slot: Slot, oracles: list[Oracle], x: Array, answer: Answer) -> None:
        if not isinstance(answer, Refusal) and is_right(oracles, x, answer):
            self.counts["right"] += 1
        elif None in oracles and isinstance(answer, Refusal) and _is_absent(slot, answer):
            self.counts["unloaded"] += 1
        else:
            raise WrongAnswerError(f"{slot.name} on {x.shape}: {answer}")

    def _infer(self, requests: int = 1) -> None:
        slot, number = self._one_of(self._slots), self._shape_number()
        inputs = [self._input(slot, number) for _ in range(requests)]
        with slot.watch() as oracles:
            calls = [
                self._one_of(PROTOCOLS)(self._connections, slot.name, {"x": x}, PATIENCE_SECONDS)
                for x in inputs
            ]
            answers = [call.wait() for call in calls]
        for x, answer in zip(inputs, answers, strict=True):
            self._judge(slot, oracles, x, answer)

    def _burst(self) -> None:
        self._infer(6)

    def _one_shot(self) -> None:
        x, w = noise(self._random, self._shape_number(), 64), noise(self._random, 64, 96)
        ops = [_binary("matmul_v2", "x", "w", "a"), _binary("elementwise_mul", "a", "a", "y")]
        if not is_close(self._client.run(ops, {"x": x}, constants={"w": w})["y"], (x @ w) ** 2):
            raise WrongAnswerError(f"a graph on {x.shape}")
        self.counts["right"] += 1

    def _bad_feeds(self) -> None:
        slot = self._one_of(self._slots)
        x = self._input(slot)
        cases = [({"x": x.astype(np.float64)}, "INVALID_ARGUMENT"), ({"z": x}, "INVALID_ARGUMENT")]
        if x.dtype == np.int64:
            cases.append(({"x": x + VOCABULARY}, "OUT_OF_RANGE"))
        elif slot.network.rows_are_independent:
            cases.append(({"x": x[:, 1:]}, "INVALID_ARGUMENT"))
        feeds, code = self._one_of(cases)
        with slot.watch() as oracles:
            # A good request goes along, and may share its batch.
            bad, good = (
                self._one_of(PROTOCOLS)(self._connections, slot.name, each, PATIENCE_SECONDS)
                for each in (feeds, {"x": x})
            )
            refusal, answer = bad.wait(), good.wait()
        self._judge(slot, oracles, x, answer)
        if isinstance(refusal, Refusal) and refusal.code in (code, ""):
            self.counts["refused"] += 1
        else:
            self._judge(slot, [oracle for oracle in oracles if oracle is None], x, refusal)

    def _bad_graph(self) -> None:
        column = noise(self._random, 100000, 1)
        op, feeds, code = self._one_of(
            [
                ("elementwise_add", {"x": column, "w": column.T}, "RESOURCE_EXHAUSTED"),
                ("matmul_v2", {"x": column[:3], "w": column[:5]}, "INVALID_ARGUMENT"),
                (f"op{self._random.integers(1 << 30)}", {}, "NOT_FOUND"),
            ]
        )
        with _may_fail(code):
            self._client.run([_binary(op, "x", "w", "y")], feeds)
            raise WrongAnswerError(f"{op} was not refused")
        self.counts["refused"] += 1

    def _bad_bytes(self) -> None:
        methods = ("opserve.v1.OpserveService/Run", "inference.GRPCInferenceService/ModelInfer")
        method: Any = self._connections.channel.unary_unary("/" + self._one_of(methods))
        code = method.future(self._random.bytes(200), PATIENCE_SECONDS).code()
        if code in (grpc.StatusCode.OK, grpc.StatusCode.DEADLINE_EXCEEDED):
            raise WrongAnswerError(f"random bytes got {code}")
        self.counts["refused"] += 1

    def _new_model(self) -> bytes:
        return self._one_of(self._slots).network.build(int(self._random.integers(1 << 62)))

    def _bad_upload(self) -> None:
        model = self._new_model()
        self._file.write_bytes(model[: self._random.integers(20, len(model) - 20)])
        with _may_fail("INVALID_ARGUMENT"):
            self._client.load(self._file)
            raise WrongAnswerError("a truncated model was loaded")
        self.counts["refused"] += 1

    def _abandon(self) -> None:
        """By a deadline, a cancellation or a closed connection."""
        slot, how = self._one_of(self._slots), self._one_of(("deadline", "cancel", "close"))
        x, moment = self._input(slot), self._random.uniform(0, 0.003)
        with slot.watch() as oracles, closing(Connections(self._address)) as fleeting:
            connections = fleeting if how == "close" else self._connections
            timeout = moment if how == "deadline" else PATIENCE_SECONDS
            call = self._one_of(PROTOCOLS)(connections, slot.name, {"x": x}, timeout)
            if how != "deadline":
                time.sleep(moment)
                call.cancel()
            answer = call.wait()
        if isinstance(answer, Refusal) and (
            answer.code in _ABANDONED or "deadline" in answer.message or "cancel" in answer.message
        ):
            self.counts["abandoned"] += 1
        else:
            self._judge(slot, oracles, x, answer)

    def _abandon_tune(self) -> None:
        slot = self._one_of(self._slots)
        with _may_fail(*_ABANDONED, "NOT_FOUND"):
            model = self._client.model(slot.name)
            model.tune({"x": self._input(slot)}, timeout=self._random.uniform(0, 0.03))
        self.counts["abandoned"] += 1

    def _abandon_load(self) -> None:
        """All have one name, since the client cannot know whether its load came through."""
        self._file.write_bytes(self._new_model())
        with _may_fail(*_ABANDONED):
            self._client.load(self._file, name="hasty", timeout=self._random.uniform(0, 0.004))
        self.counts["abandoned"] += 1

    def _change_model(self) -> None:
        slot = self._one_of(self._slots)
        if self._random.random() < 0.3:
            self.unload(slot)
        self.load(slot)
        self.counts["models"] += 1

    def _administer(self) -> None:
        self._connections.kserve.get_inference_statistics()
        self._connections.kserve.get_model_repository_index()
        self._client.cache_entries()
        if self._random.random() < 0.1:
            rule = self._client.ban("onednn/*", reason=f"soak {self._file.stem}")
            self._infer()
            with _may_fail("NOT_FOUND"):
                self._client.remove_rule(rule)


def _is_absent(slot: Slot, refusal: Refusal) -> bool:
    return refusal.code in ("NOT_FOUND", "") and slot.name in refusal.message
