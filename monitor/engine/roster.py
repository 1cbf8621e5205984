"""The RTP streams in progress: which call each belongs to, and how its packets are to be read."""

from collections.abc import Callable, Iterator

from monitor.audio.playout import Playout
from monitor.calls.call import Call, Host, Tie
from monitor.calls.dialogs import Dialogs
from monitor.calls.evidence import ENOUGH_SAMPLES, guess_formats, looks_encrypted
from monitor.calls.groups import Groups
from monitor.calls.statistics import Counts
from monitor.calls.table import StreamTable
from monitor.engine.guard import GuardedListener
from monitor.engine.indexes import SlotSet, StreamIndex
from monitor.engine.network import Network
from monitor.engine.streams import RtpStream
from monitor.settings import Settings
from monitor.wire.batch import Bytes, Endpoint, Records
from monitor.wire.decryptor import Decryptor
from monitor.wire.formats import STATIC_FORMATS, name_redundancy, parse_payload_option
from monitor.wire.rtp import identity
from monitor.wire.srtp import parse_srtp_key

_RUNNING_SECONDS = 5.0
_HANDOVER_SECONDS = 2.0
_STUDIED_PACKETS = 32


class Roster:
    def __init__(
        self, settings: Settings, ids: Iterator[int], new_listener: Callable[[], GuardedListener]
    ) -> None:
        self._settings, self._ids, self._new_listener = settings, ids, new_listener
        self._user_formats = dict(
            parse_payload_option(f"{number}={text}") for number, text in settings.payloads.items()
        )
        self._keys = tuple(key for text in settings.srtp_keys for key in parse_srtp_key(text))
        self.table = StreamTable(settings.max_streams, settings.hop_seconds)
        self.playout = Playout(settings.max_streams, max_buffer_seconds=settings.jitter_buffer_seconds)
        self.dialogs = Dialogs(settings.max_dialogs)
        self.groups = Groups(settings.groups, settings.max_groups)
        self.streams: dict[int, RtpStream] = {}
        """By slot."""
        self.by_call: StreamIndex[Call] = StreamIndex()
        self._untied: StreamIndex[Endpoint] = StreamIndex()
        self._by_ssrc: StreamIndex[tuple[int, Host, Host]] = StreamIndex()
        self.encrypted = SlotSet(settings.max_streams)
        self.unclear = SlotSet(settings.max_streams)
        """The streams that need more `study`."""
        self.changed: dict[int, RtpStream] = {}
        """The streams whose `obstacle` may have changed since the engine last looked, by slot."""

    def open(self, packets: Records, data: Bytes) -> RtpStream:
        """Start a stream from its first packets."""
        table, settings = self.table, self._settings
        slot, (src, dst, ssrc) = table.open(packets[0]), identity(packets[0])
        network = Network(table.last_time(slot), settings.window_seconds, settings.hop_seconds)
        group, listener = self.groups.name(src), self._new_listener()
        stream = RtpStream(next(self._ids), (src, dst, ssrc), group, table, slot, listener, network)
        self.streams[slot] = stream
        self._by_ssrc.add((ssrc, src.host, dst.host), stream)
        self.playout.open(slot, {})
        self._tie(stream, self.dialogs.tie(src, dst, stream.started_at))
        self.study(stream, packets[:_STUDIED_PACKETS], data)
        return stream

    def close(self, stream: RtpStream) -> None:
        self._untie(stream)
        self._by_ssrc.discard((stream.ssrc, stream.src.host, stream.dst.host), stream)
        self.table.close(stream.slot)
        self.changed.pop(stream.slot, None)
        self.encrypted.discard(stream.slot)
        self.unclear.discard(stream.slot)
        stream.feedback.opposite = None
        del self.streams[stream.slot]

    def study(self, stream: RtpStream, packets: Records, data: Bytes) -> None:
        """Learn from a stream's early packets what they carry, and whether they are encrypted."""
        assert stream.evidence
        stream.evidence.add(packets, data)
        samples = stream.evidence.by_type()
        stream.guesses = guess_formats(samples, named=stream.described.keys() | self._user_formats.keys())
        self._read_formats(stream)
        main = min(samples, key=lambda number: stream.formats[number].is_signal)
        stream.use_format(payload := stream.formats[main])
        stream.is_cut |= bool(packets["cut"].any())
        verdict = None if stream.is_cut else looks_encrypted(samples[main], payload)
        if verdict is None:
            verdict = bool(stream.tie and stream.tie.media.is_secure)
        self._expect_srtp(stream, verdict or bool(stream.decryptor and stream.decryptor.has_key))
        if payload.is_signal or len(samples[main]) < ENOUGH_SAMPLES:
            self.unclear.add(stream.slot)
        else:
            self.unclear.discard(stream.slot)
            stream.evidence = None
        self._review(stream)

    def follow(self, call: Call, time: float) -> None:
        """Bring the streams that a call has, or now describes, up to date with it."""
        for stream in dict.fromkeys([*self.by_call[call], *self._latecomers(call, time)]):
            if stream.on_hold != call.on_hold:
                self.table.allow_jump(stream.slot, time)
                stream.listener.ignore(stream.started_at, time)
            was_secure = stream.tie.media.is_secure if stream.tie else None
            self._tie(stream, tie := call.tie(stream.src, stream.dst) or stream.tie)
            if tie and was_secure is not None and was_secure != tie.media.is_secure:
                self._expect_srtp(stream, tie.media.is_secure)
            self._read_formats(stream)
            self._review(stream)

    def notice(self, stream: RtpStream, counts: Counts) -> None:
        """Follow a change of codec, and a stream that outlasts its call into the next on the same ports."""
        payload = stream.formats.get(counts.payload_type)
        if payload is not stream.format and payload and not payload.is_signal:
            stream.use_format(payload)
            self.changed[stream.slot] = stream
        ended_at = stream.tie.call.ended_at if stream.tie else None
        if ended_at and counts.time > ended_at + _HANDOVER_SECONDS:
            tie = self.dialogs.tie(stream.src, stream.dst, counts.time)
            if tie and tie.call.names_both(stream.src, stream.dst):
                self._tie(stream, tie)
                self._read_formats(stream)
                self._review(stream)

    def with_ssrc(self, ssrc: int, src: Endpoint, dst: Endpoint) -> RtpStream | None:
        """The stream that RTCP between these ends is about. Its ports are usually the same, or one lower."""
        streams = self._by_ssrc[ssrc, src.host, dst.host]
        fits = any if len(streams) == 1 else all  # One end may differ, if no other stream could be meant.
        for stream in streams:
            if fits((src.port - stream.src.port in (0, 1), dst.port - stream.dst.port in (0, 1))):
                return stream
        return None

    def _latecomers(self, call: Call, time: float) -> Iterator[RtpStream]:
        """The running streams that began before the call's SDP was seen."""
        if call.ended_at is not None or self.dialogs.calls.get(call.id) is not call:
            return
        for stream in (stream for at in call.media for stream in self._untied[at]):
            is_running = time - stream.last_time < _RUNNING_SECONDS
            if is_running and (
                stream.started_at > call.started_at or call.names_both(stream.src, stream.dst)
            ):
                yield stream

    def _tie(self, stream: RtpStream, tie: Tie | None) -> None:
        self._untie(stream)
        stream.tie = tie
        if tie:
            self.by_call.add(tie.call, stream)
            self.dialogs.count_stream(tie.call, 1)
            stream.described.update(tie.formats())
        else:
            self._untied.add(stream.src, stream)
            self._untied.add(stream.dst, stream)

    def _untie(self, stream: RtpStream) -> None:
        if stream.tie:
            self.by_call.discard(stream.tie.call, stream)
            self.dialogs.count_stream(stream.tie.call, -1)
        else:
            self._untied.discard(stream.src, stream)
            self._untied.discard(stream.dst, stream)

    def _expect_srtp(self, stream: RtpStream, is_encrypted: bool) -> None:
        stream.decryptor = (stream.decryptor or Decryptor()) if is_encrypted else None
        if is_encrypted and not stream.is_cut:
            self.encrypted.add(stream.slot)
        else:
            self.encrypted.discard(stream.slot)

    def _read_formats(self, stream: RtpStream) -> None:
        formats = name_redundancy(
            {**STATIC_FORMATS, **stream.guesses, **self._user_formats, **stream.described}
        )
        if formats != stream.formats:
            stream.formats = formats
            self.table.set_formats(stream.slot, formats)
            self.playout.set_formats(stream.slot, formats)

    def _review(self, stream: RtpStream) -> None:
        stream.on_hold = stream.tie.call.on_hold if stream.tie else False
        if stream.decryptor:
            stream.decryptor.offer((stream.tie.call.keys if stream.tie else ()) + self._keys)
        self.changed[stream.slot] = stream
