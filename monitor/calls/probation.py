"""Where packets that look like RTP wait until their stream behaves like RTP.

A stream gets a row in the table only then, and with all its packets so far. So a flood of random SSRCs
takes nothing from the calls in progress.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.calls.index import NONE, find, insert, new_buckets
from monitor.jit import kernel
from monitor.wire.batch import Bytes, Records
from monitor.wire.octets import copy_bytes, wrapped
from monitor.wire.rtp import RTP_PACKET

MAX_PACKETS = 200_000
MAX_BYTES = 32 << 20
WAIT_SECONDS = 10.0
_ENOUGH_PACKETS = 16
"""To tell a stream's clock rate, and whether it is encrypted."""
_ENOUGH_SECONDS = 2.0  # For a stream that sends fewer.
_MAX_SPARSE_AT_ONCE = _MAX_STRAYS = 1000
_ALONE_SECONDS = 1.0
_MAX_SEQUENCE_STEP = 64
_MAX_TIMESTAMP_STEP = 480_000

_FLOW = np.dtype([(name, "i8") for name in ("last", "packets", "evidence")])


class Released(NamedTuple):
    streams: list[Records]
    """The packets of each."""
    data: Bytes
    refused: int
    strays: Records
    """Packets that have just turned out to come alone, as a keep-alive does. Each is reported once."""


class Probation:
    def __init__(self) -> None:
        self._parts: list[tuple[Records, Bytes]] = []
        self._strays_until = -np.inf

    def add(self, packets: Records, data: Bytes) -> None:
        if len(packets):
            self._parts.append(_gather(packets, data))

    def clear(self) -> None:
        self._parts = []

    def release(self, now: float, free: int, capacity: int, everything: bool = False) -> Released:
        """The streams that have proved themselves, as far as the table's `free` slots go.

        Half of its `capacity` is kept for streams that send steadily.
        """
        if not self._parts:
            return Released([], np.empty(0, np.uint8), 0, np.empty(0, RTP_PACKET))
        packets, data = _join(self._parts)
        firsts, flows = np.empty(len(packets), np.int64), np.zeros(len(packets), _FLOW)
        _weigh(packets, new_buckets(len(packets)), np.empty(len(packets), np.int64), firsts, flows)
        ages = np.abs(now - packets["time"])
        is_steady = flows["packets"] >= _ENOUGH_PACKETS
        proved = (flows["evidence"] >= 2) & (is_steady | (ages >= _ENOUGH_SECONDS) | everything)
        self.clear()
        self.add(packets.take(_newest_that_fit(packets, ~proved[firsts] & (ages < WAIT_SECONDS))), data)
        steady = np.flatnonzero(proved & is_steady)[:free]
        room = min(max(free - len(steady) - capacity // 2, 0), _MAX_SPARSE_AT_ONCE)
        admitted = np.zeros(len(packets), np.bool_)
        admitted[steady] = admitted[np.flatnonzero(proved & ~is_steady)[:room]] = True
        chosen = np.flatnonzero(admitted[firsts])
        streams = split_by(packets.take(chosen), firsts[chosen])
        is_due = (packets["time"] > self._strays_until) & (ages >= _ALONE_SECONDS)
        self._strays_until = now - _ALONE_SECONDS
        strays = packets.take(np.flatnonzero(is_due & (flows["packets"] == 1))[:_MAX_STRAYS])
        return Released(streams, data, int(proved.sum()) - len(streams), strays)


def split_by(packets: Records, keys: Records) -> list[Records]:
    """The packets with each key, in their order."""
    if not len(packets):
        return []
    order = np.argsort(keys, kind="stable")
    return np.split(packets.take(order), np.flatnonzero(np.diff(keys[order])) + 1)


def _newest_that_fit(packets: Records, wanted: NDArray[np.bool_]) -> NDArray[np.intp]:
    indices = np.flatnonzero(wanted)[-MAX_PACKETS:]
    sizes = np.cumsum((packets["end"] - packets["start"])[indices])
    return indices[np.searchsorted(sizes, sizes[-1] - MAX_BYTES) :] if len(indices) else indices


def _gather(packets: Records, data: Bytes) -> tuple[Records, Bytes]:
    """A copy that keeps nothing else of the batch alive."""
    own = np.empty(int((packets["end"] - packets["start"]).sum()), np.uint8)
    moved = np.empty(len(packets), RTP_PACKET)
    _move(packets, data, moved, own, 0)
    return moved, own


def _join(parts: list[tuple[Records, Bytes]]) -> tuple[Records, Bytes]:
    joined = np.empty(sum(len(packets) for packets, _ in parts), RTP_PACKET)
    own = np.empty(sum(len(data) for _, data in parts), np.uint8)
    count = size = 0
    for packets, data in parts:
        _move(packets, data, joined[count:], own, size)
        count, size = count + len(packets), size + len(data)
    return joined, own


@kernel
def _move(packets: Records, data: Bytes, moved: Records, target: Bytes, at: int) -> None:
    for index, packet in enumerate(packets):
        moved[index] = packet
        copy = moved[index]
        copy["start"], copy["offset"] = at, at + packet["offset"] - packet["start"]
        copy["end"] = at = copy_bytes(data, packet["start"], packet["end"], target, at)


@kernel
def _weigh(packets: Records, buckets: Records, links: Records, firsts: Records, flows: Records) -> None:
    """Find each packet's first of the same stream, and gather the evidence in that one's row of `flows`.

    Two packets in sequence are proof, as in RFC 3550, A.1. Across a gap it takes three.
    """
    for index in range(len(packets)):
        packet = packets[index]
        first = find(buckets, links, packets, packet)
        if first == NONE:
            first = index
            insert(buckets, links, packets, index)
        else:
            last = packets[flows[first]["last"]]
            step = wrapped(packet["sequence"] - last["sequence"], 16)
            ticks = wrapped(packet["timestamp"] - last["timestamp"], 32)
            if step == 1 and 0 <= ticks < _MAX_TIMESTAMP_STEP:
                flows[first]["evidence"] += 2
            elif 1 < step <= _MAX_SEQUENCE_STEP and 0 < ticks < _MAX_TIMESTAMP_STEP:
                flows[first]["evidence"] += 1
        firsts[index], flows[first]["last"] = first, index
        flows[first]["packets"] += 1
