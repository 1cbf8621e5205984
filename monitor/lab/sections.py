"""Scores a long recording in sections, on several cores.

A section starts early, to find its place and settle. If it then scores the windows before its own as the
section before it did, the whole has the score that one pass would give.
"""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from monitor.api.comparer import Comparer, Scored, coverage
from monitor.audio.files import AudioReader, open_audio, seekable_seconds
from monitor.audio.recording import Recording
from monitor.cores import free_cores, in_threads
from monitor.errors import InputError
from monitor.lab.parallel import on_all_cores
from monitor.quality.frames import FRAMES_PER_SECOND, Floats
from monitor.quality.model import Model
from monitor.quality.pooling import Summary
from monitor.quality.track import Track, active_level
from monitor.results import Scale, Window

# N sections need N² times this much audio, since each gains less than the last and takes as much memory.
_WORTH_SECONDS = 100
# A window starts each second, so these count windows too.
_SETTLING_SECONDS, _COMPARED_SECONDS = 30, 10
# The last window's own length, and what the scorer looks at beyond it.
_TAIL_SECONDS = 8
_SAME_MOS = 0.001


def score_in_sections(
    reference: Recording | None, degraded: Recording, scale: Scale | None, model: Model
) -> Scored | None:
    """`None` if one pass must do: on one core, for short files, or if the sections disagree."""
    cores = free_cores()
    paths = [recording.path for recording in (reference, degraded) if recording]
    seconds = min(seekable_seconds(path) if path else 0 for path in paths) if cores > 1 else 0
    count = min(cores, math.isqrt(seconds // _WORTH_SECONDS))
    if count < 2:
        return None
    starts = [seconds * number // count for number in range(count)]
    spans = list(zip(starts, [*starts[1:], None], strict=True))
    try:
        track = _joined(list(in_threads(partial(_analyse, reference), spans))) if reference else None
    except InputError:  # The header may promise more than the file holds.
        return None
    with on_all_cores(partial(_score, track, degraded, scale, model), spans) as results:
        sections = [windows for windows in results if not isinstance(windows, InputError)]
    if len(sections) < count or not all(_agree(*neighbours) for neighbours in pairwise(sections)):
        return None
    windows = sections[0] + [window for section in sections[1:] for window in section[_COMPARED_SECONDS:]]
    summary = Summary()
    for window in windows:
        summary.add(window)
    return Scored(summary.score(), windows, coverage(track, windows) if track else None)


def _open(recording: Recording, start: int, end: int | None) -> AbstractContextManager[AudioReader]:
    assert recording.path
    return open_audio(recording.path, start, end, channel=recording.channel)


def _analyse(reference: Recording, span: tuple[int, int | None]) -> Track:
    """With a second to spare at either end, which the edge frames and a resampler reach into."""
    start, end = span
    first = max(start - 1, 0)
    with _open(reference, first, end and end + 1) as reader:
        track = Track.of("reference", reader.blocks(), reader.rate)

    def cut(values: Floats, per_second: int) -> Floats:
        return values[(start - first) * per_second : end and (end - first) * per_second]

    return replace(track, frames=cut(track.frames, FRAMES_PER_SECOND), envelope=cut(track.envelope, 1000))


def _joined(parts: Sequence[Track]) -> Track:
    frames = np.concatenate([part.frames for part in parts])
    envelope = np.concatenate([part.envelope for part in parts])
    return replace(parts[0], frames=frames, envelope=envelope, level=active_level(frames))


def _score(
    reference: Track | None,
    degraded: Recording,
    scale: Scale | None,
    model: Model,
    span: tuple[int, int | None],
) -> list[Window]:
    """The section's windows, after those that it shares with the one before it."""
    start, end = span
    first, shared = (max(start - seconds, 0) for seconds in (_SETTLING_SECONDS, _COMPARED_SECONDS))
    with _open(degraded, first, end and end + _TAIL_SECONDS) as reader:
        comparer = Comparer(reference, reader.rate, scale, model)
        scored = comparer.run(reader.blocks(), start_seconds=first, again=degraded.blocks())
    return scored.windows[shared - first : end and end - first]


def _agree(earlier: Sequence[Window], later: Sequence[Window]) -> bool:
    """Silence proves nothing about the place in the reference, so some window must have a score."""
    shared = list(zip(earlier[-_COMPARED_SECONDS:], later, strict=False))
    return any(a.mos for a, _ in shared) and all(
        (a.state, a.scale, a.reference_seconds) == (b.state, b.scale, b.reference_seconds)
        and abs((a.mos or 0) - (b.mos or 0)) < _SAME_MOS
        for a, b in shared
    )
