"""What callscope reports. Every record is immutable, and `None` means "not measured"."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Scale = Literal["narrowband", "wideband", "fullband"]
Method = Literal["reference", "no_reference"]
Reason = Literal["matched", "unmatched", "prompt_pauses", "moved_on", "mixed", "mended"]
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
Sound = Literal["speech", "music", "tones", "modem", "static", "noise", "silence"]
AudioFault = Literal["one_way", "missing"]
FindingKind = Literal[Cause, AudioFault, "talker_echo", "delay", "no_speech", "garbled"]
Severity = Literal["note", "poor", "bad"]
Verdict = Literal["unscored", "good", "poor", "bad", "failed"]
Side = Literal["caller", "callee"]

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
    leg: str | None = None
    """Which stream that is: its `src`, `dst` and `ssrc`, with spaces between."""
    hop_mos: float | None = None
    measures: Mapping[str, float | None] = field(default_factory=dict)
    """The physical measures behind the ratings. Each name ends in its unit."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Window(Score):
    """The score of one sliding window. Times count from the first sample of the audio."""

    start_seconds: float
    end_seconds: float
    reason: Reason = "unmatched"
    """Why it has its `method`."""
    sound: Sound = "speech"
    """What the window holds. Too little speech to score is still `speech`."""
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
    timeline: Sequence[Moment] = ()
    call_id: str | None = None
    caller: str | None = None
    callee: str | None = None
    user_agent: str | None = None
    """The sender's."""
    end_reason: str | None = None
    side: Side | None = None
    """Whose voice it carries."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """A stretch of one call in which something was wrong."""

    kind: FindingKind
    severity: Severity
    host: str
    """The address on whose side of the tap the fault entered."""
    group: str
    start_seconds: float
    """Counted from the call's `started_at`."""
    end_seconds: float
    summary: str
    """One sentence. It names the parties, so it belongs in no log or label."""
    side: Side | None = None
    """Whose voice suffered, or `None` for both."""
    measures: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Party:
    """One end of a call, and its part in the conversation."""

    host: str | None
    group: str | None = None
    user_agent: str | None = None
    speech_seconds: float | None = None
    response_seconds: float | None = None
    """The median wait before it answers the other party."""
    interruptions: int | None = None
    """How often it started a turn while the other party was talking."""
    speech: tuple[tuple[float, float], ...] = ()
    """The start and end of each talk spurt, in seconds from the call's `started_at`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SipEvent:
    """One step of a call's SIP ladder."""

    seconds: float
    """Counted from the call's `started_at`, so those of its set-up are negative."""
    src: str
    dst: str
    method: str
    status: int | None = None
    """`None` for a request."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Call:
    """One call with all its legs, and its verdict."""

    id: str
    """Unique among all calls of all monitors, and the same from the call's start to its end."""
    merged_ids: tuple[str, ...] = ()
    """Of calls that turned out to be legs of this one. Its record replaces any that they had."""
    call: str
    """The first leg's Call-ID or, without SIP, its two addresses."""
    call_id: str | None = None
    call_ids: tuple[str, ...] = ()
    caller: str | None = None
    callee: str | None = None
    started_at: datetime
    ended_at: datetime
    """Of a call in progress: when this record was made."""
    in_progress: bool = False
    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    """The worst first."""
    parties: tuple[Party, ...] = ()
    """The caller, then the callee."""
    status: int | None = None
    """The final SIP code of the first leg's INVITE."""
    setup_seconds: float | None = None
    """From that INVITE to ringing or its final response: RFC 6076's session request delay."""
    mos: float | None = None
    """Of the worst stream, as is `network_mos`."""
    network_mos: float | None = None
    cause: Cause | None = None
    audio_fault: AudioFault | None = None
    monitor: str | None = None
    """The name of the monitor that saw it."""
    sip: tuple[SipEvent, ...] = ()
    streams: tuple[Stream, ...] = ()
    """The worst first."""
