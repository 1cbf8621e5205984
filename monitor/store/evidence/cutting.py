"""Cuts whole calls out of a capture that has been analysed, in one more pass over it."""

from collections.abc import Iterator, Sequence
from os import PathLike

from monitor.results import Call
from monitor.store.evidence.buffer import Wanted, select
from monitor.store.evidence.packets import Packets, media_rows, paths_of
from monitor.store.evidence.signalling import SipMessages
from monitor.taps.capture import read_capture
from monitor.taps.clocks import on_one_clock
from monitor.wire.batch import Datagram

_MARGIN_SECONDS = 2.0  # For the last RTCP. Ports are used again by later calls.


def cut(
    capture: str | PathLike[str], calls: Sequence[Call]
) -> Iterator[tuple[Call, list[Datagram], Packets]]:
    """Each call's SIP and media, a part at a time and in order."""
    wanted = [_media_of(call) for call in calls]
    owners = {call_id: index for index, call in enumerate(calls) for call_id in call.call_ids}
    messages = SipMessages()
    for batch in on_one_clock(read_capture(capture)):
        sip: dict[int, list[Datagram]] = {}
        for call_id, message in messages.read(batch):
            if call_id in owners:
                sip.setdefault(owners[call_id], []).append(message)
        times = batch.packets["time"]
        start, end = times.min(initial=float("inf")), times.max(initial=0.0)
        active = [at for at, own in enumerate(wanted) if at in sip or (own.start < end and own.end >= start)]
        if active:
            packets = Packets.of(media_rows(batch.packets, batch.data), batch.data)
            for index, media in zip(active, select([packets], [wanted[at] for at in active]), strict=True):
                yield calls[index], sip.get(index, []), media


def _media_of(call: Call) -> Wanted:
    paths = paths_of((stream.src, stream.dst) for stream in call.streams)
    return Wanted(paths, call.started_at.timestamp() - 0.001, call.ended_at.timestamp() + _MARGIN_SECONDS)
