"""Made traffic: packets, SIP calls and capture files, written out byte by byte."""

import ipaddress
import struct
from dataclasses import replace
from functools import cache
from itertools import chain, repeat, takewhile

import numpy as np

from monitor.audio.prompt import builtin_prompt
from monitor.engine.engine import Engine
from monitor.settings import Settings
from monitor.synth.encode import encode
from monitor.taps.replay import replay
from monitor.wire.batch import Datagram, Endpoint, PacketBatch

EPOCH = 1_700_000_000.0
ALICE, BOB = Endpoint.of("192.0.2.1", 10000), Endpoint.of("198.51.100.2", 20000)


def rtp(sequence, timestamp, payload=b"\xff" * 160, *, ssrc=1, payload_type=0, marker=False, first=0x80):
    second = payload_type | marker << 7
    return struct.pack("!BBHII", first, second, sequence % 2**16, timestamp % 2**32, ssrc) + payload


@cache
def spoken(codec="PCMU", packet_seconds=0.02):
    """The built-in prompt's payloads, and the timestamp's step."""
    encoded = encode(*builtin_prompt(), codec, packet_seconds=packet_seconds)
    payloads = [row[:length].tobytes() for row, length in zip(encoded.payloads, encoded.lengths, strict=True)]
    return payloads, encoded.packet_ticks


def voice(
    seconds,
    src=ALICE,
    dst=BOB,
    *,
    start=0.0,
    codec="PCMU",
    packet_seconds=0.02,
    sequence=1000,
    timestamp=0,
    **header,
):
    """The prompt from `start` on, as datagrams. Their numbers go on as if the stream had begun at time 0."""
    payloads, step = spoken(codec, packet_seconds)
    numbers = range(round(start / packet_seconds), round((start + seconds) / packet_seconds))
    return [
        Datagram(
            EPOCH + n * packet_seconds,
            src,
            dst,
            rtp(sequence + n, timestamp + n * step, payloads[n % len(payloads)], **header),
        )
        for n in numbers
    ]


def lose(datagrams, share, start=0.0, end=np.inf, seed=0):
    """Without a share of those from `start` to `end`. The first and the last always arrive."""
    lost = np.random.default_rng(seed).random(len(datagrams)) < share
    lost[[0, -1]] = False
    return [
        d for d, gone in zip(datagrams, lost, strict=True) if not (gone and start <= d.time - EPOCH < end)
    ]


def receiver_report(time, lost, highest, *, ratio=0.0, stamp=0, held=0.0, ssrc=1):
    """From Bob, about Alice's stream."""
    block = (ssrc, round(ratio * 256) << 24 | lost, highest, 80, stamp, round(held * 65536))
    packet = struct.pack("!BBHI6I", 0x81, 201, 7, 2, *block)
    return Datagram(
        EPOCH + time, BOB._replace(port=BOB.port + 1), ALICE._replace(port=ALICE.port + 1), packet
    )


def sdp(at, *attributes, media="audio {port} RTP/AVP 0 101"):
    address = f"IN IP{at.address.version} {at.address}"
    lines = ["v=0", f"o=- 1 1 {address}", "s=-", f"c={address}", "t=0 0", "m=" + media.format(port=at.port)]
    return "".join(f"{line}\r\n" for line in (*lines, *(f"a={attribute}" for attribute in attributes)))


class Dialog:
    """The SIP of Alice's call to Bob."""

    def __init__(self, call_id="call-1", caller=ALICE, callee=BOB):
        self.call_id, self.caller, self.callee = call_id, caller, callee
        self._number = 0

    def invite(self, time=-0.1, offer=None, answer=None, *, code=200, answered_after=0.05):
        self._number += 1
        return [
            self.message(time, "INVITE", body=sdp(self.caller) if offer is None else offer),
            self.message(
                time + answered_after, "INVITE", code, sdp(self.callee) if answer is None else answer
            ),
        ]

    def bye(self, time):
        self._number += 1
        return [self.message(time, "BYE"), self.message(time + 0.01, "BYE", 200)]

    def message(self, time, method, code=None, body=""):
        lines = [
            f"SIP/2.0 {code} Words" if code else f"{method} sip:bob@example.org SIP/2.0",
            'From: "Alice" <sip:100@example.org;user=phone>;tag=a',
            "To: <sip:200@example.org>" + (";tag=b" if code or self._number > 1 else ""),
            f"Call-ID: {self.call_id}",
            f"CSeq: {self._number} {method}",
            "Server: Bob's phone" if code else "User-Agent: Alice's phone",
            "Content-Type: application/sdp",
            f"Content-Length: {len(body)}",
        ]
        ends = self.caller._replace(port=5060), self.callee._replace(port=5060)
        return Datagram(
            EPOCH + time, *(ends[::-1] if code else ends), "\r\n".join([*lines, "", body]).encode()
        )


def in_order(*parts):
    return sorted((datagram for part in parts for datagram in part), key=lambda datagram: datagram.time)


def judged(*parts, **settings):
    """The calls of this traffic, as `analyze --calls` judges them, in the order of their start."""
    engine = Engine(Settings(**settings), publishes=False)
    ticks = replay(engine, [PacketBatch.of("test", in_order(*parts))], 1.0)
    calls = [call for progress in ticks for call in progress.calls]
    assert not (engine.snapshot.failed_streams or engine.snapshot.failed_calls)
    return sorted(calls, key=lambda call: call.started_at)


def streams_of(ticks):
    return [stream for progress in ticks for stream in progress.finished]


def finished(*parts, **settings):
    """The streams of this traffic, in the order of their start. Legs are not paired."""
    engine = Engine(Settings(**{"pair_legs": False, **settings}))
    streams = streams_of(replay(engine, [PacketBatch.of("test", in_order(*parts))], 1.0))
    assert not (engine.snapshot.failed_streams or engine.snapshot.failed_calls)
    return sorted(streams, key=lambda stream: (stream.started_at, stream.src))


class Watch:
    """The engine as `watch` runs it, on a simulated clock."""

    def __init__(self, *parts, realtime=False, saves=False, ticks_per_second=5, **settings):
        self.engine = Engine(Settings(**{"pair_legs": False, **settings}), realtime=realtime, saves=saves)
        self.load = self.clock_error = 0.0
        """For `monotonic`: the share of the time that ticks take, and by how much the clock was set."""
        self.windows, self.finished, self.calls, self.saved, self.opened = [], [], [], [], []
        self._waiting, self._ticks, self._rate = in_order(*parts), 0, ticks_per_second

    def until(self, seconds, dropped=0):
        """Run on to this time, and return the snapshot. The first batch tells of `dropped` packets."""
        while self._ticks < round(seconds * self._rate):
            self._ticks += 1
            now = EPOCH + self._ticks / self._rate
            due = list(takewhile(lambda datagram, now=now: datagram.time < now, self._waiting))
            due = [datagram._replace(time=datagram.time + self.clock_error) for datagram in due]
            del self._waiting[: len(due)]
            self.engine.feed(replace(PacketBatch.of("test", due), dropped=dropped))
            self._readings = chain([now], repeat(now + self.load / self._rate))
            progress, dropped = self.engine.tick(now + self.clock_error), 0
            self.windows += progress.windows
            self.finished += progress.finished
            self.calls += progress.calls
            self.saved += progress.saved
            self.opened += progress.opened
        return self.engine.snapshot

    def monotonic(self):
        """Stands in for the `time` module of a realtime engine."""
        return next(self._readings)


def udp(datagram):
    return (
        struct.pack("!4H", datagram.src.port, datagram.dst.port, 8 + len(datagram.payload), 0)
        + datagram.payload
    )


def ip(payload, src="192.0.2.1", dst="198.51.100.2", protocol=17, *, identity=0, flags=0):
    src, dst = ipaddress.ip_address(src), ipaddress.ip_address(dst)
    if src.version == 6:
        return struct.pack("!IHBB", 6 << 28, len(payload), protocol, 64) + src.packed + dst.packed + payload
    header = struct.pack("!BxHHHBB2x", 0x45, 20 + len(payload), identity, flags, 64, protocol)
    return header + src.packed + dst.packed + payload


def ethernet(payload, kind=0x0800):
    return bytes(12) + kind.to_bytes(2) + payload


def frame(datagram):
    packet = ip(udp(datagram), datagram.src.address, datagram.dst.address)
    return datagram.time, ethernet(packet, 0x0800 if datagram.src.address.version == 4 else 0x86DD)


def pcap(frames, link_type=1, order="<", nanoseconds=False, snap=65535, modified=False):
    magic, unit = (0xA1B23C4D, 10**9) if nanoseconds else (0xA1B2C3D4, 10**6)
    magic, more = (0xA1B2CD34, bytes(8)) if modified else (magic, b"")
    parts = [struct.pack(order + "IHH8xII", magic, 2, 4, snap, link_type)]
    for time, data in frames:
        stamp = divmod(round(time * 10**6) * (unit // 10**6), unit)
        parts.append(struct.pack(order + "4I", *stamp, len(data[:snap]), len(data)) + more + data[:snap])
    return b"".join(parts)


def pcapng(frames, order="<"):
    """In nanoseconds, on the second of two interfaces."""

    def block(kind, body):
        body += bytes(-len(body) % 4)
        size = struct.pack(order + "I", len(body) + 12)
        return struct.pack(order + "I", kind) + size + body + size

    parts = [
        block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1)),
        block(1, struct.pack(order + "HHI", 113, 0, 0)),
        block(1, struct.pack(order + "HHIHHB3x", 1, 0, 0, 9, 1, 9)),
    ]
    for time, data in frames:
        stamp = divmod(round(time * 10**6) * 1000, 2**32)
        parts.append(block(6, struct.pack(order + "5I", 1, *stamp, len(data), len(data)) + data))
    return b"".join(parts)
