"""Sending a caller's own RTP back to it."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from pylibsrtp import Error as SrtpError

from monitor.soak.media import Media
from monitor.soak.prompt import PACKET_SECONDS
from monitor.synth.network import CLEAN, Path
from monitor.synth.source import HEADER, Sent, phase_at


class Echo:
    """Sends each packet back under another SSRC, through the impairments of the moment."""

    def __init__(
        self,
        media: Media,
        seed: int,
        clock_rate: int,
        protect: Callable[[bytes], bytes] | None,
        send: Callable[[bytes], None],
    ) -> None:
        self._media, self._path, self._clock_rate = media, Path(seed), clock_rate
        self._protect, self._send = protect or bytes, send
        self._ssrc_mask = secrets.randbits(32)
        self._last, self._last_seconds, self._packets, self._octets = b"", 0.0, 0, 0
        self.is_open = True

    def take(self, packet: bytes) -> None:
        """Take a packet that is not encrypted."""
        ssrc = int.from_bytes(packet[8:12]) ^ self._ssrc_mask
        self._last, self._last_seconds = packet[:8] + ssrc.to_bytes(4) + packet[12:], self._media.seconds
        self._packets, self._octets = self._packets + 1, self._octets + len(packet) - HEADER.itemsize
        with suppress(SrtpError, ValueError):
            packet, phases = self._protect(self._last), self._media.phases
            impairments = phases[phase_at(phases, self._last_seconds)[0]].impairments
            if impairments == CLEAN:
                self._leave(packet)
                return
            for delay in self._path.carry(np.zeros(1), PACKET_SECONDS, impairments)[1]:
                asyncio.get_running_loop().call_later(delay, self._leave, packet)

    def sent_by(self, seconds: float) -> Sent | None:
        if not self._last:
            return None
        timestamp = int.from_bytes(self._last[4:8]) + round((seconds - self._last_seconds) * self._clock_rate)
        return Sent(int.from_bytes(self._last[8:12]), timestamp, self._packets, self._octets)

    def _leave(self, packet: bytes) -> None:
        if self.is_open:
            self._send(packet)
