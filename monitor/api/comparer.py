"""One pass of the scorer over a mono recording."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, cast, get_args

import numpy as np

from monitor.audio.files import resample_blocks
from monitor.errors import InputError
from monitor.quality.frames import FIRST_BAND, FRAME_MS, FRAMES_PER_SECOND, NARROW_BANDS, RATES, Floats
from monitor.quality.matching.library import Library, Match
from monitor.quality.matching.search import locate
from monitor.quality.model import Model
from monitor.quality.no_reference.estimate import SHORTEST_ALONE_SECONDS
from monitor.quality.scorer import OnWindow, Scorer
from monitor.quality.track import SPEECH_RANGE, Track
from monitor.results import Scale, Score, Window

# A recording's place in its reference, and its bandwidth, are first looked for in this much of its start.
_HEAD_SECONDS = 60
_SHORTEST_SECONDS = 0.25
_CHANCE_CERTAINTY = 0.7  # Another talker can match this well. A match is sure from 1.
# Audio is fullband if its power above this frequency is within 45 dB of its whole power.
_ABOVE_WIDEBAND_HZ, _LEAST_FULLBAND_SHARE = 8500, 10 ** (-45 / 10)
_SPECTRUM_SIZE = 512
# The scorer adds no window for less than this at a recording's end.
_UNSCORED_REST_SECONDS = 0.2


class Scored(NamedTuple):
    score: Score
    windows: list[Window]
    coverage_ratio: float | None
    """The share of the reference's speech that the recording spans."""


class Comparer:
    """Scores recordings at one rate against the reference that they are known to carry, or by themselves."""

    def __init__(self, reference: Track | None, rate: int, scale: Scale | None, model: Model | None) -> None:
        self._reference = reference and replace(reference, started_at=0.0)  # Two files start at once.
        self._library = library_of(self._reference)
        self._rate, self._scale, self._model = rate, parse_scale(scale), model

    def run(
        self,
        recording: Iterable[Floats],
        name: str = "the degraded audio",
        *,
        start_seconds: int = 0,
        on_window: OnWindow | None = None,
        again: Iterable[Floats] = (),
    ) -> Scored:
        """`start_seconds` says how much of the recording came before these blocks.

        `again` is the whole recording once more. It is read only if the reference is not in its first minute.
        """
        blocks = iter(recording)
        head, rate = _head(blocks, self._rate), self._rate
        if len(head) < (shortest := _SHORTEST_SECONDS if self._reference else SHORTEST_ALONE_SECONDS) * rate:
            raise InputError(f"{name} is shorter than {shortest} s")
        # A recording alone is rated on the band that it holds. The scorer tells narrowband from wideband.
        if not (self._reference or self._scale or rate <= RATES["wideband"] or _is_fullband(head, rate)):
            rate = RATES["wideband"]
        scorer = Scorer(
            self._library,
            rate,
            scale=self._scale,
            model=self._model,
            started_at=start_seconds,
            known=self._place(self._reference, head, start_seconds, again) if self._reference else None,
            on_window=on_window,
        )
        blocks = resample_blocks(chain([head], blocks), self._rate, rate)
        windows = [window for block in blocks for window in scorer.push(block)]
        windows += scorer.finish()
        return Scored(
            scorer.summary(), windows, coverage(self._reference, windows) if self._reference else None
        )

    def _place(self, whole: Track, head: Floats, start_seconds: int, again: Iterable[Floats]) -> Match:
        """Where the head lies in the reference, looked for from `start_seconds` on."""
        if not start_seconds:
            found = locate(self._library, head, self._rate)
            is_missing = found.certainty < _CHANCE_CERTAINTY and len(head) >= _HEAD_SECONDS * self._rate
            return (self._place_later(iter(again)) if is_missing else None) or found
        start_ms = 1000 * start_seconds
        rest = replace(whole, frames=whole.frames[start_ms // FRAME_MS :], envelope=whole.envelope[start_ms:])
        found = locate(library_of(rest), head, self._rate)
        return found._replace(track=whole, lag=found.lag + start_ms)

    def _place_later(self, blocks: Iterator[Floats]) -> Match | None:
        """The first sure match after the head, as when a recording starts with a wait in a queue."""
        passed = len(_head(blocks, self._rate))
        while len(minute := _head(blocks, self._rate)):
            if (found := locate(self._library, minute, self._rate)).certainty > 1:
                return found._replace(lag=found.lag - 1000 * passed // self._rate)
            passed += len(minute)
        return None


def parse_scale(text: str | None) -> Scale | None:
    if text and text.lower() not in get_args(Scale):
        raise InputError(f"the scale must be one of {', '.join(get_args(Scale))}, not {text!r}")
    return cast(Scale, text.lower()) if text else None


def library_of(reference: Track | None) -> Library:
    return Library({reference.name: reference} if reference else {})


def reference_track(blocks: Iterable[Floats], rate: int) -> Track:
    track = Track.of("reference", blocks, rate)
    if track.end < 1000 * _SHORTEST_SECONDS:
        raise InputError(f"the reference is shorter than {_SHORTEST_SECONDS} s")
    return track


def _head(blocks: Iterator[Floats], rate: int) -> Floats:
    """The next minute or a little more."""
    taken, length = [], 0
    for block in blocks:
        taken.append(block)
        if (length := length + len(block)) >= _HEAD_SECONDS * rate:
            break
    return taken[0] if len(taken) == 1 else np.concatenate([np.empty(0, np.float32), *taken])


def coverage(reference: Track, windows: Sequence[Window]) -> float:
    """The share of the reference's speech that the windows span. An unscored one keeps the lag before it."""
    placed = next((window for window in windows if window.reference_seconds is not None), None)
    if placed is None:
        return 0.0
    is_speech = (
        reference.frames[:, FIRST_BAND:][:, :NARROW_BANDS].sum(axis=1) > SPEECH_RANGE * reference.level
    )
    is_covered = np.zeros_like(is_speech)
    for window in windows:
        placed = placed if window.reference_seconds is None else window
        lag = (placed.reference_seconds or 0) - placed.end_seconds
        edges = window.start_seconds, window.end_seconds + _UNSCORED_REST_SECONDS * (window is windows[-1])
        first, last = (max(round((edge + lag) * FRAMES_PER_SECOND), 0) for edge in edges)
        is_covered[first:last] = True
    return float(is_covered[is_speech].mean())


def _is_fullband(samples: Floats, rate: int) -> bool:
    frames = samples[: len(samples) // _SPECTRUM_SIZE * _SPECTRUM_SIZE].reshape(-1, _SPECTRUM_SIZE)
    spectra = np.fft.rfft(frames * np.hanning(_SPECTRUM_SIZE).astype(np.float32))
    power = np.square(np.abs(spectra)).sum(axis=0)
    above = power[np.fft.rfftfreq(_SPECTRUM_SIZE, 1 / rate) > _ABOVE_WIDEBAND_HZ]
    return bool(above.sum() > _LEAST_FULLBAND_SHARE * power.sum())
