"""The teacher: an average of our measures' MOS and of what open models hear. It serves training only.

Each member rates a call against its reference, as a quality from 0 to 1, so a talker's own voice and room
cost nothing, and the telephone band is perfect on the narrowband scale.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import brentq
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from monitor.audio.files import Audio
from monitor.quality.cognition import Weights, rate
from monitor.quality.frames import NARROW_BANDS
from monitor.quality.measures.window import NAMES
from training.student import encoders
from training.student.calls import Call
from training.student.encoders import Compared

TOP = 4.6
MEMBERS = {"measures": 6, "Distill-MOS": 2, "its head": 2, "Whisper": 4, "distance": 2, "PLCMOS": 1}
"""Each one's weight."""
# The open models hear every call at one level and at 16 kHz, so only the measures rate these.
_UNHEARD = [NAMES.index(name) for name in ("too_quiet_db", "too_loud_db", "lost_top_bands")]
_QUIET_SLACK_DB = 12
_HEADS: dict[str, Callable[[Compared], np.ndarray]] = {
    "its head": lambda pair: pair.degraded.distillmos_statistics - pair.reference.distillmos_statistics,
    "Whisper": lambda pair: pair.degraded.whisper_statistics - pair.reference.whisper_statistics,
    "distance": lambda pair: np.sqrt(pair.distances.clip(0)),
}


def compared(calls: list[Call]) -> list[Compared | None]:
    """What the open models hear in each call that can be rated."""
    results, references = [], {}
    for call in calls:
        if call.measures is None:
            results.append(None)
            continue
        (pcm, rate), audio, narrowband = call.reference, call.audio, call.bands == NARROW_BANDS
        if (key := (id(pcm), narrowband)) not in references:
            sent = pcm[: len(audio.samples) * rate // audio.rate] / np.float32(32768)
            references = {key: encoders.listen(Audio(sent, rate), narrowband=narrowband)}
        results.append(encoders.compare(references[key], encoders.listen(audio, narrowband=narrowband)))
    return results


def quality(mos: np.ndarray, top: float | np.ndarray = TOP) -> np.ndarray:
    return np.clip((mos - 1) / (top - 1), 1e-3, 1)


def measured_qualities(measures: np.ndarray, weights: Weights) -> np.ndarray:
    """Windows x (the quality by the measures, and the part of it that the open models cannot hear)."""
    slack, heard = measures.copy(), measures.copy()
    slack[:, _UNHEARD[0]] -= _QUIET_SLACK_DB
    heard[:, _UNHEARD] = 0
    whole, slack, heard = (
        quality(np.array([rate(row, weights)[0][0] for row in table])) for table in (measures, slack, heard)
    )
    return np.column_stack((whole, slack / heard))


class Teacher:
    """`measured` is always the `measured_qualities` of the same calls as `pairs`."""

    def __init__(self, pairs: Sequence[Compared], measured: np.ndarray, ratings: np.ndarray) -> None:
        self._heads, heard = {}, quality(ratings) / measured[:, 1]
        for name, read in _HEADS.items():
            inputs = np.array([read(pair) for pair in pairs])
            self._heads[name] = make_pipeline(StandardScaler(), Ridge(inputs.shape[1] / 2)).fit(inputs, heard)

    def members(self, pairs: Sequence[Compared], measured: np.ndarray) -> dict[str, np.ndarray]:
        """How harsh a model is depends on the talkers and the band, so each is brought to the measures' mean.

        It then tells only which of these calls are worse than others. Give it many, all on one scale.
        """
        qualities = {}
        for name, field in ("Distill-MOS", "distillmos"), ("PLCMOS", "plcmos"):
            sent, heard = np.array([[getattr(side, field) for side in pair[:2]] for pair in pairs]).T
            qualities[name] = quality(heard, np.maximum(sent, 2.5))
        for name, read in _HEADS.items():
            inputs, predict = np.array([read(pair) for pair in pairs]), self._heads[name].predict
            qualities[name] = (predict(inputs) / predict(0 * inputs[:1])).clip(1e-3, 1)
        matched = {
            name: _matched(heard, measured[:, 1], measured[:, 0].mean()) for name, heard in qualities.items()
        }
        return {"measures": measured[:, 0], **matched}

    def qualities(self, pairs: Sequence[Compared], measured: np.ndarray) -> np.ndarray:
        members, ours = self.members(pairs, measured), measured[:, 0]
        mean = np.average([members[name] for name in MEMBERS], axis=0, weights=list(MEMBERS.values()))
        stretched = (
            ours.mean() + (mean - mean.mean()) * ours.std() / mean.std()
        )  # An average keeps to the middle.
        return stretched.clip(0.3 * ours, 1)


def _matched(heard: np.ndarray, unheard: np.ndarray, mean: float) -> np.ndarray:
    exponent = brentq(lambda power: np.mean(heard**power * unheard) - mean, 0.05, 20)
    return heard**exponent * unheard
