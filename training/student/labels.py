"""What the student is to say of each window. All of it is model-labelled, or known from how it was made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from monitor.quality.cognition import CAUSES, RATINGS, Weights, curves_of, rate
from monitor.quality.correction import CONTEXT, context_of
from monitor.quality.frames import NARROW_BANDS
from monitor.quality.measures.window import NAMES
from training.student.examples import Example
from training.student.teacher import TOP, quality

# With no reference to say how loud it should be, the usual levels of calls and prompts must all pass.
_LEVEL_SLACK_DB = {"too_loud_db": 7, "too_quiet_db": 3}
LOSSES = ("concealed", "zeroed_frames", "lost", "skipped", "repeated")
_LOW_RATE = ("low-rate AMR", "low-rate AMR-WB", "low-rate Opus", "Speex", "narrow Speex", "Codec 2", "Mimi")
# What each fault may be called. Any call may be too loud or too quiet, or lack a part of the band.
_CAUSES_OF = {
    **dict.fromkeys((*LOSSES, "chopping"), ("dropouts",)),
    **dict.fromkeys(("noise", "second_talker"), ("noise",)),
    **dict.fromkeys(
        ("suppressed_noise", "handset", "modulated_noise", "gain_control"), ("noise", "distortion")
    ),
    **dict.fromkeys(("smearing", "coding_noise", *_LOW_RATE), ("distortion",)),
    "reverberation": ("echo", "distortion"),
    "echo": ("echo",),
    "clipping": ("clipping",),
    "filter": ("bandwidth",),
}
_RATINGS_OF = {"dropouts": ("discontinuity",), "noise": ("noisiness", "bak"), "bandwidth": ("coloration",)}
_AUDIBLE_LOSS, _HEAVY_LOSS, _OUTAGE_SHARE = 0.015, 0.08, 0.2
# A codec's MOS without loss, on its own scale, and whether that is narrowband. They follow G.113's impairment
# factors and the NISQA corpus's ratings.
_CODEC_MOS = {
    "G.729": (3.95, True),
    "AMR": (4.15, True),
    "low-rate AMR": (3.6, True),
    "GSM": (3.6, True),
    "narrow Opus": (4.2, True),
    "AMR-WB": (4.15, False),
    "low-rate AMR-WB": (3.55, False),
    "Opus": (4.25, False),
}
_LAST_HOPS = {"PCMU", "PCMA", "G722", "opus"}
_NEAR_TOP_MOS = (4.1, 4.45)
_HEALTHY_MOS, _HEALTHY_CODED_MOS = 4.3, 3.9


class Label(NamedTuple):
    ratings: np.ndarray
    """Without a reference."""
    cause: int
    alone_weight: np.float32
    is_healthy: bool
    mos: np.float32
    """With a reference."""
    compared_weight: np.float32
    context: np.ndarray


_UNRATED = Label(
    np.ones(len(RATINGS), np.float32),
    0,
    np.float32(0),
    False,
    *np.float32([1, 0]),
    np.ones(CONTEXT, np.float32),
)


def extended(
    heard: np.ndarray, measured: np.ndarray, examples: Sequence[Example], applied: Sequence[dict]
) -> np.ndarray:
    """The teacher's qualities, with a guess in place of each NaN: it has time to hear only some of the calls.

    Boosted trees guess from a call's measures and from what was done to it, and so average over talkers.
    """
    names, is_heard = sorted({name for faults in applied for name in faults}), np.isfinite(heard)
    others = [
        (*example.measures, example.bands, example.speech_ratio, *(faults.get(name, 0) for name in names))
        for example, faults in zip(examples, applied, strict=True)
    ]
    inputs, ours = np.column_stack((measured, others)), measured[:, 0]
    trees = HistGradientBoostingRegressor(
        learning_rate=0.05, max_iter=300, max_leaf_nodes=16, max_features=0.4, random_state=0
    ).fit(inputs[is_heard], (heard - ours)[is_heard])
    guessed = (ours + trees.predict(inputs)).clip(0.3 * ours, 1)
    return np.where(is_heard, (heard + guessed) / 2, guessed)


def anchored(
    taught: np.ndarray, measured: np.ndarray, examples: Sequence[Example], applied: Sequence[dict]
) -> np.ndarray:
    """The teacher's qualities, moved to where listeners put the codecs in everyday use.

    The open models hear every change of the waveform, and so mark down codecs that nobody complains of.
    """
    taught, is_narrow = taught.copy(), np.array([example.bands == NARROW_BANDS for example in examples])
    faults = [each.keys() - _LAST_HOPS for each in applied]
    for codec, (mos, is_narrow_codec) in _CODEC_MOS.items():
        is_clean = np.array([each == {codec} for each in faults]) & (is_narrow == is_narrow_codec)
        usual, has_codec = np.nanmedian(taught[is_clean]), np.array([codec in each for each in faults])
        gain = (quality(mos) / usual) ** np.where(is_narrow == is_narrow_codec, 1, 0.5)
        taught[has_codec] *= (1 + (gain - 1) * np.minimum(taught / usual, 1))[has_codec]
    is_flawless = np.array([not each for each in faults])
    near_top = np.interp(measured, quality(np.array(_NEAR_TOP_MOS)), (0, 1))
    taught += np.where(is_flawless, np.maximum(measured - taught, 0), 0)
    return np.minimum(taught + near_top * (measured - taught), 0.5 + 0.5 * measured)


def label_of(
    example: Example, applied: dict, taught: float, weights: Weights, *, is_healthy: bool = False
) -> Label:
    """`taught` is the teacher's quality, from 0 to 1. It is NaN if there is too little speech to rate."""
    if np.isnan(taught):
        return _UNRATED
    measures, eased = example.measures, example.measures.copy()
    for name, slack_db in _LEVEL_SLACK_DB.items():
        eased[NAMES.index(name)] -= slack_db
    mos, ratings = float(rate(measures, weights)[0][0]), rate(eased, weights)[0]
    if measures[NAMES.index("dead_air_ratio")] > _OUTAGE_SHARE or "outage" in applied:
        taught = min(taught, quality(mos))
    cause = _cause(eased, applied, weights)
    # The teacher's view of the MOS carries over to the ratings that the same fault brings down.
    factor = np.clip(np.log(0.97 * taught) / np.log(0.97 * quality(mos)), 0.4, 3)
    for column in map(RATINGS.index, ("sig", "ovrl", *_RATINGS_OF.get(cause, ()))):
        top = weights.tops[column]
        ratings[column] = 1 + (top - 1) * quality(ratings[column], top) ** factor**0.7
    ratings[0] = 1 + (TOP - 1) * min(taught * quality(ratings[0]) / quality(mos), 1)
    if is_healthy:
        ratings = np.maximum(ratings, _HEALTHY_MOS if len(applied) <= 1 else _HEALTHY_CODED_MOS)
    return Label(
        ratings,
        CAUSES.index(cause),
        np.float32("outage" not in applied),
        is_healthy,
        np.float32(1 + (TOP - 1) * taught),
        np.float32(1),
        context_of(measures, weights.scales, example.bands, mos),
    )


def _cause(measures: np.ndarray, applied: dict, weights: Weights) -> str:
    """Of the faults that the call was given, the one that the measures blame most."""
    logits = weights.causes[:, :-1] @ curves_of(measures, weights.scales) + weights.causes[:, -1]
    evidence, loss = dict(zip(CAUSES, logits, strict=True)), sum(applied.get(name, 0) for name in LOSSES)
    given = {
        cause
        for name, amount in applied.items()
        if amount > _AUDIBLE_LOSS / 3
        for cause in _CAUSES_OF.get(name, ())
    }
    if applied.keys() & {"rated", "outage"}:
        return max(evidence, key=evidence.get)
    if loss > _AUDIBLE_LOSS:  # Loss that a codec has concealed measures much like distortion.
        evidence["dropouts"] = max(evidence["dropouts"], evidence["distortion"] + 0.1) + 2 * (
            loss > _HEAVY_LOSS
        )
    else:
        given |= {"distortion"} if not given else set()
    given |= {name for name in ("too_quiet", "too_loud") if measures[NAMES.index(f"{name}_db")] > 2}
    given |= {"bandwidth"} if measures[NAMES.index("lost_treble_bands")] > 1 else set()
    return max(sorted(given), key=evidence.get)
