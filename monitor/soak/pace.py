"""Whether the tester itself kept up. Damage that it caused is never blamed on what it tests."""

import time
from collections import deque

from monitor.engine.snapshot import Snapshot
from monitor.synth.sender import Sender

_MAX_BEHIND_SHARE = 0.02
_MAX_SPOILT_SHARE = 0.1
_CLOCK_STEP_SECONDS = 1.0
_SHEDDING_SECONDS = 2.0  # Skipped windows are counted once a hop, and seen once a second.
_RECOVERY_SECONDS = 1.0  # For the far end's buffers to settle, and the damage to come back.


class Pace:
    def __init__(self, sender: Sender, since: Snapshot) -> None:
        """What went wrong before `since` does not count."""
        self._sender, self._since = sender, since
        self._packets_before, self._behind_before = sender.packets, sender.packets_behind
        self._lapses: deque[tuple[float, float]] = deque(maxlen=100)
        self._mishaps, self._windows, self._spoilt, self._shed = _mishaps(since), 0, 0, 0
        self._shedding: deque[tuple[float, float]] = deque(maxlen=100)
        self._skipped = since.skipped_windows
        self._checked_at, self._clock_was_set = time.time(), False
        self._clock_offset = self._checked_at - time.monotonic()

    def check(self, snapshot: Snapshot, device_glitches: int) -> None:
        """Note packets that our sockets dropped, audio that a device got late, and a step of the clock."""
        mishaps, now = device_glitches + _mishaps(snapshot), time.time()
        if mishaps > self._mishaps:
            self._lapses.append((self._checked_at, now))
        self._mishaps, self._checked_at = mishaps, now
        self._shed = snapshot.skipped_windows - self._since.skipped_windows
        if snapshot.skipped_windows > self._skipped:
            self._shedding.append((now - _SHEDDING_SECONDS, now + _SHEDDING_SECONDS))
        self._skipped = snapshot.skipped_windows
        offset, self._clock_offset = self._clock_offset, now - time.monotonic()
        self._clock_was_set |= abs(self._clock_offset - offset) > _CLOCK_STEP_SECONDS

    def spoils(self, start: float, end: float) -> bool:
        """Whether the tester lapsed during a window. Ask once for each."""
        is_spoilt = any(began < end and start < ended for began, ended in self._all_lapses())
        self._windows += 1
        self._spoilt += is_spoilt
        return is_spoilt

    def was_deaf(self, start: float, end: float) -> float:
        """For how many seconds of a stretch the tester may have failed to send or to listen."""
        seconds = 0.0
        for began, ended in sorted((*self._all_lapses(), *self._shedding)):
            if (overlap := min(ended, end) - max(began, start)) > 0:
                seconds, start = seconds + overlap, ended
        return seconds

    def _all_lapses(self) -> list[tuple[float, float]]:
        lapses = (*self._lapses, *self._sender.stalls.copy())
        return [(began, ended + _RECOVERY_SECONDS) for began, ended in lapses]

    def complaint(self) -> str | None:
        """Why the test is inconclusive, if it is."""
        behind = (self._sender.packets_behind - self._behind_before) / max(
            self._sender.packets - self._packets_before, 1
        )
        spoilt = (self._spoilt + self._shed) / max(self._windows + self._shed, 1)
        if self._clock_was_set:  # Windows can no longer be placed in their calls and phases.
            return "the system's clock was set, or the machine slept, during the run"
        if behind > _MAX_BEHIND_SHARE:
            return f"the tester could not keep pace: {behind:.0%} of its packets left over 50 ms late"
        if spoilt > _MAX_SPOILT_SHARE:
            return f"the tester could not keep pace: its stalls and drops spoilt {spoilt:.0%} of the audio"
        return None


def _mishaps(snapshot: Snapshot) -> int:
    return sum(tap.dropped for tap in snapshot.taps.values())
