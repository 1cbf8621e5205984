"""The adaptive jitter buffer's verdict on each packet: too late, or its place on the listener's timeline.

The verdict depends on arrival times alone, so the audio is the same however packets are batched.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.audio.codecs import RATES, Kind
from monitor.audio.payloads import is_framed_as, measure
from monitor.audio.redundancy import MAX_REPAIRS, primary_block, redundant_block
from monitor.jit import kernel
from monitor.wire.batch import Bytes, Records, Row

# The timeline's unit. A sample at any rate is a whole number of ticks, so a codec may change mid-stream.
TICKS_PER_SECOND = math.lcm(*RATES)

BUFFER = np.dtype(
    [
        ("codecs", "u1", 128),  # By payload type.
        ("decoding", "?"),
        ("keeps_time", "?"),  # Not every packet so far has been later than the one before.
        ("clock_rate", "i8"),  # 0 until the first voice packet.
        ("shift", "i8"),  # A packet's position is its timestamp, in ticks, plus this.
        ("newest", "i8"),  # The highest sequence number of a voice packet.
        ("end", "i8"),  # The position at which that packet ends.
        ("packet_ticks", "i8"),  # And its length.
        ("signals", "i8"),  # The sequence numbers that DTMF and comfort noise have used since.
        ("holes", "i8"),  # For RED: bit n is set while the packet n before the newest is missing.
        ("noise_level", "f4"),  # The RMS that comfort noise has asked for since, or 0.
        ("origin", "f8"),  # When position 0 would arrive by the quickest way seen lately.
        ("next_origin", "f8"),  # The same, since `renewed_at`.
        ("renewed_at", "f8"),
        ("depth_seconds", "f8"),  # How much later than that a packet may be.
        ("heard_at", "f8"),
        ("late_since", "f8"),  # When the present run of late packets began, or infinity.
        ("late_by_seconds", "f8"),  # And how late its first packet was.
    ],
    align=True,
)
# A packet that waits to be played.
QUEUED = np.dtype(
    [
        ("position", "i8"),
        ("due", "f8"),  # From this time on, nothing that belongs before it can still be played.
        ("origin", "f8"),
        ("sequence", "i8"),
        ("follows", "i8"),  # The voice packet before it. A gap after that one is a pause, and no loss.
        ("offset", "i8"),
        ("length", "i4"),
        ("samples", "i4"),
        ("slot", "i4"),
        ("noise_level", "f4"),
        ("codec", "u1"),
    ],
    align=True,
)

_ORIGIN_SECONDS = 2.0  # Forgetting the quickest packet this soon follows any clock drift.
_HEADROOM = 1.25  # The buffer grows to this many times the lateness that it sees,
_SHRINK_RATE = 0.004  # and gives up this many seconds a second.
_ROUNDING_TICKS = TICKS_PER_SECOND // 400  # Some senders stamp packets by a clock, and are a little off.
_SLIP_SECONDS = 0.001, 0.02
_MAX_EARLY_SECONDS = 1.0
_MAX_STALL_SECONDS = 5.0
_NEW_DELAY_SECONDS = 0.05  # Packets that are late for this long, and do not catch up, set a new delay.
_RESTART_SECONDS = 0.5  # The same for packets whose sequence numbers are old.
_HOLE_BITS = 31


@kernel
def admit(
    buffers: Records,
    codecs: Records,
    depths: tuple[float, float],
    packets: Records,
    data: Bytes,
    late: NDArray[Any],
    queued: Records,
) -> int:
    """Judge `packets`. Set `late`, fill `queued` with those to be played, and return their number."""
    count = 0
    for index in range(len(packets)):
        packet = packets[index]
        buffer = buffers[packet["slot"]]
        payload_type, copies, packet["repairs"] = packet["payload_type"] & 127, 0, 0
        start, end = packet["offset"], packet["offset"] + packet["length"]
        if codecs[buffer["codecs"][payload_type]]["kind"] == Kind.RED:
            copies, primary_type, primary_at = primary_block(data[start:end])
            payload_type, start = primary_type if primary_at else payload_type, start + primary_at
        payload = data[start:end]
        if buffer["decoding"] and codecs[buffer["codecs"][payload_type]]["other_framing"]:
            _follow_framing(buffer, codecs, payload_type, payload)
        number = buffer["codecs"][payload_type]
        codec = codecs[number]
        playable = buffer["decoding"] and codec["kind"] > Kind.RED
        pause, samples = measure(codec, payload) if playable else (0, 0)
        if samples < 0:  # Malformed, so as good as lost.
            continue
        if codec["kind"] < Kind.OPAQUE or (playable and samples == 0):
            buffer["signals"] += packet["sequence"] > buffer["newest"]
            if codec["kind"] == Kind.COMFORT_NOISE and len(payload):
                buffer["noise_level"] = 10 ** (-(payload[0] & 127) / 20)
            continue
        sample_ticks = TICKS_PER_SECOND // codec["sample_rate"]
        stamp = packet["timestamp"] * (TICKS_PER_SECOND // codec["clock_rate"]) + pause * sample_ticks
        late[index] = not _place(buffer, packet, codec["clock_rate"], stamp, playable, depths)
        position = stamp + buffer["shift"]
        is_newest = packet["sequence"] > buffer["newest"]
        if copies or buffer["holes"]:
            _note_holes(buffer, packet)
        if copies and is_newest and buffer["holes"]:
            count += _repair(buffer, codecs, codec, depths, packet, data, copies, queued[count:])
        if playable and not late[index]:
            entry = queued[count]
            _fill(entry, buffer, packet, position, depths)
            entry["samples"], entry["codec"] = samples, number
            entry["offset"], entry["length"] = start, end - start
            entry["follows"] = packet["sequence"] - 1 - (buffer["signals"] if is_newest else 0)
            count += 1
        if is_newest:
            buffer["newest"], buffer["signals"], buffer["noise_level"] = packet["sequence"], 0, 0
            buffer["packet_ticks"] = samples * sample_ticks
            buffer["end"] = position + samples * sample_ticks
    return count


@kernel
def _fill(entry: Row, buffer: Row, packet: Row, position: int, depths: tuple[float, float]) -> None:
    entry["position"], entry["origin"] = position, buffer["origin"]
    entry["due"] = buffer["origin"] + position / TICKS_PER_SECOND + depths[1]
    entry["sequence"], entry["slot"] = packet["sequence"], packet["slot"]
    entry["noise_level"] = buffer["noise_level"]


@kernel
def _follow_framing(buffer: Row, codecs: Records, payload_type: int, payload: Bytes) -> None:
    """Take iLBC's other mode or AMR's other packing from here on, if only that fits the payload."""
    codec = codecs[buffer["codecs"][payload_type]]
    if not is_framed_as(codec, payload) and is_framed_as(codecs[codec["other_framing"]], payload):
        buffer["codecs"][payload_type] = codec["other_framing"]


@kernel
def _note_holes(buffer: Row, packet: Row) -> None:
    step = packet["sequence"] - buffer["newest"]
    if step > 0:
        fresh = (1 << min(_missing(buffer, packet), _HOLE_BITS)) - 1
        buffer["holes"] = (buffer["holes"] << min(step, _HOLE_BITS) | fresh << 1) & (1 << _HOLE_BITS) - 1
    elif -step < _HOLE_BITS:
        buffer["holes"] &= ~(1 << -step)


@kernel
def _repair(
    buffer: Row,
    codecs: Records,
    primary: Row,
    depths: tuple[float, float],
    packet: Row,
    data: Bytes,
    copies: int,
    queued: Records,
) -> int:
    """Queue the copies in a RED packet of packets that are missing, and return their number."""
    payload = data[packet["offset"] : packet["offset"] + packet["length"]]
    end, count = primary_block(payload)[2], 0
    for index in range(copies - 1, -1, -1):
        payload_type, ticks_before, length = redundant_block(payload, index)
        end -= length
        number = buffer["codecs"][payload_type]
        codec = codecs[number]
        pause, samples = measure(codec, payload[end : end + length]) if codec["kind"] > Kind.RED else (0, 0)
        if samples <= 0 or ticks_before == 0 or codec["sample_rate"] != primary["sample_rate"]:
            continue
        stamp = (packet["timestamp"] - ticks_before) * (TICKS_PER_SECOND // primary["clock_rate"])
        position = stamp + pause * (TICKS_PER_SECOND // codec["sample_rate"]) + buffer["shift"]
        # A copy has no sequence number. Its timestamp tells that, unless the sender has paused since.
        back = max(ticks_before * codec["sample_rate"] // (primary["clock_rate"] * samples), 1)
        if position > buffer["end"] - buffer["packet_ticks"]:
            back = min(back, _missing(buffer, packet))
        is_lost = back < _HOLE_BITS and buffer["holes"] >> back & 1 != 0
        in_time = packet["time"] - buffer["origin"] - position / TICKS_PER_SECOND <= buffer["depth_seconds"]
        if is_lost and in_time and packet["repairs"] < MAX_REPAIRS:
            buffer["holes"] ^= 1 << back
            packet["repairs"] += 1
            if buffer["decoding"]:
                entry = queued[count]
                _fill(entry, buffer, packet, position, depths)
                entry["samples"], entry["codec"] = samples, number
                entry["offset"], entry["length"] = packet["offset"] + end, length
                entry["sequence"] -= back
                entry["follows"] = entry["sequence"] - 1
                count += 1
    return count


@kernel
def _place(
    buffer: Row, packet: Row, clock_rate: int, stamp: int, measured: bool, depths: tuple[float, float]
) -> bool:
    """Whether a voice packet is in time. It moves the timeline when the sender has moved its own."""
    time = packet["time"]
    if buffer["clock_rate"] == 0:
        buffer["origin"] = buffer["next_origin"] = buffer["renewed_at"] = buffer["heard_at"] = time
        buffer["depth_seconds"], buffer["late_since"] = depths[0], np.inf
        buffer["newest"], buffer["signals"] = packet["sequence"] - 1, 0
    position = stamp + buffer["shift"]
    lateness = time - buffer["origin"] - position / TICKS_PER_SECOND
    if buffer["clock_rate"] and not buffer["keeps_time"]:
        lateness = _follow_slow_sender(buffer, lateness)
    is_newest = packet["sequence"] > buffer["newest"]
    in_time: bool = lateness <= buffer["depth_seconds"] and (is_newest or position < buffer["end"])
    moved = is_newest and (
        clock_rate != buffer["clock_rate"] or _jumped(buffer, packet, position, lateness, measured)
    )
    if moved or (not in_time and _stays_late(buffer, packet, lateness, is_newest)):
        position = _resume_position(buffer, packet)
        lateness = time - buffer["origin"] - position / TICKS_PER_SECOND
        buffer["clock_rate"], buffer["shift"] = clock_rate, position - stamp
        buffer["newest"] = min(buffer["newest"], packet["sequence"] - 1)
        in_time = True
    if in_time:
        buffer["late_since"] = np.inf
        _track_origin(buffer, time, buffer["origin"] + lateness)
    shrunk = buffer["depth_seconds"] - _SHRINK_RATE * max(time - buffer["heard_at"], 0.0)
    buffer["depth_seconds"] = min(max(shrunk, _HEADROOM * lateness, depths[0]), depths[1])
    buffer["heard_at"] = time
    return in_time


@kernel
def _follow_slow_sender(buffer: Row, lateness: float) -> float:
    """A stream that slips from its very start has a slower clock than it announced. That is drift too."""
    buffer["keeps_time"] = not _SLIP_SECONDS[0] < lateness < _SLIP_SECONDS[1]
    if buffer["keeps_time"]:
        return lateness
    buffer["origin"] = buffer["next_origin"] = buffer["origin"] + lateness
    return 0.0


@kernel
def _jumped(buffer: Row, packet: Row, position: int, lateness: float, measured: bool) -> bool:
    """Whether the newest packet's timestamp says something that its arrival does not bear out."""
    gap = position - buffer["end"]
    if gap < 0 or lateness > _MAX_STALL_SECONDS or (lateness > buffer["depth_seconds"] and packet["marker"]):
        return True
    if lateness < -_MAX_EARLY_SECONDS:
        return True
    pause = gap - _missing(buffer, packet) * buffer["packet_ticks"]
    is_false = pause < _ROUNDING_TICKS or -lateness * TICKS_PER_SECOND > pause / 2
    return bool(measured and buffer["packet_ticks"] > 0 and pause > 0 and is_false)


@kernel
def _missing(buffer: Row, packet: Row) -> int:
    return max(int(packet["sequence"] - buffer["newest"] - 1 - buffer["signals"]), 0)


@kernel
def _stays_late(buffer: Row, packet: Row, lateness: float, is_newest: bool) -> bool:
    """Whether the path has become longer. The backlog of a stall catches up, and is dropped instead."""
    waited = packet["time"] - buffer["late_since"]
    if waited < 0 or buffer["late_by_seconds"] - lateness > waited / 3:
        buffer["late_since"], buffer["late_by_seconds"] = packet["time"], lateness
        return False
    return bool(waited > (_NEW_DELAY_SECONDS if is_newest else _RESTART_SECONDS))


@kernel
def _resume_position(buffer: Row, packet: Row) -> int:
    """Where a packet goes whose timestamp is of no use: next in line if it is in time for that, else now."""
    now = (packet["time"] - buffer["origin"]) * TICKS_PER_SECOND
    slack = buffer["depth_seconds"] * TICKS_PER_SECOND
    in_line: int = buffer["end"] + _missing(buffer, packet) * buffer["packet_ticks"]
    if abs(now - in_line) <= slack:
        return in_line
    return int(buffer["end"] + max(now - buffer["end"], 0.0) // _ROUNDING_TICKS * _ROUNDING_TICKS)


@kernel
def _track_origin(buffer: Row, time: float, origin: float) -> None:
    if abs(time - buffer["renewed_at"]) > _ORIGIN_SECONDS:
        buffer["origin"], buffer["next_origin"], buffer["renewed_at"] = buffer["next_origin"], origin, time
    buffer["next_origin"] = min(buffer["next_origin"], origin)
    buffer["origin"] = min(buffer["origin"], origin)
