"""What the engine publishes. Nothing here changes once made, so any thread may read it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import NamedTuple, get_args

from monitor.results import (
    AudioFault,
    Call,
    EndpointReport,
    Finding,
    FindingKind,
    Moment,
    Score,
    Severity,
    Side,
    State,
    Stream,
    Verdict,
)
from monitor.verdict.capture import WARNINGS, Doubt
from monitor.verdict.live import LiveCall, Quality

# Upper edges of the MOS histograms. They include G.107's satisfaction limits, which alerts use.
MOS_EDGES = (1.5, 2.0, 2.58, 3.1, 3.35, 3.6, 3.8, 4.03, 4.2, 4.34, 4.5, 5.0)
SETUP_EDGES = (0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 12.0, 20.0, 32.0)
RESPONSE_EDGES = (0.2, 0.4, 0.6, 0.8, 1.0, 1.5, 2.0, 3.0, 5.0, 8.0)
INTERRUPTION_EDGES = (0.0, 1.0, 2.0, 4.0, 8.0, 16.0)


@dataclass(frozen=True, slots=True, kw_only=True)
class LiveStream:
    """A stream in progress: its latest window, and its counts so far."""

    id: int
    """Unique for the life of the engine."""
    call: str = ""
    """The `call` of its call's record."""
    side: Side | None = None
    severity: Severity = "note"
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
        """That of the worst open finding that it has a part in."""
        if self.severity != "note":
            return self.severity
        return "unscored" if self.score.mos is None and self.network_mos is None else "good"


class Histogram(NamedTuple):
    counts: tuple[int, ...]
    """For each edge, the values up to it and above the one before, and then those above all edges."""
    total: float
    edges: tuple[float, ...] = MOS_EDGES


class PacketCounts(NamedTuple):
    received: int = 0
    lost: int = 0
    late: int = 0
    reported_lost: int = 0
    """By the streams' receivers, in RTCP."""
    capture_lost: int = 0


class TapCounts(NamedTuple):
    packets: int
    dropped: int
    malformed: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """The engine after a tick. Counts and histograms never fall, but go when their group is retired."""

    time: float = 0.0
    streams: tuple[LiveStream, ...] = ()
    calls: tuple[LiveCall, ...] = ()
    window_mos: Mapping[tuple[str, str, str], Histogram] = field(default_factory=dict)
    """By group, codec and method."""
    window_network_mos: Mapping[tuple[str, str], Histogram] = field(default_factory=dict)
    """By group and codec."""
    windows: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """Scored windows by group and cause, which is `none` for a good one."""
    packets: Mapping[tuple[str, str], PacketCounts] = field(default_factory=dict)
    """By group and codec."""
    taps: Mapping[str, TapCounts] = field(default_factory=dict)
    findings: Mapping[tuple[str, FindingKind, Severity], int] = field(default_factory=dict)
    """By group, kind and severity. One that becomes worse counts again."""
    bad_calls: Mapping[tuple[str, FindingKind], int] = field(default_factory=dict)
    """Calls, each counted when its first bad finding of that group and kind opens."""
    verdicts: Mapping[tuple[str, Verdict], int] = field(default_factory=dict)
    """Finished calls by group. One is bad, poor or failed only in the groups that are at fault."""
    attempts: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """INVITEs that opened a dialog, by the group that they went to and the final status."""
    failed_attempts: Mapping[tuple[str], int] = field(default_factory=dict)
    setup_seconds: Mapping[tuple[str], Histogram] = field(default_factory=dict)
    response_seconds: Mapping[tuple[str, Side], Histogram] = field(default_factory=dict)
    """Each wait before an answer, by the group and side of the party that answers."""
    interruptions: Mapping[tuple[str, Side], Histogram] = field(default_factory=dict)
    """A party's count in each call."""
    skipped_windows: int = 0
    refused_streams: int = 0
    """Times that a new stream found the table full."""
    failed_streams: int = 0
    """Streams whose decoder or scorer raised an exception."""
    failed_calls: int = 0
    """Calls whose rules raised one."""
    scoring_lag_seconds: float = 0.0
    """`Engine.lag_seconds`. It grows between ticks, so a running monitor fills it in when it is read."""
    doubts: tuple[Doubt, ...] = ()
    """What may be wrong with the capture itself. Each is also logged once."""

    def streams_by_state(self) -> Mapping[State, int]:
        return Counter(stream.score.state for stream in self.streams)

    def calls_by_quality(self) -> Mapping[tuple[str, Quality], int]:
        """A call counts once in each of its groups, and is bad or poor only in those that are at fault."""
        return Counter(item for call in self.calls for item in call.groups.items())

    def open_findings(self) -> Mapping[tuple[str, FindingKind, Severity], int]:
        """The calls that have one, by its group, kind and severity."""
        keys = ({(own.group, own.kind, own.severity) for own in call.open_findings} for call in self.calls)
        return Counter(chain.from_iterable(keys))

    @property
    def audio_faults(self) -> Mapping[tuple[str, FindingKind], int]:
        """The calls that have one-way or missing audio now, by the group at fault and the kind."""
        bad = {key[:2]: count for key, count in self.open_findings().items() if key[2] == "bad"}
        return {key: count for key, count in bad.items() if key[1] in get_args(AudioFault)}

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(WARNINGS[doubt] for doubt in self.doubts)


class Progress(NamedTuple):
    """What one tick produced."""

    windows: list[LiveStream]
    """Each stream once for every window that it completed, in order of time."""
    finished: list[Stream]
    calls: list[Call]
    """Those that have ended."""
    saved: list[Call]
    """Records of calls in progress. A later record with the same `id` replaces each."""
    opened: list[tuple[Call, Finding]]
    """Findings that are new, or have become worse."""
