"""Runs a capture through the engine, with the capture's own clock."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TypedDict, Unpack

from monitor.engine.engine import Engine
from monitor.engine.scoring import OnAudio
from monitor.engine.snapshot import Progress
from monitor.jit import kernel
from monitor.results import Call, Stream
from monitor.settings import Settings
from monitor.taps.capture import Contents, read_capture
from monitor.taps.clocks import on_one_clock
from monitor.taps.recording import recordings_at, replay_recordings
from monitor.wire.batch import PacketBatch, Records
from monitor.wire.omissions import has_omission

FILE_TIMEOUT_SECONDS = 60.0
"""Nobody waits for a stream in a file to end, so it may pause for this long and still be one stream."""
_TICK_SECONDS = 1.0
_TICK_SECONDS_WITHOUT_AUDIO = 4.0
_MAX_DISORDER_SECONDS = 10.0
_MAX_EMPTY_TICKS = 10
_MAX_TICK_BYTES = 32 << 20

_log = logging.getLogger(__name__)


class Options(TypedDict, total=False):
    reference: str | PathLike[str] | None
    """A prompt, or a folder of them."""
    audio: bool
    """Without it, only packets are counted."""
    on_audio: OnAudio | None
    """Is given what each listener heard."""
    on_progress: Callable[[int], None] | None
    """Is given the number of bytes read so far."""


def analyze(
    path: str | PathLike[str], settings: Settings | None = None, **options: Unpack[Options]
) -> Iterator[Stream]:
    """Yield each stream of a capture, a recording or a folder of recordings as it ends. `-` is a pipe."""
    return (stream for progress in examine(path, settings, **options) for stream in progress.finished)


def analyze_calls(
    path: str | PathLike[str], settings: Settings | None = None, **options: Unpack[Options]
) -> Iterator[Call]:
    """Yield each call of a capture, a recording or a folder of recordings as it ends, with its verdict."""
    return (call for progress in examine(path, settings, **options) for call in progress.calls)


def examine(
    path: str | PathLike[str],
    settings: Settings | None = None,
    *,
    reference: str | PathLike[str] | None = None,
    audio: bool = True,
    on_audio: OnAudio | None = None,
    on_progress: Callable[[int], None] | None = None,
) -> Iterator[Progress]:
    settings = settings or Settings()
    settings = replace(
        settings,
        audio=audio and settings.audio,
        references=settings.references if reference is None else (Path(reference),),
        stream_timeout_seconds=max(settings.stream_timeout_seconds, FILE_TIMEOUT_SECONDS),
    )
    if recordings := recordings_at(Path(path)):
        engine = Engine(settings, on_audio=on_audio, publishes=False)
        yield from replay_recordings(engine, recordings, on_progress)
        return
    contents, has_rtp = Contents(), False
    batches = read_capture(path, on_progress, contents)
    first = next(batches)  # A bad file is refused before the references are loaded.
    engine = Engine(settings, on_audio=on_audio, publishes=False)
    tick_seconds = _TICK_SECONDS if settings.audio else _TICK_SECONDS_WITHOUT_AUDIO
    for progress in replay(engine, on_one_clock(chain([first], batches)), tick_seconds):
        has_rtp = has_rtp or any(stream.packets for stream in progress.finished)
        yield progress
    if not has_rtp:
        _log.warning("the capture holds no RTP streams; %s", contents)
    if malformed := sum(tap.malformed for tap in engine.snapshot.taps.values()):
        _log.warning("%d malformed packets were skipped", malformed)
    if engine.snapshot.refused_streams:
        _log.warning(
            "some streams were left out, since max_streams (%d) were in progress", settings.max_streams
        )


def replay(engine: Engine, batches: Iterable[PacketBatch], tick_seconds: float) -> Iterator[Progress]:
    """Feed the batches to the engine a tick's worth at a time, and yield what each tick produced."""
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
                    yield engine.tick(now)
                began, fed_bytes = time, 0
            count, latest = _within(packets, began - _MAX_DISORDER_SECONDS, began + tick_seconds, latest)
            due = packets[:count]
            engine.feed(PacketBatch(batch.tap, due, batch.data, interrupted=has_omission(due)))
            packets = packets[count:]
        if batch.malformed:
            engine.feed(PacketBatch(batch.tap, packets, batch.data, malformed=batch.malformed))
        if (fed_bytes := fed_bytes + len(batch.data)) > _MAX_TICK_BYTES:
            yield engine.tick(latest)
            fed_bytes = 0
    yield from _finish(engine, latest)


def _ticks(began: float, until: float, tick_seconds: float) -> list[float]:
    """Time passes between packets too: in a few steps, however long the pause."""
    count = min(int((until - began) / tick_seconds), _MAX_EMPTY_TICKS)
    return [*(began + (until - began) * step / count for step in range(1, count)), until]


def _finish(engine: Engine, now: float) -> list[Progress]:
    return [engine.tick(now), engine.finish()]


@kernel
def _within(packets: Records, start: float, end: float, latest: float) -> tuple[int, float]:
    """How many packets there are before the first outside this span, and the latest time among them."""
    for index in range(len(packets)):
        time = packets[index]["time"]
        if not start <= time < end:
            return index, latest
        latest = max(latest, time)
    return len(packets), latest
