"""Scores whole recordings, on the channels that should be compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from monitor.api.comparer import Comparer, Scored, reference_track
from monitor.audio.recording import Recording
from monitor.errors import InputError
from monitor.quality.frames import FRAMES_PER_SECOND
from monitor.quality.model import Model, load_model
from monitor.quality.scorer import OnWindow
from monitor.quality.track import Track, lively_frames
from monitor.results import Scale, Score, Window

Shortcut = Callable[[Recording | None, Recording, Scale | None, Model], Scored | None]
"""A quicker way to the result of one pass. It returns `None` where it does not apply."""

_MOST_CHANNELS = 16
# Another talker's NSIM is about 0.1 and seldom over 0.2. The reference's is over 0.3 even at an SNR of 5 dB.
_UNRELATED_NSIM, _RELATED_NSIM = 0.2, 0.3
# A channel that holds the reference this far under another's level holds its echo, or crosstalk.
_ECHO_DB = 10
_NO_LEVEL_DBOV = -200
_LEAST_SPEECH_FRAMES = FRAMES_PER_SECOND // 4


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordingScore(Score):
    """The score of a whole file or array."""

    channel: int | None = None
    """The channel that was scored, counted from 1. `None` if there is one, or all hold the same audio."""
    reference_channel: int | None = None
    coverage_ratio: float | None = None
    """The share of the reference's speech that the recording spans. The rest is not scored."""

    @classmethod
    def of(cls, score: Score, **more: Any) -> "RecordingScore":
        return cls(**{field.name: getattr(score, field.name) for field in fields(Score)} | more)


def score_recordings(
    reference: Recording | None,
    degraded: Recording,
    scale: Scale | None,
    model: Model,
    *,
    unprocessed: Recording | None = None,
    on_window: OnWindow | None = None,
    shortcut: Shortcut | None = None,
) -> tuple[RecordingScore, list[Window]]:
    """The score and its windows. `on_window` sees only the channel whose score is returned."""
    if unprocessed and not reference:
        raise InputError("the gain over the unprocessed audio needs a reference")
    passes = _Passes(scale, model, shortcut)
    reference, degraded = passes.choose_channels(reference, degraded)
    scored = passes.run(reference, degraded, on_window) if on_window else passes.scored(reference, degraded)
    result = RecordingScore.of(
        scored.score,
        channel=degraded.channel,
        reference_channel=reference.channel if reference else None,
        coverage_ratio=scored.coverage_ratio,
    )
    if reference and unprocessed:
        noisy = unprocessed.pick(degraded.channel if unprocessed.channels == degraded.channels else None)
        comparer = Comparer(passes.track(reference), degraded.rate, scale, model)
        blocks, again = noisy.blocks(degraded.rate), noisy.blocks(degraded.rate)
        before = comparer.run(blocks, noisy.name, again=again).score.measures.get("snr_db")
        after = result.measures.get("snr_db")
        gain = None if before is None or after is None else after - before
        result = replace(result, measures={**result.measures, "snr_gain_db": gain})
    return result, scored.windows


def choose_channels(reference: Recording, degraded: Recording) -> tuple[Recording, Recording]:
    """The channels that `score_recordings` would compare, for another model to judge."""
    sent, heard = _Passes(None, load_model(), None).choose_channels(reference, degraded)
    return sent or reference, heard


class _Passes:
    """Passes over the channels of two recordings. None is made twice, and none if there is no choice."""

    def __init__(self, scale: Scale | None, model: Model, shortcut: Shortcut | None) -> None:
        self._scale, self._model, self._shortcut = scale, model, shortcut
        self._tracks: dict[Recording, Track] = {}
        self._scored: dict[tuple[Recording | None, Recording], Scored] = {}

    def track(self, reference: Recording) -> Track:
        if reference not in self._tracks:
            self._tracks[reference] = reference_track(reference.blocks(), reference.rate)
        return self._tracks[reference]

    def run(self, reference: Recording | None, degraded: Recording, on_window: OnWindow | None) -> Scored:
        track = self.track(reference) if reference else None
        comparer = Comparer(track, degraded.rate, self._scale, self._model)
        return comparer.run(degraded.blocks(), degraded.name, on_window=on_window, again=degraded.blocks())

    def scored(self, reference: Recording | None, degraded: Recording) -> Scored:
        if (pair := (reference, degraded)) not in self._scored:
            quick = self._shortcut(*pair, self._scale, self._model) if self._shortcut else None
            self._scored[pair] = quick or self.run(*pair, None)
        return self._scored[pair]

    def choose_channels(
        self, reference: Recording | None, degraded: Recording
    ) -> tuple[Recording | None, Recording]:
        heard = _split(degraded)
        if not reference:
            return self._worst([(None, channel) for channel in heard])
        sent = _split(reference)
        if len(sent) > 1:
            sent = [each for each in sent if lively_frames(self.track(each).frames) >= _LEAST_SPEECH_FRAMES]
        if len(sent) > 1 and len(heard) == 1:  # It may be one of the parties, or a mix of them.
            fits = max([reference, *sent], key=lambda each: self.scored(each, heard[0]).score.nsim or 0)
            return fits, heard[0]
        pairs = [(each, channel) for each in sent or [reference] for channel in self._carriers(each, heard)]
        return self._worst(pairs)

    def _worst(
        self, pairs: Sequence[tuple[Recording | None, Recording]]
    ) -> tuple[Recording | None, Recording]:
        """A pair with a score comes before any without, and silence comes last."""

        def rank(pair: tuple[Recording | None, Recording]) -> tuple[bool, bool, float]:
            score = self.scored(*pair).score
            return score.state == "silent", score.mos is None, score.mos or 0

        return min(pairs, key=rank) if len(pairs) > 1 else pairs[0]

    def _carriers(self, reference: Recording, channels: list[Recording]) -> list[Recording]:
        """The channels that carry the reference. If none does, any of them may have been meant to."""
        if len(channels) == 1:
            return channels
        scored = {channel: self.scored(reference, channel) for channel in channels}
        likeness = {channel: _likeness(each.windows) for channel, each in scored.items()}
        if (best := max(likeness.values())) < _UNRELATED_NSIM:
            return channels
        levels = {
            channel: scored[channel].score.measures.get("speech_level_dbov") or _NO_LEVEL_DBOV
            for channel in channels
            if likeness[channel] >= min(best, _RELATED_NSIM)
        }
        return [channel for channel, level in levels.items() if level > max(levels.values()) - _ECHO_DB]


def _likeness(windows: Sequence[Window]) -> float:
    """The NSIM of the better windows, since an outage may fill most of them."""
    return float(np.percentile([window.nsim for window in windows if window.nsim] or [0], 90))


def _split(recording: Recording) -> list[Recording]:
    if len(channels := recording.split()) > _MOST_CHANNELS:
        raise InputError(
            f"{recording.name} has {len(channels)} channels that differ, and the limit is {_MOST_CHANNELS}: "
            "choose one"
        )
    return channels
