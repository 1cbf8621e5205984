"""A call's record as stored bytes: JSON, in which a timeline stays packed as the engine made it."""

import base64
import dataclasses
from array import array
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

import orjson

from monitor.engine.timeline import Moments
from monitor.results import Call, EndpointReport, Finding, Moment, Party, SipEvent, Stream

Record = TypeVar("Record")


def encode(call: Call) -> bytes:
    return orjson.dumps(call, default=_as_json, option=orjson.OPT_SERIALIZE_NUMPY)


def decode(data: bytes) -> Call:
    record = orjson.loads(data)
    return _build(
        Call,
        record,
        **_times(record),
        merged_ids=tuple(record["merged_ids"]),
        call_ids=tuple(record["call_ids"]),
        findings=tuple(_build(Finding, finding) for finding in record["findings"]),
        parties=tuple(
            _build(Party, party, speech=tuple(map(tuple, party["speech"]))) for party in record["parties"]
        ),
        sip=tuple(_build(SipEvent, event) for event in record["sip"]),
        streams=tuple(map(stream_from, record["streams"])),
    )


def stream_from(record: Mapping[str, Any]) -> Stream:
    """A stream from its JSON, as any version has stored it."""
    reported = record["reported"] and _build(EndpointReport, record["reported"])
    return _build(Stream, record, **_times(record), reported=reported, timeline=_timeline(record["timeline"]))


def _as_json(value: Any) -> Any:
    if isinstance(value, Moments):
        sums, step_seconds = value.packed
        return {"step_seconds": step_seconds, "sums": base64.b64encode(sums).decode()}
    return dict(value)


def _timeline(stored: Any) -> Sequence[Moment]:
    if isinstance(stored, list):
        return tuple(_build(Moment, moment) for moment in stored)
    return Moments(array("f", base64.b64decode(stored["sums"])), stored["step_seconds"])


def _times(record: Mapping[str, Any]) -> dict[str, datetime]:
    return {name: datetime.fromisoformat(record[name]) for name in ("started_at", "ended_at")}


def _build(kind: type[Record], record: Mapping[str, Any], /, **rebuilt: Any) -> Record:
    """Fields that a newer monitor has added are left out."""
    return kind(**{name: record[name] for name in record.keys() & _field_names(kind)} | rebuilt)  # type: ignore[arg-type]


@cache
def _field_names(kind: type) -> frozenset[str]:
    return frozenset(field.name for field in dataclasses.fields(kind))
