"""Asterisk's AudioSocket. A connection carries one party, and a second with the same UUID the other."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import soxr

from monitor.calls.dialog import CALLEE, CALLER
from monitor.settings import Address, Network
from monitor.taps.listening import MAX_LEAD_SECONDS, Access, Link, TcpTap
from monitor.taps.tracks import Tracks
from monitor.wire.feed import AudioCall

# A message is its type, the length of its payload in two bytes, and that payload.
_HEADER_BYTES = 3
_HANG_UP, _UUID, _DTMF, _ERROR = 0x00, 0x01, 0x03, 0xFF
_RATES = dict(enumerate((8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000), 0x10))
_SKEW_SECONDS = 15.0  # There are no timestamps, so a pause of one connection is first taken for a stall.
_TOGETHER_SECONDS = 0.1


@dataclass(slots=True)
class _Call:
    call: AudioCall
    connected: set[int] = field(default_factory=set)
    tracks: Tracks | None = None
    """From its first audio on."""


class AudioSocketTap(TcpTap):
    """It only listens, and sends no audio back."""

    def __init__(self, address: Address, allow: Sequence[Network] = ()) -> None:
        self.access = Access("--audiosocket", address, allow)
        self.calls: dict[uuid.UUID, _Call] = {}
        super().__init__("AudioSocket", address, lambda: _Connection(self))


class _Connection(asyncio.Protocol):
    def __init__(self, tap: AudioSocketTap) -> None:
        self._tap, self._buffer = tap, bytearray()
        self._link: Link | None = None
        self._id: uuid.UUID | None = None
        self._side, self._rate = CALLER, 0
        self._resampler: soxr.ResampleStream | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._link = self._tap.admit(transport, self._tap.access.allows, self._leave)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._link:
            self._tap.remove(self._link)

    def data_received(self, data: bytes) -> None:
        link, buffer, at = self._link, self._buffer, 0
        buffer += data
        while link and not link.transport.is_closing() and at + _HEADER_BYTES <= len(buffer):
            if (end := at + _HEADER_BYTES + (buffer[at + 1] << 8 | buffer[at + 2])) > len(buffer):
                break
            link.messages += 1
            try:
                self._take(link, buffer[at], bytes(buffer[at + _HEADER_BYTES : end]))
            except ValueError as error:
                self._tap.note_malformed(str(error))
            at = end
        del buffer[:at]

    def _take(self, link: Link, kind: int, payload: bytes) -> None:
        if kind in (_HANG_UP, _ERROR):
            link.transport.close()
        elif not self._id:
            self._join(link, kind, payload)
        elif kind in _RATES and len(payload) % 2 == 0:
            self._hear(link, self._tap.calls[self._id], _RATES[kind], payload)
        elif kind not in (_UUID, _DTMF):
            raise ValueError("its type is unknown, or it holds half a sample")

    def _join(self, link: Link, kind: int, payload: bytes) -> None:
        if kind != _UUID or len(payload) != 16:
            link.transport.close()
            raise ValueError("a connection must begin with its UUID")
        if not (call := self._tap.calls.get(id := uuid.UUID(bytes=payload))):
            named = AudioCall(
                tap=self._tap.name, origin=str(link.peer), group=link.peer, call_id=str(id), codec="L16"
            )
            call = self._tap.calls[id] = _Call(named)
        if len(call.connected) == 2:
            link.transport.close()
            raise ValueError("its UUID has two connections already")
        self._id, self._side, link.is_greeted = id, CALLEE if CALLER in call.connected else CALLER, True
        call.connected.add(self._side)

    def _hear(self, link: Link, call: _Call, rate: int, payload: bytes) -> None:
        if not (tracks := call.tracks):
            tracks = call.tracks = Tracks(
                call.call, time.time(), "L16", rate, _SKEW_SECONDS, self._tap.deliver
            )
            for side in call.connected:
                tracks.open(side)
        seconds = time.time() - tracks.started_at
        if tracks.delivered_seconds > seconds + MAX_LEAD_SECONDS:
            link.transport.close()
            raise ValueError(f"its audio is over {MAX_LEAD_SECONDS} s ahead of real time")
        if rate != self._rate:
            if not self._rate:  # Its first audio is placed by when it came.
                tracks.open(self._side)
                tracks.skip_to(self._side, seconds if seconds > _TOGETHER_SECONDS else 0.0)
            self._rate, differs = rate, rate != tracks.sample_rate
            self._resampler = soxr.ResampleStream(rate, tracks.sample_rate, 1, "int16") if differs else None
        if self._resampler:
            payload = self._resampler.resample_chunk(np.frombuffer(payload, "<i2")).tobytes()
        tracks.append(self._side, payload)

    def _leave(self) -> None:
        self._resampler = None
        if self._id:
            call = self._tap.calls[self._id]
            call.connected.discard(self._side)
            if not call.connected:
                del self._tap.calls[self._id]
                if call.tracks:
                    call.tracks.end("bye")
