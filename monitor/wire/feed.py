"""All that the engine can be fed: a batch, or what a platform tells of a call whose packets no tap sees."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.wire.batch import Batch, Datagram, Endpoint
from monitor.wire.rtcp import Report


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class AudioCall:
    """A call that comes as samples, from a recording or a media stream. Each object is one call."""

    tap: str
    origin: str
    """A file's name or the sender's address, which tells its streams from those of other calls."""
    group: str | Endpoint
    """A group's name, or the sender whose group it belongs to."""
    call_id: str | None = None
    hosts: tuple[str, str] = ("caller", "callee")
    """What stands for each party's address in findings."""
    caller: str | None = None
    callee: str | None = None
    codec: str | None = None


@dataclass(frozen=True, slots=True)
class CallAudio:
    """The next stretch of an `AudioCall`, of at most a few seconds."""

    call: AudioCall
    time: float
    """Of the first sample, on the call's own clock. That may run ahead of the engine's, or behind it."""
    sides: Mapping[int, NDArray[np.float32]]
    """Equally many samples of the caller (0), the callee (1) or both."""
    sample_rate: int


@dataclass(frozen=True, slots=True)
class CallAudioEnded:
    call: AudioCall
    reason: str


class MirroredRtcp(NamedTuple):
    time: float
    src: Endpoint
    dst: Endpoint
    ssrc: int
    """Of the reporter."""
    reports: list[Report]
    call_id: str
    """Empty if its sender did not know."""


@dataclass(frozen=True, slots=True)
class Mirrored:
    """Signalling that a party to it has passed on. It says nothing of whether a tap can see the media."""

    tap: str
    sip: list[Datagram]
    """Each is one whole message."""
    rtcp: list[MirroredRtcp]


@dataclass(frozen=True, slots=True)
class Tally:
    """What a tap that reads messages, and not packets, has counted since its last."""

    tap: str
    messages: int
    dropped: int
    malformed: int


Feed = Batch | CallAudio | CallAudioEnded | Mirrored | Tally
