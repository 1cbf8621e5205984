"""A few seconds of the audio behind a check, kept only when the user asks for them."""

import io
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import soundfile

from monitor.audio.files import Audio, Samples
from monitor.soak.checks import Check

MAX_CLIPS = 5
_CLIP_SECONDS = 7.0  # A window, and the time that it takes to be scored.

Topic = tuple[str | None, str]
"""The `part` and `name` of a check."""


class Clip(NamedTuple):
    mos: float | None
    cause: str | None
    seconds: float
    """Into the run."""
    call: int
    audio: Audio

    @property
    def wav(self) -> bytes:
        soundfile.write(wav := io.BytesIO(), self.audio.samples, self.audio.rate, "PCM_16", format="WAV")
        return wav.getvalue()


class RecentAudio:
    """What one call has just played."""

    def __init__(self) -> None:
        self._pieces: deque[Samples] = deque()
        self._rate = 0

    def hear(self, samples: Samples, rate: int) -> None:
        if rate != self._rate:
            self._pieces, self._rate = deque(), rate
        self._pieces.append(samples)
        while sum(map(len, self._pieces)) - len(self._pieces[0]) > _CLIP_SECONDS * rate:
            self._pieces.popleft()

    def audio(self) -> Audio | None:
        return Audio(np.concatenate(self._pieces), self._rate) if self._pieces else None


class Clips:
    """The worst few for each check. Those of one call never overlap."""

    def __init__(self) -> None:
        self._worst: defaultdict[Topic, list[Clip]] = defaultdict(list)

    def wants(self, topic: Topic, mos: float) -> bool:
        return all(mos < _rank(clip) for clip in self._worst[topic][MAX_CLIPS - 1 :])

    def add(self, topic: Topic, clip: Clip) -> None:
        self._worst[topic] = _worst_of([*self._worst[topic], clip])

    def of(self, checks: Iterable[Check]) -> list[tuple[Topic, Clip]]:
        """Those of the checks that failed, each in turn. If none did, the lowest scores that were judged."""
        failed = {(check.part, check.name.removesuffix("_p5")) for check in checks if not check.passed}
        topics = [topic for topic in self._worst if (topic in failed if failed else topic[1] == "mos")]
        places = [(place, topic, clip) for topic in topics for place, clip in enumerate(self._worst[topic])]
        chosen: list[tuple[Topic, Clip]] = []
        for _, topic, clip in sorted(places, key=lambda each: (each[0] * bool(failed), _rank(each[2]))):
            if not any(_overlap(clip, other) for _, other in chosen):
                chosen.append((topic, clip))
        return chosen[:MAX_CLIPS]


def _worst_of(clips: Iterable[Clip]) -> list[Clip]:
    kept: list[Clip] = []
    for clip in sorted(clips, key=_rank):
        kept += [] if any(_overlap(clip, other) for other in kept) else [clip]
    return kept[:MAX_CLIPS]


def _rank(clip: Clip) -> float:
    return clip.mos or 0.0


def _overlap(one: Clip, other: Clip) -> bool:
    return one.call == other.call and abs(one.seconds - other.seconds) < _CLIP_SECONDS
