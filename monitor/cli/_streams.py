"""Streams in a terminal, as a table."""

from collections.abc import Sequence

from rich.table import Table

from monitor.cli._output import Cell, as_text, mos_cell, out, table
from monitor.engine.snapshot import LiveStream
from monitor.export.calls import score_of
from monitor.results import Stream, satisfaction

# A narrow terminal loses these columns, in this order, rather than have its rows folded.
_SPARE = ("SSRC", "Users", "Jitter ms", "Packets", "Loss %", "To")


def stream_table(streams: Sequence[Stream | LiveStream], title: str | None = None) -> Table:
    rows = [_cells(stream) for stream in streams]
    widths = {name: 2 + max(len(name), *(len(as_text(row[name])) for row in rows)) for name in rows[0]}
    if len({stream.group for stream in streams}) == 1:
        del widths["Group"]
    for name in _SPARE:
        if sum(widths.values()) > out.width:
            del widths[name]
    return table(list(widths), ([row[name] for name in widths] for row in rows), title=title)


def _cells(stream: Stream | LiveStream) -> dict[str, Cell]:
    score = score_of(stream)
    return {
        "From": stream.src,
        "To": stream.dst,
        "SSRC": stream.ssrc,
        "Group": stream.group,
        "Codec": stream.codec,
        "MOS": mos_cell(score.mos),
        "Users": satisfaction(score.mos) if score.mos else None,
        "Cause/state": stream.audio_fault or score.cause or score.state,
        "Net MOS": mos_cell(stream.network_mos),
        "Packets": stream.packets,
        "Loss %": _scaled(_loss_ratio(stream), 100),
        "Jitter ms": _scaled(_jitter_seconds(stream), 1000),
    }


def _loss_ratio(stream: Stream | LiveStream) -> float | None:
    if isinstance(stream, LiveStream):
        return stream.loss_ratio
    expected = stream.packets - stream.duplicates + stream.lost
    return stream.lost / expected if expected else None


def _jitter_seconds(stream: Stream | LiveStream) -> float | None:
    return stream.jitter_seconds if isinstance(stream, LiveStream) else stream.jitter_mean_seconds


def _scaled(value: float | None, factor: int) -> float | None:
    return None if value is None else value * factor
