"""Runs call recordings through the engine. The first channel is the caller, and the second the callee."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from monitor.audio.files import SUFFIXES, mono, seekable_seconds
from monitor.audio.recording import Recording
from monitor.engine.engine import Engine
from monitor.engine.snapshot import Progress
from monitor.errors import InputError
from monitor.readers import naming
from monitor.wire.feed import AudioCall, CallAudio, CallAudioEnded
from monitor.wire.pcap import reader_for

GROUP = "recording"
_STEP_SECONDS = 2
_BEGINNING_BYTES = 64
_AUDIO_SIGNATURES = (b"RIFF", b"OggS", b"fLaC", b"ID3")

_log = logging.getLogger(__name__)


def recordings_at(path: Path) -> list[Path]:
    """The audio files that a path names: itself, or those in a folder and below. Empty for a capture."""
    with naming(str(path)):
        if path.is_dir():
            files = (file for file in path.rglob("*") if not file.name.startswith("."))
            if found := sorted(file for file in files if file.suffix.lower() in SUFFIXES and file.is_file()):
                return found
            raise ValueError("is a folder with no audio files in it")
        if str(path) == "-" or not path.is_file():
            return []
        with path.open("rb") as file:
            beginning = file.read(_BEGINNING_BYTES)
    is_audio = path.suffix.lower() in SUFFIXES or beginning.startswith(_AUDIO_SIGNATURES)
    return [path] if is_audio and not reader_for(beginning) else []


def replay_recordings(
    engine: Engine, files: list[Path], on_progress: Callable[[int], None] | None
) -> Iterator[Progress]:
    """Yield what each tick produced. A bad file stops no other, and raises `InputError` at the end."""
    read_bytes, failures = 0, 0
    for file in files:
        size = file.stat().st_size
        try:
            for progress, share in _replay(engine, file):
                if on_progress:
                    on_progress(read_bytes + round(share * size))
                yield progress
        except InputError as error:
            if len(files) == 1:
                raise
            _log.warning("%s", error)
            failures += 1
        read_bytes += size
    if failures:
        raise InputError(f"{failures} of the {len(files)} recordings could not be read to their end")


def _replay(engine: Engine, file: Path) -> Iterator[tuple[Progress, float]]:
    """Each tick's progress, with the share of the file that has been read, where that is known."""
    recording, seconds = Recording.of_file(file), seekable_seconds(file)
    channels, rate = _channels(recording), recording.rate
    call = AudioCall(tap=GROUP, origin=str(file), group=GROUP, hosts=("channel 1", "channel 2"))
    # A recorder closes its file at the hang-up.
    now = started_at = max(min(file.stat().st_mtime, time.time()) - seconds, 1.0)
    try:
        for frames in recording.frames():
            for start in range(0, len(frames), _STEP_SECONDS * rate):
                part = frames[start : start + _STEP_SECONDS * rate]
                sides = {side: mono(part, channel) for side, channel in enumerate(channels)}
                engine.feed(CallAudio(call, now, sides, rate))
                now += len(part) / rate
                yield (
                    without_call_ids(engine.tick(now)),
                    min((now - started_at) / seconds, 1) if seconds else 0,
                )
    except InputError:
        yield _end(engine, call, now), 1
        raise
    yield _end(engine, call, now), 1


def _end(engine: Engine, call: AudioCall, now: float) -> Progress:
    engine.feed(CallAudioEnded(call, "end_of_file"))
    return without_call_ids(engine.tick(now))


def _channels(recording: Recording) -> list[int | None]:
    """That of each party, counted from 1, or the mean of all where they do not tell the parties apart."""
    count = len(recording.split())
    if count > 2:
        raise InputError(f"{recording.name} has {count} channels, and a call has two: one for each party")
    if count == 2 or (recording.channels == 2 and not any(frames.any() for frames in recording.frames())):
        return [1, 2]
    _log.warning("%s does not keep the parties apart, so only its sound is judged", recording.name)
    return [None]


def without_call_ids(progress: Progress) -> Progress:
    """For calls that no platform has given an id."""
    progress.calls[:] = [replace(call, call_id=None, call_ids=()) for call in progress.calls]
    return progress
