"""Tells RTP from what shares its ports and wires (RFC 7983), and reads its header (RFC 3550, 5.1)."""

from typing import NamedTuple

import numpy as np

from monitor.jit import kernel
from monitor.wire.batch import TCP, Bytes, Endpoint, PacketBatch, Records, Row
from monitor.wire.octets import be16, be32, u8

RTP_PACKET = np.dtype(
    [
        # The stream's identity. `flow` is the two ports and the SSRC.
        *[(name, "i8") for name in ("src_high", "src_low", "dst_high", "dst_low", "flow")],
        ("time", "f8"),
        ("sequence", "i8"),  # The stream table unwraps these two.
        ("timestamp", "i8"),
        ("start", "i8"),  # Of the whole packet in the batch's bytes.
        ("end", "i8"),
        ("offset", "i8"),  # Of the payload, without header or padding.
        ("length", "i8"),
        ("payload_type", "i8"),
        ("marker", "?"),
        ("cut", "?"),  # The capture's snap length left part of it out.
        ("over_tcp", "?"),
        # Filled in by the stream table.
        ("restart", "?"),  # The first packet, or the first after a jump in the sequence numbers.
        ("repairs", "u1"),  # By playout: the lost packets that its redundancy restored.
        ("slot", "i4"),  # The stream's row in every table of per-stream state.
        ("tap", "i4"),  # The number of the tap that saw it.
    ],
    align=True,
)

_OTHER, _RTP, _RTCP, _SIP, _HANDSHAKE, _MALFORMED = range(6)
_STUN_COOKIE, _TURN_SEND, _TURN_DATA, _TURN_DATA_ATTRIBUTE = 0x2112A442, 0x16, 0x17, 0x13
_NAME_SERVICE_PORTS = (53, 137, 5353, 5355)  # Their flags can pass for sequence numbers.
_SIP_PORT = 5060
_SIP_CONNECTION_SECONDS = 30.0


class Sorted(NamedTuple):
    rtp: Records
    """`RTP_PACKET` rows."""
    rtcp: Records
    """`PACKET` rows."""
    sip: Records
    """`PACKET` rows. Those of TCP may hold any part of a message."""
    malformed: int


class Sorter:
    """Sorts a batch by protocol."""

    def __init__(self) -> None:
        # When a TCP connection with each hash last began a SIP message, so that the rest is kept as well.
        self._sip_connections = np.full(1 << 16, -np.inf)

    def sort(self, batch: PacketBatch) -> Sorted:
        packets = batch.packets
        rtp, rtcp, sip = np.empty(len(packets), RTP_PACKET), np.empty_like(packets), np.empty_like(packets)
        counts = _sort(packets, batch.data, self._sip_connections, rtp, rtcp, sip).tolist()
        # A quarter of any other UDP begins as RTP does.
        malformed = counts[_MALFORMED] + counts[_OTHER] if batch.calls_only else 0
        return Sorted(rtp[: counts[_RTP]], rtcp[: counts[_RTCP]], sip[: counts[_SIP]], malformed)


def identity(packet: Row) -> tuple[Endpoint, Endpoint, int]:
    """The source, destination and SSRC of an `RTP_PACKET`."""
    src_high, src_low, dst_high, dst_low, flow = packet.item()[:5]
    src, dst = (
        Endpoint(src_high, src_low, flow >> 48 & 0xFFFF),
        Endpoint(dst_high, dst_low, flow >> 32 & 0xFFFF),
    )
    return src, dst, flow & 0xFFFFFFFF


@kernel
def _sort(
    packets: Records, data: Bytes, sip_connections: Records, rtp: Records, rtcp: Records, sip: Records
) -> Records:
    counts = np.zeros(_MALFORMED + 1, np.int64)
    for packet in packets:
        start, end = _unwrap(data, packet["offset"], packet["offset"] + packet["length"], packet["protocol"])
        framed = packet["protocol"] != TCP or start != packet["offset"]
        kind = _kind(data, start, end) if framed else _OTHER
        if packet["src_port"] in _NAME_SERVICE_PORTS or packet["dst_port"] in _NAME_SERVICE_PORTS:
            kind = _OTHER
        elif kind == _RTP:
            kind = _read_header(packet, data, start, end, rtp[counts[_RTP]])
        elif kind == _RTCP:
            rtcp[counts[_RTCP]] = packet
            rtcp[counts[_RTCP]]["offset"], rtcp[counts[_RTCP]]["length"] = start, end - start
        elif kind == _OTHER and _is_sip(packet, data, sip_connections):
            sip[counts[_SIP]] = packet
            kind = _SIP
        counts[kind] += 1
    return counts


@kernel
def _unwrap(data: Bytes, at: int, end: int, protocol: int) -> tuple[int, int]:
    """What a TURN message carries (RFC 8656), or else the packet itself."""
    if end - at < 16 or u8(data, at) >= 0x80:
        return at, end
    length = be16(data, at + 2)
    if u8(data, at) >> 4 == 4 and 0 <= end - at - 4 - length < 4:  # ChannelData.
        return at + 4, at + 4 + length
    if be16(data, at) in (_TURN_SEND, _TURN_DATA) and be32(data, at + 4) == _STUN_COOKIE:
        cursor = at + 20
        while cursor + 4 <= end:
            length = be16(data, cursor + 2)
            if be16(data, cursor) == _TURN_DATA_ATTRIBUTE and cursor + 4 + length <= end:
                return cursor + 4, cursor + 4 + length
            cursor += 4 + (length + 3) // 4 * 4
    if protocol == TCP and be16(data, at) == end - at - 2:  # RFC 4571's framing.
        return at + 2, end
    return at, end


@kernel
def _kind(data: Bytes, at: int, end: int) -> int:
    if end - at < 8:
        return _OTHER
    first = u8(data, at)
    if first >> 6 == 2:
        return _RTCP if 192 <= u8(data, at + 1) <= 223 else _RTP
    is_dtls = 20 <= first <= 25 and u8(data, at + 1) == 0xFE
    return _HANDSHAKE if is_dtls or be32(data, at + 4) == _STUN_COOKIE else _OTHER


@kernel
def _read_header(packet: Row, data: Bytes, at: int, end: int, out: Row) -> int:
    flags = u8(data, at)
    payload = at + 12 + 4 * (flags & 15)
    if flags & 0x10:
        payload += 4 + (4 * be16(data, payload + 2) if payload + 4 <= end else 0)
    if end - at < 12 or payload > end + packet["cut"]:
        return _MALFORMED
    out["src_high"], out["src_low"] = packet["src_high"], packet["src_low"]
    out["dst_high"], out["dst_low"] = packet["dst_high"], packet["dst_low"]
    out["flow"] = np.int64(packet["src_port"]) << 48 | np.int64(packet["dst_port"]) << 32 | be32(data, at + 8)
    out["time"], out["sequence"], out["timestamp"] = packet["time"], be16(data, at + 2), be32(data, at + 4)
    out["payload_type"], out["marker"] = u8(data, at + 1) & 0x7F, u8(data, at + 1) >= 0x80
    out["cut"], out["over_tcp"] = packet["cut"] > 0, packet["protocol"] == TCP
    out["start"], out["end"], out["offset"] = at, end, min(payload, end)
    out["length"] = end - out["offset"]
    # In SRTP the last byte belongs to the tag, so a count that cannot be padding is no error.
    if flags & 0x20 and not out["cut"] and u8(data, end - 1) <= out["length"]:
        out["length"] -= u8(data, end - 1)
    return _RTP


@kernel
def _is_sip(packet: Row, data: Bytes, sip_connections: Records) -> bool:
    begins = _begins_sip(data, packet["offset"], packet["offset"] + packet["length"])
    if packet["protocol"] != TCP:
        return begins
    cell = (packet["src_low"] + 31 * packet["src_port"] + 977 * packet["dst_port"]) % len(sip_connections)
    if begins:
        sip_connections[cell] = packet["time"]
    on_sip_port = packet["src_port"] == _SIP_PORT or packet["dst_port"] == _SIP_PORT
    return on_sip_port or abs(packet["time"] - sip_connections[cell]) < _SIP_CONNECTION_SECONDS  # type: ignore[no-any-return]


@kernel
def _begins_sip(data: Bytes, at: int, end: int) -> bool:
    """Whether keep-alives lead to `SIP/`, or to a method and then `sip:`, `sips`, `tel:` or `urn:`."""
    while at < end and u8(data, at) in (10, 13):
        at += 1
    if end - at >= 4 and be32(data, at) == 0x5349502F:
        return True
    start = at
    while at < end and 65 <= u8(data, at) <= 90:
        at += 1
    if at == start or end - at < 5 or u8(data, at) != 32:
        return False
    return be32(data, at + 1) | 0x20202020 in (0x7369703A, 0x73697073, 0x74656C3A, 0x75726E3A)
