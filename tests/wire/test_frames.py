import struct

import numpy as np
import pytest

from monitor.wire import fragments
from monitor.wire.batch import Datagram, Endpoint, datagrams
from monitor.wire.frames import FRAME, FrameDecoder
from tests.captures import ALICE, BOB, ethernet, ip, rtp, udp

SENT = Datagram(0.0, ALICE, BOB, rtp(1, 160))
PACKET = ip(udp(SENT))


def tunnel(payload, protocol):
    return ethernet(ip(payload, "203.0.113.1", "203.0.113.2", protocol))


def udp_tunnel(port, payload):
    return tunnel(udp(SENT._replace(dst=BOB._replace(port=port), payload=payload)), 17)


def nflog(order):
    prefix = struct.pack(order + "HH", 9, 10) + b"voip" + bytes(4)
    return b"\2\0\0\5" + prefix + struct.pack(order + "HH", 4 + len(PACKET), 9) + PACKET


WRAPPED = {
    "ethernet": (1, ethernet(PACKET)),
    "ethernet with a trailer": (1, ethernet(PACKET) + bytes(4)),
    "vlan": (1, ethernet(b"\0\5\x08\0" + PACKET, 0x8100)),
    "two vlans": (1, ethernet(b"\0\5\x81\0\0\6\x08\0" + PACKET, 0x88A8)),
    "pppoe": (1, ethernet(b"\x11\0\0\1\0\xca\0\x21" + PACKET, 0x8864)),
    "mpls": (1, ethernet(b"\0\1\0\x40\0\2\1\x40" + PACKET, 0x8847)),
    "ip in ip": (1, tunnel(PACKET, 4)),
    "ip in ipv6": (1, ethernet(ip(PACKET, "2001:db8::1", "2001:db8::2", 4), 0x86DD)),
    "gre": (1, tunnel(b"\0\0\x08\0" + PACKET, 47)),
    "gre with every option": (1, tunnel(b"\xb0\0\x65\x58" + bytes(12) + ethernet(PACKET), 47)),
    "erspan 1": (1, tunnel(b"\0\0\x88\xbe" + ethernet(PACKET), 47)),
    "erspan 2": (1, tunnel(b"\x10\0\x88\xbe" + bytes(4) + b"\x10" + bytes(7) + ethernet(PACKET), 47)),
    "erspan 3": (1, tunnel(b"\x10\0\x22\xeb" + bytes(4) + b"\x20" + bytes(11) + ethernet(PACKET), 47)),
    "erspan 3, subheader": (
        1,
        tunnel(b"\0\0\x22\xeb\x20" + bytes(10) + b"\1" + bytes(8) + ethernet(PACKET), 47),
    ),
    "vxlan": (1, udp_tunnel(4789, b"\x08" + bytes(7) + ethernet(PACKET))),
    "geneve": (1, udp_tunnel(6081, b"\0\0\x65\x58" + bytes(4) + ethernet(PACKET))),
    "geneve of ip, with options": (1, udp_tunnel(6081, b"\2\0\x08\0" + bytes(12) + PACKET)),
    "gtp-u": (1, udp_tunnel(2152, b"\x30\xff\0\xc8" + bytes(4) + PACKET)),
    "gtp-u with a sequence number": (
        1,
        udp_tunnel(2152, b"\x32\xff\0\xcc" + bytes(4) + b"\0\7\0\x85" + PACKET),
    ),
    "gtp-u with extensions": (
        1,
        udp_tunnel(2152, b"\x34\xff\0\xd4" + bytes(7) + b"\x85\1\x10\1\x40\1\x08\x68\0" + PACKET),
    ),
    "tzsp": (1, udp_tunnel(37008, b"\1\0\0\1\1" + ethernet(PACKET))),
    "tzsp with tags": (1, udp_tunnel(37008, b"\1\0\0\1\0\x29\2\1\1\1" + ethernet(PACKET))),
    "nflog": (239, nflog("<")),
    "big-endian nflog": (239, nflog(">")),
    "bsd loopback": (0, b"\2\0\0\0" + PACKET),
    "raw": (101, PACKET),
    "ppp": (9, b"\xff\3\0\x21" + PACKET),
    "linux cooked": (113, bytes(14) + b"\x08\0" + PACKET),
    "linux cooked 2": (276, b"\x08\0" + bytes(18) + PACKET),
}


def decode(frames, link_type=1, decoder=None):
    offsets = np.cumsum([0, *map(len, frames)])
    rows = np.array(
        [(0.0, at, len(frame), link_type) for at, frame in zip(offsets, frames, strict=False)], FRAME
    )
    return (decoder or FrameDecoder("test")).decode(rows, np.frombuffer(bytearray().join(frames), np.uint8))


def found(*arguments):
    batch = decode(*arguments)
    return list(datagrams(batch.packets, batch.data))


@pytest.mark.parametrize("name", WRAPPED)
def test_unwraps_without_options(name):
    link_type, frame = WRAPPED[name]
    assert found([frame], link_type) == [SENT]


@pytest.mark.parametrize("port", [2152, 4789, 6081, 37008])
def test_rtp_may_use_a_tunnels_port(port):
    sent = SENT._replace(dst=BOB._replace(port=port))
    assert found([ethernet(ip(udp(sent)))]) == [sent]


def test_ipv6_with_an_extension_header():
    frame = ethernet(ip(b"\x11\0" + bytes(6) + udp(SENT), "fe80::1", "2001:db8::2", 0), 0x86DD)
    (datagram,) = found([frame])
    assert (str(datagram.src), datagram.dst) == ("[fe80::1]:10000", Endpoint.of("2001:db8::2", 20000))


def test_rtp_quoted_in_an_icmp_error_is_no_packet():
    assert found([ethernet(ip(b"\3\3" + bytes(6) + PACKET, protocol=1))]) == []


def test_a_length_that_lies_is_counted():
    batch = decode([ethernet(PACKET[:24] + b"\xff\xff" + PACKET[26:]), ethernet(PACKET)])
    assert (len(batch.packets), batch.malformed) == (1, 1)


def ipv4_pieces(whole, identity=7):
    return [
        ethernet(ip(whole[at : at + 64], identity=identity, flags=at // 8 | (at + 64 < len(whole)) << 13))
        for at in range(0, len(whole), 64)
    ]


def test_fragments_join_in_any_order_and_across_batches():
    first, second, third = ipv4_pieces(udp(SENT))
    decoder = FrameDecoder("test")
    assert found([third, first, first], 1, decoder) == []
    assert found([second], 1, decoder) == [SENT]


def test_ipv6_fragments_join():
    whole = udp(SENT)
    pieces = [struct.pack("!BxHI", 17, 1, 9) + whole[:96], struct.pack("!BxHI", 17, 96, 9) + whole[96:]]
    (datagram,) = found([ip(piece, "2001:db8::1", "2001:db8::2", 44) for piece in pieces], 101)
    assert datagram.payload == SENT.payload


def test_only_so_many_datagrams_wait_for_fragments():
    decoder = FrameDecoder("test")
    first, *rest = ipv4_pieces(udp(SENT))
    others = [ipv4_pieces(udp(SENT), 8 + n)[0] for n in range(fragments.MAX_DATAGRAMS)]
    assert found([first, *others, *rest], 1, decoder) == []
