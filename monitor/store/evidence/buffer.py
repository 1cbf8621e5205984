"""The latest media packets of all calls, from which those of a call are taken once it is found bad."""

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from monitor.store.evidence.packets import Packets

BUFFER_SECONDS = 60.0


class Wanted(NamedTuple):
    """The packets on these paths, after `start` and up to `end`."""

    paths: Collection[int]
    start: float
    end: float


class _Chunk(NamedTuple):
    start: float
    end: float
    packets: Packets


class MediaBuffer:
    """One thread may `add` while another calls `select`."""

    def __init__(self, max_bytes: float) -> None:
        self._chunks: deque[_Chunk] = deque()
        self._max_bytes, self.size_bytes = max_bytes, 0
        self.complete_since = -np.inf
        """It has every packet after this time."""

    def add(self, packets: Packets) -> None:
        if not len(packets.times):
            return
        chunks = self._chunks
        chunks.append(chunk := _Chunk(packets.times.min(), packets.times.max(), packets))
        self.size_bytes += packets.size_bytes
        while chunks and (
            self.size_bytes > self._max_bytes or abs(chunk.end - chunks[0].end) > BUFFER_SECONDS
        ):
            self.complete_since = min(chunks[0].end, chunk.end)
            self.size_bytes -= chunks.popleft().packets.size_bytes

    def select(self, wanted: Sequence[Wanted]) -> list[list[Packets]]:
        start, end = min(own.start for own in wanted), max(own.end for own in wanted)
        chunks = (chunk for chunk in self._chunks.copy() if chunk.end > start and chunk.start <= end)
        return select((chunk.packets for chunk in chunks), wanted)


def select(chunks: Iterable[Packets], wanted: Sequence[Wanted]) -> list[list[Packets]]:
    """For each of `wanted`, its packets. One pass serves them all, since an outage spoils many calls."""
    if not (owners := sorted((path, index) for index, own in enumerate(wanted) for path in own.paths)):
        return [[] for _ in wanted]
    paths = np.unique([path for path, _ in owners])
    start = np.full(len(paths), np.inf)  # The earliest that is wanted of each path.
    np.minimum.at(
        start, np.searchsorted(paths, [path for path, _ in owners]), [wanted[at].start for _, at in owners]
    )
    found = []
    for packets in chunks:
        places = np.searchsorted(paths, packets.paths).clip(max=len(paths) - 1)
        found.append(
            packets.take(np.flatnonzero((paths[places] == packets.paths) & (packets.times > start[places])))
        )
    if not found:
        return [[] for _ in wanted]
    pool = Packets.merged(found)
    order = np.argsort(pool.paths, kind="stable")
    by_path, parts = pool.paths[order], []
    for own in wanted:
        runs = (
            order[np.searchsorted(by_path, path) : np.searchsorted(by_path, path, "right")]
            for path in own.paths
        )
        parts.append(
            [pool.take(run[(pool.times[run] > own.start) & (pool.times[run] <= own.end)]) for run in runs]
        )
    return parts
