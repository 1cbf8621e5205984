"""Redundant audio (RFC 2198): a payload that holds copies of earlier ones, and then its own.

Each copy has a header of four bytes. One byte for the primary block ends the headers, and the blocks follow.
"""

from monitor.jit import kernel
from monitor.wire.batch import Bytes
from monitor.wire.octets import be32, u8

MAX_REPAIRS = 4
"""The most lost packets that one packet restores."""
_HEADER_BYTES = 4
_ANOTHER_FOLLOWS = 0x80


@kernel
def redundant_block(payload: Bytes, number: int) -> tuple[int, int, int]:
    """A copy's payload type, how many ticks it lies before the packet's timestamp, and its length."""
    header = be32(payload, _HEADER_BYTES * number)
    return header >> 24 & 0x7F, header >> 10 & 0x3FFF, header & 0x3FF


@kernel
def primary_block(payload: Bytes) -> tuple[int, int, int]:
    """The number of copies, then the primary block's payload type and start, which is 0 if malformed."""
    copies = size = 0
    while _HEADER_BYTES * (copies + 1) < len(payload) and payload[_HEADER_BYTES * copies] & _ANOTHER_FOLLOWS:
        size += redundant_block(payload, copies)[2]
        copies += 1
    last = _HEADER_BYTES * copies
    if last + 1 + size > len(payload) or payload[last] & _ANOTHER_FOLLOWS:
        return 0, 0, 0
    return copies, u8(payload, last), last + 1 + size
