"""Captured frames to UDP datagrams and TCP segments, through link layers, tunnels and fragments."""

import numpy as np

from monitor.jit import kernel
from monitor.wire.batch import IPV4_MAPPED, PACKET, TCP, UDP, Bytes, PacketBatch, Records, Row
from monitor.wire.fragments import FRAGMENT, Reassembler
from monitor.wire.octets import be16, be32, be64, u8, u16

FRAME = np.dtype([("time", "f8"), ("offset", "i8"), ("length", "i4"), ("link_type", "i4")], align=True)

# What lies at the cursor. Ethernet types stand for themselves, and IP protocols are `_IP + protocol`.
_DONE, _IGNORED, _MALFORMED, _FRAGMENTED = -1, -2, -3, -4
_ETHERNET, _IPV4, _IPV6, _PPPOE, _MPLS = 0x6558, 0x0800, 0x86DD, 0x8864, 0x8847
_VLANS = (0x8100, 0x88A8, 0x9100)
_ERSPAN_2, _ERSPAN_3 = 0x88BE, 0x22EB
_ANY_IP, _PPP, _COOKED, _COOKED_2, _LOOPBACK, _IP = 0x10001, 0x10002, 0x10003, 0x10004, 0x10005, 0x20000
_NFLOG = 0x10006
_GRE, _IP_IN_IP, _IPV6_IN_IP, _IPV6_FRAGMENT = _IP + 47, _IP + 4, _IP + 41, _IP + 44
_IPV6_OPTIONS = (_IP + 0, _IP + 43, _IP + 60)
_VXLAN_PORTS = (4789, 8472)  # IANA's, and Linux's default.
_GTP_U_PORT, _GENEVE_PORT, _TZSP_PORT = 2152, 6081, 37008
_GTP_USER_DATA = 0xFF
_TZSP_PADDING, _TZSP_END = 0, 1
_NFLOG_PAYLOAD = 9
_MAX_LAYERS = 24
_MAX_NESTED_FRAGMENTS = 3

# The LINKTYPE_ numbers of capture files, and the layer that each begins with.
LINK_ETHERNET, LINK_RAW = 1, 101
LINK_TYPES = {
    LINK_ETHERNET: _ETHERNET,
    **dict.fromkeys((LINK_RAW, 12, 14, 228, 229), _ANY_IP),
    **dict.fromkeys((0, 108), _LOOPBACK),
    **dict.fromkeys((9, 50), _PPP),
    51: _PPPOE,
    113: _COOKED,
    239: _NFLOG,
    276: _COOKED_2,
}
_FIRST_LAYERS = np.array([LINK_TYPES.get(number, _IGNORED) for number in range(max(LINK_TYPES) + 1)])


class FrameDecoder:
    """The one decoder behind interfaces, files and pipes. It holds the fragments that wait for the rest."""

    def __init__(self, tap: str) -> None:
        self._tap = tap
        self._reassembler = Reassembler()

    def decode(self, frames: Records, data: Bytes, dropped: int = 0) -> PacketBatch:
        packets, fragments, malformed = _decode(frames, data)
        for _ in range(_MAX_NESTED_FRAGMENTS):
            if not (whole := self._reassembler.add(fragments, data)):
                break
            offsets = np.cumsum([len(data), *(len(packet) for _, packet in whole)])
            rows = [
                (time, at, len(packet), LINK_RAW) for (time, packet), at in zip(whole, offsets, strict=False)
            ]
            data = np.concatenate([data, *(np.frombuffer(packet, np.uint8) for _, packet in whole)])
            more, fragments, bad = _decode(np.array(rows, FRAME), data)
            packets = np.insert(packets, np.searchsorted(packets["time"], more["time"]), more)
            malformed += bad
        return PacketBatch(self._tap, packets, data, dropped, malformed)


def _decode(frames: Records, data: Bytes) -> tuple[Records, Records, int]:
    packets, fragments = np.empty(len(frames), PACKET), np.empty(len(frames), FRAGMENT)
    packet_count, fragment_count, malformed = _decode_frames(frames, data, _FIRST_LAYERS, packets, fragments)
    return packets[:packet_count], fragments[:fragment_count], malformed


@kernel
def _decode_frames(
    frames: Records, data: Bytes, first_layers: Records, packets: Records, fragments: Records
) -> tuple[int, int, int]:
    packet_count = fragment_count = malformed = 0
    for frame in frames:
        if not 0 <= frame["link_type"] < len(first_layers):
            continue
        packet, fragment = packets[packet_count], fragments[fragment_count]
        packet["time"] = frame["time"]
        layer, at, end = first_layers[frame["link_type"]], frame["offset"], frame["offset"] + frame["length"]
        for _ in range(_MAX_LAYERS):
            if layer == _IPV4:
                layer, at, end = _ipv4(data, at, end, packet, fragment)
            elif layer == _IPV6:
                layer, at, end = _ipv6(data, at, end, packet)
            elif layer == _IP + UDP:
                layer, at = _udp(data, at, end, packet)
            elif layer == _IP + TCP:
                layer = _tcp(data, at, end, packet)
            elif layer == _IPV6_FRAGMENT:
                layer, at = _ipv6_fragment(data, at, end, packet, fragment)
            elif layer >= _IP:
                layer, at = _above_ip(data, at, end, layer)
            elif layer >= 0:
                layer, at = _below_ip(data, at, end, layer)
            else:
                break
        packet_count += layer == _DONE
        fragment_count += layer == _FRAGMENTED
        malformed += layer == _MALFORMED
    return packet_count, fragment_count, malformed


@kernel
def _below_ip(data: Bytes, at: int, end: int, layer: int) -> tuple[int, int]:
    """Step over one link header."""
    if end - at < 20:  # No header here is longer, and IP must follow.
        return _IGNORED, at
    if layer == _ETHERNET:
        return be16(data, at + 12), at + 14
    if layer in _VLANS:
        return be16(data, at + 2), at + 4
    if layer == _COOKED:
        return be16(data, at + 14), at + 16
    if layer == _COOKED_2:
        return be16(data, at), at + 20
    if layer == _LOOPBACK:
        return _ANY_IP, at + 4
    if layer == _NFLOG:
        return _nflog(data, at, end)
    if layer == _ANY_IP:
        version = u8(data, at) >> 4
        return (_IPV4 if version == 4 else _IPV6 if version == 6 else _IGNORED), at
    if layer == _PPPOE:
        return _PPP, at + 6
    if layer == _PPP:
        at += 2 if be16(data, at) == 0xFF03 else 0  # HDLC's address and control.
        return (_ANY_IP if be16(data, at) in (0x21, 0x57) else _IGNORED), at + 2
    if layer == _MPLS:
        return (_ANY_IP if u8(data, at + 2) & 1 else _MPLS), at + 4
    if layer == _ERSPAN_2:
        return _ETHERNET, at + 8
    if layer == _ERSPAN_3:
        carries_ip = u8(data, at + 10) >> 2 & 0x1F == 2
        return (_ANY_IP if carries_ip else _ETHERNET), at + 12 + 8 * (u8(data, at + 11) & 1)
    return _IGNORED, at


@kernel
def _nflog(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Find the packet among netfilter's attributes: a length and a type each, in the writer's byte order."""
    at += 4
    while at + 4 <= end:
        big_endian = u8(data, at + 2) & 0x3F == 0  # The type is small, and may have two flags on top.
        if u16(data, at + 2, big_endian) == _NFLOG_PAYLOAD:
            return _ANY_IP, at + 4
        at += max((u16(data, at, big_endian) + 3) // 4 * 4, 4)
    return _IGNORED, at


@kernel
def _above_ip(data: Bytes, at: int, end: int, layer: int) -> tuple[int, int]:
    """Step over a tunnel's header or an IPv6 option. ICMP is ignored, and with it the packets it quotes."""
    if end - at < 8:
        return _IGNORED, at
    if layer in (_IP_IN_IP, _IPV6_IN_IP):
        return _ANY_IP, at
    if layer in _IPV6_OPTIONS:
        return _IP + u8(data, at), at + 8 + 8 * u8(data, at + 1)
    if layer == _GRE and u8(data, at + 1) & 7 == 0:
        flags, inner = u8(data, at), be16(data, at + 2)
        checksum, key, sequence = flags >> 7, flags >> 5 & 1, flags >> 4 & 1
        if inner == _ERSPAN_2 and not sequence:  # ERSPAN I has no header of its own.
            inner = _ETHERNET
        return inner, at + 4 * (1 + checksum + key + sequence)
    return _IGNORED, at


@kernel
def _ipv4(data: Bytes, at: int, end: int, packet: Row, fragment: Row) -> tuple[int, int, int]:
    if end - at < 20:
        return _MALFORMED, at, end
    start = at + 4 * (u8(data, at) & 15)
    stated_end = at + be16(data, at + 2) if be16(data, at + 2) else end  # Zero after segmentation offload.
    packet["cut"] = max(stated_end - end, 0)
    end = min(end, stated_end)
    if u8(data, at) >> 4 != 4 or not at + 20 <= start <= end:
        return _MALFORMED, at, end
    packet["src_high"], packet["src_low"] = 0, IPV4_MAPPED | be32(data, at + 12)
    packet["dst_high"], packet["dst_low"] = 0, IPV4_MAPPED | be32(data, at + 16)
    flags = be16(data, at + 6)
    if flags & 0x3FFF == 0:
        return _IP + u8(data, at + 9), start, end
    fragment["id"], fragment["protocol"] = be16(data, at + 4), u8(data, at + 9)
    fragment["position"], fragment["more"] = 8 * (flags & 0x1FFF), flags & 0x2000 != 0
    return _fragment(start, end, packet, fragment), start, end


@kernel
def _ipv6(data: Bytes, at: int, end: int, packet: Row) -> tuple[int, int, int]:
    if end - at < 40 or u8(data, at) >> 4 != 6:
        return _MALFORMED, at, end
    stated_end = at + 40 + be16(data, at + 4) if be16(data, at + 4) else end
    packet["cut"] = max(stated_end - end, 0)
    packet["src_high"], packet["src_low"] = be64(data, at + 8), be64(data, at + 16)
    packet["dst_high"], packet["dst_low"] = be64(data, at + 24), be64(data, at + 32)
    return _IP + u8(data, at + 6), at + 40, min(end, stated_end)


@kernel
def _ipv6_fragment(data: Bytes, at: int, end: int, packet: Row, fragment: Row) -> tuple[int, int]:
    if end - at < 8:
        return _MALFORMED, at
    fragment["id"], fragment["protocol"] = be32(data, at + 4), u8(data, at)
    fragment["position"], fragment["more"] = be16(data, at + 2) & 0xFFF8, u8(data, at + 3) & 1 != 0
    return _fragment(at + 8, end, packet, fragment), at


@kernel
def _fragment(at: int, end: int, packet: Row, fragment: Row) -> int:
    fragment["time"], fragment["offset"], fragment["length"] = packet["time"], at, end - at
    fragment["src_high"], fragment["src_low"] = packet["src_high"], packet["src_low"]
    fragment["dst_high"], fragment["dst_low"] = packet["dst_high"], packet["dst_low"]
    return _IGNORED if packet["cut"] else _FRAGMENTED


@kernel
def _udp(data: Bytes, at: int, end: int, packet: Row) -> tuple[int, int]:
    if end - at < 8 or not 8 <= be16(data, at + 4) <= end - at + packet["cut"]:
        return _MALFORMED, at
    inner, inner_at = _udp_tunnel(data, at + 8, end, be16(data, at + 2))
    if inner != _DONE:
        return inner, inner_at
    stated_end = at + be16(data, at + 4)
    packet["cut"], packet["tcp_sequence"], packet["protocol"] = max(stated_end - end, 0), 0, UDP
    packet["src_port"], packet["dst_port"] = be16(data, at), be16(data, at + 2)
    packet["offset"], packet["length"] = at + 8, min(end, stated_end) - at - 8
    return _DONE, at


@kernel
def _udp_tunnel(data: Bytes, at: int, end: int, port: int) -> tuple[int, int]:
    """What a datagram to this port carries, or `_DONE`. RTP may use the same ports, but begins otherwise."""
    if end - at < 8:
        return _DONE, at
    first = u8(data, at)
    if port in _VXLAN_PORTS and first & 0x48 == 0x08:
        return _ETHERNET, at + 8
    if port == _GENEVE_PORT and first >> 6 == 0 and be16(data, at + 2) in (_ETHERNET, _IPV4, _IPV6):
        return be16(data, at + 2), at + 8 + 4 * first  # RFC 8926: the first byte counts the options.
    if port == _GTP_U_PORT and first >> 4 == 3 and u8(data, at + 1) == _GTP_USER_DATA:
        return _ANY_IP, _after_gtp_header(data, at, end)
    if port == _TZSP_PORT and be32(data, at) in (0x01000001, 0x01010001):  # Ethernet, received or sent.
        return _ETHERNET, _after_tzsp_tags(data, at + 4, end)
    return _DONE, at


@kernel
def _after_gtp_header(data: Bytes, at: int, end: int) -> int:
    """3GPP TS 29.281, 5: any of three flags adds four bytes, and each extension ends with the next's type."""
    has_options, has_extensions = u8(data, at) & 7 != 0, u8(data, at) & 4 != 0
    at += 12 if has_options else 8
    while has_extensions and at < end and u8(data, at - 1):
        at += 4 * max(u8(data, at), 1)
    return at


@kernel
def _after_tzsp_tags(data: Bytes, at: int, end: int) -> int:
    while at + 1 < end and u8(data, at) != _TZSP_END:
        at += 1 if u8(data, at) == _TZSP_PADDING else 2 + u8(data, at + 1)
    return at + 1


@kernel
def _tcp(data: Bytes, at: int, end: int, packet: Row) -> int:
    if end - at < 20 or u8(data, at + 12) >> 4 < 5:
        return _MALFORMED
    start = at + 4 * (u8(data, at + 12) >> 4)
    packet["tcp_sequence"], packet["protocol"] = be32(data, at + 4), TCP
    packet["src_port"], packet["dst_port"] = be16(data, at), be16(data, at + 2)
    packet["offset"], packet["length"] = start, end - start
    return _DONE if start < end else _IGNORED
