"""The engine: batches in, windows and finished streams out. It has no sockets, and time is an argument."""

import itertools
import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from monitor.audio.playout import STREAMS_AT_ONCE, Heard
from monitor.engine.calls import Calls
from monitor.engine.inbox import Inbox
from monitor.engine.intake import Intake
from monitor.engine.lifecycle import IDLE_SECONDS, Silence, explain
from monitor.engine.overload import LEAST_STREAMS, LONGEST_TICK_SECONDS, LoadShedder
from monitor.engine.registry import StreamRegistry
from monitor.engine.reported import ReportedStreams
from monitor.engine.samples import SampleStreams
from monitor.engine.scoring import OnAudio, References, Scoring
from monitor.engine.snapshot import Progress, Snapshot
from monitor.engine.streams import ACQUIRING, AudioStream, RtpStream
from monitor.engine.totals import Totals
from monitor.engine.warmup import compile_kernels
from monitor.results import Call, Score
from monitor.settings import Settings
from monitor.wire.batch import PacketBatch, SampleBatch
from monitor.wire.feed import CallAudio, CallAudioEnded, Feed, Mirrored, Tally

_TAP_DELAY_SECONDS = 0.25
"""A live tap has delivered every packet that is older than this."""
# Handing audio to a scorer costs the same for any length, so the more streams, the less often it is done.
_PLAY_SECONDS_PER_STREAM, _MAX_PLAY_SECONDS = 0.002, 1.0
_DECODER_SETTLING_SECONDS = 0.2  # One that starts in mid-speech distorts it at first.
_CHECK_SECONDS = 1.0
_CLOCK_STEP_SECONDS = 1.0
_STALL_SECONDS = 1.0

log = logging.getLogger("monitor")


class Engine:
    """Any thread may `feed` it and read its `snapshot`. One at a time calls `tick` and `finish`.

    A `realtime` engine is ticked by the system's clock: it sheds audio when it cannot keep up, and notices
    when that clock is set. One that does not `publish` makes finished streams and calls only, which costs
    less. One that `saves` also makes records of the calls in progress.
    """

    def __init__(
        self,
        settings: Settings,
        references: References | None = None,
        on_audio: OnAudio | None = None,
        *,
        realtime: bool = False,
        publishes: bool = True,
        saves: bool = False,
    ) -> None:
        self._settings, self._realtime, self._publishes = settings, realtime, publishes
        self._ids, self._inbox, self._totals = itertools.count(1), Inbox(), Totals()
        self._shedder = LoadShedder()
        self._scoring = Scoring(settings, self._totals, references, on_audio, publishes)
        self._registry = StreamRegistry(settings, self._ids, self._scoring.new_listener)
        self._intake = Intake(self._registry, self._totals, self._settle, settings.audio)
        self._calls = Calls(settings, self._registry, self._totals, publishes, saves)
        self._samples = SampleStreams(
            settings,
            self._ids,
            self._registry.groups,
            self._scoring,
            self._calls,
            self._totals,
            self._conclude,
        )
        self._reported = ReportedStreams(
            settings.max_dialogs,
            self._ids,
            self._registry,
            self._scoring,
            self._calls,
            self._totals,
            self._conclude,
        )
        self._now = self._checked_at = self._played_at = 0.0
        self._ticked_at: float | None = None
        self._was_stalled = False
        self.snapshot = Snapshot()
        if realtime:
            compile_kernels(settings.audio)

    def feed(self, batch: Feed) -> None:
        """Queue a batch for the next tick. SRTP in it is decrypted in place."""
        self._inbox.put(batch)

    @property
    def lag_seconds(self) -> float:
        """How long ago the oldest batch that is not yet scored was fed. Any thread may ask."""
        return self._inbox.lag_seconds

    def tick(self, now: float) -> Progress:
        """Work through what has been fed. Call it several times a hop."""
        began = time.monotonic()
        elapsed = 0.0 if self._ticked_at is None else began - self._ticked_at
        if self._realtime and self._ticked_at and abs(now - self._now - elapsed) > _CLOCK_STEP_SECONDS:
            self._start_afresh(now - self._now - elapsed)
        self._now, self._ticked_at = now, began
        streams = itertools.chain(
            self._registry.streams.values(), self._samples.channels(), self._reported.streams()
        )
        at_fault = (finding.group for call in self.snapshot.calls for finding in call.open_findings)
        self._registry.groups.advance(now, itertools.chain((stream.group for stream in streams), at_fault))
        self._take_batches()
        # After a stall the taps may not have caught up, and every stream would seem to have stopped.
        self._was_stalled = self._realtime and elapsed > _STALL_SECONDS and not self._was_stalled
        play_seconds = min(len(self._registry.streams) * _PLAY_SECONDS_PER_STREAM, _MAX_PLAY_SECONDS)
        if is_due := abs(now - self._played_at) >= play_seconds:
            self._play(now - _TAP_DELAY_SECONDS if self._realtime else now, began)
        if self._realtime:
            self._shedder.measure(time.monotonic() - began, elapsed)
        if is_due:  # Now, while no audio waits in playout.
            self._registry.changed.update(
                (s.slot, s) for s in self._shedder.rotate(now, now - self._played_at)
            )
            self._settle()
            self._played_at = now
            self._inbox.mark_scored()
        for group in self._registry.groups.take_retired():
            self._totals.forget_group(group)
        return self._publish()

    def finish(self) -> Progress:
        """Take what is still queued, and end every stream."""
        self._take_batches(everything=True)
        self._end_all()
        self.snapshot = replace(self._totals.snapshot(), doubts=tuple(self._calls.tracker.capture.doubts))
        self._inbox.mark_scored()
        return self._publish()

    def record_of(self, call_id: str) -> Call | None:
        """The whole record, so far, of the call in progress that has this `id`. Call it between ticks."""
        return self._calls.tracker.record_of(call_id)

    def _take_batches(self, everything: bool = False) -> None:
        registry, intake = self._registry, self._intake
        for batch in self._inbox.take():
            if isinstance(batch, PacketBatch):
                intake.take(batch, self._now)
                if batch.dropped or batch.interrupted or batch.lost_links:
                    self._calls.tracker.capture.note_blindness(self._now)
            elif isinstance(batch, SampleBatch | CallAudio | CallAudioEnded):
                self._samples.take(batch, self._now)
            elif isinstance(batch, Mirrored):
                for rtcp in intake.take_mirrored(batch):
                    self._reported.take(rtcp)
            elif isinstance(batch, Tally):
                self._totals.add_tap(batch.tap, batch.messages, batch.dropped, batch.malformed)
            elif dialog := registry.dialogs.take(batch):
                registry.follow(dialog, batch.time)
        self._samples.score(self._now)
        self._calls.follow_dialogs()
        self._calls.note_strays(intake.admit(self._now, everything))
        reports = [(registry.streams[counts.slot], counts) for counts in intake.reports]
        for stream, counts in reports:
            registry.notice(stream, counts)
        self._settle()
        doubted, intake.doubted, intake.reports = intake.doubted, set(), []
        self._scoring.add_counts([r for r in reports if r[0].is_voice and r[0] not in doubted], self._now)
        for stream in doubted:
            self._scoring.withdraw_doubted(stream, registry.table.counts(stream.slot))
            self._show(stream)

    def _play(self, settled: float, began: float) -> None:
        """Score the audio, and end the streams, of the time up to which every packet has been taken."""
        ended, dead = ([], []) if self._was_stalled else self._review_idle(settled)
        if self._settings.audio:
            pieces = self._registry.playout.pull(settled, dead)
            self._hear(
                self._until_deadline(pieces, began + LONGEST_TICK_SECONDS) if self._realtime else pieces
            )
        self._end(ended)
        if (ended or abs(self._now - self._checked_at) >= _CHECK_SECONDS) and not self._was_stalled:
            self._checked_at = self._now
            self._samples.check(settled)
            self._reported.check(settled)
            self._calls.tracker.check(settled)
            self._registry.dialogs.expire(settled)

    def _settle(self) -> None:
        changed = self._registry.changed
        while changed:
            self._apply_state(changed.popitem()[1])

    def _apply_state(self, stream: RtpStream) -> None:
        """Start or stop decoding a stream, as its hold, key, codec and turn allow."""
        is_new = stream.placement is None
        self._calls.place(stream)
        if stream.skip_reason() in (None, "overloaded") and self._settings.audio:
            self._shedder.join(stream, self._now)
        else:
            self._shedder.leave(stream)
        if stream.is_cut:
            self._calls.tracker.capture.raise_doubt("cut_packets")
        if (skipped_for := stream.skip_reason()) != stream.skipped_for:
            if skipped_for:
                stop = stream.listener.rest if stream.overloaded else stream.listener.interrupt
                stop()
                self._scoring.take_windows([stream], self._now)
            elif stream.skipped_for == "overloaded":
                stream.listener.ignore(stream.started_at, self._now + _DECODER_SETTLING_SECONDS)
            stream.skipped_for = skipped_for
            stream.score = Score(state=skipped_for) if skipped_for else ACQUIRING
        is_heard = self._settings.audio and skipped_for in (None, "silent", "non_speech")
        stream.note_hearing(is_heard, stream.started_at if is_new else self._now)
        self._registry.playout.set_decoding(stream.slot, self._settings.audio and not skipped_for)
        self._show(stream)

    def _until_deadline(self, pieces: Iterator[Heard], deadline: float) -> Iterator[Heard]:
        """The pieces that there is time for. The streams of the others lose their turn."""
        for index, piece in enumerate(pieces):
            if index >= LEAST_STREAMS and time.monotonic() > deadline:
                self._registry.changed.update((s.slot, s) for s in self._shedder.shed(from_slot=piece.slot))
                return
            yield piece

    def _hear(self, pieces: Iterable[Heard]) -> None:
        pieces = iter(pieces)
        while streams := [self._hear_piece(piece) for piece in itertools.islice(pieces, STREAMS_AT_ONCE)]:
            self._scoring.take_windows(streams, self._now)
            self._registry.changed.update((stream.slot, stream) for stream in streams if stream.has_failed)

    def _hear_piece(self, piece: Heard) -> RtpStream:
        stream = self._registry.streams[piece.slot]
        if piece.error:
            stream.listener.fail(piece.error)
            return stream
        if piece.skipped_seconds:
            stream.listener.interrupt()
        self._scoring.hear(stream, piece.samples, piece.sample_rate, piece.arrived_at)
        return stream

    def _review_idle(self, now: float) -> tuple[list[RtpStream], list[int]]:
        """The streams that have ended, and the slots of those whose listeners hear dead air."""
        registry, ended, dead = self._registry, [], []
        for slot in registry.table.idle_since(now - IDLE_SECONDS):
            stream = registry.streams[slot]
            siblings = registry.by_dialog[stream.binding.dialog] if stream.binding else []
            silence = explain(stream, siblings, now, self._settings.stream_timeout_seconds)
            if silence is Silence.END:
                ended.append(stream)
            elif silence is Silence.DEAD_AIR and not registry.table.may_be_unseen(slot):
                dead.append(slot)
            if self._publishes and self._scoring.withdraw_idle(stream, now):
                self._show(stream)
        return ended, dead

    def _end(self, streams: list[RtpStream]) -> None:
        if not streams:
            return
        registry = self._registry
        for stream in streams:
            self._hear(registry.playout.close(stream.slot))
        self._scoring.close_counts([(stream, registry.table.counts(stream.slot)) for stream in streams])
        for stream in streams:
            self._conclude(stream)
            self._shedder.leave(stream)
            registry.close(stream)

    def _end_all(self) -> None:
        self._samples.end_all()
        self._reported.check(float("inf"))
        if self._settings.audio:
            self._hear(self._registry.playout.pull(self._now))
        self._end(sorted(self._registry.streams.values(), key=lambda stream: stream.started_at))
        self._calls.tracker.finish(self._now)

    def _conclude(self, stream: AudioStream) -> None:
        stream.listener.finish()
        self._scoring.take_windows([stream], self._now)
        self._scoring.live.pop(stream.id, None)
        self._calls.end(stream, stream.record(in_progress=False))

    def _start_afresh(self, step_seconds: float) -> None:
        """Times from before and after a step of the clock cannot be compared, so no stream spans it."""
        log.warning("the system's clock was set by %+.1f s; streams in progress start again", step_seconds)
        self._end_all()
        self._registry.dialogs.shift_times(step_seconds)
        self._intake.probation.clear()
        self._inbox.drop_packets()
        self._registry.table.forget_drops()

    def _show(self, stream: RtpStream) -> None:
        if self._publishes and stream.is_voice:
            self._scoring.publish(stream)
        else:
            self._scoring.live.pop(stream.id, None)

    def _publish(self) -> Progress:
        scoring = self._scoring
        progress, scoring.windows = Progress(scoring.windows, [], [], [], []), []
        self._calls.take_progress(progress, self._now)
        if self._publishes:
            self.snapshot = replace(
                self._totals.snapshot(),
                time=self._now,
                streams=tuple(scoring.live.values()),
                calls=tuple(self._calls.tracker.live.values()),
                doubts=tuple(self._calls.tracker.capture.doubts),
            )
        return progress
