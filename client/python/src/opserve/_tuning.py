"""Rules, explanations and the autotune cache."""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypedDict

from opserve._connection import Connection, Relay
from opserve._errors import invalid_argument, warn
from opserve._proto import message
from opserve._results import record

if TYPE_CHECKING:
    from typing_extensions import Unpack

_CHUNK_BYTES = 1 << 18
_LISTS = ("tactics", "devices", "families", "dtypes", "layouts", "problems")


@dataclass(frozen=True)
class Rule:
    """`added_unix_ms` is 0 for a rule of the server's --rules."""

    id: str
    action: str
    library: str
    from_version: str
    before_version: str
    tactics: list[str]
    devices: list[str]
    families: list[str]
    dtypes: list[str]
    layouts: list[str]
    problems: list[str]
    reason: str
    source: str
    added_unix_ms: int


@dataclass(frozen=True)
class RuleCheck:
    """The rules that apply to a version. Each `*_banned_by` is a rule's id, or empty if allowed."""

    rules: list[Rule]
    tactic_banned_by: str
    shuffle_banned_by: str
    reorder_banned_by: str


@dataclass(frozen=True)
class Measurement:
    """`failure` says why the tactic may not run, if it failed or gave a wrong result."""

    tactic: str
    version: str
    seconds: float
    spread: float
    scratch_bytes: int
    failure: str


@dataclass(frozen=True)
class Candidate(Measurement):
    """A tactic that competes for a problem. `wins` is whether it is chosen for its layouts."""

    measured: bool
    layouts: str
    banned_by: str
    wins: bool
    verdict: str


@dataclass(frozen=True)
class Explanation:
    device: str
    problem: str
    family: str
    candidates: list[Candidate]
    winner: str
    why: str


@dataclass(frozen=True)
class CacheEntry:
    id: str
    fingerprint: str
    problem: str
    family: str
    measurements: list[Measurement]
    uses: int
    last_used_unix_seconds: int


@dataclass(frozen=True)
class ImportCounts:
    """The first three fields count cache entries. The others count new rules and hot shapes."""

    added: int
    updated: int
    unchanged: int
    rules: int
    hot_shapes: int
    for_other_devices: int = 0
    """Entries for another device or number of threads, which are only first guesses here."""


class Conditions(TypedDict, total=False):
    """Where a rule holds. In a device, a family or a problem, * stands for any text."""

    library: str
    from_version: str
    before_version: str
    device: str | Sequence[str]
    family: str | Sequence[str]
    dtype: str | Sequence[str]
    layout: str | Sequence[str]
    problem: str | Sequence[str]


class Filter(TypedDict, total=False):
    """Selects cache entries. `fingerprint` and `problem` match part of the text."""

    fingerprint: str
    family: str
    problem: str
    version: str
    unused_seconds: int
    other_devices: bool


def _to_rule(proto: Any) -> Rule:
    return record(Rule, proto, **{name: list(getattr(proto, name)) for name in _LISTS})


def _rule_fields(tactic: str | Sequence[str], conditions: Conditions) -> dict[str, Any]:
    if unknown := sorted(conditions.keys() - Conditions.__optional_keys__):
        known = sorted(Conditions.__optional_keys__)
        raise invalid_argument(f"unknown condition {unknown[0]!r}; known: {known}")
    fields: dict[str, Any] = {"tactic": tactic, **conditions}
    singulars = ("tactic", "device", "family", "dtype", "layout", "problem")
    for singular, plural in zip(singulars, _LISTS, strict=True):
        items = fields.pop(singular, ())
        fields[plural] = [items] if isinstance(items, str) else items
    return fields


@contextmanager
def _written_whole(path: Path) -> Iterator[BinaryIO]:
    # A link, a pipe or a device must not be replaced, so it is written to directly.
    replaces = not path.is_symlink() and (path.is_file() or not path.exists())
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}") if replaces else path
    try:
        with draft.open("wb") as file:
            yield file
        if replaces:
            draft.replace(path)
    finally:
        if replaces:
            draft.unlink(missing_ok=True)


class TuningCalls:
    """The part of a client that steers the choice of kernels."""

    _connection: Connection

    async def ban(
        self,
        tactic: str | Sequence[str] = (),
        *,
        reason: str,
        source: str = "",
        **conditions: "Unpack[Conditions]",
    ) -> Rule:
        """Keeps tactics from running, on replicas too. In a tactic id, * stands for any text."""
        return await self._add_rule("ban", reason, source, _rule_fields(tactic, conditions))

    async def pin(
        self,
        tactic: str | Sequence[str] = (),
        *,
        reason: str,
        source: str = "",
        **conditions: "Unpack[Conditions]",
    ) -> Rule:
        """Runs these tactics wherever they can run and are not banned, however fast others are."""
        return await self._add_rule("pin", reason, source, _rule_fields(tactic, conditions))

    async def rules(self) -> list[Rule]:
        return [_to_rule(rule) for rule in (await self._call("ListRules")).rules]

    async def remove_rule(self, rule: Rule | str) -> Rule:
        """Removes a rule that `ban` or `pin` added. Takes it, or its id."""
        return _to_rule(
            (await self._call("RemoveRule", id=rule if isinstance(rule, str) else rule.id)).rule
        )

    async def check_rules(
        self,
        library: str,
        version: str,
        *,
        device: str = "auto",
        tactic: str = "",
        dtype: str = "",
        layout: str = "",
    ) -> RuleCheck:
        """Says what the rules mean for a version of a library, whether or not it is installed."""
        response = await self._call(
            "CheckRules",
            library=library,
            version=version,
            device=device,
            tactic=tactic,
            dtype=dtype,
            layout=layout,
        )
        return record(RuleCheck, response, rules=[_to_rule(rule) for rule in response.rules])

    async def explain(self, problem: str, *, device: str = "", backend: str = "") -> Explanation:
        """Takes the `problem` of a profiled step or a cache entry, or an entry's `id`."""
        response = await self._call("Explain", problem=problem, device=device, backend=backend)
        candidates = [
            record(Candidate, candidate, **vars(record(Measurement, candidate.measurement)))
            for candidate in response.candidates
        ]
        return record(Explanation, response, candidates=candidates)

    async def cache_entries(self, *, limit: int = 0, **only: "Unpack[Filter]") -> list[CacheEntry]:
        """Lists the cache's entries, the most used first."""
        return [
            record(CacheEntry, x, measurements=[record(Measurement, m) for m in x.measurements])
            for x in (await self._call("ListCacheEntries", filter=only, limit=limit)).entries
        ]

    async def export_cache(self, path: str | os.PathLike[str], **only: "Unpack[Filter]") -> int:
        """Writes entries, added rules and hot shapes to a file. Returns the number of entries."""
        request = message("ExportCacheRequest", filter=only)
        entries = 0

        def receive(response: Any) -> None:
            nonlocal entries
            file.write(response.chunk)
            entries = response.entries

        try:
            with _written_whole(Path(path)) as file:
                await self._connection.call("ExportCache", request, None, Relay(receive))
        except OSError as error:
            raise invalid_argument(f"cannot write '{path}': {error.strerror}") from None
        return entries

    async def import_cache(self, path: str | os.PathLike[str]) -> ImportCounts:
        """Merges an export into the cache. If any part of it is invalid, nothing is merged."""
        try:
            data = await self._connection.transport.offload(Path(path).read_bytes)
        except OSError as error:
            raise invalid_argument(f"cannot read '{path}': {error.strerror}") from None

        def requests() -> Iterator[Any]:
            for start in range(0, len(data), _CHUNK_BYTES):
                yield message("ImportCacheRequest", chunk=data[start : start + _CHUNK_BYTES])

        return record(ImportCounts, await self._connection.call("ImportCache", requests))

    async def prune_cache(self, **only: "Unpack[Filter]") -> int:
        """Removes the entries that a filter selects, from replicas too. Returns their number."""
        return int((await self._call("PruneCache", filter=only)).entries)

    async def clear_cache(self) -> int:
        """Removes every entry, from replicas too, and returns their number. Rules stay."""
        return int((await self._call("ClearCache")).entries)

    async def _add_rule(
        self, action: str, reason: str, source: str, fields: dict[str, Any]
    ) -> Rule:
        rule = {"action": action, "reason": reason, "source": source, **fields}
        added = (await self._call("AddRule", rule=rule)).rule
        if added.warning:
            warn(added.warning)
        return _to_rule(added)

    async def _call(self, method: str, /, **fields: Any) -> Any:
        return await self._connection.call(method, message(f"{method}Request", **fields))
