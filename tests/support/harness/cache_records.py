"""Writes exports of the autotune cache, going by docs/autotuning.md alone."""

import hashlib
import json
import struct
from typing import Any

Record = dict[str, Any]

_DOCUMENT: Record = {"key": "", "value": "", "stamp": 0}
_ENTRY: Record = {"device": "", "family": "", "problem": ""}
_ENTRY |= {"edition": 0, "uses": 0, "last_used": 0}
_MEASUREMENT: Record = {"tactic": "", "version": "", "seconds": 0.0, "spread": 0.0}
_MEASUREMENT |= {"scratch_bytes": 0, "failure": ""}


def sealed(record: Record) -> Record:
    """The record with its checksum."""
    parts = [(record, {"entry": _ENTRY, "end": {"records": 0}}.get(record["kind"], _DOCUMENT))]
    parts += [(item, _MEASUREMENT) for item in record.get("measurements", [])]
    values = [record["kind"].encode()]
    for item, layout in parts:
        for name, zero in layout.items():
            value = item.get(name, zero)
            code = {int: "<q", float: "<d"}.get(type(zero))
            values.append(struct.pack(code, value) if code else value.encode())
    digest = hashlib.sha256(b"".join(struct.pack("<Q", len(value)) + value for value in values))
    return record | {"checksum": digest.hexdigest()[:16]}


def export_text(*records: Record) -> str:
    end = sealed({"kind": "end", "records": len(records)})
    lines = ({"kind": "opserve-cache", "version": 1}, *records, end)
    return "".join(json.dumps(line) + "\n" for line in lines)
