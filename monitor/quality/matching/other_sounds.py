"""Tells what is no damage, though it differs from the reference: a second talker, music, ringback."""

import numpy as np

from monitor.jit import vector_kernel
from monitor.jit.vectors import dot
from monitor.quality.frames import FIRST_BAND, NARROW_BANDS, Floats
from monitor.quality.matching.fingerprint import contour_of
from monitor.quality.matching.pairs import FACED, halves
from monitor.quality.texture import STEADINESS, Textures
from monitor.quality.track import SPEECH_RANGE, active_level, frame_power

# Other talk comes within 10 dB of the stream's level and 12 dB over its noise, well clear of the leg's words.
_LOUD, _OVER_NOISE, _CLEAR_FRAMES, _TALK_FRAMES = 0.1, 16, 3, 3
# From frame to frame noise has a steadiness of about 0.55, music 0.76 and a plain tune 0.87. A stuck
# buffer's buzz is steady too, but its contour hardly moves.
_MUSIC, _MUSIC_MOVES, _TUNE, _TUNE_MOVES = 0.72, 0.02, 0.85, 0.003
# Dial, ringing and busy tones lie from 350 to 620 Hz. A voice, or a buzz, also has power below or far above.
_LOW_BANDS, _FIRST_HIGH_BAND, _LOW_SHARE, _HIGH_SHARE = 3, 10, 0.02, 5e-4
_TONE_FRAMES, _FAINTEST_TONE = 16, 1e-5


@vector_kernel
def is_fainter(pairs: Floats, level: float, ratio: float) -> bool:
    """Whether the stream holds most of a leg's loud frames at under this ratio of their power."""
    reference, degraded = halves(pairs)
    loud = faint = 0
    for t in range(len(pairs)):
        sent, heard = frame_power(reference[t]), frame_power(degraded[t])
        if sent > _LOUD * level:
            loud += 1
            faint += int(heard < ratio * sent)
    return 2 * faint > loud


@vector_kernel
def has_other_talk(pairs: Floats, level: float) -> bool:
    """Whether the stream speaks up in a leg's pauses, as the mix of a conference does."""
    reference, degraded = halves(pairs)
    powers, noise = np.empty(len(pairs), np.float32), np.inf
    for t in range(len(pairs)):
        powers[t] = frame_power(degraded[t])
        noise = min(noise, powers[t]) if pairs[t, FACED] else noise
    least, paused, count = max(_LOUD * active_level(degraded), _OVER_NOISE * noise), 0, 0
    for t in range(len(pairs) + _CLEAR_FRAMES):
        paused = 0 if t < len(pairs) and frame_power(reference[t]) > SPEECH_RANGE * level else paused + 1
        if paused > 2 * _CLEAR_FRAMES:
            count += int(powers[t - _CLEAR_FRAMES] > least)
    return count >= _TALK_FRAMES


@vector_kernel
def is_music(frames: Floats, textures: Textures) -> bool:
    """Whether the frames hold notes that last, and that change."""
    steadiness = power = 0.0
    for t in range(len(frames)):
        weight = float(frame_power(frames[t]))
        steadiness += weight * max(textures[t, STEADINESS], textures[t, STEADINESS + 1])
        power += weight
    contour = contour_of(frames).ravel()
    steadiness /= 255 * power + 1e-20
    movement = dot(contour, contour) / max(len(contour), 1)
    return steadiness > _MUSIC and movement > (_TUNE_MOVES if steadiness > _TUNE else _MUSIC_MOVES)


@vector_kernel
def has_progress_tone(frames: Floats) -> bool:
    """Whether the frames hold 0.3 s of a call-progress tone, such as ringback."""
    run = 0
    for t in range(len(frames)):
        power, low, high = float(frame_power(frames[t])), 0.0, 0.0
        for band in range(NARROW_BANDS):
            low += frames[t, FIRST_BAND + band] * (band < _LOW_BANDS)
            high += frames[t, FIRST_BAND + band] * (band >= _FIRST_HIGH_BAND)
        is_pure = power > _FAINTEST_TONE and low < _LOW_SHARE * power and high < _HIGH_SHARE * power
        run = run + 1 if is_pure else 0
        if run >= _TONE_FRAMES:
            return True
    return False
