"""Sends each finished call's verdict to Homer, as a HEP log entry under each of its Call-IDs."""

import socket
from collections.abc import Sequence
from typing import Any

import orjson

from monitor.results import Call
from monitor.settings import Address
from monitor.wire import hep
from monitor.wire.batch import Endpoint

MAX_PAYLOAD_BYTES = 7000
"""Homer's server reads datagrams of up to 8 KiB."""
_CALL_FIELDS = ("id", "verdict", "mos", "network_mos", "cause", "status", "setup_seconds", "monitor")
_FINDING_FIELDS = ("kind", "severity", "host", "group", "start_seconds", "end_seconds", "summary")
_STREAM_FIELDS = ("src", "dst", "side", "codec", "mos", "network_mos", "cause", "packets", "lost")


def send_to_homer(address: Address, key: str | None, calls: Sequence[Call]) -> None:
    """Raises `OSError`. The name is looked up each time, since the server may move."""
    if not any(call.call_ids for call in calls):
        return
    found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_DGRAM)
    family, *_, place = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    with socket.socket(family, socket.SOCK_DGRAM) as route, socket.socket(family, socket.SOCK_DGRAM) as sock:
        route.connect(
            place
        )  # Only for our address: a connected socket would raise for a server that is down.
        src, dst = (
            Endpoint.of(str(end[0]).partition("%")[0], address.port) for end in (route.getsockname(), place)
        )
        for call in calls:
            message = hep.HepMessage(
                call.ended_at.timestamp(), src, dst, hep.LOG, _entry(call), key=(key or "").encode()
            )
            for call_id in call.call_ids:
                sock.sendto(
                    hep.build_hep(message._replace(correlation_id=call_id.encode(errors="replace"))), place
                )


def _entry(call: Call) -> bytes:
    """The worst findings and streams, as many as fit."""
    count = max(len(call.findings), len(call.streams))
    while True:
        entry = {
            "type": "callscope",
            **_fields(call, _CALL_FIELDS),
            "findings": [_fields(finding, _FINDING_FIELDS) for finding in call.findings[:count]],
            "streams": [_fields(stream, _STREAM_FIELDS) for stream in call.streams[:count]],
        }
        if len(payload := orjson.dumps(entry, default=float)) <= MAX_PAYLOAD_BYTES or not count:
            return payload
        count //= 2


def _fields(record: object, names: Sequence[str]) -> dict[str, Any]:
    values = {name: getattr(record, name) for name in names}
    return {name: round(value, 2) if isinstance(value, float) else value for name, value in values.items()}
