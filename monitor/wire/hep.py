"""HEP version 3, in which proxies and capture agents mirror SIP and RTCP, and RTCP's JSON form there."""

import struct
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from monitor.wire.batch import IPV4_MAPPED, UDP, Endpoint
from monitor.wire.rtcp import ReceptionReport, Report, SenderReport, VoipMetrics

MAGIC = b"HEP3"
HEADER_BYTES = 6
"""The magic, and the length of the whole message."""
MAX_BYTES = 65_535
SIP, RTCP, LOG = 1, 5, 100
"""Protocol types."""

# A chunk is a vendor, a type and a length that counts these six bytes. The generic ones have vendor 0.
_CHUNK = struct.Struct("!IH")
_FAMILY, _IP_PROTOCOL, _SRC4, _DST4, _SRC6, _DST6, _SRC_PORT, _DST_PORT = range(1, 9)
_SECONDS, _MICROSECONDS, _PROTOCOL, _AGENT = range(9, 13)
_KEY, _PAYLOAD, _COMPRESSED_PAYLOAD, _CORRELATION_ID = range(14, 18)
_FAMILIES = {4: 2, 6: 10}  # Linux's numbers, on any system.
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_VOIP_METRICS = 7


class HepMessage(NamedTuple):
    time: float
    """On the sender's clock."""
    src: Endpoint
    dst: Endpoint
    protocol: int
    payload: bytes
    agent: int = 0
    correlation_id: bytes = b""
    """The Call-ID that a message other than SIP belongs to."""
    key: bytes = b""


def parse_hep(data: bytes) -> HepMessage | None:
    """`None` for a keep-alive. Raises `ValueError` if it is malformed."""
    size = int.from_bytes(data[4:HEADER_BYTES])
    if data[:4] != MAGIC or not HEADER_BYTES <= size <= len(data):
        raise ValueError("it is not HEP version 3, or is cut short")
    chunks, at, last, unpack = {}, HEADER_BYTES, size - _CHUNK.size, _CHUNK.unpack_from
    while at <= last:
        kind, length = unpack(data, at)
        if length < _CHUNK.size:
            break
        chunks[kind] = data[at + 6 : (at := at + length)]
    if at != size:
        raise ValueError("its chunks do not fill it")
    if not (payload := chunks.get(_PAYLOAD) or _inflate(chunks.get(_COMPRESSED_PAYLOAD))):
        return None
    get, number = chunks.get, int.from_bytes
    return HepMessage(
        number(get(_SECONDS, b"")[:4]) + number(get(_MICROSECONDS, b"")[:4]) / 1e6,
        _endpoint(get(_SRC4) or get(_SRC6, b""), get(_SRC_PORT, b"")),
        _endpoint(get(_DST4) or get(_DST6, b""), get(_DST_PORT, b"")),
        number(get(_PROTOCOL, b"")[:1]),
        payload,
        number(get(_AGENT, b"")[:4]),
        get(_CORRELATION_ID, b""),
        get(_KEY, b""),
    )


def build_hep(message: HepMessage) -> bytes:
    src, dst = message.src.address, message.dst.address
    if src.version == dst.version == 4:
        chunks = {_FAMILY: bytes([_FAMILIES[4]]), _SRC4: src.packed, _DST4: dst.packed}
    else:
        hosts = (struct.pack("!qq", *end.host) for end in (message.src, message.dst))
        chunks = {_FAMILY: bytes([_FAMILIES[6]]), **dict(zip((_SRC6, _DST6), hosts, strict=True))}
    chunks |= {
        _IP_PROTOCOL: bytes([UDP]),
        _SRC_PORT: message.src.port.to_bytes(2),
        _DST_PORT: message.dst.port.to_bytes(2),
        _SECONDS: int(message.time).to_bytes(4),
        _MICROSECONDS: int(message.time % 1 * 1e6).to_bytes(4),
        _PROTOCOL: bytes([message.protocol]),
        _AGENT: message.agent.to_bytes(4),
        _KEY: message.key,
        _CORRELATION_ID: message.correlation_id,
        _PAYLOAD: message.payload,
    }
    body = b"".join(_CHUNK.pack(kind, _CHUNK.size + len(own)) + own for kind, own in chunks.items() if own)
    return MAGIC + (HEADER_BYTES + len(body)).to_bytes(2) + body


def parse_json_rtcp(payload: bytes) -> tuple[int, list[Report]]:
    """The reporter's SSRC and its reports, as rtpengine and heplify write them. Raises `ValueError`."""
    try:
        packet = orjson.loads(payload.decode(errors="replace"))  # An SDES item may hold any bytes.
        ssrc = _word(packet, "ssrc")
        return ssrc, list(_reports(packet, ssrc))
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise ValueError("its RTCP is not in the known JSON form") from None


def _reports(packet: dict[str, Any], ssrc: int) -> Iterator[Report]:
    sender = packet.get("sender_information") or {}
    if seconds := _word(sender, "ntp_timestamp_sec"):  # The field named `usec` is NTP's binary fraction.
        yield SenderReport(ssrc, (seconds & 0xFFFF) << 16 | _word(sender, "ntp_timestamp_usec") >> 16)
    for block in (packet.get("report_blocks") or [])[:31]:
        lost = _word(block, "packets_lost")
        yield ReceptionReport(
            _word(block, "source_ssrc"),
            (_word(block, "fraction_lost") & 0xFF) / 256,
            (lost & 0x7FFFFF) - (lost & 0x800000),
            _word(block, "highest_seq_no"),
            _word(block, "ia_jitter"),
            _word(block, "lsr"),
            _word(block, "dlsr") / 65536,
        )
    if _word(extended := packet.get("report_blocks_xr") or {}, "type") == _VOIP_METRICS:
        yield VoipMetrics(_word(extended, "id"), _word(extended, "round_trip_delay") / 1000 or None, None)


def _word(fields: dict[str, Any], name: str) -> int:
    """Some senders write a 32-bit field as signed, or as text."""
    return int(fields.get(name, 0)) % 2**32


def _endpoint(address: bytes, port: bytes) -> Endpoint:
    if len(address) == 4:
        return Endpoint(0, IPV4_MAPPED | int.from_bytes(address), int.from_bytes(port[:2]))
    if len(address) != 16:
        raise ValueError("it lacks an address")
    high, low = struct.unpack("!qq", address)
    return Endpoint(high, low, int.from_bytes(port[:2]))


def _inflate(data: bytes | None) -> bytes:
    if not data:
        return b""
    inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
    try:
        payload = inflater.decompress(data, MAX_BYTES)
    except zlib.error:
        payload = b""
    if not inflater.eof:
        raise ValueError("its compressed payload is damaged or too long")
    return payload
