"""Turns a window of a stream into the fields of a score, or into the reason why it gets none."""

import math
from bisect import bisect_right
from itertools import pairwise
from typing import Any, NamedTuple, get_args

import numpy as np

from monitor.quality.cognition import CAUSES, RATINGS
from monitor.quality.frames import FRAME_MS, FRAMES_PER_SECOND, RATES, Floats, band_count
from monitor.quality.measures.comparison import BANDS_TO_DBOV
from monitor.quality.no_reference.network import run_head
from monitor.quality.no_reference.outline import outline_of
from monitor.quality.pooling import GOOD_MOS
from monitor.quality.track import Track, active_level, lively_frames
from monitor.results import Cause, Sound, State

NAME = "callscope-nr-3"
SOUNDS: tuple[Sound, ...] = tuple(sound for sound in get_args(Sound) if sound != "silence")
FIRST_CAUSE = len(RATINGS)
FIRST_SOUND = FIRST_CAUSE + len(CAUSES)
SPEECH_RATIO = FIRST_SOUND + len(SOUNDS)
OUTPUTS = SPEECH_RATIO + 1
"""All are logits: of each rating's place between 1 and 5, each cause, each sound and the share of speech."""

SHORTEST_ALONE_SECONDS = 1
FEWEST_FRAMES = SHORTEST_ALONE_SECONDS * FRAMES_PER_SECOND - 2  # A stream's own frames end a little early.
_WIDTHS = [band_count(rate) for rate in RATES.values()]
TRAINED_FRAMES = 4 * FRAMES_PER_SECOND
"""The network has learnt from windows up to this long, so a longer one is heard in pieces."""
# A bad score for a dog or a jingle is worse than none for a word or two. So a few sounds that stand clear
# of the noise must be speech beyond doubt. Less will do as they fill the window, or are buried in noise.
_CERTAIN, _PROBABLE, _LIKELY = 0.98, 0.9, 0.7
_SPARSE_RATIO, _FULL_RATIO, _BURIED_SHARE = 0.3, 0.6, 0.03
_SPEECH_SHARE, _SPEECH_FRAMES = 0.2, 40
# Nothing under the first level counts as speech, nor anything else under the second as a sound. From the
# third up, other sounds make a window `non_speech`.
_FAINTEST_DBOV, _SILENCE_DBOV, _AUDIBLE_DBOV = -66, -55, -45
_TOP = 4.6


class Unrated(NamedTuple):
    state: State
    sound: Sound


SILENCE = Unrated("silent", "silence")


class Estimate(NamedTuple):
    ratings: dict[str, float]
    cause: Cause
    """What does most harm, however little that is."""
    speech_ratio: float
    level_dbov: float

    def fields(self) -> dict[str, Any]:
        mos = self.ratings["mos"]
        return {
            **self.ratings,
            "mos_min": mos,
            "cause": self.cause if mos < GOOD_MOS else None,
            "model": NAME,
            "measures": {
                "speech_level_dbov": self.level_dbov,
                "speech_ratio": self.speech_ratio,
                "windows": 1,
            },
        }


def listen(track: Track, start: int, end: int, bands: int) -> Estimate | Unrated:
    """What the network makes of that time of a stream's own track, on a scale of so many bands."""
    start, end = max(start, track.first * FRAME_MS), min(end, track.end)
    frames, textures = track.excerpt(start, end)
    if len(frames) > 1.5 * TRAINED_FRAMES:
        edges = np.linspace(start, end, round(len(frames) / TRAINED_FRAMES) + 1, dtype=int).tolist()
        return _joined([listen(track, *piece, bands) for piece in pairwise(edges)])
    level = active_level(frames)
    level_dbov = 10 * math.log10(level + 1e-20) + BANDS_TO_DBOV
    is_buried = lively_frames(frames) < _BURIED_SHARE * len(frames)
    if level_dbov < (_SILENCE_DBOV if is_buried else _FAINTEST_DBOV):
        return SILENCE
    if activations := track.activations:
        activations.catch_up(track, start, end)
    if not activations or len(frames) < FEWEST_FRAMES or (pooled := activations.pooled(start, end)) is None:
        return Unrated("acquiring", "silence" if level_dbov < _SILENCE_DBOV else "noise")
    known_bands = _WIDTHS[bisect_right(_WIDTHS, bands) - 1]  # 24 kHz is wideband.
    logits = run_head(activations.network.alone, pooled, outline_of(frames, textures, known_bands, level))
    return _estimate(logits, len(frames), level_dbov, is_buried)


def _estimate(logits: Floats, frames: int, level_dbov: float, is_buried: bool) -> Estimate | Unrated:
    shares, sounds = (0.5 + 0.5 * np.tanh(0.5 * logits)).tolist(), logits[FIRST_SOUND:SPEECH_RATIO].tolist()
    speech_ratio, highest = shares[SPEECH_RATIO], max(sounds)
    speech, *others = odds = [math.exp(logit - highest) for logit in sounds]
    if speech / sum(odds) < (_LIKELY if is_buried else _certainty_needed(speech_ratio)):
        if level_dbov < _SILENCE_DBOV:
            return SILENCE
        sound = SOUNDS[1 + others.index(max(others))]
        return Unrated("non_speech" if level_dbov > _AUDIBLE_DBOV else "silent", sound)
    if speech_ratio < min(_SPEECH_SHARE, _SPEECH_FRAMES / frames):
        return Unrated("silent", "speech")
    ratings = {name: 1 + 4 * share for name, share in zip(RATINGS, shares, strict=False)}
    return Estimate(ratings, CAUSES[logits[FIRST_CAUSE:FIRST_SOUND].argmax()], speech_ratio, level_dbov)


def _certainty_needed(speech_ratio: float) -> float:
    fullness = min(max((speech_ratio - _SPARSE_RATIO) / (_FULL_RATIO - _SPARSE_RATIO), 0), 1)
    return _CERTAIN + fullness * (_PROBABLE - _CERTAIN)


def after(upstream: Estimate, hop: dict[str, Any]) -> dict[str, Any]:
    """A hop's fields, with what its reference had already suffered. The larger harm masks the smaller."""
    fields = dict(hop)
    for name, before in upstream.ratings.items():
        if (rating := hop.get(name)) is not None:
            top = max(_TOP, before, rating)
            fields[name] = max(min(top - math.hypot(top - before, top - rating), rating), 1.0)
    fields["mos_min"] = fields["mos"]
    is_hops_fault = hop["cause"] and hop["mos"] <= upstream.ratings["mos"]
    if fields["mos"] < GOOD_MOS and not is_hops_fault:
        fields["cause"] = upstream.cause
    return fields


def _joined(pieces: list[Estimate | Unrated]) -> Estimate | Unrated:
    spoken = [piece for piece in pieces if isinstance(piece, Estimate)]
    if not spoken:
        unrated = [piece for piece in pieces if isinstance(piece, Unrated)]
        return max(
            unrated, key=lambda piece: (piece.state == "non_speech", piece != SILENCE, unrated.count(piece))
        )
    weights = [piece.speech_ratio for piece in spoken]
    table = [(*piece.ratings.values(), piece.level_dbov) for piece in spoken]
    *ratings, level_dbov = np.average(table, axis=0, weights=weights).tolist()
    worst = min(spoken, key=lambda piece: piece.ratings["mos"])
    return Estimate(
        dict(zip(RATINGS, ratings, strict=True)), worst.cause, sum(weights) / len(pieces), level_dbov
    )
