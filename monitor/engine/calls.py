"""Tells the call tracker about dialogs and streams, and the fleet's totals about the calls that it judges."""

from monitor.calls.dialog import CALLER, Dialog
from monitor.engine.registry import StreamRegistry
from monitor.engine.snapshot import Progress
from monitor.engine.streams import AudioStream, RtpStream
from monitor.engine.totals import Totals
from monitor.results import Stream
from monitor.settings import Settings
from monitor.verdict.flow import Place
from monitor.verdict.record import SIDES, is_failed
from monitor.verdict.tracker import CallTracker
from monitor.wire.batch import Endpoint, Records
from monitor.wire.rtp import identity


class Calls:
    def __init__(
        self, settings: Settings, registry: StreamRegistry, totals: Totals, live: bool, saves: bool
    ) -> None:
        self._registry, self._totals = registry, totals
        self.tracker = CallTracker(self.locate, settings.name, live=live, saves=saves)

    def follow_dialogs(self) -> None:
        changed, self._registry.dialogs.changed = self._registry.dialogs.changed, {}
        for dialog in changed:
            self.tracker.follow(dialog)

    def note_strays(self, packets: Records) -> None:
        for packet in packets:
            src, dst, _ = identity(packet)
            if binding := self._registry.dialogs.bind(src, dst, float(packet["time"])):
                self.tracker.note_lone_packet(binding.dialog, binding.side)

    def place_between(
        self, stream: AudioStream, ends: tuple[Place, Place], dialog: Dialog | None = None, side: int = CALLER
    ) -> None:
        """Put a new stream that is not of packets in its call."""
        placement = self.tracker.place(stream.id, stream, ends, stream.started_at, dialog, side)
        stream.enter(self.tracker, placement, stream.started_at)

    def place(self, stream: RtpStream) -> None:
        """Put a stream in the call of its dialog, if it is not there yet."""
        tracker, binding, old = self.tracker, stream.binding, stream.placement
        dialog, side = (binding.dialog, binding.side) if binding else (None, CALLER)
        if old and old.leg.dialog is dialog:
            return
        if old and dialog and not old.leg.dialog:
            stream.placement = tracker.adopt(old, dialog, side)
            return
        if old:
            tracker.remove(stream.id, old, None)
        since = stream.last_time if old else stream.started_at
        ends = (
            Place(str(stream.src), stream.src.host_text, stream.group),
            self.locate(stream.dst, claim=bool(dialog)),
        )
        if dialog and dialog.recording:  # The packets' addresses are the recorder's and its client's.
            sender, receiver = (Place(name, name, stream.group) for name in (SIDES[side], SIDES[1 - side]))
            ends = sender, receiver
        stream.enter(tracker, tracker.place(stream.id, stream, ends, since, dialog, side), since)

    def end(self, stream: AudioStream, record: Stream) -> None:
        assert stream.placement
        self.tracker.remove(stream.id, stream.placement, record)
        stream.listener.release()

    def take_progress(self, progress: Progress, now: float) -> None:
        """Add what the tracker has produced."""
        output = self.tracker.take_output()
        self._totals.failed_calls = self.tracker.failed_calls
        progress.finished.extend(output.streams)
        progress.saved.extend(output.saved)
        progress.opened.extend(output.opened)
        for record, finding in output.opened:
            self._totals.add_finding(record, finding)
        for record, dialogs, waits_seconds in output.ended:
            progress.calls.append(record)
            self._totals.add_call(record, waits_seconds)
            for dialog in dialogs:
                if invited := dialog.progress.invited:
                    self._totals.add_attempt(self.locate(invited).group, dialog, is_failed(dialog, now))

    def locate(self, endpoint: Endpoint, claim: bool = True) -> Place:
        return Place(str(endpoint), endpoint.host_text, self._registry.groups.name(endpoint, claim))
