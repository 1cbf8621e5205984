"""What a scripted call has heard: its audio, on the system's clock, and the digits that were keyed."""

import math
import re
from collections import deque
from collections.abc import Mapping

import numpy as np

from monitor.audio.files import Audio, Samples, resample
from monitor.soak.spectra import FRAME_SECONDS, SPAN_SECONDS, Pattern, Spectra, spectra_of
from monitor.synth.source import HEADER
from monitor.synth.talker import DIGITS
from monitor.verdict.flow import SPURT_GAP_SECONDS
from monitor.verdict.hearing.activity import Sound, find_sounds
from monitor.verdict.hearing.echo import LAGS, Echo, find_echo
from monitor.verdict.hearing.envelope import KEPT_ROWS, ROWS_PER_SECOND, SILENCE_DB, Envelope
from monitor.wire.formats import PayloadFormat

_KEPT_SECONDS = 250.0  # Of what we say, a wait and a recording, each at its longest.
_SEAM_SECONDS = 0.05  # Audio that comes this near to where the last ended follows on from it.
_LATE_SECONDS = 0.5  # Packets wait for a poll, and for those that they have overtaken.
_MAX_DIGITS = 256
_EXTENDED, _CSRC_COUNT, _PAYLOAD_TYPE = 0x10, 0x0F, 0x7F
_INFO_DIGIT = re.compile(rb"\s*(?:Signal\s*=\s*)?(1[0-5]|[0-9*#A-D])(?:\s|$)", re.IGNORECASE)


class Ear:
    """Time for which no audio came is silence."""

    def __init__(self, start: float) -> None:
        self._origin, self._rate, self._length = start, 8000, 0
        self._samples: Samples = np.zeros(0, np.float32)
        self._spectra = spectra_of(self._samples, self._rate)
        self._envelope, self._first_row = Envelope(), 0
        self.heard_until = start
        self.digits: deque[tuple[float, str]] = deque(maxlen=_MAX_DIGITS)
        self._events: deque[bytes] = deque(maxlen=16)

    @classmethod
    def warm_up(cls, speech: Audio) -> None:
        ear, speech = cls(100.0), Audio(resample(speech.samples[: speech.rate], speech.rate, 8000), 8000)
        ear.hear(100.0, speech)
        ear.talk()
        ear.echo_of(speech, 100.0)

    def hear(self, time: float, audio: Audio) -> None:
        samples, rate = audio
        if rate != self._rate:
            self._samples = resample(self._samples[: self._length], self._rate, rate)
            self._rate, self._length = rate, len(self._samples)
        at = max(round((time - self._origin) * rate), 0)
        at = self._length if abs(at - self._length) < _SEAM_SECONDS * rate else at
        if (missing := at + len(samples) - len(self._samples)) > 0:
            self._samples = np.pad(self._samples, (0, missing + len(self._samples) // 2))
        self._samples[at : at + len(samples)], self._length = samples, at + len(samples)
        self._spectra = self._spectra[: max(self._frame(self._origin + at / rate - SPAN_SECONDS), 0)]
        self._envelope.add(samples, rate, time)
        self._first_row = self._first_row or math.ceil(time * ROWS_PER_SECOND)
        self.heard_until = max(self.heard_until, self._origin + self._length / rate)

    def pass_time(self, now: float) -> None:
        """Say that the engine has taken the packets that had come by `now`."""
        self.heard_until = max(self.heard_until, now - _LATE_SECONDS)
        if self.heard_until - self._origin > _KEPT_SECONDS + 10:
            frames = self._frame(self.heard_until - _KEPT_SECONDS)
            count = frames * round(self._rate * FRAME_SECONDS)
            self._samples, self._spectra = self._samples[count:], self._spectra[frames:]
            self._origin, self._length = self._origin + frames * FRAME_SECONDS, max(self._length - count, 0)

    def take_packet(self, time: float, packet: bytes, formats: Mapping[int, PayloadFormat]) -> None:
        """Note the digit of a telephone event. All of an event's packets have one timestamp."""
        known, event = formats.get(packet[1] & _PAYLOAD_TYPE), packet[4:12]
        if known and known.is_event and event not in self._events:
            self._events.append(event)
            at = HEADER.itemsize + 4 * (packet[0] & _CSRC_COUNT)
            at += 4 + 4 * int.from_bytes(packet[at + 2 : at + 4]) if packet[0] & _EXTENDED else 0
            self.digits.extend((time, DIGITS[code]) for code in packet[at : at + 1] if code < len(DIGITS))

    def take_info(self, time: float, body: bytes) -> None:
        """Note the digit of a SIP INFO, which names it or gives its event code."""
        if key := _INFO_DIGIT.match(body):
            self.digits.append((time, DIGITS[int(key[1])] if key[1].isdigit() else key[1].decode().upper()))

    def audio(self, start: float, end: float) -> Audio:
        first, last = (max(round((time - self._origin) * self._rate), 0) for time in (start, end))
        samples = self._samples[first : min(last, self._length)]
        return Audio(np.pad(samples, (0, max(last - first - len(samples), 0))), self._rate)

    def find(self, pattern: Pattern, since: float, until: float = math.inf) -> float | None:
        """When a recording began, if all of it has been heard between two times."""
        first = max(self._frame(since), 0)
        match = pattern.find(self._analysed()[first : self._frame(min(until, self.heard_until))])
        return self._origin + (first + match.frame) * FRAME_SECONDS if match and match.is_good else None

    def talk(self) -> list[tuple[float, float]]:
        """The start and end of each talk spurt of the last few seconds."""
        end, spurts = self._envelope.end, list[tuple[float, float]]()
        if end > (first := max(end - KEPT_ROWS, self._first_row)):
            rows = self._envelope.rows(first, end)
            for sound, *edges in find_sounds(rows, 0, rows, 0, 2 * SILENCE_DB).tolist():
                start, stop = ((first + edge) / ROWS_PER_SECOND for edge in edges)
                if sound == Sound.TALK:
                    is_joined = spurts and start - spurts[-1][1] < SPURT_GAP_SECONDS
                    spurts.append((spurts.pop()[0] if is_joined else start, stop))
        return spurts

    def echo_of(self, said: Audio, began: float) -> Echo | None:
        """Of what we have just said."""
        ours = Envelope()
        ours.add(resample(*said, self._rate), self._rate, began)
        first = math.ceil(began * ROWS_PER_SECOND) - LAGS
        return find_echo(ours.rows(first, ours.end), self._envelope.rows(first, ours.end))

    def _frame(self, time: float) -> int:
        return int((time - self._origin) / FRAME_SECONDS)

    def _analysed(self) -> Spectra:
        rest = self.audio(self._origin + len(self._spectra) * FRAME_SECONDS, self.heard_until)
        self._spectra = np.concatenate([self._spectra, spectra_of(*rest)])
        return self._spectra
