"""The worst few seconds of a run, kept only when the user asks for them."""

import io
import threading
import time
from collections import deque
from typing import NamedTuple

import numpy as np
import soundfile

from monitor.audio.files import Samples

MAX_CLIPS = 5
_CLIP_SECONDS = 7.0  # A window, and the time that it takes to be scored.
_IDLE_SECONDS = 10.0


class Clip(NamedTuple):
    mos: float
    cause: str | None
    seconds: float
    """Into the run."""
    wav: bytes


class _Recent(NamedTuple):
    pieces: deque[Samples]
    rate: int
    heard_at: float


class Clips:
    """The engine's thread calls `hear`."""

    def __init__(self) -> None:
        self._recent: dict[int, _Recent] = {}  # The stream that was heard longest ago comes first.
        self._worst: list[tuple[Clip, int]] = []
        self._lock = threading.Lock()

    @property
    def worst(self) -> list[Clip]:
        return [clip for clip, _ in self._worst]

    def hear(self, stream_id: int, label: str, samples: Samples, rate: int, arrived_at: float) -> None:
        with self._lock:
            recent, now = self._recent.pop(stream_id, None), time.monotonic()
            pieces = recent.pieces if recent and recent.rate == rate else deque()
            pieces.append(samples.copy())
            while sum(map(len, pieces)) - len(pieces[0]) > _CLIP_SECONDS * rate:
                pieces.popleft()
            self._recent[stream_id] = _Recent(pieces, rate, now)
            if now - self._recent[oldest := next(iter(self._recent))].heard_at > _IDLE_SECONDS:
                del self._recent[oldest]

    def consider(self, stream_id: int, mos: float, cause: str | None, seconds: float) -> None:
        """Keep what a stream has just played if it is among the worst. Clips never overlap."""
        overlapping = [
            entry
            for entry in self._worst
            if entry[1] == stream_id and seconds - entry[0].seconds < _CLIP_SECONDS
        ]
        rivals = overlapping or self._worst[MAX_CLIPS - 1 :]
        if any(clip.mos <= mos for clip, _ in rivals):
            return
        with self._lock:
            if not (recent := self._recent.get(stream_id)):
                return
            samples = np.concatenate(recent.pieces)
        soundfile.write(wav := io.BytesIO(), samples, recent.rate, "PCM_16", format="WAV")
        kept = [entry for entry in self._worst if entry not in rivals]
        self._worst = sorted(
            [*kept, (Clip(mos, cause, seconds, wav.getvalue()), stream_id)], key=lambda e: e[0].mos
        )
