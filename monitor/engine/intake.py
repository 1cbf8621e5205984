"""Takes a batch of packets: follows its SIP and RTCP, and counts, decrypts and queues its RTP."""

import logging
from collections.abc import Callable, Iterable

import numpy as np

from monitor.calls.dialog import Dialog
from monitor.calls.probation import Probation, split_by
from monitor.calls.signalling import Seen, SipReader, read_whole
from monitor.calls.statistics import BLIND_SPOT, PAUSE, Counts
from monitor.engine.registry import StreamRegistry
from monitor.engine.streams import RtpStream
from monitor.engine.totals import Totals
from monitor.verdict.flow import SPURT_GAP_SECONDS, Loss
from monitor.verdict.spans import extend
from monitor.wire.batch import Bytes, Datagram, Endpoint, PacketBatch, Records, datagrams
from monitor.wire.feed import Mirrored, MirroredRtcp
from monitor.wire.rtcp import Goodbye, ReceptionReport, Report, SenderReport, parse_rtcp
from monitor.wire.rtp import RTP_PACKET, Sorter

_PADDED = 0x20
_BLIND_MARGIN_SECONDS = 0.25  # Arrival times and the listener's timeline differ by the jitter.

log = logging.getLogger("monitor")


class Intake:
    """`settle` is called whenever the registry's changes must take effect, ahead of playout."""

    def __init__(
        self, registry: StreamRegistry, totals: Totals, settle: Callable[[], None], wants_audio: bool
    ) -> None:
        self._registry, self._totals, self._settle, self._wants_audio = registry, totals, settle, wants_audio
        self._sorter, self._sip, self.probation = Sorter(), SipReader(), Probation()
        self.reports: list[Counts] = []
        """One for each hop of each stream since the engine last took them."""
        self.doubted: set[RtpStream] = set()
        """Streams whose receivers have just shown that the capture loses their packets."""

    def take(self, batch: PacketBatch, now: float) -> None:
        table, data = self._registry.table, batch.data
        if batch.dropped or batch.interrupted:
            table.note_drops(batch.tap, float(batch.packets["time"].max(initial=now)))
        for link in batch.lost_links:
            if streams := table.note_lost_link(
                batch.tap, link, float(batch.packets["time"].max(initial=now))
            ):
                log.warning("link %d (see `ip link`) is down; its streams (%d) go unjudged", link, streams)
        rtp, rtcp, sip, malformed = self._sorter.sort(batch)
        if len(sip):
            malformed += self._signal(self._sip.read(sip, data))
        if len(rtp):
            self.probation.add(table.look_up(rtp, batch.tap, batch.links_at(rtp["start"])), data)
            if self._registry.unclear:
                self._study(rtp, data)
            self._count(rtp, data)
        if len(rtcp):
            for datagram in datagrams(rtcp, data):
                self._feed_back(datagram)
        self._totals.add_tap(batch.tap, len(batch.packets), batch.dropped, batch.malformed + malformed)

    def take_mirrored(self, batch: Mirrored) -> list[MirroredRtcp]:
        """Returns the RTCP that is about no stream of the taps'."""
        self._totals.add_tap(batch.tap, 0, 0, self._signal(read_whole(batch.sip), is_mirrored=True))
        return [rtcp for rtcp in batch.rtcp if not self._apply_reports(*rtcp[:5])]

    def admit(self, now: float, everything: bool = False) -> Records:
        """Open the streams that have passed probation, and count their packets. Returns lone packets."""
        table = self._registry.table
        streams, data, refused, strays = self.probation.release(
            now, table.capacity - len(table), table.capacity, everything
        )
        self._totals.refused_streams += refused
        for packets in streams:
            packets["slot"] = self._registry.open(packets, data).slot
        if streams:  # As bytes, since NumPy is slow to join many structured arrays.
            self._count(np.concatenate([own.view(np.uint8) for own in streams]).view(RTP_PACKET), data)
        return strays

    def _signal(self, messages: Iterable[Seen], is_mirrored: bool = False) -> int:
        """Returns the number of malformed messages."""
        malformed = 0
        calls: dict[Dialog, float] = {}
        for time, src, dst, message in messages:
            if message is None:
                malformed += 1
            elif dialog := self._registry.dialogs.receive(time, src, dst, message, is_mirrored):
                calls[dialog] = time
        for dialog, time in calls.items():
            self._registry.follow(dialog, time)
        return malformed

    def _study(self, packets: Records, data: Bytes) -> None:
        registry = self._registry
        chosen = packets.take(registry.unclear.select(packets))
        for own in split_by(chosen, chosen["slot"]):
            registry.study(registry.streams[own["slot"][0]], own, data)

    def _count(self, packets: Records, data: Bytes) -> None:
        registry = self._registry
        counted = registry.table.count(packets)
        if registry.encrypted:
            self._decrypt(counted.packets, data)
        self._settle()
        for slot, kind, start, end in counted.incidents.tolist():
            stream = registry.streams[slot]
            if kind == BLIND_SPOT:
                stream.listener.ignore(start - _BLIND_MARGIN_SECONDS, end + _BLIND_MARGIN_SECONDS)
                extend(stream.flow.unseen, start, end)
            elif kind == PAUSE:
                stream.note_pause(start, end)
            else:
                extend(stream.flow.keyed, end, end, SPURT_GAP_SECONDS)
        self.reports += registry.table.report(counted, registry.playout.push(counted.packets, data))

    def _decrypt(self, packets: Records, data: Bytes) -> None:
        """Replace SRTP payloads by the plain ones, in place. One that fails authentication becomes empty."""
        chosen = self._registry.encrypted.select(packets)
        view, streams = data.data, self._registry.streams
        columns = (packets[name][chosen].tolist() for name in ("slot", "start", "offset", "end"))
        lengths = []
        for slot, start, offset, end in zip(*columns, strict=True):
            stream = streams[slot]
            assert stream.decryptor
            is_wanted = self._wants_audio and not (stream.overloaded or stream.on_hold)
            had_key = stream.decryptor.has_key
            if plain := stream.decryptor.rtp(bytes(view[start:end]), offset - start, is_wanted):
                view[start : start + len(plain)] = plain
            if stream.decryptor.has_key != had_key:
                self._registry.changed[slot] = stream
            padding = plain[-1] if plain and plain[0] & _PADDED else 0
            lengths.append(max(start + len(plain) - offset - padding, 0))
        packets["length"][chosen] = lengths

    def _feed_back(self, datagram: Datagram) -> None:
        time, src, dst, payload = datagram
        own = self._registry.with_ssrc(ssrc := int.from_bytes(payload[4:8]), src, dst)
        plain = own.decryptor.rtcp(payload) if own and own.decryptor else None
        self._apply_reports(time, src, dst, ssrc, parse_rtcp(plain or payload) or [])

    def _apply_reports(
        self, time: float, src: Endpoint, dst: Endpoint, ssrc: int, reports: list[Report]
    ) -> bool:
        """Returns whether any was about a known stream."""
        own, is_known = self._registry.with_ssrc(ssrc, src, dst), False
        for report in reports:
            is_own = isinstance(report, SenderReport | Goodbye)
            if not (stream := self._registry.with_ssrc(report.ssrc, *((src, dst) if is_own else (dst, src)))):
                continue
            is_known = True
            if isinstance(report, SenderReport):
                stream.feedback.sent(report, time)
            elif isinstance(report, Goodbye):
                stream.goodbye_at = time
            elif isinstance(report, ReceptionReport):
                stream.feedback.opposite = own.feedback if own else None
                self._receive_report(stream, report, time)
            else:
                stream.feedback.extended(report)
        return is_known

    def _receive_report(self, stream: RtpStream, report: ReceptionReport, time: float) -> None:
        assert stream.format
        was_lossy = stream.feedback.capture_is_lossy
        interval = stream.feedback.received(report, time, stream.format.clock_rate)
        if stream.is_voice:
            stream.flow.add_loss(
                Loss(interval.start, time, interval.lost_beyond, interval.expected), is_reported=True
            )
            if interval.loop_seconds is not None:
                stream.flow.add_loop(time, interval.loop_seconds)
        if not stream.feedback.capture_is_lossy:
            stream.listener.confirm()
        elif not was_lossy:
            self.doubted.add(stream)
