"""Notes in a pcap where media was left out on purpose, so that the gap is not taken for an outage."""

import numpy as np

from monitor.wire.batch import IPV4_MAPPED, Datagram, Endpoint, Records

_NOWHERE = Endpoint(0, IPV4_MAPPED, 9)  # 0.0.0.0, on the discard port.
_TEXT = b"callscope left out this call's media here"
_MAX_NOTES = 20_000


def omission_notes(start: float, end: float) -> list[Datagram]:
    """One a second, as a live tap reports that it cannot see."""
    if end <= start:
        return []
    times = np.linspace(start, end, min(int(end - start) + 2, _MAX_NOTES))
    return [Datagram(time, _NOWHERE, _NOWHERE, _TEXT) for time in times.tolist()]


def has_omission(packets: Records) -> bool:
    """Whether these `PACKET` rows hold such a note."""
    discarded = packets[packets["dst_port"] == _NOWHERE.port]
    return bool(((discarded["dst_low"] == _NOWHERE.low) & (discarded["length"] == len(_TEXT))).any())
