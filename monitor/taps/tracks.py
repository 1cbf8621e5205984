"""Lines up the two tracks of a call that comes as chunks of samples, and hands them on a second at a time."""

import io
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
import soundfile

from monitor.audio.files import Samples
from monitor.wire.feed import AudioCall, CallAudio, CallAudioEnded

Encoding = Literal["PCMU", "PCMA", "L16", "float32"]
"""`L16` is little-endian here."""

_SAMPLE_BYTES: dict[Encoding, int] = {"PCMU": 1, "PCMA": 1, "L16": 2, "float32": 4}
_SILENCE: dict[Encoding, bytes] = {"PCMU": b"\xff", "PCMA": b"\xd5"}
_REORDER_SECONDS = 0.2  # The latest audio waits, since an earlier chunk may still be on its way.
_TIMESTAMP_ERROR_SECONDS = 0.015  # Less than a packet.


class Tracks:
    """A track that falls `skew_seconds` behind the other is taken to have been silent."""

    def __init__(
        self,
        call: AudioCall,
        started_at: float,
        encoding: Encoding,
        sample_rate: int,
        skew_seconds: float,
        deliver: Callable[[CallAudio | CallAudioEnded], None],
    ) -> None:
        self.call, self.sample_rate, self.started_at = call, sample_rate, started_at
        self._encoding, self._deliver = encoding, deliver
        self._width, self._silence = _SAMPLE_BYTES[encoding], _SILENCE.get(encoding, b"\0")
        self._second = self._bytes(1)
        self._ready = self._bytes(1 + _REORDER_SECONDS)
        self._skew, self._tolerance = self._bytes(skew_seconds), self._bytes(_TIMESTAMP_ERROR_SECONDS)
        self._buffers: dict[int, bytearray] = {}
        self._latest = [-1.0, -1.0]
        self.delivered_seconds = 0

    def open(self, side: int) -> None:
        """Expect a side's audio from now on."""
        self._buffers.setdefault(side, bytearray())

    def skip_to(self, side: int, seconds: float) -> None:
        """Add silence up to this time in the call."""
        buffer = self._buffers[side]
        buffer += self._silence * (self._bytes(seconds - self.delivered_seconds) - len(buffer))

    def append(self, side: int, data: bytes) -> None:
        """Add whole samples that follow on from the side's last."""
        buffer = self._buffers[side]
        buffer += data
        if len(buffer) >= self._ready:
            self._deliver_ready()

    def place(self, side: int, data: bytes, seconds: float) -> None:
        """Add whole samples by the sender's timestamp. Time that no chunk covers is silence."""
        buffer = self._buffers[side]
        start = round((seconds - self.delivered_seconds) * self.sample_rate) * self._width
        if seconds <= self._latest[side]:  # It was overtaken, or is a repetition.
            if start >= 0 and start + len(data) <= len(buffer):
                buffer[start : start + len(data)] = data
            return
        self._latest[side] = seconds
        if (hole := start - len(buffer)) > self._tolerance:
            buffer += self._silence * hole
        self.append(side, data)

    def end(self, reason: str) -> None:
        while size := min(max(map(len, self._buffers.values()), default=0), self._second):
            self._deliver_next(size)
        self._deliver(CallAudioEnded(self.call, reason))

    def _deliver_ready(self) -> None:
        lengths = list(map(len, self._buffers.values()))
        for _ in range((max(min(lengths), max(lengths) - self._skew) - self._ready) // self._second + 1):
            self._deliver_next(self._second)

    def _deliver_next(self, size: int) -> None:
        sides = {}
        for side, buffer in self._buffers.items():
            sides[side] = _decode(buffer[:size].ljust(size, self._silence), self._encoding)
            del buffer[:size]
        self._deliver(CallAudio(self.call, self.started_at + self.delivered_seconds, sides, self.sample_rate))
        self.delivered_seconds += 1

    def _bytes(self, seconds: float) -> int:
        return round(seconds * self.sample_rate) * self._width


def _decode(data: bytearray, encoding: Encoding) -> Samples:
    if encoding == "float32":
        return np.frombuffer(data, np.float32)
    if encoding == "L16":
        return np.asarray(np.multiply(np.frombuffer(data, "<i2"), 2**-15, dtype=np.float32))
    return _g711_values(encoding).take(np.frombuffer(data, np.uint8))


@cache
def _g711_values(encoding: Encoding) -> Samples:
    options = {"format": "RAW", "subtype": "ULAW" if encoding == "PCMU" else "ALAW", "channels": 1}
    values: Samples = soundfile.read(
        io.BytesIO(bytes(range(256))), dtype="float32", samplerate=8000, **options
    )[0]
    return values
