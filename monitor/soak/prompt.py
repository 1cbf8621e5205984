"""What a test call plays in a loop, and where in it there is speech."""

from collections.abc import Sequence

import numpy as np

from monitor.audio.files import Audio
from monitor.synth.damage import BLOCK_SECONDS, speech_blocks
from monitor.synth.encode import encode

PACKET_SECONDS = 0.02


class Prompt:
    """A place in it is in seconds, and may be many loops from the first."""

    def __init__(self, name: str, audio: Audio, codecs: Sequence[str]) -> None:
        self.name, self.audio, self.seconds = name, audio, len(audio.samples) / audio.rate
        self.encoded = {codec: encode(*audio, codec, packet_seconds=PACKET_SECONDS) for codec in codecs}
        is_speech = speech_blocks(*audio)[1]
        self._spoken = np.r_[0, is_speech.cumsum() * BLOCK_SECONDS]
        places = np.flatnonzero(is_speech) * BLOCK_SECONDS
        self._places = np.r_[places[-1] - self.seconds, places, places[0] + self.seconds]
        self.longest_pause_seconds = float(np.diff(self._places).max())

    def speech_seconds(self, start: float, end: float) -> float:
        """How much speech lies between two places."""
        loops, rest = np.divmod([start, max(start, end)], self.seconds)
        before, until = loops * self._spoken[-1] + self._spoken[(rest / BLOCK_SECONDS).astype(int)]
        return float(until - before)

    def speaking_seconds(self, start: float, end: float) -> float:
        """How long it is from the first speech between two places to the last."""
        begins, ends = start % self.seconds, end % self.seconds
        lead = self._places[self._places.searchsorted(begins)] - begins
        tail = ends - self._places[self._places.searchsorted(ends, "right") - 1]
        return max(end - start - float(lead + tail), 0.0)
