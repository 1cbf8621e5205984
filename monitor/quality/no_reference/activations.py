"""A stream's way through the network's trunk: each frame goes through once, and windows pool what it left."""

import numpy as np

from monitor.quality.frames import Floats
from monitor.quality.matching.alignment import BLOCK_FRAMES, BLOCK_MS
from monitor.quality.no_reference.network import Codes, Network, history_size, pool, run_trunk
from monitor.quality.sliding import slide
from monitor.quality.texture import Excerpt
from monitor.quality.track import Track

# A later leg trails by up to this much.
_SPARE_MS = 4000


class Activations:
    """Times are milliseconds from the stream's first sample."""

    _codes: Codes

    def __init__(self, network: Network, window_ms: int) -> None:
        self.network, self._kept_blocks = network, (max(window_ms, _SPARE_MS) + _SPARE_MS) // BLOCK_MS
        self.is_telephone_band = False
        """Set it while a wider stream holds no more. The network then hears it as it would at 8 kHz."""
        self._restart(0)

    def extend(self, excerpt: Excerpt, start: int) -> None:
        """Take the whole blocks of an excerpt that starts with one. After a gap, the past is forgotten."""
        if start != self.end:
            self._restart(start)
        if not (count := len(excerpt.frames) // BLOCK_FRAMES):
            return
        excerpt = excerpt.part(0, count * BLOCK_FRAMES)
        heard = excerpt.in_telephone_band() if self.is_telephone_band else excerpt
        codes = run_trunk(self.network.trunk, *heard, self._history)
        self._codes = slide(self._codes, codes, self._kept_blocks) if len(self._codes) else codes
        self.end += count * BLOCK_MS

    def catch_up(self, track: Track, start: int, end: int) -> None:
        """Take what is new of that time in the stream's track. What no window asks for is skipped."""
        start = max(self.end, start // BLOCK_MS * BLOCK_MS, -(-track.first // BLOCK_FRAMES) * BLOCK_MS)
        if min(end, track.end) - start >= BLOCK_MS and len(track.textures):
            self.extend(track.excerpt(start, end), start)

    def pooled(self, start: int, end: int) -> Floats | None:
        """Of the blocks that are kept of that time, if any are."""
        origin = self.end // BLOCK_MS - len(self._codes)
        first, last = (max((edge + BLOCK_MS // 2) // BLOCK_MS - origin, 0) for edge in (start, end))
        codes = self._codes[first:last]
        return pool(codes) if len(codes) else None

    def _restart(self, start: int) -> None:
        self.end = start
        self._history = np.zeros(history_size(self.network.trunk), np.float32)
        self._codes = np.empty((0, 0), np.uint8)
