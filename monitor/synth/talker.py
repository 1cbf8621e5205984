"""An RTP stream that is silent until it is given something to say, or digits to send."""

import asyncio
import struct
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.audio.files import Audio
from monitor.synth.encode import Encoded, to_rows
from monitor.synth.source import Phase, Source
from monitor.wire.batch import Bytes, Records

DIGITS = "0123456789*#ABCD"
"""In the order of their event codes (RFC 4733, section 3.2)."""
END_OF_EVENT = 0x80

_KEYPAD = "123A456B789C*0#D"
_ROW_HZ, _COLUMN_HZ = (697, 770, 852, 941), (1209, 1336, 1477, 1633)
_TONE_SECONDS = 0.12  # And as long a pause after each.
_VOLUME_DBM0, _TONE_AMPLITUDE = 10, 0.2
_END_PACKETS = 3
_MARKER = 0x80


class Payload(NamedTuple):
    data: bytes
    event_type: int | None = None
    event_packets: int = 0
    """How many packets ago its event began."""


@dataclass(slots=True)
class Utterance:
    payloads: deque[Payload]
    started: "asyncio.Future[float]" = field(default_factory=asyncio.Future)
    """When its first packet leaves, on the clock of the phases. Do not cancel it."""
    is_begun: bool = False


class Talker(Source):
    """`silence` fills the pauses. The sender's thread takes packets, and an asyncio loop calls `say`."""

    batch_packets, ahead_seconds = 3, 0.1

    def __init__(
        self,
        silence: Encoded,
        phases: Sequence[Phase],
        *,
        seed: int,
        payload_type: int,
        seconds: float,
        before: "Talker | None" = None,
    ) -> None:
        """It finishes what the talker `before` it had to say, unless the codec has changed."""
        super().__init__(silence, phases, seed=seed, payload_type=payload_type, seconds=seconds)
        self._queue: deque[Utterance] = before._queue if before and before.encoded is silence else deque()
        self._pause = Payload(silence.payloads[-1, : silence.lengths[-1]].tobytes())

    def say(self, encoded: Encoded) -> tuple["asyncio.Future[float]", float]:
        """When it will have begun, and how long it lasts."""
        rows = zip(encoded.payloads, encoded.lengths.tolist(), strict=True)
        return self._add(Payload(row[:length].tobytes()) for row, length in rows)

    def press(self, digits: str, event_type: int, clock_rate: int) -> tuple["asyncio.Future[float]", float]:
        """`say` for telephone events."""
        seconds = self.encoded.packet_seconds
        count, payloads = round(_TONE_SECONDS / seconds), list[Payload]()
        for digit in digits:
            payloads += [self._pause] * count * bool(payloads)
            for index in range(count + _END_PACKETS - 1):
                flags = END_OF_EVENT * (index >= count - 1) | _VOLUME_DBM0
                ticks = round(min(index + 1, count) * seconds * clock_rate)
                data = struct.pack("!BBH", DIGITS.index(digit), flags, ticks)
                payloads.append(Payload(data, event_type, index))
        return self._add(payloads)

    def _add(self, payloads: Iterable[Payload]) -> tuple["asyncio.Future[float]", float]:
        utterance = Utterance(deque(payloads))
        seconds = len(utterance.payloads) * self.encoded.packet_seconds
        self._queue.append(utterance)
        return utterance.started, seconds

    def _payloads(self, numbers: NDArray[np.int64], header: Records) -> tuple[Bytes, NDArray[np.int64]]:
        payloads = [self._next(index) for index in range(len(numbers))]
        for index, (_, event_type, age) in enumerate(payloads):
            if event_type is not None:  # All packets of an event carry the time at which it began.
                header["type"][index] = event_type | _MARKER * (age == 0)
                began = int(header["timestamp"][index]) - age * self.encoded.packet_ticks
                header["timestamp"][index] = began % 2**32
        return to_rows([payload.data for payload in payloads])

    def _next(self, index: int) -> Payload:
        if not self._queue:
            return self._pause
        utterance = self._queue[0]
        if not utterance.is_begun:
            utterance.is_begun, started = True, utterance.started
            seconds = self.seconds + index * self.encoded.packet_seconds
            started.get_loop().call_soon_threadsafe(started.set_result, seconds)
        if len(utterance.payloads) == 1:
            self._queue.popleft()
        return utterance.payloads.popleft()


def dtmf_tones(digits: str, rate: int = 8000) -> Audio:
    """The digits as sound (ITU-T Q.23), for a far end that takes no telephone events."""
    times, parts = np.arange(round(_TONE_SECONDS * rate)) / rate, []
    for digit in digits:
        row, column = divmod(_KEYPAD.index(digit), 4)
        tone = np.sin(2 * np.pi * _ROW_HZ[row] * times) + np.sin(2 * np.pi * _COLUMN_HZ[column] * times)
        parts += [_TONE_AMPLITUDE * tone, np.zeros_like(tone)]
    return Audio(np.concatenate(parts[:-1]).astype(np.float32), rate)
