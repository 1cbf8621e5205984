"""The RTCP that a test call sends (RFC 3550, section 6). Some phones and SBCs hang up without it."""

import secrets
import struct

from monitor.soak.ports import Latest
from monitor.synth.source import Sent
from monitor.wire.rtcp import SenderReport, parse_rtcp

_SENDER_REPORT, _RECEIVER_REPORT, _SOURCE_DESCRIPTION = 200, 201, 202
_VERSION_2, _CNAME = 0x80, 1
_NTP_EPOCH_SECONDS = 2_208_988_800  # From 1900 to 1970.
_MOST_LOST = 0x7FFFFF


class Reporter:
    """Writes one call's reports. The engine counts what is received, and its figures are put here."""

    def __init__(self) -> None:
        self._ssrc, self._name = secrets.randbits(32), secrets.token_urlsafe(12).encode()  # RFC 7022
        self._theirs: tuple[SenderReport, float] | None = None
        self._source, self._highest = -1, 0
        self._counted_before = 0, 0
        self.received = self.lost = self.jitter_ticks = 0

    def receive(self, packet: bytes, time: float) -> None:
        for report in parse_rtcp(packet) or ():
            if isinstance(report, SenderReport):
                self._theirs = report, time

    def report(self, now: float, sent: Sent | None, latest: Latest | None) -> bytes:
        """A compound packet: a sender report, or a receiver report while nothing is `sent`, and our name."""
        self._ssrc = sent.ssrc if sent else self._ssrc
        body = own = struct.pack("!I", self._ssrc)
        if sent:
            ntp = int((now + _NTP_EPOCH_SECONDS) * 2**32) % 2**64
            body += struct.pack("!Q3I", ntp, *(number % 2**32 for number in sent[1:]))
        body += self._reception(now, latest) if latest else b""
        name = own + bytes([_CNAME, len(self._name)]) + self._name
        kind = _SENDER_REPORT if sent else _RECEIVER_REPORT
        return _part(kind, bool(latest), body) + _part(
            _SOURCE_DESCRIPTION, 1, name + bytes(4 - len(name) % 4)
        )

    def _reception(self, now: float, latest: Latest) -> bytes:
        if latest.ssrc != self._source:
            self._source, self._highest, self._counted_before = latest.ssrc, latest.sequence, (0, 0)
        self._highest += max((latest.sequence - self._highest + 2**15) % 2**16 - 2**15, 0)
        received, lost = self.received - self._counted_before[0], self.lost - self._counted_before[1]
        self._counted_before = self.received, self.lost
        fraction = min(256 * lost // (received + lost), 255) if lost > 0 and received >= 0 else 0
        stamp = held = 0
        if self._theirs and self._theirs[0].ssrc == latest.ssrc:
            stamp, held = self._theirs[0].stamp, int((now - self._theirs[1]) * 65536)
        loss = fraction << 24 | min(self.lost, _MOST_LOST)
        numbers = latest.ssrc, loss, self._highest, self.jitter_ticks, stamp, held
        return struct.pack("!6I", *(number % 2**32 for number in numbers))


def _part(kind: int, count: int, body: bytes) -> bytes:
    return struct.pack("!BBH", _VERSION_2 | count, kind, len(body) // 4) + body
