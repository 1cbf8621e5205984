"""The evidence about one direction between two ports. Streams that follow each other there share it."""

import math
from array import array
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from monitor.quality.frames import Floats
from monitor.results import AudioFault, Cause, Severity, Side, Stream, Window
from monitor.verdict import policy
from monitor.verdict.hearing.activity import Sound, find_sounds
from monitor.verdict.hearing.echo import LAGS, Echo, find_echo
from monitor.verdict.hearing.envelope import KEPT_ROWS, ROWS_PER_SECOND, SILENCE_DB, Envelope
from monitor.verdict.spans import Spans, drop_before, extend, union

SPURT_GAP_SECONDS = 0.5
"""Shorter pauses lie within one talk spurt."""
_ECHO_MEMORY_SECONDS = 60.0
_OPEN_MICROPHONE_DB = -30.0
_FLUENT_RATIO, _BURIED_MOS = 0.7, 2.1
_MAX_ENTRIES = 2048
_LONGEST_PACKET_SECONDS = 0.04  # A sender that suppresses silence has fewer packets than its time would hold.


class Place(NamedTuple):
    """One end of a flow."""

    address: str
    """With its port, as in a stream's `src`."""
    host: str
    group: str


class Status(NamedTuple):
    """What the findings that are open say of a flow."""

    call: str = ""
    side: Side | None = None
    severity: Severity = "note"
    audio_fault: AudioFault | None = None


class Source(Protocol):
    """A stream in progress."""

    def update_flow(self) -> None:
        """Bring its flow's `flowing`, `unheard` and `unseen` up to its latest packet."""

    def record(self, in_progress: bool) -> Stream: ...


class Loss(NamedTuple):
    start: float
    end: float
    missing: float
    expected: float

    @property
    def seconds(self) -> float:
        return min(self.end - self.start, self.expected * _LONGEST_PACKET_SECONDS)

    @property
    def lost_seconds(self) -> float:
        return self.seconds * self.missing / self.expected


class LowWindow(NamedTuple):
    """A window under `BAD_MOS`. Its time is the hop at its middle."""

    start: float
    end: float
    mos: float
    cause: Cause
    reference: str | None
    """Against a leg, `mos` is that of the hop alone."""


class Flow:
    def __init__(self, src: Place, dst: Place, side: int, started_at: float) -> None:
        self.src, self.dst, self.started_at = src, dst, started_at
        self.side = side
        """The sender's, within its own leg."""
        self.sources: dict[int, Source] = {}
        self.status = Status()
        self.earlier: set[Flow] = set()
        """The flows in which its speech was heard first."""

        self.flowing: Spans = []
        """When packets came, or were lost on the way."""
        self.is_voice = self.suppresses_silence = self.corrects_errors = False
        self.said_goodbye = False
        self.unseen: Spans = []
        """When the capture missed its packets."""
        self.losses: list[Loss] = []
        self.reported_losses: list[Loss] = []
        """What its receiver reported, beyond what was lost ahead of the tap."""
        self.loops: array[float] = array("d")
        """Pairs of a time and the round trip then from the tap to its receiver."""

        self.envelope: Envelope | None = None
        self.listened_until = started_at
        self.unheard: Spans = []
        """When its audio could not be decoded."""
        self.sounds: tuple[Spans, ...] = tuple([] for _ in Sound)
        self.was_heard = self.has_made_a_sound = self.has_talked = False
        self.keyed: Spans = []
        self.echoes: list[tuple[float, float, Echo]] = []
        """Of the opposite flow, in this one, with the time in which each was found."""

        self.scored: Spans = []
        self.clear: Spans = []
        """When it scored `HIDDEN_LOSS_MOS` or more."""
        self.fluent: Spans = []
        """When the scorer heard speech with hardly a pause, or in so much noise that no pause shows."""
        self.not_speech: Spans = []
        """When it heard music, tones or a modem."""
        self.low_windows: list[LowWindow] = []
        self.level_dbov: float | None = None
        """The active speech level of its latest windows."""

    @property
    def talk(self) -> Spans:
        return self.sounds[Sound.TALK]

    @property
    def ended_at(self) -> float:
        return self.flowing[-1][1] if self.flowing else self.started_at

    def signs_of_life(self) -> Spans:
        """A loud echo is one too: it shows that a microphone is open."""
        loud_echoes = (
            (start, end) for start, end, echo in self.echoes if echo.level_db > _OPEN_MICROPHONE_DB
        )
        alive = Sound.TALK, Sound.TONE, Sound.OTHER, Sound.BACKGROUND
        return union(*(self.sounds[sound] for sound in alive), self.keyed, loud_echoes)

    def loop_samples(self) -> Iterator[tuple[float, float]]:
        return zip(self.loops[::2], self.loops[1::2], strict=True)

    def add_audio(self, samples: Floats, sample_rate: int, time: float) -> None:
        self.envelope, self.was_heard = self.envelope or Envelope(), True
        self.envelope.add(samples, sample_rate, time)

    def add_loss(self, loss: Loss, is_reported: bool = False) -> None:
        entries = self.reported_losses if is_reported else self.losses
        if 0 < loss.missing <= loss.expected and loss.end > loss.start and len(entries) < _MAX_ENTRIES:
            entries.append(loss)

    def add_loop(self, time: float, seconds: float) -> None:
        if len(self.loops) < _MAX_ENTRIES:
            self.loops.extend((time, seconds))

    def add_window(self, window: Window, origin: float, hop_seconds: float) -> None:
        """`origin` is the time from which the window counts."""
        start = origin + (window.start_seconds + window.end_seconds - hop_seconds) / 2
        end, bridge = start + hop_seconds, hop_seconds / 2
        if window.mos is None:
            if window.sound in ("music", "tones", "modem"):
                extend(self.not_speech, start, end, bridge)
            elif window.sound == "static" and window.state == "non_speech":
                extend(self.sounds[Sound.STATIC], start, end, SPURT_GAP_SECONDS)
            return
        extend(self.scored, start, end, bridge)
        is_buried = window.cause == "noise" and window.mos < _BURIED_MOS
        if is_buried or (window.measures.get("speech_ratio") or 0.0) >= _FLUENT_RATIO:
            extend(self.fluent, start, end, bridge)
        if window.mos >= policy.HIDDEN_LOSS_MOS:
            extend(self.clear, start, end, bridge)
        if (level_dbov := window.measures.get("speech_level_dbov")) is not None:
            self.level_dbov = (
                level_dbov if self.level_dbov is None else (3 * self.level_dbov + level_dbov) / 4
            )
        mos = window.mos if window.hop_mos is None else window.hop_mos
        if mos < policy.BAD_MOS and window.cause and len(self.low_windows) < _MAX_ENTRIES:
            self.low_windows.append(LowWindow(start, end, mos, window.cause, window.reference))

    def withdraw(self, since: float) -> None:
        """Forget the damage from this time on, which was the capture's."""
        self.losses = [loss for loss in self.losses if loss.end <= since]
        self.low_windows = [window for window in self.low_windows if window.end <= since]

    def listen(self, until: float, opposite: "Flow | None") -> None:
        """Find the sounds up to this time, and any echo of the opposite flow."""
        end = math.floor(until * ROWS_PER_SECOND)
        start = max(math.floor(self.listened_until * ROWS_PER_SECOND), end - KEPT_ROWS + LAGS)
        self.listened_until = max(until, self.listened_until)
        if not self.envelope or start >= min(end, self.envelope.end):
            return
        first = start - LAGS
        sent = rows = self.envelope.rows(first, min(end, self.envelope.end))
        echo_rows, echo_db = 0, 2 * SILENCE_DB
        if opposite and opposite.envelope:
            sent = opposite.envelope.rows(first, first + len(rows))
            if (echo := find_echo(sent, rows)) and echo.level_db > policy.FAINTEST_ECHO_DB:
                self.echoes.append((start / ROWS_PER_SECOND, until, echo))
            elif self.echoes and until - self.echoes[-1][1] < _ECHO_MEMORY_SECONDS:
                echo = self.echoes[-1][2]
            if echo:
                echo_rows, echo_db = round(echo.delay_seconds * ROWS_PER_SECOND), echo.level_db
        for sound, begin, stop in find_sounds(rows, LAGS, sent, echo_rows, echo_db).tolist():
            times = (first + begin) / ROWS_PER_SECOND, (first + stop) / ROWS_PER_SECOND
            extend(self.sounds[sound], *times, SPURT_GAP_SECONDS)
            self.has_made_a_sound, self.has_talked = True, self.has_talked or sound == Sound.TALK

    def forget_before(self, time: float) -> None:
        """Drop the evidence that grows with every second. Its findings have been settled."""
        for spans in (*self.sounds, self.keyed, self.scored, self.clear, self.fluent, self.not_speech):
            drop_before(spans, time)
        for spans in (self.flowing, self.unheard, self.unseen):
            del spans[: sum(end < time for _, end in spans[1:])]  # The last one before that time stays.
        self.losses = [loss for loss in self.losses if loss.end >= time]
        self.reported_losses = [loss for loss in self.reported_losses if loss.end >= time]
        self.low_windows = [window for window in self.low_windows if window.end >= time]
        self.echoes = [found for found in self.echoes if found[1] >= time]
        self.loops = array("d", [value for pair in self.loop_samples() if pair[0] >= time for value in pair])
