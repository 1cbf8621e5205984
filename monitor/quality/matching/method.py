"""Whether a window is scored against its reference or by itself, and why."""

from typing import NamedTuple

from monitor.results import Reason, Window

# A window is scored against a reference that speaks for this share of it, or for this long.
_SPEECH_SHARE, _SPEECH_FRAMES, _FEWEST_SPEECH_FRAMES = 0.15, 30, 5
# What fits its reference no more, yet scores this much by itself, is other speech: a prompt was cut short.
_CLEAR_MOS = 3.0
# A stream that differs from a damaged leg, and sounds this much better, has been through a noise suppressor.
_MENDED_MOS = 0.4


class Fit(NamedTuple):
    """How a window stands to its reference."""

    frames: int
    speech_frames: int
    """In how many of them the reference speaks."""
    is_leg: bool
    is_followed: bool
    """Whether the reference goes on."""
    has_diverged: bool
    has_other_talk: bool


def choose(fit: Fit, alone: Window | None) -> Reason:
    """`alone` is the window scored by itself. It is needed only if it has diverged, or has other talk."""
    if alone and fit.has_diverged and (alone.mos or 0) >= _CLEAR_MOS:
        return "moved_on"
    if alone and fit.has_other_talk and alone.state != "non_speech":
        return "mixed"
    if fit.speech_frames >= max(min(_SPEECH_FRAMES, _SPEECH_SHARE * fit.frames), _FEWEST_SPEECH_FRAMES):
        return "matched"
    return "prompt_pauses" if fit.is_followed and not fit.is_leg else "unmatched"


def is_mended(alone: Window, upstream_mos: float) -> bool:
    return (alone.mos or 0) > upstream_mos + _MENDED_MOS
