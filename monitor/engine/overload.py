"""Past capacity, chooses whose audio is scored. Packet statistics are kept for every stream regardless."""

from collections import OrderedDict, deque
from collections.abc import Iterator
from statistics import fmean

from monitor.engine.streams import RtpStream

TURN_SECONDS = 30.0
LEAST_STREAMS = 32
"""So many are scored however slow the machine is."""
LONGEST_TICK_SECONDS = 3.0
"""Long enough for a thousand streams that start together to find their prompts."""
_MEASURE_SECONDS = 1.0
# Shares of the time that ticks take: too much, what is then aimed at, and what may slowly be filled.
_TOO_BUSY, _RELIEVED, _FULL = 0.97, 0.8, 0.93
# A stream's turn costs little until its first window, so growth waits to see the cost.
_SETTLING_MEASURES = 8
_RECENT_MEASURES = 3  # Fewer slow ones are a hiccup.
_MOST_BEHIND_SECONDS = 1.5  # Less is soon made up, as after many streams have started at once.
_MAX_GROWTH = 8
_FILLING_SECONDS = 6.0


class LoadShedder:
    """The streams whose audio could be scored, each either having its turn or waiting for it."""

    def __init__(self) -> None:
        self._scored: OrderedDict[RtpStream, float] = OrderedDict()
        self._waiting: OrderedDict[RtpStream, None] = OrderedDict()
        self._allowed: int | None = None
        self._busy_seconds = self._elapsed_seconds = self._behind_seconds = 0.0
        self._loads: deque[float] = deque(maxlen=_SETTLING_MEASURES)

    def join(self, stream: RtpStream, now: float) -> None:
        if stream not in self._scored and stream not in self._waiting:
            stream.overloaded = self._allowed is not None and len(self._scored) >= self._allowed
            if stream.overloaded:
                self._waiting[stream] = None
            else:
                self._scored[stream] = now

    def leave(self, stream: RtpStream) -> None:
        self._scored.pop(stream, None)
        self._waiting.pop(stream, None)
        stream.overloaded = False

    def shed(self, from_slot: int) -> list[RtpStream]:
        """End the turns of the streams from a slot on, and leave their places empty. Returns them."""
        streams = [stream for stream in self._scored if stream.slot >= from_slot]
        for stream in streams:
            self._end_turn(stream)
        self._limit(len(self._scored))
        return streams

    def _end_turn(self, stream: RtpStream) -> None:
        del self._scored[stream]
        self._waiting[stream], stream.overloaded = None, True

    def measure(self, busy_seconds: float, elapsed_seconds: float) -> None:
        """Take the time that a tick took, and the time that it covered."""
        self._behind_seconds = max(self._behind_seconds + busy_seconds - elapsed_seconds, 0.0)
        self._busy_seconds += busy_seconds
        self._elapsed_seconds += elapsed_seconds
        if self._elapsed_seconds < _MEASURE_SECONDS:
            return
        self._loads.append(self._busy_seconds / self._elapsed_seconds)
        self._busy_seconds = self._elapsed_seconds = 0.0
        recent = list(self._loads)[-_RECENT_MEASURES:]
        load = fmean(recent)
        is_too_busy = len(recent) == _RECENT_MEASURES and min(recent) > _TOO_BUSY
        if is_too_busy and self._behind_seconds > _MOST_BEHIND_SECONDS:
            self._limit(len(self._scored) * _RELIEVED / load)
        elif self._allowed is not None and len(self._loads) == _SETTLING_MEASURES and load < _FULL:
            self._limit(self._allowed * min(_FULL / max(load, 1e-9), _MAX_GROWTH))
            self._allowed = self._allowed if self._waiting else None

    def _limit(self, streams: float) -> None:
        self._allowed = max(int(streams), LEAST_STREAMS)
        self._loads.clear()

    def rotate(self, now: float, elapsed_seconds: float) -> Iterator[RtpStream]:
        """Yields each stream whose turn begins or ends. Turns change a few at a time, to spread the cost."""
        if self._allowed is None:
            return
        due = min(int(self._allowed * elapsed_seconds / TURN_SECONDS) + 1, len(self._waiting))
        while self._scored:
            stream, since = next(iter(self._scored.items()))
            if len(self._scored) <= self._allowed and (due <= 0 or now - since < TURN_SECONDS):
                break
            due -= 1
            self._end_turn(stream)
            yield stream
        places = int(self._allowed * elapsed_seconds / _FILLING_SECONDS) + 1
        for _ in range(min(places, len(self._waiting), self._allowed - len(self._scored))):
            stream, _ = self._waiting.popitem(last=False)
            self._scored[stream], stream.overloaded = now, False
            yield stream
