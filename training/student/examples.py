"""Windows as the network reads them."""

from typing import NamedTuple

import numpy as np

from monitor.quality.frames import NARROW_BANDS
from monitor.quality.matching.alignment import BLOCK_FRAMES
from monitor.quality.measures.window import NAMES
from monitor.quality.no_reference.estimate import SOUNDS
from monitor.quality.no_reference.network import note_levels, speech_shares
from monitor.quality.no_reference.outline import outline_of
from monitor.quality.no_reference.rows import CARRIED, RECENT_PEAK, RECENT_POWER, rows_of
from monitor.quality.track import QUIETEST_LEVEL, active_level, excerpt_of
from training.student.calls import CHANGES, Call

_NOMINAL_POWER, _PEAK_OVER_RMS = 1.7e-3, 2.7


class Example(NamedTuple):
    """With a first axis of examples, it is a batch."""

    rows: np.ndarray
    shares: np.ndarray
    """How far each block counts as speech."""
    outline: np.ndarray
    sound: int
    speech_ratio: np.float32
    bands: int
    measures: np.ndarray
    """NaN if there is too little speech to rate."""
    changes: np.ndarray
    """Guessing these and the measures teaches more than ratings alone."""


def example_of(call: Call, random: np.random.Generator) -> Example | None:
    whole = excerpt_of(*call.audio)
    excerpt = whole.part(0, len(whole.frames) // BLOCK_FRAMES * BLOCK_FRAMES)
    if (level := active_level(excerpt.frames)) < QUIETEST_LEVEL:
        return None
    carried, bands = np.zeros(CARRIED, np.float32), call.bands
    if random.random() < 0.5:  # Most windows of a real stream come after speech.
        carried[RECENT_POWER] = (level if call.speech_ratio else _NOMINAL_POWER) * 10 ** random.uniform(
            -1, 1.1
        )
        carried[RECENT_PEAK] = _PEAK_OVER_RMS * np.sqrt(carried[RECENT_POWER])
    rows = rows_of(*(excerpt.in_telephone_band() if bands == NARROW_BANDS else excerpt), carried)
    note_levels(excerpt.frames, codes := np.empty((len(rows) // BLOCK_FRAMES, 1), np.uint8))
    shares = speech_shares(codes)
    changes = np.zeros((len(rows), CHANGES), np.float16)
    if call.changes is not None:
        changes[: len(call.changes)] = call.changes[: len(rows)]
    measures = np.full(len(NAMES), np.nan, np.float32) if call.measures is None else call.measures
    if call.applied in ({"G722": 1}, {"opus": 1}) and random.random() < 0.1:
        bands = NARROW_BANDS  # A wideband leg is rated so for a narrowband one that follows it.
    outline, sound = outline_of(*excerpt, bands, level), SOUNDS.index(call.sound)
    return Example(
        rows.astype(np.float16),
        shares,
        outline,
        sound,
        np.float32(call.speech_ratio),
        bands,
        measures,
        changes,
    )
