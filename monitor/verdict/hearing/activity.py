"""Sorts a direction's audio into talk, tones, static and other sounds. The rest is silence or hiss."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from monitor.jit import vector_kernel
from monitor.quality.frames import Floats
from monitor.verdict.hearing.envelope import (
    BANDS,
    CONCENTRATION,
    EDGES,
    LEVEL,
    ROWS_PER_SECOND,
    SILENCE_DB,
    noise_floor,
)


class Sound(IntEnum):
    TALK = 0
    """Voiced, and loud enough to be meant for the other party. Music can pass for it."""
    TONE = 1
    OTHER = 2
    """Anything else that stands out: faint or unvoiced speech, notes of music, knocks."""
    STATIC = 3
    """Loud white noise that spills over the telephone band, as no modem's signal does."""
    BACKGROUND = 4
    """What changes without standing out: soft music, a street."""
    NOISE = 5
    """Anything steady but digital silence. It is reported only where nothing else is heard."""


_FAINTEST_DB, _TALK_DB, _LOUD_DB, _DIGITAL_SILENCE_DB = -62.0, -50.0, -32.0, -75.0
_OVER_FLOOR_DB, _TALK_OVER_FLOOR_DB, _UNDER_PEAK_DB, _OVER_ECHO_DB = 10.0, 17.0, 32.0, 9.0
_ECHO_DECAY_DB = 1.5  # A row, as in a room that reverberates for 0.8 s.
_BRIDGED_ROWS, _FEWEST_ROWS, _WORD_ROWS, _VOICED_ROWS = 4, 3, 8, 4
_UNDER_TALKER_DB, _OVER_DIN_DB = 12.0, 22.0
_BEEP_ROWS, _PURE_DB, _BEEP_STEP_DB = 9, -5.0, 0.5
_VOICED_DB, _TONAL_DB, _TONE_STEP_DB, _TONAL_SHARE = -13.0, -8.5, 1.3, 0.7
# Steady noise is steady only on average, so its changes are measured between stretches of 200 ms.
_STRETCH_ROWS, _CHANGE_DB, _EDGE_DB = 10, 2.0, 10.0


@vector_kernel
def find_sounds(rows: Floats, first: int, sent: Floats, echo_rows: int, echo_db: float) -> NDArray[np.int64]:
    """The sounds from row `first` on, as rows of `Sound`, first row and end row.

    `sent` is the other direction, which comes back `echo_rows` later at `echo_db`. That is no sound of ours.
    """
    peak = SILENCE_DB
    for t in range(len(rows)):
        peak = max(peak, rows[t, LEVEL])
    floor = noise_floor(rows)
    least = max(floor + _OVER_FLOOR_DB, peak - _UNDER_PEAK_DB, _FAINTEST_DB)
    # Rows that stand out are active, unless they are an echo or a beep.
    is_active, is_other, echo = np.zeros(len(rows), np.bool_), np.zeros(len(rows), np.bool_), SILENCE_DB
    for t in range(len(rows)):
        source = min(max(t + 2 - echo_rows, 0), len(rows) - 1)
        echo = max(echo - _ECHO_DECAY_DB, sent[source, LEVEL] + echo_db + _OVER_ECHO_DB)
        is_other[t] = echo > rows[t, LEVEL] > least
        is_active[t] = rows[t, LEVEL] > least and not is_other[t]

    sounds, count = np.empty((len(rows), 3), np.int64), 0
    start = first
    for t in range(first, len(rows) + 1):  # A beep may follow a word with no pause.
        if t == len(rows) or not (is_active[t] and _continues_beep(rows[start], rows[t])):
            if t - start >= _BEEP_ROWS:
                sounds[count], is_active[start:t], is_other[start:t] = (
                    (Sound.TONE.value, start, t),
                    False,
                    True,
                )
                count += 1
            start = t
    start = last = -1
    for t in range(first, len(rows) + _BRIDGED_ROWS + 1):
        if t < len(rows) and is_active[t]:
            start, last = t if start < 0 else start, t
        elif start >= 0 and t - last > _BRIDGED_ROWS:
            if last + 1 - start >= _FEWEST_ROWS:
                sounds[count] = _burst(rows[start : last + 1], floor, peak), start, last + 1
                count += 1
            start = -1
    for start in range(first, len(rows), ROWS_PER_SECOND):
        end, bursts = min(start + ROWS_PER_SECOND, len(rows)), 0
        for t in range(start, end):
            bursts += is_active[t] or is_other[t]
        sound = -1 if bursts else _background(rows[max(end - ROWS_PER_SECOND, 0) : end])
        if sound >= 0:
            sounds[count] = sound, start, end
            count += 1
    return sounds[:count]


@vector_kernel
def _continues_beep(first: Floats, row: Floats) -> bool:
    is_pure = min(first[CONCENTRATION], row[CONCENTRATION]) > _PURE_DB
    return bool(is_pure and abs(row[LEVEL] - first[LEVEL]) < _BEEP_STEP_DB)


@vector_kernel
def _burst(rows: Floats, floor_db: float, loudest_db: float) -> int:
    """What a sound that stands out of the background is."""
    voiced, peak = 0, SILENCE_DB
    for t in range(len(rows)):
        voiced += rows[t, CONCENTRATION] > _VOICED_DB
        peak = max(peak, rows[t, LEVEL])
    if _is_tone(rows):
        return Sound.TONE.value
    if _is_static(rows):
        return Sound.STATIC.value
    # Noise stands out too, after a deeper silence.
    if (peak < _TALK_DB and voiced < _VOICED_ROWS) or (len(rows) >= ROWS_PER_SECOND and not _changes(rows)):
        return Sound.NOISE.value
    if peak < min(loudest_db - _UNDER_TALKER_DB, floor_db + _OVER_DIN_DB):  # The din behind a talker.
        return Sound.BACKGROUND.value
    is_loud = peak > max(_TALK_DB, floor_db + _TALK_OVER_FLOOR_DB)
    return (
        Sound.TALK.value
        if is_loud and len(rows) >= _WORD_ROWS and voiced >= _VOICED_ROWS
        else Sound.OTHER.value
    )


@vector_kernel
def _background(rows: Floats) -> int:
    """What a second without bursts holds, or -1 for digital silence."""
    level = _mean(rows, LEVEL)
    if level < _FAINTEST_DB:
        return Sound.NOISE.value if level > _DIGITAL_SILENCE_DB else -1
    if _is_tone(rows):
        return Sound.TONE.value
    if _is_static(rows):
        return Sound.STATIC.value
    return Sound.BACKGROUND.value if level > _TALK_DB and _changes(rows) else Sound.NOISE.value


@vector_kernel
def _changes(rows: Floats) -> bool:
    change, stretches = 0.0, len(rows) // _STRETCH_ROWS
    for band in range(BANDS):
        before = _mean(rows[:_STRETCH_ROWS], band)
        for stretch in range(1, stretches):
            now = _mean(rows[stretch * _STRETCH_ROWS : (stretch + 1) * _STRETCH_ROWS], band)
            change, before = change + abs(now - before) / (BANDS * (stretches - 1)), now
    return change > _CHANGE_DB


@vector_kernel
def _is_tone(rows: Floats) -> bool:
    """One or two sine waves in the telephone band, of constant level. Mains hum lies below the band."""
    loudest, loud, tonal = SILENCE_DB, 0, 0
    for t in range(len(rows)):
        loudest = max(loudest, rows[t, LEVEL])
    for t in range(1, len(rows) - 1):
        if rows[t, LEVEL] > loudest - 4 * _TONE_STEP_DB:
            loud += 1
            tonal += rows[t, CONCENTRATION] > _TONAL_DB and rows[t, LEVEL] > loudest - 2 * _TONE_STEP_DB
    return tonal >= _TONAL_SHARE * loud > 0 and 2 * tonal >= len(rows) - 2


@vector_kernel
def _is_static(rows: Floats) -> bool:
    level = _mean(rows, LEVEL)
    is_white = _mean(rows, EDGES) > level - _EDGE_DB and _mean(rows, CONCENTRATION) < _VOICED_DB
    return len(rows) >= ROWS_PER_SECOND // 2 and level > _LOUD_DB and is_white


@vector_kernel
def _mean(rows: Floats, column: int) -> float:
    total = 0.0
    for t in range(len(rows)):
        total += rows[t, column]
    return total / len(rows)
