"""Runs neural-network operators and models on an opserve server, with NumPy in and out."""

from opserve._async_client import AsyncClient, AsyncModel
from opserve._bench import BenchCase, BenchCheck, BenchReport, BenchTiming, Mismatch
from opserve._client import Client, Model, Sequence
from opserve._errors import Error
from opserve._ops import OpDesc, op
from opserve._results import (
    AttrInfo,
    Batching,
    CacheCounts,
    CacheStats,
    DeviceInfo,
    FamilyStats,
    InputInfo,
    Inspection,
    ModelCacheStats,
    ModelFailure,
    OpInfo,
    PlanCacheStats,
    ReplicaHealth,
    Result,
    SharedCacheStats,
    SlotInfo,
    StepTiming,
    TuneReport,
)
from opserve._sequence import AsyncSequence
from opserve._trace import trace
from opserve._tuning import (
    CacheEntry,
    Candidate,
    Explanation,
    ImportCounts,
    Measurement,
    Rule,
    RuleCheck,
)

__all__ = [
    "AsyncClient",
    "AsyncModel",
    "AsyncSequence",
    "AttrInfo",
    "Batching",
    "BenchCase",
    "BenchCheck",
    "BenchReport",
    "BenchTiming",
    "CacheCounts",
    "CacheEntry",
    "CacheStats",
    "Candidate",
    "Client",
    "DeviceInfo",
    "Error",
    "Explanation",
    "FamilyStats",
    "ImportCounts",
    "InputInfo",
    "Inspection",
    "Measurement",
    "Mismatch",
    "Model",
    "ModelCacheStats",
    "ModelFailure",
    "OpDesc",
    "OpInfo",
    "PlanCacheStats",
    "ReplicaHealth",
    "Result",
    "Rule",
    "RuleCheck",
    "Sequence",
    "SharedCacheStats",
    "SlotInfo",
    "StepTiming",
    "TuneReport",
    "op",
    "trace",
]
