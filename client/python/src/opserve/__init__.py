"""Runs neural-network operators and models on an opserve server, with NumPy in and out."""

from opserve._async_client import AsyncClient, AsyncModel
from opserve._bench import BenchCase, BenchCheck, BenchReport, BenchTiming, Mismatch
from opserve._client import Client, Model, Sequence
from opserve._errors import Error
from opserve._graph import Graph
from opserve._local_server import LocalClient, local_server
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
    ModelMetadata,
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
from opserve._session import InferenceSession, NodeArg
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
from opserve._variable import Variable

__version__ = "0.1.0"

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
    "Graph",
    "ImportCounts",
    "InferenceSession",
    "InputInfo",
    "Inspection",
    "LocalClient",
    "Measurement",
    "Mismatch",
    "Model",
    "ModelCacheStats",
    "ModelFailure",
    "ModelMetadata",
    "NodeArg",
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
    "Variable",
    "local_server",
    "op",
    "trace",
]
