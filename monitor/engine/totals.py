"""The fleet's counters and histograms, which outlive the streams."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, TypeVar

from monitor.engine.snapshot import MOS_EDGES, Histogram, PacketCounts, Snapshot, TapCounts
from monitor.results import Score

Key = TypeVar("Key")

MAX_CODECS = 64
"""SDP can name any codec, and each would be a label."""


class _Tally:
    def __init__(self) -> None:
        self.counts, self.total = [0] * len(MOS_EDGES), 0.0

    def observe(self, mos: float) -> None:
        self.counts[bisect_left(MOS_EDGES, mos, hi=len(MOS_EDGES) - 1)] += 1
        self.total += mos


class Totals:
    def __init__(self) -> None:
        self._window_mos: defaultdict[tuple[str, str, str], _Tally] = defaultdict(_Tally)
        self._network_mos: defaultdict[tuple[str, str], _Tally] = defaultdict(_Tally)
        self._windows: Counter[tuple[str, str]] = Counter()
        self._packets: defaultdict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0, 0, 0])
        self._taps: dict[str, TapCounts] = {}
        self._codecs: dict[str | None, str] = {None: "unknown"}
        self.skipped_windows = 0
        self.refused_streams = 0
        self.failed_streams = 0

    def add_window(self, group: str, codec: str | None, window: Score) -> None:
        if window.mos is not None and window.method:
            self._window_mos[group, self._label(codec), window.method].observe(window.mos)
            self._windows[group, window.cause or "none"] += 1

    def add_packets(
        self, group: str, codec: str | None, added: PacketCounts, network_mos: float | None
    ) -> None:
        key = group, self._label(codec)
        counts = self._packets[key]
        for index, count in enumerate(added):
            counts[index] += count
        if network_mos is not None:
            self._network_mos[key].observe(network_mos)

    def add_tap(self, tap: str, packets: int, dropped: int, malformed: int) -> None:
        old = self._taps.get(tap, TapCounts(0, 0, 0))
        self._taps[tap] = TapCounts(old.packets + packets, old.dropped + dropped, old.malformed + malformed)

    def forget_group(self, group: str) -> None:
        tables: list[dict[Any, Any]] = [self._window_mos, self._network_mos, self._windows, self._packets]
        for table in tables:
            for key in [key for key in table if key[0] == group]:
                del table[key]

    def snapshot(self) -> Snapshot:
        return Snapshot(
            window_mos=_histograms(self._window_mos),
            window_network_mos=_histograms(self._network_mos),
            windows=dict(self._windows),
            packets={key: PacketCounts(*counts) for key, counts in self._packets.items()},
            taps=dict(self._taps),
            skipped_windows=self.skipped_windows,
            refused_streams=self.refused_streams,
            failed_streams=self.failed_streams,
        )

    def _label(self, codec: str | None) -> str:
        if codec and codec not in self._codecs and len(self._codecs) <= MAX_CODECS:
            self._codecs[codec] = codec
        return self._codecs.get(codec, "other")


def _histograms(tallies: Mapping[Key, _Tally]) -> dict[Key, Histogram]:
    return {key: Histogram(tuple(tally.counts), tally.total) for key, tally in tallies.items()}
