"""The RTP streams in progress: which call each belongs to, and how its packets are to be read."""

from collections.abc import Iterator

from monitor.audio.playout import Playout
from monitor.calls.dialog import CallBinding, Dialog, Host
from monitor.calls.dialog_table import DialogTable
from monitor.calls.evidence import ENOUGH_SAMPLES, guess_formats, looks_encrypted
from monitor.calls.groups import Groups
from monitor.calls.statistics import Counts
from monitor.calls.table import StreamTable
from monitor.engine.indexes import SlotSet, StreamIndex
from monitor.engine.loss_window import LossWindow
from monitor.engine.streams import NewListener, RtpStream
from monitor.settings import Settings
from monitor.wire.batch import Bytes, Endpoint, Records
from monitor.wire.decryptor import Decryptor
from monitor.wire.formats import STATIC_FORMATS, name_redundancy, parse_payload_option
from monitor.wire.rtp import identity
from monitor.wire.srtp import parse_srtp_key

_RUNNING_SECONDS = 5.0
_HANDOVER_SECONDS = 2.0
_STUDIED_PACKETS = 32


class StreamRegistry:
    def __init__(self, settings: Settings, ids: Iterator[int], new_listener: NewListener) -> None:
        self._settings, self._ids, self._new_listener = settings, ids, new_listener
        self._user_formats = dict(
            parse_payload_option(f"{number}={text}") for number, text in settings.payloads.items()
        )
        self._keys = tuple(key for text in settings.srtp_keys for key in parse_srtp_key(text))
        self.table = StreamTable(settings.max_streams, settings.hop_seconds)
        self.playout = Playout(settings.max_streams, max_buffer_seconds=settings.jitter_buffer_seconds)
        self.dialogs = DialogTable(settings.max_dialogs, settings.link_headers)
        self.groups = Groups(settings.groups, settings.max_groups)
        self.streams: dict[int, RtpStream] = {}
        """By slot."""
        self.by_dialog: StreamIndex[Dialog] = StreamIndex()
        self._unbound: StreamIndex[Endpoint] = StreamIndex()
        self._by_ssrc: StreamIndex[tuple[int, Host, Host]] = StreamIndex()
        self.encrypted = SlotSet(settings.max_streams)
        self.unclear = SlotSet(settings.max_streams)
        """The streams that need more `study`."""
        self.changed: dict[int, RtpStream] = {}
        """The streams whose `skip_reason` may have changed since the engine last looked, by slot."""

    def open(self, packets: Records, data: Bytes) -> RtpStream:
        """Start a stream from its first packets."""
        table, settings = self.table, self._settings
        slot, (src, dst, ssrc) = table.open(packets[0]), identity(packets[0])
        network = LossWindow(table.last_time(slot), settings.window_seconds, settings.hop_seconds)
        group = self.groups.name(src)
        stream = RtpStream(next(self._ids), (src, dst, ssrc), group, table, slot, self._new_listener, network)
        self.streams[slot] = stream
        self._by_ssrc.add((ssrc, src.host, dst.host), stream)
        self.playout.open(slot, {})
        self._bind(stream, self.dialogs.bind(src, dst, stream.started_at))
        self.study(stream, packets[:_STUDIED_PACKETS], data)
        return stream

    def close(self, stream: RtpStream) -> None:
        self._unbind(stream)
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
            verdict = bool(stream.binding and stream.binding.media.is_secure)
        self._expect_srtp(stream, verdict or bool(stream.decryptor and stream.decryptor.has_key))
        if payload.is_signal or len(samples[main]) < ENOUGH_SAMPLES:
            self.unclear.add(stream.slot)
        else:
            self.unclear.discard(stream.slot)
            stream.evidence = None
        self._review(stream)

    def follow(self, dialog: Dialog, time: float) -> None:
        """Bring the streams that a call has, or now describes, up to date with it."""
        for stream in dict.fromkeys([*self.by_dialog[dialog], *self._latecomers(dialog, time)]):
            if stream.on_hold != dialog.on_hold:
                self.table.allow_jump(stream.slot, time)
                stream.listener.ignore(stream.started_at, time)
            was_secure = stream.binding.media.is_secure if stream.binding else None
            self._bind(stream, binding := dialog.bind(stream.src, stream.dst) or stream.binding)
            if binding and was_secure is not None and was_secure != binding.media.is_secure:
                self._expect_srtp(stream, binding.media.is_secure)
            self._read_formats(stream)
            self._review(stream)

    def notice(self, stream: RtpStream, counts: Counts) -> None:
        """Follow a change of codec, and a stream that outlasts its call into the next on the same ports."""
        payload = stream.formats.get(counts.payload_type)
        if payload is not stream.format and payload and not payload.is_signal:
            stream.use_format(payload)
            self.changed[stream.slot] = stream
        ended_at = stream.binding.dialog.ended_at if stream.binding else None
        if ended_at and counts.time > ended_at + _HANDOVER_SECONDS:
            binding = self.dialogs.bind(stream.src, stream.dst, counts.time)
            if binding and binding.dialog.names_both(stream.src, stream.dst):
                self._bind(stream, binding)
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

    def _latecomers(self, dialog: Dialog, time: float) -> Iterator[RtpStream]:
        """The running streams that began before the call's SDP was seen."""
        if dialog.ended_at is not None or self.dialogs.by_call_id.get(dialog.id) is not dialog:
            return
        for stream in (stream for at in dialog.media for stream in self._unbound[at]):
            is_running = time - stream.last_time < _RUNNING_SECONDS
            if is_running and (
                stream.started_at > dialog.started_at or dialog.names_both(stream.src, stream.dst)
            ):
                yield stream

    def _bind(self, stream: RtpStream, binding: CallBinding | None) -> None:
        self._unbind(stream)
        stream.binding = binding
        if binding:
            self.by_dialog.add(binding.dialog, stream)
            self.dialogs.count_stream(binding.dialog, 1)
            stream.described.update(binding.formats())
        else:
            self._unbound.add(stream.src, stream)
            self._unbound.add(stream.dst, stream)

    def _unbind(self, stream: RtpStream) -> None:
        if stream.binding:
            self.by_dialog.discard(stream.binding.dialog, stream)
            self.dialogs.count_stream(stream.binding.dialog, -1)
        else:
            self._unbound.discard(stream.src, stream)
            self._unbound.discard(stream.dst, stream)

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
        stream.on_hold = stream.binding.dialog.on_hold if stream.binding else False
        if stream.decryptor:
            stream.decryptor.offer((stream.binding.dialog.keys if stream.binding else ()) + self._keys)
        self.changed[stream.slot] = stream
