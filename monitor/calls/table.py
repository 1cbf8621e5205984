"""The stream table: a slot for each stream, with its statistics."""

import heapq
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.calls import statistics
from monitor.calls.index import NONE, find, insert, new_buckets, remove
from monitor.calls.statistics import COUNTS, HISTORY, INCIDENT, STATE, Counts
from monitor.jit import kernel
from monitor.wire.batch import Records, Row
from monitor.wire.formats import PayloadFormat
from monitor.wire.rtp import RTP_PACKET

_LINKS_PER_TAP = 4096
"""Each tap has so many numbers. A link takes the one for its interface index, modulo this."""


class Counted(NamedTuple):
    packets: Records
    """Without duplicates, and with sequence numbers and timestamps unwrapped."""
    reports: Records
    positions: NDArray[np.int64]
    incidents: Records


class StreamTable:
    def __init__(self, capacity: int, hop_seconds: float) -> None:
        self.capacity = capacity
        self._taps: dict[str, int] = {}
        self._blind_until = np.empty(0)  # By the number of the tap and link.
        self._hop_seconds = float(hop_seconds)
        self._index = new_buckets(capacity), np.zeros(capacity, np.int64), np.zeros(capacity, RTP_PACKET)
        self._states, self._counts = np.zeros(capacity, STATE), np.zeros(capacity, COUNTS)
        self._last_times = self._counts["time"]
        # The lowest free slot goes first, so that memory is touched only as far as it is needed.
        self._free: list[int] = []
        self._used = 0

    def __len__(self) -> int:
        return self._used - len(self._free)

    def open(self, first: Row) -> int:
        """A slot for the stream of this `RTP_PACKET`. The table must not be full."""
        slot = heapq.heappop(self._free) if self._free else self._used
        self._used = max(self._used, slot + 1)
        self._index[2][slot] = first
        insert(*self._index, slot)
        self._states[slot] = 0
        self._states["report_at"][slot] = first["time"] + self._hop_seconds
        self._states["renegotiated_at"][slot] = -np.inf
        self._counts[slot] = Counts(slot, first["time"], payload_type=first["payload_type"])
        return slot

    def close(self, slot: int) -> None:
        remove(*self._index, slot)
        self._last_times[slot] = np.nan
        heapq.heappush(self._free, slot)

    def set_formats(self, slot: int, formats: Mapping[int, PayloadFormat]) -> None:
        clock_rates = [0] * 128
        for payload_type, payload in formats.items():
            if not payload.is_signal:
                clock_rates[payload_type] = payload.clock_rate
        self._states["clock_rates"][slot] = clock_rates

    def allow_jump(self, slot: int, time: float) -> None:
        """Take a gap around this time, when the call was held or resumed, for a jump."""
        self._states["renegotiated_at"][slot] = time

    def look_up(self, packets: Records, tap: str, links: NDArray[np.int64] | int = 0) -> Records:
        """Set each packet's slot and tap, and return those of no known stream."""
        packets["tap"] = self._number(tap) + links % _LINKS_PER_TAP
        unknown = _look_up(*self._index, packets)
        return packets[packets["slot"] == NONE] if unknown else packets[:0]

    def note_drops(self, tap: str, until: float) -> None:
        """A tap dropped packets up to this time, so a gap that began there by then is not the network's."""
        number = self._number(tap)
        self._blind_until[number : number + _LINKS_PER_TAP] = until

    def note_lost_link(self, tap: str, link: int, until: float) -> int:
        """`note_drops` for one link of a tap. Returns the number of running streams that it carried."""
        number = self._number(tap) + link % _LINKS_PER_TAP
        is_on_link = self._states["tap"][: self._used] == number
        running = self._last_times[: self._used][is_on_link] > self._blind_until[number]
        self._blind_until[number] = until
        return int(running.sum())

    def forget_drops(self) -> None:
        self._blind_until[:] = -np.inf

    def may_be_unseen(self, slot: int) -> bool:
        """Whether the stream's tap has dropped packets since the stream's latest."""
        return self.last_time(slot) <= self.blind_until(slot)

    def blind_until(self, slot: int) -> float:
        """When the stream's tap, or its link there, last missed packets."""
        return float(self._blind_until[self._states["tap"][slot]])

    def _number(self, tap: str) -> int:
        if tap not in self._taps:
            self._taps[tap] = len(self._blind_until)
            self._blind_until = np.append(self._blind_until, np.full(_LINKS_PER_TAP, -np.inf))
        return self._taps[tap]

    def count(self, packets: Records) -> Counted:
        """Count packets that have been looked up. It reorders them in place."""
        size = len(packets)
        reports, positions, incidents = (
            np.empty(size, COUNTS),
            np.empty(size, np.int64),
            np.empty(size, INCIDENT),
        )
        kept, reported, noted = statistics.count_packets(
            self._states,
            self._counts,
            packets,
            self._hop_seconds,
            self._blind_until,
            reports,
            positions,
            incidents,
        )
        return Counted(packets[:kept], reports[:reported], positions[:reported], incidents[:noted])

    def report(self, counted: Counted, late: NDArray[np.bool_]) -> list[Counts]:
        """The counts of each stream at the end of each of its hops, given which packets were late."""
        statistics.count_late(self._states, counted.packets, late, counted.reports, counted.positions)
        return list(map(Counts._make, counted.reports.tolist()))

    def counts(self, slot: int) -> Counts:
        counts, state = Counts._make(self._counts[slot].item()), self._states[slot]
        runs = counts.runs + int(state["late_runs"])
        return counts._replace(late=int(state["late"]), runs=runs, repaired=int(state["repaired"]))

    def jitter(self, slot: int) -> tuple[float | None, float | None]:
        """Its mean and maximum over the stream's packets, in seconds."""
        state = self._states[slot]
        if not state["jitter_count"]:
            return None, None
        return float(state["jitter_total"] / state["jitter_count"]), float(state["jitter_max"])

    def last_time(self, slot: int) -> float:
        return float(self._last_times[slot])

    def pauses(self, slot: int) -> bool:
        """Whether the sender is known to stop sending in silence."""
        return bool(self._states["pauses"][slot])

    def idle_since(self, time: float) -> list[int]:
        """The slots whose latest packet came before `time`."""
        slots: list[int] = (self._last_times[: self._used] < time).nonzero()[0].tolist()
        return slots

    def gaps_up_to(self, slot: int, sequence: int) -> tuple[int, int] | None:
        """`lost` and `capture_lost` as they stood at one of the sender's recent sequence numbers."""
        state, counts = self._states[slot], self._counts[slot]
        highest = int(state["highest"])
        behind = (highest - int(state["shift"]) - sequence) % 2**16
        if behind >= HISTORY or behind > highest - state["base"]:
            return None
        lost, uncaptured = int(counts["lost"]), int(counts["capture_lost"])
        if lost or uncaptured:
            since = state["marks"].take(range(highest - behind + 1, highest + 1), mode="wrap").tolist()
            return lost - since.count(statistics.LOST), uncaptured - since.count(statistics.UNCAPTURED)
        return 0, 0

    def blame_capture(self, slot: int, packets: int, from_now_on: bool) -> None:
        """Move packets from `lost` to `capture_lost`, or back if the number is negative."""
        counts = self._counts[slot]
        lost = int(counts["lost"])
        counts["runs"] = (
            counts["runs"] * (lost - packets) // lost if packets > 0 else counts["runs"] - packets
        )
        counts["lost"] -= packets
        counts["capture_lost"] += packets
        self._states["capture_is_lossy"][slot] = from_now_on


@kernel
def _look_up(buckets: Records, links: Records, keys: Records, packets: Records) -> int:
    unknown = 0
    for packet in packets:
        packet["slot"] = find(buckets, links, keys, packet)
        unknown += packet["slot"] == NONE
    return unknown
