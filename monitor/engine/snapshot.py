"""What the engine publishes. Nothing here changes once made, so any thread may read it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from monitor.results import AudioFault, EndpointReport, Moment, Score, State, Stream

# Upper edges of the MOS histograms. They include G.107's satisfaction limits, which alerts use.
MOS_EDGES = (1.5, 2.0, 2.58, 3.1, 3.35, 3.6, 3.8, 4.03, 4.2, 4.34, 4.5, 5.0)
BAD_MOS = 3.6
BAD_REPORTED_LOSS_RATIO = 0.08  # What takes G.711 to `BAD_MOS` in the E-model.

# Faults of the caller's own surroundings and voice, which no operator can mend.
CALLER_CAUSES = frozenset({"noise", "too_quiet", "too_loud"})

Quality = Literal["good", "bad", "unscored"]


@dataclass(frozen=True, slots=True, kw_only=True)
class LiveStream:
    """A stream in progress: its latest window, and its counts so far."""

    id: int
    """Unique for the life of the engine."""
    src: str
    dst: str
    ssrc: str | None
    group: str
    codec: str | None
    started_at: datetime
    score: Score
    heard_at: float | None = None
    """When the end of the window in `score` arrived, on the capture's clock."""
    network_mos: float | None = None
    loss_ratio: float | None = None
    jitter_seconds: float | None = None
    round_trip_seconds: float | None = None
    reported: EndpointReport | None = None
    packets: int = 0
    lost: int = 0
    late: int = 0
    audio_fault: AudioFault | None = None
    timeline: Sequence[Moment] = ()
    call_id: str | None = None
    caller: str | None = None
    callee: str | None = None
    user_agent: str | None = None

    @property
    def quality(self) -> Quality:
        """`bad` when either MOS is under `BAD_MOS`, unless the caller's own noise or level is the cause.

        Heavy loss that only the receiver sees, beyond the tap, is bad too.
        """
        mos = self.score.mos
        if mos is None and self.network_mos is None:
            return "unscored"
        sounds_bad = mos is not None and mos < BAD_MOS and self.score.cause not in CALLER_CAUSES
        reports_loss = (
            self.reported is not None and (self.reported.loss_ratio or 0.0) > BAD_REPORTED_LOSS_RATIO
        )
        return "bad" if sounds_bad or reports_loss or (self.network_mos or BAD_MOS) < BAD_MOS else "good"


def call_key(stream: Stream | LiveStream) -> str:
    """What a call's streams share. Without SIP, that is their pair of addresses."""
    return stream.call_id or " ".join(sorted((stream.src, stream.dst)))


class Histogram(NamedTuple):
    counts: tuple[int, ...]
    """One for each of `MOS_EDGES`: the values up to that edge and above the one before. Not cumulative."""
    total: float


class PacketCounts(NamedTuple):
    received: int
    lost: int
    late: int
    reported_lost: int
    """By the streams' receivers, in RTCP."""


class TapCounts(NamedTuple):
    packets: int
    dropped: int
    malformed: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """The engine after a tick. Counts and histograms never fall, but go when their group is retired."""

    time: float = 0.0
    streams: tuple[LiveStream, ...] = ()
    window_mos: Mapping[tuple[str, str, str], Histogram] = field(default_factory=dict)
    """By group, codec and method."""
    window_network_mos: Mapping[tuple[str, str], Histogram] = field(default_factory=dict)
    """By group and codec."""
    windows: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """Scored windows by group and cause, which is `none` for a good one."""
    packets: Mapping[tuple[str, str], PacketCounts] = field(default_factory=dict)
    """By group and codec."""
    taps: Mapping[str, TapCounts] = field(default_factory=dict)
    audio_faults: Mapping[tuple[str, AudioFault], int] = field(default_factory=dict)
    """Calls that have the fault now, by group and kind."""
    skipped_windows: int = 0
    refused_streams: int = 0
    """Times that a new stream found the table full."""
    failed_streams: int = 0
    """Streams whose decoder or scorer raised an exception."""
    scoring_lag_seconds: float = 0.0
    """`Engine.lag_seconds`. It grows between ticks, so a running monitor fills it in when it is read."""
    warnings: tuple[str, ...] = ()
    """What is wrong with the capture itself. Each is also logged once."""

    def streams_by_state(self) -> Mapping[State, int]:
        return Counter(stream.score.state for stream in self.streams)

    def calls(self) -> Mapping[tuple[str, Quality], int]:
        """Calls by group and quality. A call counts once in each of its groups, as its worst stream there."""
        ranks: tuple[Quality, ...] = ("unscored", "good", "bad")
        worst: dict[tuple[str, str], int] = {}
        for stream in self.streams:
            key = stream.group, call_key(stream)
            worst[key] = max(worst.get(key, 0), ranks.index(stream.quality))
        return Counter((group, ranks[rank]) for (group, _), rank in worst.items())


class Progress(NamedTuple):
    """What one tick produced."""

    windows: list[LiveStream]
    """Each stream once for every window that it completed, in order of time."""
    finished: list[Stream]
