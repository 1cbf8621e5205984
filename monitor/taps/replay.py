"""Runs a capture through the engine, with the capture's own clock."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path

from monitor.engine.engine import Engine
from monitor.engine.faults import NO_MEDIA, ONE_DIRECTION
from monitor.engine.scoring import OnAudio
from monitor.jit import kernel
from monitor.results import Stream
from monitor.settings import Settings
from monitor.taps.capture import Contents, read_capture
from monitor.taps.clocks import on_one_clock
from monitor.wire.batch import PacketBatch, Records

FILE_TIMEOUT_SECONDS = 60.0
"""Nobody waits for a stream in a file to end, so it may pause for this long and still be one stream."""
_TICK_SECONDS = 1.0
_TICK_SECONDS_WITHOUT_AUDIO = 4.0
_MAX_DISORDER_SECONDS = 10.0
_MAX_EMPTY_TICKS = 10
_MAX_TICK_BYTES = 32 << 20
_DOUBTFUL_STREAMS = 16

_log = logging.getLogger(__name__)


def analyze(
    path: str | PathLike[str],
    settings: Settings | None = None,
    *,
    reference: str | PathLike[str] | None = None,
    audio: bool = True,
    on_audio: OnAudio | None = None,
    on_progress: Callable[[int], None] | None = None,
) -> Iterator[Stream]:
    """Yield each stream of a pcap or pcapng file as it ends. The path `-` is standard input.

    `reference` is a prompt or a folder of them. Without `audio`, only packets are counted.
    `on_audio` is given what each listener heard, and `on_progress` the number of bytes read so far.
    """
    settings = settings or Settings()
    settings = replace(
        settings,
        audio=audio and settings.audio,
        references=settings.references if reference is None else (Path(reference),),
        stream_timeout_seconds=max(settings.stream_timeout_seconds, FILE_TIMEOUT_SECONDS),
    )
    contents, has_rtp = Contents(), False
    batches = read_capture(path, on_progress, contents)
    first = next(batches)  # A bad file is refused before the references are loaded.
    engine = Engine(settings, on_audio=on_audio, publishes=False)
    tick_seconds = _TICK_SECONDS if settings.audio else _TICK_SECONDS_WITHOUT_AUDIO
    streams = replay(engine, on_one_clock(chain([first], batches)), tick_seconds)
    for stream in _without_capture_faults(streams, engine):
        has_rtp |= stream.packets > 0
        yield stream
    if not has_rtp:
        _log.warning("the capture holds no RTP streams; %s", contents)
    if malformed := sum(tap.malformed for tap in engine.snapshot.taps.values()):
        _log.warning("%d malformed packets were skipped", malformed)
    if engine.snapshot.refused_streams:
        _log.warning(
            "some streams were left out, since max_streams (%d) were in progress", settings.max_streams
        )


def replay(engine: Engine, batches: Iterable[PacketBatch], tick_seconds: float) -> Iterator[Stream]:
    """Feed the batches to the engine a tick's worth at a time, and yield the streams that end."""
    began, latest = math.nan, 0.0
    fed_bytes = 0
    for batch in batches:
        packets = batch.packets
        while len(packets):
            time = float(packets["time"][0])
            if math.isnan(began):
                began = latest = time
            elif time < began - _MAX_DISORDER_SECONDS:  # Captures were joined, or their clock was set back.
                yield from _finish(engine, latest)
                began = latest = time
            elif time >= began + tick_seconds:
                for now in _ticks(began, time, tick_seconds):
                    yield from engine.tick(now).finished
                began, fed_bytes = time, 0
            count, latest = _within(packets, began - _MAX_DISORDER_SECONDS, began + tick_seconds, latest)
            engine.feed(PacketBatch(batch.tap, packets[:count], batch.data))
            packets = packets[count:]
        if batch.malformed:
            engine.feed(PacketBatch(batch.tap, packets, batch.data, malformed=batch.malformed))
        if (fed_bytes := fed_bytes + len(batch.data)) > _MAX_TICK_BYTES:
            yield from engine.tick(latest).finished
            fed_bytes = 0
    yield from _finish(engine, latest)


def _ticks(began: float, until: float, tick_seconds: float) -> list[float]:
    """Time passes between packets too: in a few steps, however long the pause."""
    count = min(int((until - began) / tick_seconds), _MAX_EMPTY_TICKS)
    return [*(began + (until - began) * step / count for step in range(1, count)), until]


def _finish(engine: Engine, now: float) -> list[Stream]:
    return engine.tick(now).finished + engine.finish().finished


def _without_capture_faults(streams: Iterable[Stream], engine: Engine) -> Iterator[Stream]:
    """The first streams with an audio fault wait for the end, which may put the blame on the capture."""
    doubtful: list[Stream] = []
    for stream in streams:
        if stream.audio_fault and len(doubtful) < _DOUBTFUL_STREAMS:
            doubtful.append(stream)
        else:
            yield stream
    warnings = engine.snapshot.warnings
    for stream in doubtful:
        if stream.audio_fault == "one_way":
            yield replace(stream, audio_fault=None) if ONE_DIRECTION in warnings else stream
        elif NO_MEDIA not in warnings:
            yield stream


@kernel
def _within(packets: Records, start: float, end: float, latest: float) -> tuple[int, float]:
    """How many packets there are before the first outside this span, and the latest time among them."""
    for index in range(len(packets)):
        time = packets[index]["time"]
        if not start <= time < end:
            return index, latest
        latest = max(latest, time)
    return len(packets), latest
