"""The latest media packets of all calls, from which those of a call are taken once it is found bad."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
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

    def select(self, wanted: Sequence[Wanted]) -> Iterator[Packets]:
        start, end = min(own.start for own in wanted), max(own.end for own in wanted)
        chunks = (chunk for chunk in self._chunks.copy() if chunk.end > start and chunk.start <= end)
        return select((chunk.packets for chunk in chunks), wanted)


def select(chunks: Iterable[Packets], wanted: Sequence[Wanted]) -> Iterator[Packets]:
    """The packets of each of `wanted`, in order. One pass serves all, since an outage spoils many calls."""
    pool = _pool(chunks, wanted)
    order = np.argsort(pool.paths, kind="stable")
    by_path = pool.paths[order]
    for own in wanted:
        paths = np.fromiter(own.paths, np.int64)
        runs = zip(
            by_path.searchsorted(paths).tolist(), by_path.searchsorted(paths, "right").tolist(), strict=True
        )
        indexes = np.concatenate([order[:0], *(order[first:last] for first, last in runs)])
        times = pool.times[indexes]
        is_wanted = (times > own.start) & (times <= own.end)
        yield pool.take(indexes[is_wanted][np.argsort(times[is_wanted], kind="stable")])


def _pool(chunks: Iterable[Packets], wanted: Sequence[Wanted]) -> Packets:
    """The packets on any wanted path, from the earliest time that is wanted of it."""
    earliest = {0: np.inf}  # So that it is never empty.
    for own in wanted:
        earliest |= {path: min(own.start, earliest.get(path, np.inf)) for path in own.paths}
    paths, starts = map(np.array, zip(*sorted(earliest.items()), strict=True))
    found = [Packets.of_datagrams([])]
    for packets in chunks:
        places = paths.searchsorted(packets.paths).clip(max=len(paths) - 1)
        is_wanted = (paths[places] == packets.paths) & (packets.times > starts[places])
        found.append(packets if is_wanted.all() else packets.take(np.flatnonzero(is_wanted)))
    return Packets.joined(found)
