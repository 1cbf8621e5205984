"""What callscope reports. Every record is immutable, and `None` means "not measured"."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Scale = Literal["narrowband", "wideband", "fullband"]
Method = Literal["reference", "no_reference"]
State = Literal[
    "scoring_failed",
    "on_hold",
    "encrypted",
    "unsupported_codec",
    "overloaded",
    "silent",
    "non_speech",
    "acquiring",
    "scored",
]
Cause = Literal[
    "dropouts",
    "noise",
    "echo",
    "clipping",
    "bandwidth",
    "too_quiet",
    "too_loud",
    "distortion",
    "dead_air",
]
AudioFault = Literal["one_way", "missing"]

# ITU-T G.107's words for users' satisfaction, by the lowest MOS that earns each.
SATISFACTION = (
    (4.34, "very satisfied"),
    (4.03, "satisfied"),
    (3.60, "some dissatisfied"),
    (3.10, "many dissatisfied"),
    (2.58, "nearly all dissatisfied"),
    (1.00, "not recommended"),
)


def satisfaction(mos: float) -> str:
    """G.107's words for a MOS."""
    return next(words for lowest, words in SATISFACTION if mos >= lowest)


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    """How a stretch of audio sounds. Rated scales run from 1 to 5, and higher is better."""

    state: State
    mos: float | None = None
    mos_min: float | None = None
    method: Method | None = None
    scale: Scale | None = None
    nsim: float | None = None
    delay_seconds: float | None = None
    noisiness: float | None = None
    discontinuity: float | None = None
    coloration: float | None = None
    loudness: float | None = None
    sig: float | None = None
    bak: float | None = None
    ovrl: float | None = None
    cause: Cause | None = None
    model: str | None = None
    reference: str | None = None
    """A prompt's name, or `leg` for another stream."""
    hop_mos: float | None = None
    measures: Mapping[str, float | None] = field(default_factory=dict)
    """The physical measures behind the ratings. Each name ends in its unit."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Window(Score):
    """The score of one sliding window. Times count from the first sample of the audio."""

    start_seconds: float
    end_seconds: float
    reference_seconds: float | None = None
    """Where in its prompt the stream is when the window ends."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Moment:
    """One step of a stream's timeline: the mean of its windows, and the commonest cause among them."""

    start_seconds: float
    """Counted from the stream's first packet."""
    end_seconds: float
    mos: float | None = None
    cause: Cause | None = None
    loss_ratio: float | None = None
    network_mos: float | None = None
    noisiness: float | None = None
    discontinuity: float | None = None
    coloration: float | None = None
    loudness: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class EndpointReport:
    """What a stream's receiver last said about it in RTCP. Never mixed with callscope's own counts."""

    lost: int | None = None
    loss_ratio: float | None = None
    jitter_seconds: float | None = None
    mos: float | None = None
    """Listening quality, from an extended report."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Stream(Score):
    """One direction of a call, from its first packet to its last, with its windows pooled."""

    src: str
    dst: str
    ssrc: str | None
    """`None` for a sound device, and for a call whose audio is missing."""
    codec: str | None
    group: str
    started_at: datetime
    ended_at: datetime
    packets: int = 0
    """As received, so with duplicates."""
    duplicates: int = 0
    lost: int = 0
    """Sequence numbers never seen, not counting a jump or what the capture is known to have missed."""
    late: int = 0
    capture_lost: int = 0
    """Sequence numbers that the capture missed and the network did not lose."""
    jitter_mean_seconds: float | None = None
    jitter_max_seconds: float | None = None
    network_mos: float | None = None
    round_trip_seconds: float | None = None
    reported: EndpointReport | None = None
    audio_fault: AudioFault | None = None
    timeline: tuple[Moment, ...] = ()
    call_id: str | None = None
    caller: str | None = None
    callee: str | None = None
    user_agent: str | None = None
    """The sender's."""
    end_reason: str | None = None
