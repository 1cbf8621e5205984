"""Loss, duplicates and jitter of each stream (RFC 3550, A.1, A.3 and A.8), counted packet by packet."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.calls.index import NONE
from monitor.jit import kernel
from monitor.wire.batch import Records, Row
from monitor.wire.octets import wrapped


class Counts(NamedTuple):
    """A stream's counts from its start until `time`. A window is the difference of two."""

    slot: int = 0
    time: float = 0.0
    packets: int = 0
    duplicates: int = 0
    lost: int = 0
    capture_lost: int = 0
    expected: int = 0
    """The sequence numbers that arrived or are missing."""
    late: int = 0
    runs: int = 0
    """Of consecutive packets that were lost or late."""
    jitter_seconds: float = 0.0
    payload_type: int = 0
    """Of the latest packet that was neither an event nor comfort noise, if there was one."""
    repaired: int = 0
    """Lost packets whose audio came in time in a later packet's redundancy."""

    @property
    def missing(self) -> int:
        """The packets whose audio the listener did not get in time."""
        return self.lost + self.late - self.repaired


COUNTS = np.dtype([(name, "f8" if kind is float else "i8") for name, kind in Counts.__annotations__.items()])

HISTORY = 512
# What `marks` says of each recent sequence number. One that arrived has an odd digest of its timestamp.
LOST, UNCAPTURED = 0, 2

STATE = np.dtype(
    [
        ("highest", "i8"),  # Sequence number, unwrapped and continuous across jumps.
        ("shift", "i8"),  # What has been added to the sender's sequence numbers for that.
        ("base", "i8"),  # The first since the latest jump.
        ("timestamp", "i8"),  # Of the highest, unwrapped.
        ("packet_ticks", "i8"),  # The smallest step in timestamps from one packet to the next, or 0.
        ("heard_at", "f8"),  # When the highest arrived.
        ("report_at", "f8"),
        ("renegotiated_at", "f8"),
        ("clock_rate", "f8"),  # Of the latest packet that had one.
        ("transit_seconds", "f8"),
        ("jitter_total", "f8"),
        ("jitter_count", "i8"),
        ("jitter_max", "f8"),
        ("tap", "i8"),  # The tap and link that were first to see the latest packet.
        ("late", "i8"),
        ("late_runs", "i8"),
        ("repaired", "i8"),
        ("was_late", "?"),
        ("pauses", "?"),  # The sender is known to stop sending in silence.
        ("capture_is_lossy", "?"),
        ("marks", "u2", HISTORY),
        ("clock_rates", "i4", 128),  # By payload type: 0 for events, comfort noise and what is unknown.
    ],
    align=True,
)
# Something that happened between a packet and the one before it.
INCIDENT = np.dtype([("slot", "i8"), ("kind", "i8"), ("start", "f8"), ("end", "f8")])
BLIND_SPOT, PAUSE, KEY_PRESS = range(3)
"""The capture missed packets; the sender sent none for over `PAUSE_SECONDS`; an event such as DTMF began."""
PAUSE_SECONDS = 1.0

_MAX_DROPOUT, _MAX_MISORDER = 3000, 100  # RFC 3550, A.1.
_SHORT_GAP = 50  # Always loss. A longer one must be borne out by the time that passed.
_SHORTEST_PACKET_SECONDS = 0.01
_LONGEST_PACKET_SECONDS = 0.2
_LONGEST_USUAL_PACKET_SECONDS = 0.06
_TIMESTAMP_JUMP_SECONDS = 2.0
_COMFORT_NOISE = 13


@kernel
def count_packets(
    states: Records,
    counts: Records,
    packets: Records,
    hop_seconds: float,
    blind_until: NDArray[np.float64],
    reports: Records,
    positions: NDArray[np.int64],
    incidents: Records,
) -> tuple[int, int, int]:
    """Count the packets that have a slot, and move those that are no duplicates to the front, unwrapped.

    Once a hop, a stream's counts are copied to `reports`, and the index of its packet to `positions`.
    Returns the number of packets kept, of reports and of incidents.
    """
    kept = reported = noted = 0
    for packet in packets:
        if packet["slot"] == NONE:
            continue
        state, count = states[packet["slot"]], counts[packet["slot"]]
        heard_at, lost, uncaptured = state["heard_at"], count["lost"], count["capture_lost"]
        is_new = _sequence(state, count, packet, max(blind_until[packet["tap"]], blind_until[state["tap"]]))
        count["packets"] += 1
        count["time"] = packet["time"]
        if not is_new:
            count["duplicates"] += 1
            continue
        state["tap"] = packet["tap"]
        count["expected"] = count["packets"] - count["duplicates"] + count["lost"] + count["capture_lost"]
        _jitter(state, count, packet)
        kind = _incident(state, packet, heard_at, count["lost"] - lost, count["capture_lost"] - uncaptured)
        if kind != NONE and count["packets"] > 1:
            incident = incidents[noted]
            incident["slot"], incident["kind"] = packet["slot"], kind
            incident["start"], incident["end"] = heard_at, packet["time"]
            noted += 1
        if packet["time"] >= state["report_at"]:
            state["report_at"] += hop_seconds * (1 + (packet["time"] - state["report_at"]) // hop_seconds)
            reports[reported], positions[reported] = count, kept
            reported += 1
        packets[kept] = packet
        kept += 1
    return kept, reported, noted


@kernel
def _incident(state: Row, packet: Row, previous_time: float, lost: int, uncaptured: int) -> int:
    if uncaptured > 0:
        return BLIND_SPOT
    if packet["time"] - previous_time > PAUSE_SECONDS + max(lost, 0) * _LONGEST_USUAL_PACKET_SECONDS:
        return PAUSE
    is_event = not state["clock_rates"][packet["payload_type"]] and packet["payload_type"] != _COMFORT_NOISE
    return KEY_PRESS if is_event else NONE


@kernel
def _sequence(state: Row, count: Row, packet: Row, blind_until: float) -> bool:
    """Place a packet among the stream's sequence numbers. Returns whether it is new."""
    step = wrapped(packet["sequence"] + state["shift"] - state["highest"], 16)
    ticks = wrapped(packet["timestamp"] - state["timestamp"], 32)
    digest = (packet["timestamp"] ^ packet["timestamp"] >> 15) << 1 & 0xFFFF | 1
    marks = state["marks"]
    mark = marks[(state["highest"] + step) % HISTORY]
    if count["packets"] and -_MAX_MISORDER <= step <= 0 and mark == digest:
        return False
    is_reordered = -_MAX_MISORDER <= step < 0 and mark % 2 == 0 and ticks <= 0
    packet["restart"] = count["packets"] == 0 or not (is_reordered or _follows(state, packet, step, ticks))
    if packet["restart"]:
        step, state["base"] = 1, state["highest"] + 1
        state["shift"] = state["base"] - packet["sequence"]
        for index in range(HISTORY):
            marks[index] = LOST
    elif is_reordered:
        _fill_gap(state, count, state["highest"] + step)
    elif step > 1:
        is_blind = state["heard_at"] <= blind_until or state["capture_is_lossy"] or packet["over_tcp"]
        _open_gap(state, count, step - 1, is_blind)
    elif state["clock_rates"][packet["payload_type"]] and ticks > 0:
        state["pauses"] |= ticks > _LONGEST_PACKET_SECONDS * state["clock_rates"][packet["payload_type"]]
        state["packet_ticks"] = min(state["packet_ticks"] or ticks, ticks)
    state["pauses"] |= packet["payload_type"] == _COMFORT_NOISE
    packet["sequence"], packet["timestamp"] = state["highest"] + step, state["timestamp"] + ticks
    marks[packet["sequence"] % HISTORY] = digest
    if step > 0:
        state["highest"], state["timestamp"] = packet["sequence"], packet["timestamp"]
        state["heard_at"] = packet["time"]
    return True


@kernel
def _follows(state: Row, packet: Row, step: int, ticks: int) -> bool:
    """Whether the sequence numbers that a packet passes over were sent, and not jumped by the sender."""
    elapsed = packet["time"] - state["heard_at"]
    if not 0 < step <= _MAX_DROPOUT:
        return False
    if step > 2 and state["heard_at"] - 0.5 < state["renegotiated_at"] < packet["time"] + 0.5:
        return False
    if step <= _SHORT_GAP:
        return True
    clock_rate = state["clock_rates"][packet["payload_type"]]
    if clock_rate and (packet["marker"] or abs(ticks / clock_rate - elapsed) > _TIMESTAMP_JUMP_SECONDS):
        return False
    if clock_rate and state["packet_ticks"]:
        return bool(step <= _SHORT_GAP + ticks / state["packet_ticks"])
    return bool(step <= _SHORT_GAP + elapsed / _SHORTEST_PACKET_SECONDS)


@kernel
def _open_gap(state: Row, count: Row, missing: int, is_blind: bool) -> None:
    for index in range(min(missing, HISTORY)):
        state["marks"][(state["highest"] + missing - index) % HISTORY] = UNCAPTURED if is_blind else LOST
    if is_blind:
        count["capture_lost"] += missing
    else:
        count["lost"] += missing
        count["runs"] += 1


@kernel
def _fill_gap(state: Row, count: Row, sequence: int) -> None:
    marks = state["marks"]
    if sequence < state["base"]:
        return
    if marks[sequence % HISTORY] == UNCAPTURED or count["lost"] == 0:
        count["capture_lost"] = max(count["capture_lost"] - 1, 0)
    else:
        count["lost"] -= 1
        # It ends a run, shortens one or splits one.
        count["runs"] += (
            (marks[(sequence - 1) % HISTORY] == LOST) + (marks[(sequence + 1) % HISTORY] == LOST) - 1
        )


@kernel
def _jitter(state: Row, count: Row, packet: Row) -> None:
    clock_rate = state["clock_rates"][packet["payload_type"]]
    if clock_rate == 0:
        return
    transit = packet["time"] - packet["timestamp"] / clock_rate
    change = abs(transit - state["transit_seconds"])
    # A sender may move its timestamps where it begins a talkspurt.
    limit = _LONGEST_PACKET_SECONDS if packet["marker"] else _TIMESTAMP_JUMP_SECONDS
    if clock_rate == state["clock_rate"] and change < limit and not packet["restart"]:
        count["jitter_seconds"] += (change - count["jitter_seconds"]) / 16
        state["jitter_total"] += count["jitter_seconds"]
        state["jitter_count"] += 1
        state["jitter_max"] = max(state["jitter_max"], count["jitter_seconds"])
    state["transit_seconds"], state["clock_rate"] = transit, clock_rate
    count["payload_type"] = packet["payload_type"]


@kernel
def count_late(
    states: Records, packets: Records, late: NDArray[np.bool_], reports: Records, positions: NDArray[np.int64]
) -> None:
    """Add the jitter buffer's verdicts, and put each report right as of its own packet."""
    reported = 0
    for index in range(len(packets)):
        state = states[packets[index]["slot"]]
        state["late"] += late[index]
        state["late_runs"] += late[index] and not state["was_late"]
        state["was_late"] = late[index]
        state["repaired"] += packets[index]["repairs"]
        if reported < len(reports) and positions[reported] == index:
            reports[reported]["late"], reports[reported]["repaired"] = state["late"], state["repaired"]
            reports[reported]["runs"] += state["late_runs"]
            reported += 1
