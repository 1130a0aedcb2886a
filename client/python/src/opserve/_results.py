"""What calls return."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, TypeVar

from opserve._proto import message_class
from opserve._tensors import Array

_Record = TypeVar("_Record")


def record(kind: type[_Record], proto: Any, **given: object) -> _Record:
    """Fills a dataclass from the message's fields of the same names, except those given."""
    names = (x.name for x in fields(kind) if x.name not in given)  # type: ignore[arg-type]
    return kind(**{name: getattr(proto, name) for name in names}, **given)


@dataclass(frozen=True)
class CacheCounts:
    """Each execution of a tunable op is one lookup: a hit or a miss."""

    hits: int
    misses: int
    hit_rate: float
    misses_by_reason: dict[str, int]


@dataclass(frozen=True)
class FamilyStats(CacheCounts):
    size: int
    recent: CacheCounts
    """In the last `CacheStats.recent_seconds`."""


@dataclass(frozen=True)
class PlanCacheStats:
    """`misses` are the plans that were built, and `swaps` those that tuning has replaced."""

    entries: int
    bytes: int
    hits: int
    misses: int
    swaps: int
    evictions: int
    spilled_bytes: int
    """The originals of packed weights that have moved from memory to --spill-dir."""


@dataclass(frozen=True)
class ModelCacheStats:
    """What a loaded model has cost since its load."""

    name: str
    handle: str
    hits: int
    misses: int
    hit_rate: float
    compilations: int
    recompilations: int
    """The compilations that were not a segment's first."""
    compile_seconds: float
    bindings: int
    bind_seconds: float
    """Includes the packing of the weights."""
    rebuilds: int
    """How often it had to be compiled or packed again because it had been evicted."""
    tuning_seconds: float
    seconds_before: float
    """As in `TuneReport`, for its latest tuned request."""
    seconds_after: float
    plans_retuned: int
    """Tuned plans that later lost to the untuned one, and were measured again."""
    error_checks: int
    """Requests under an error budget that were run again exactly."""
    observed_error: float
    budget_violations: int


@dataclass(frozen=True)
class SharedCacheStats:
    enabled: bool
    connected: bool
    errors: int
    received: int
    sent: int
    rejected: int
    leases_won: int
    leases_lost: int


@dataclass(frozen=True)
class CacheStats(FamilyStats):
    """The sum of the families, since the server started."""

    families: dict[str, FamilyStats]
    measurements: int
    tuning_seconds: float
    store_errors: int
    damaged_rows: int
    tuning: str
    recent_seconds: int
    saved_seconds: float
    failed_tactics: int
    pending_problems: int
    discarded_samples: int
    bytes: int
    max_bytes: int
    evictions: int
    plans: PlanCacheStats
    sharing: SharedCacheStats
    models: list[ModelCacheStats]


@dataclass(frozen=True)
class StepTiming:
    op: str
    problem: str
    tactic: str
    seconds: float
    runner_up: str = ""
    """The fastest of the other tactics when the problem was tuned."""
    runner_up_ratio: float = 0.0
    """That tactic's time divided by this one's."""


@dataclass(frozen=True)
class InputInfo:
    """`dtype` and `shape` are empty unless the model's file declares them. -1 is unknown."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    size_names: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The names that an ONNX file gives the sizes, with "" for those that have none."""


@dataclass(frozen=True)
class ModelMetadata:
    """What an ONNX file says about itself. Other models leave it empty."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class Batching:
    """Limits on a model's batches, in place of those that the server measures."""

    max_batch_size: int
    """The most rows of the inputs' first axis in one run. 1 turns batching off."""
    max_delay_seconds: float = 0.0
    """How long a request may wait for others while a worker is free."""
    max_queue_size: int = 0
    """Requests that may wait for a batch. 0 leaves that to the server's --max-queue."""
    preferred_batch_sizes: Sequence[int] = ()
    """A batch of one of these sizes starts without further delay."""


@dataclass(frozen=True)
class ModelFailure:
    """A model of the server's --model-repository that did not load."""

    name: str
    version: int | None
    """None if the fault is in the model's folder or its configuration's text."""
    reason: str


@dataclass(frozen=True)
class Inspection:
    """`problem` is what loading would answer, and is empty if it would succeed."""

    format: str
    inputs: list[InputInfo]
    outputs: list[str]
    op_counts: dict[str, int]
    problem: str
    slow_ops: list[str]


@dataclass(frozen=True)
class SlotInfo:
    name: str
    doc: str
    optional: bool
    duplicable: bool
    intermediate: bool


@dataclass(frozen=True)
class AttrInfo:
    name: str
    doc: str
    type: str
    required: bool
    default_value: str
    rules: list[str]


@dataclass(frozen=True)
class OpInfo:
    name: str
    doc: str
    family: str
    inputs: list[SlotInfo]
    outputs: list[SlotInfo]
    attrs: list[AttrInfo]


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    description: str
    fingerprint: str
    backends: list[str]
    memory_bytes: int
    workers: int
    failed_checks: list[str]
    """The kernels that did not match the reference on this kind of device, and are not used."""


@dataclass(frozen=True)
class ReplicaHealth:
    """`problem` says why it is not serving."""

    address: str
    serving: bool
    problem: str


class Result(Mapping[str, Array]):
    """The outputs by name, in order, and how they were computed."""

    def __init__(self, outputs: dict[str, Array], report: Any) -> None:
        self._outputs = outputs
        # Its fields are converted when they are read, which most callers never do.
        self._report = report

    @cached_property
    def device(self) -> str:
        return str(self._report.device)

    @cached_property
    def cache(self) -> CacheCounts:
        return CacheCounts(**_counts(self._report.cache))

    @cached_property
    def tactics(self) -> list[str]:
        """The tactic ids of the tunable steps, in order."""
        return list(self._report.tactics)

    @cached_property
    def plan_fingerprint(self) -> str:
        """Names the steps that ran and their tactics."""
        return str(self._report.plan_fingerprint)

    @cached_property
    def fallbacks(self) -> list[str]:
        """The ops that did not run on the device or backend that was asked for."""
        return list(self._report.fallbacks)

    @property
    def slow_ops(self) -> list[str]:
        """The heavy ops that have no fast kernel, and ran on the far slower reference."""
        return list(self._report.slow_ops)

    @cached_property
    def compute_seconds(self) -> float:
        """From inputs received to outputs ready, without `queue_seconds`."""
        return float(self._report.compute_seconds)

    @cached_property
    def plan_seconds(self) -> float:
        """The part of `compute_seconds` that went into planning and tuning."""
        return float(self._report.plan_seconds)

    @cached_property
    def queue_seconds(self) -> float:
        return float(self._report.queue_seconds)

    @cached_property
    def batch_size(self) -> int:
        """The rows that ran together, this request's among them.

        It is 0 if the request ran alone and the model has no batching settings.
        """
        return int(self._report.batch_size)

    @cached_property
    def replayed(self) -> bool:
        """Whether a GPU's kernels were launched from a recorded CUDA graph."""
        return bool(self._report.replayed)

    @property
    def approximate(self) -> bool:
        """Whether an error budget has changed the arithmetic."""
        return bool(self._report.approximate)

    @cached_property
    def steps(self) -> list[StepTiming]:
        """Each step's time, if the run was profiled."""
        return [record(StepTiming, step) for step in self._report.steps]

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_result, (self._outputs, self._report.SerializeToString())

    def __getitem__(self, name: str) -> Array:
        return self._outputs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)

    def __repr__(self) -> str:
        types = ", ".join(f"{name}: {x.dtype}{list(x.shape)}" for name, x in self.items())
        return f"<opserve.Result {types}>"


class TuneReport(Result):
    """What tuning has measured. It has no outputs, and its other fields are the last sample's."""

    def __init__(self, response: Any) -> None:
        super().__init__({}, response.report)
        self._response = response
        self.seconds_before: float = response.seconds_before
        """The time with the default tactics, or with the exact plan under an error budget."""
        self.seconds_after: float = response.seconds_after
        self.speedup = self.seconds_before / self.seconds_after if self.seconds_after else 1.0
        self.error: float = response.error
        """The largest relative L2 error among the samples' outputs."""
        self.tuning_seconds: float = response.tuning_seconds

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_report, (self._response.SerializeToString(),)

    def __repr__(self) -> str:
        return f"<opserve.TuneReport speedup={self.speedup:.2f} error={self.error:.2g}>"


def _restore_report(response: bytes) -> TuneReport:
    return TuneReport(message_class("TuneResponse").FromString(response))


def _restore_result(outputs: dict[str, Array], report: bytes) -> Result:
    return Result(outputs, message_class("RunReport").FromString(report))


def _counts(proto: Any) -> dict[str, Any]:
    return {
        "hits": proto.hits,
        "misses": proto.misses,
        "hit_rate": proto.hit_rate,
        "misses_by_reason": dict(proto.misses_by_reason),
    }


def _family(proto: Any) -> dict[str, Any]:
    recent = CacheCounts(**_counts(proto.recent))
    return {"size": proto.size, "recent": recent, **_counts(proto.counts)}


def to_cache_stats(proto: Any) -> CacheStats:
    return record(
        CacheStats,
        proto,
        families={name: FamilyStats(**_family(x)) for name, x in sorted(proto.families.items())},
        plans=record(PlanCacheStats, proto.plans),
        sharing=record(SharedCacheStats, proto.sharing),
        models=[record(ModelCacheStats, model) for model in proto.models],
        **_family(proto.total),
    )


def to_inputs(infos: Any) -> list[InputInfo]:
    return [InputInfo(x.name, x.dtype, tuple(x.shape), tuple(x.size_names)) for x in infos]


def to_metadata(proto: Any) -> ModelMetadata:
    return record(ModelMetadata, proto, custom_metadata_map=dict(proto.custom_metadata_map))


def to_batching(info: Any) -> Batching | None:
    if not info.batching.max_batch_size:
        return None
    sizes = tuple(info.batching.preferred_batch_sizes)
    return record(Batching, info.batching, preferred_batch_sizes=sizes)


def to_model_failure(proto: Any) -> ModelFailure:
    return record(ModelFailure, proto, version=proto.version if proto.HasField("version") else None)


def to_inspection(proto: Any) -> Inspection:
    counts = dict(sorted(proto.op_counts.items()))
    return record(
        Inspection,
        proto,
        inputs=to_inputs(proto.inputs),
        outputs=list(proto.outputs),
        op_counts=counts,
        slow_ops=list(proto.slow_ops),
    )


def to_op_info(proto: Any) -> OpInfo:
    return record(
        OpInfo,
        proto,
        inputs=[record(SlotInfo, slot) for slot in proto.inputs],
        outputs=[record(SlotInfo, slot) for slot in proto.outputs],
        attrs=[record(AttrInfo, attr, rules=list(attr.rules)) for attr in proto.attrs],
    )
