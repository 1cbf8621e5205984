"""Turns what the streams' listeners hear, and their packet counts, into windows, gauges and totals."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from monitor.audio.prompt import load_references
from monitor.calls.statistics import Counts
from monitor.engine.guard import GuardedListener
from monitor.engine.listener import Samples
from monitor.engine.loss_window import network_scores
from monitor.engine.snapshot import LiveStream
from monitor.engine.streams import ACQUIRING, FAILED, SILENT, AudioStream, RtpStream
from monitor.engine.totals import Totals
from monitor.quality.matching.library import Library
from monitor.quality.model import load_model
from monitor.quality.scorer import Scorer
from monitor.results import Window
from monitor.settings import Settings
from monitor.verdict.flow import Loss

References = Mapping[str, tuple[Samples, int]]
OnAudio = Callable[[int, str, Samples, int, float], None]
"""Takes a stream's id and label, its next samples (copy them to keep them), their rate and arrival time."""

_STALE_SECONDS = 1.5  # How long after it was due a window may be, before the last one is withdrawn.

log = logging.getLogger("monitor")


class Scoring:
    def __init__(
        self,
        settings: Settings,
        totals: Totals,
        references: References | None,
        on_audio: OnAudio | None,
        publishes: bool,
    ) -> None:
        self._totals, self._on_audio, self._publishes = totals, on_audio, publishes
        self._is_on, self._hop_seconds = settings.audio, settings.hop_seconds
        self._stale_seconds = settings.hop_seconds + _STALE_SECONDS
        if settings.audio:
            prompts = load_references(settings.references) if references is None else references
            self._scorer = partial(
                Scorer,
                Library(prompts, pair_legs=settings.pair_legs),
                window_seconds=settings.window_seconds,
                hop_seconds=settings.hop_seconds,
                scale=settings.scale,
                model=load_model(settings.model),
                compact=True,
            )
            self._scorer(8000).finish()  # Refuses bad settings now, and not at the first call.
        self._logged_errors: set[type] = set()
        self.live: dict[int, LiveStream] = {}
        self.windows: list[LiveStream] = []

    def new_listener(self, stream: AudioStream) -> GuardedListener:
        return GuardedListener(
            lambda rate, time: self._scorer(rate, started_at=time, peer=stream), self._is_on
        )

    def hear(self, stream: AudioStream, samples: Samples, sample_rate: int, time: float) -> None:
        if self._on_audio:
            self._on_audio(stream.id, stream.label, samples, sample_rate, time)
        stream.flow.add_audio(samples, sample_rate, time)
        stream.listener.hear(samples, sample_rate, time)

    def take_windows(self, streams: Sequence[AudioStream], now: float) -> None:
        """Take the windows that the streams' listeners have completed."""
        completed = [stream.listener.take_windows() for stream in streams]
        for stream, windows in zip(streams, completed, strict=True):
            self._add_windows(stream, windows, now)
            if stream.listener.error and not stream.has_failed:
                self._report_failure(stream, stream.listener.error)

    def _report_failure(self, stream: AudioStream, error: Exception) -> None:
        """A bug that hits every stream must not flood the log, so each type of error gets one traceback."""
        traceback = None if type(error) in self._logged_errors else error
        self._logged_errors.add(type(error))
        log.error("scoring failed for %s; other streams go on: %r", stream.label, error, exc_info=traceback)
        stream.has_failed, stream.score = True, FAILED
        self._totals.failed_streams += 1
        if self._publishes:
            self.windows.append(self.publish(stream))

    def _add_windows(self, stream: AudioStream, windows: Sequence[Window], now: float) -> None:
        offset_seconds = stream.listener.origin - stream.started_at
        for window in windows:
            stream.flow.add_window(window, stream.listener.origin, self._hop_seconds)
            if window.mos is not None:
                middle_seconds = offset_seconds + (window.start_seconds + window.end_seconds) / 2
                stream.timeline.add_window(middle_seconds, window)
            if self._publishes:
                stream.score, stream.scored_at = window, now
                self._totals.add_window(stream.group, stream.codec, window)
                self.windows.append(self.publish(stream))

    def add_counts(self, reports: Sequence[tuple[RtpStream, Counts]], now: float) -> None:
        """Take each stream's counts at the end of a hop."""
        steps, conditions = [], []
        for stream, counts in reports:
            network = stream.network
            before = network.latest
            conditions.append(network.advance(counts, stream.feedback.round_trip_seconds))
            steps.append((stream, before, counts))
        for (stream, before, counts), mos in zip(steps, network_scores(conditions), strict=True):
            self._add_to_timeline(stream, before, counts, mos)
            if self._publishes:
                self._publish_counts(stream, mos, now)

    def close_counts(self, reports: Sequence[tuple[RtpStream, Counts]]) -> None:
        """Take each stream's last counts, and rate it from its first packet to its last."""
        conditions = []
        for stream, counts in reports:
            before, stream.network.latest = stream.network.latest, counts
            conditions.append(stream.network.conditions(Counts(), stream.feedback.round_trip_seconds))
            if stream.is_voice:
                self._add_to_timeline(stream, before, counts, None)
                uncounted = stream.network.uncounted(stream.feedback.reported_lost)
                self._totals.add_packets(stream.group, stream.codec, uncounted, None)
        for (stream, _), mos in zip(reports, network_scores(conditions), strict=True):
            stream.network.overall_mos = mos

    def withdraw_doubted(self, stream: RtpStream, counts: Counts) -> None:
        """Take back the scores of audio with holes that its listener never had."""
        stream.listener.forget()
        stream.listener.ignore(stream.started_at, counts.time)
        stream.timeline.withdraw(stream.feedback.agreed_at - stream.started_at)
        stream.flow.withdraw(stream.feedback.agreed_at)
        stream.network.restart(counts)
        stream.score = stream.score if stream.skipped_for else ACQUIRING

    def withdraw_idle(self, stream: RtpStream, now: float) -> bool:
        """Take back what is out of date about a stream that has stopped. Returns whether anything was."""
        network = stream.network
        has_stopped = network.mos is not None and now - stream.last_time > self._stale_seconds
        if has_stopped:
            network.mos = network.loss_ratio = None
            stream.score = SILENT if stream.score is ACQUIRING else stream.score
        return self.withdraw_stale(stream, now) or has_stopped

    def withdraw_stale(self, stream: AudioStream, now: float) -> bool:
        """Take back a score that no window has renewed. Returns whether there was one."""
        if now - stream.scored_at > self._stale_seconds and isinstance(stream.score, Window):
            stream.score = ACQUIRING if stream.listener.is_resuming else SILENT
            return True
        return False

    def publish(self, stream: AudioStream) -> LiveStream:
        live = self.live[stream.id] = stream.live()
        return live

    def _add_to_timeline(self, stream: RtpStream, before: Counts, counts: Counts, mos: float | None) -> None:
        if (expected := counts.expected - before.expected) > 0:
            seconds = (before.time + counts.time) / 2 - stream.started_at
            if (missing := counts.missing - before.missing) > 0:
                start = min(
                    before.time, counts.time - self._hop_seconds
                )  # Packets come in a rush after a stall.
                stream.flow.add_loss(Loss(start, counts.time, min(missing, expected), expected))
            stream.timeline.add_packets(seconds, counts.lost - before.lost, expected, mos)

    def _publish_counts(self, stream: RtpStream, mos: float, now: float) -> None:
        stream.network.mos = mos
        self._totals.add_packets(
            stream.group, stream.codec, stream.network.uncounted(stream.feedback.reported_lost), mos
        )
        self._totals.skipped_windows += stream.overloaded
        # A stream that is being scored shows these counts with its next window.
        if self.withdraw_stale(stream, now) or not isinstance(stream.score, Window):
            self.windows.append(self.publish(stream))
