"""What a stream's first packets say about it, where signalling says nothing."""

import math
from collections import Counter
from collections.abc import Container, Mapping
from itertools import pairwise
from typing import NamedTuple

from monitor.wire.batch import Bytes, Records
from monitor.wire.formats import STATIC_FORMATS, PayloadFormat

UNKNOWN = ""
"""The name of a format of which only the clock is known."""

ENOUGH_SAMPLES = 12
_MAX_SAMPLES = 16
_TAG_BYTES = (4, 5, 6, 8, 9, 10, 11, 12, 14, 16, 17, 18, 20)  # SRTP's tags, alone or with a key identifier.
_EVENT_BYTES = 4
_CLOCK_RATES = (8000, 16000, 32000, 48000, 90000)
_VIDEO_CLOCK_RATE = 90000
_FRAME_MILLISECONDS = 10  # Packets of voice, and the pauses between them, last a whole number of these.
_SURE_SECONDS = 1.5
_LINEAR_TYPES = (10, 11)
_SURELY_WIDER_HZ = 24_000  # Even a burst of 8 kHz packets does not seem to tick this fast.

# Of the codecs with a constant bit rate: the payload's bytes for each tick of the clock, in each mode.
_BYTES_PER_TICK = {
    **dict.fromkeys(("PCMU", "PCMA", "G722"), (1,)),
    **{f"{packing}G726-{8 * bits}": (bits / 8,) for packing in ("", "AAL2-") for bits in (2, 3, 4, 5)},
    "L16": (2,),
    "G729": (10 / 80,),
    "GSM": (33 / 160,),
    "G723": (24 / 240, 20 / 240),
    "iLBC": (50 / 240, 38 / 160),
}
_HAVE_HEADERS = ("opus", "AMR", "AMR-WB", "EVS", UNKNOWN)


class Sample(NamedTuple):
    time: float
    sequence: int
    timestamp: int
    length: int
    first_byte: int


class Evidence:
    """Gathers a stream's first packets, until it has enough that are neither events nor comfort noise."""

    def __init__(self) -> None:
        self._samples: dict[int, dict[int, Sample]] = {}

    def add(self, packets: Records, data: Bytes) -> None:
        """Take `RTP_PACKET` rows as they were received."""
        columns = (packets[name].tolist() for name in ("payload_type", *Sample._fields[:-1], "offset"))
        for payload_type, time, sequence, timestamp, length, offset in zip(*columns, strict=True):
            own = self._samples.setdefault(payload_type, {})
            if len(own) >= _MAX_SAMPLES:
                continue
            own.setdefault(
                sequence, Sample(time, sequence, timestamp, length, int(data[offset]) if length else 0)
            )

    def by_type(self) -> dict[int, list[Sample]]:
        """Without duplicates, and the commonest payload type first."""
        ranked = sorted(self._samples.items(), key=lambda item: -len(item[1]))
        return {payload_type: list(own.values()) for payload_type, own in ranked}


def guess_formats(samples: Mapping[int, list[Sample]], named: Container[int]) -> dict[int, PayloadFormat]:
    """For the payload types that neither SDP nor the user has `named`, and that RFC 3551 does not settle."""
    return {
        number: _guess_linear(own, STATIC_FORMATS[number]) if number in _LINEAR_TYPES else _guess_format(own)
        for number, own in samples.items()
        if number not in named and (number in _LINEAR_TYPES or number not in STATIC_FORMATS)
    }


def _guess_linear(samples: list[Sample], standard: PayloadFormat) -> PayloadFormat:
    """Types 10 and 11 are 44.1 kHz in RFC 3551, but Asterisk sends 8 kHz mono as both."""
    steps = [ticks for _, ticks in _steps(samples)]
    if steps and _fits(min(steps), 8000) and _ticks_per_second(samples) < _SURELY_WIDER_HZ:
        return PayloadFormat("L16", 8000)
    return standard


def _fits(ticks: int, clock_rate: int) -> bool:
    return 1000 * ticks % (_FRAME_MILLISECONDS * clock_rate) == 0


def _ticks_per_second(samples: list[Sample]) -> float:
    ticks = (samples[-1].timestamp - samples[0].timestamp) % 2**32
    return max(ticks, 1) / max(samples[-1].time - samples[0].time, 1e-3)


def _guess_format(samples: list[Sample]) -> PayloadFormat:
    """Whether a payload type carries events, video or voice, and at what clock rate. Never which codec."""
    steps = [ticks for _, ticks in _steps(samples)]
    lengths = {sample.length for sample in samples}
    is_tiny = len(lengths) == 1 and max(lengths) - _EVENT_BYTES in (0, *_TAG_BYTES)
    if is_tiny and (0 in steps or not steps):
        return PayloadFormat("telephone-event", 8000)
    if 0 in steps or not steps:
        return PayloadFormat(UNKNOWN, _VIDEO_CLOCK_RATE, video=True)
    step = Counter(steps).most_common(1)[0][0]
    measured = _ticks_per_second(samples)
    # Over a short time, jitter can make a clock seem like another. The step then rules some out.
    is_sure = samples[-1].time - samples[0].time >= _SURE_SECONDS
    usual = [rate for rate in _CLOCK_RATES if is_sure or _fits(step, rate)] or _CLOCK_RATES
    clock_rate = min(usual, key=lambda rate: abs(math.log(rate / measured)))
    return PayloadFormat(UNKNOWN, clock_rate, video=clock_rate == _VIDEO_CLOCK_RATE)


def looks_encrypted(samples: list[Sample], payload: PayloadFormat) -> bool | None:
    """Whether the payloads are SRTP's, or `None` if they do not tell."""
    if not payload.in_red and (rates := _BYTES_PER_TICK.get(payload.name)):
        clear = tagged = 0
        for (length, ticks), count in Counter(_steps(samples)).items():
            excesses = {round(length - ticks * rate * payload.channels, 3) for rate in rates}
            clear += count * (0 in excesses)
            tagged += count * (0 not in excesses and not excesses.isdisjoint(_TAG_BYTES))
        return tagged > clear if tagged != clear else None
    if payload.name == "speex" and not payload.in_red:  # A frame's first bit is always 0.
        return sum(sample.first_byte >> 7 for sample in samples) > 1
    if not (payload.in_red or payload.name in _HAVE_HEADERS) or len(samples) < 8:
        return None
    # These payloads begin with their mode, which seldom changes. The cipher makes it random.
    if len({sample.first_byte for sample in samples}) < 0.75 * len(samples):
        return False
    could_be_samples = all(sample.length % 20 == 0 or sample.length in (38, 50) for sample in samples)
    return None if payload.name == UNKNOWN and could_be_samples else True


def _steps(samples: list[Sample]) -> list[tuple[int, int]]:
    """The length and ticks of each packet whose successor is here; failing that, of each before a gap."""
    pairs = [(a, b, (b.sequence - a.sequence) % 2**16) for a, b in pairwise(samples)]
    chosen = [pair for pair in pairs if pair[2] == 1] or pairs
    return [(a.length, (b.timestamp - a.timestamp) % 2**32 // step) for a, b, step in chosen]
