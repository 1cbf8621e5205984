"""Tells a talker who comes through faintly from other voices in a talker's pauses."""

import math

from monitor.quality.no_reference.estimate import SILENCE, Estimate, Unrated

_FAINT_DBOV, _CLEAR_DBOV = -58, -42
_MEMORY_SECONDS = 60


class BackgroundTalk:
    """Faint speech in a stream that has lately carried clear speech is an echo, or someone nearby."""

    def __init__(self) -> None:
        self._clear_at = -math.inf

    def checked(self, estimate: Estimate | Unrated, seconds: float) -> Estimate | Unrated:
        """Take the stream's next window, which ends at `seconds`."""
        if isinstance(estimate, Estimate):
            if estimate.level_dbov > _CLEAR_DBOV:
                self._clear_at = seconds
            elif estimate.level_dbov < _FAINT_DBOV and seconds - self._clear_at < _MEMORY_SECONDS:
                return SILENCE
        return estimate
