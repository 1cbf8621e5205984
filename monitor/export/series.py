"""Which streams have Prometheus series of their own."""

from collections import deque
from collections.abc import Sequence

from monitor.engine.snapshot import LiveStream
from monitor.verdict.policy import BAD_MOS

STREAM_LABELS = ("src", "dst", "ssrc", "group")


class StreamSeries:
    """A stream that is admitted keeps its series until it ends."""

    def __init__(self, most: int, most_per_minute: int) -> None:
        self._most, self._most_per_minute = most, most_per_minute
        self._admitted: set[int] = set()
        self._admission_times: deque[float] = deque()

    def choose(self, streams: Sequence[LiveStream], now: float) -> list[LiveStream]:
        while self._admission_times and abs(now - self._admission_times[0]) >= 60:
            self._admission_times.popleft()
        chosen = {labels_of(stream): stream for stream in streams if stream.id in self._admitted}
        waiting = [(_reserve(stream), stream) for stream in streams if stream.id not in self._admitted]
        for reserve, stream in sorted(waiting, key=lambda item: (item[0], not _has_prompt(item[1]))):
            if _full(len(chosen), self._most, reserve):
                break
            if _full(len(self._admission_times), self._most_per_minute, reserve):
                break
            if chosen.setdefault(labels_of(stream), stream) is stream:
                self._admission_times.append(now)
        self._admitted = {stream.id for stream in chosen.values()}
        return list(chosen.values())


def _reserve(stream: LiveStream) -> float:
    """The share of each cap that this stream must leave to others that matter more."""
    if stream.quality != "bad" and min(stream.score.mos or BAD_MOS, stream.network_mos or BAD_MOS) >= BAD_MOS:
        return 0.25
    return 0.0 if _has_prompt(stream) else 0.05  # A bad test call pages by its own series.


def _full(used: int, cap: int, reserve: float) -> bool:
    return used >= cap - int(cap * reserve)


def _has_prompt(stream: LiveStream) -> bool:
    return stream.score.reference not in (None, "leg")


def labels_of(stream: LiveStream) -> tuple[str, ...]:
    return stream.src, stream.dst, stream.ssrc or "", stream.group
