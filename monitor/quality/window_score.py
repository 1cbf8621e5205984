"""Turns a window of aligned frames into the fields of a score."""

import math
from typing import Any, NamedTuple

from monitor.quality.cognition import CAUSES, RATINGS, rate
from monitor.quality.correction import corrected
from monitor.quality.forms import mos_of
from monitor.quality.frames import Floats
from monitor.quality.measures.window import NAMES, measure
from monitor.quality.model import Model
from monitor.quality.pooling import GOOD_MOS
from monitor.results import Cause

REPORTED = (
    "speech_level_dbov",
    "pause_noise_dbov",
    "snr_db",
    "noise_on_speech_db",
    "gaps_per_second",
    "gap_ratio",
    "concealed_ratio",
    "jumps_per_second",
    "dead_air_seconds",
    "bandwidth_hz",
    "centre_frequency_hz",
    "harmonicity_loss_ratio",
    "clipped_ratio",
    "echo_delay_seconds",
    "echo_level_db",
)
_REPORTED_COLUMNS = [(name, NAMES.index(name)) for name in REPORTED]
_DISSIMILARITY, _DEAD_RATIO, _DEAD_SECONDS = map(
    NAMES.index, ("dissimilarity", "dead_air_ratio", "dead_air_seconds")
)
# With this share of the speech gone there is nothing left to rate, and a dropout this long is dead air too.
_ALL_DEAD, _LONGEST_DROPOUT_SECONDS = 0.9, 1.0


class Evidence(NamedTuple):
    """What a window's score rests on."""

    pairs: Floats
    bands: int
    level: float
    measures: Floats
    """In the order of `measures.window.NAMES`."""
    speech_ratio: float
    """Also the window's weight when it is pooled."""
    pooled: Floats | None = None
    """The network's activations, for a model that uses them."""

    @property
    def is_all_dead(self) -> bool:
        return bool(self.measures[_DEAD_RATIO] > _ALL_DEAD)

    @classmethod
    def of(
        cls,
        pairs: Floats,
        bands: int,
        present_bands: int,
        level: float,
        speech_frames: int,
        pooled: Floats | None,
    ) -> "Evidence":
        measures = measure(pairs, bands, present_bands, level)
        return cls(pairs, bands, level, measures, speech_frames / len(pairs), pooled)


def judge(evidence: Evidence, model: Model) -> dict[str, Any]:
    values = evidence.measures.tolist()
    ratings, strongest = rate(evidence.measures, model.weights)
    fields: dict[str, Any] = dict(zip(RATINGS, ratings.tolist(), strict=True))
    if model.mapping:
        fields["mos"] = mos_of(model.mapping, evidence.measures, model.weights.scales)
    elif model.uses_network and evidence.pooled is not None:
        heard = evidence.measures, evidence.bands, evidence.pooled
        fields["mos"], strongest = corrected(fields["mos"], strongest, *heard, model.weights)
    measures = {
        name: None if math.isnan(values[column]) else values[column] for name, column in _REPORTED_COLUMNS
    }
    cause: Cause = CAUSES[strongest]
    if evidence.is_all_dead:
        cause = "dead_air"
        fields = dict.fromkeys(("mos", "discontinuity", "loudness", "sig", "ovrl"), 1.0)
        measures = {**dict.fromkeys(measures), "dead_air_seconds": values[_DEAD_SECONDS]}
    elif cause == "dropouts" and values[_DEAD_SECONDS] > _LONGEST_DROPOUT_SECONDS:
        cause = "dead_air"
    measures["speech_ratio"], measures["windows"] = evidence.speech_ratio, 1
    fields["mos_min"], fields["nsim"] = fields["mos"], max(1 - values[_DISSIMILARITY], 0.0)
    fields["cause"] = cause if fields["mos"] < GOOD_MOS else None
    fields["model"], fields["measures"] = model.name, measures
    return fields
