"""SIP messages out of captured datagrams and TCP segments."""

import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator

from sipmessage import Request, Response

from monitor.wire.batch import TCP, Bytes, Datagram, Endpoint, Records, datagrams
from monitor.wire.sip import TcpReader, parse_sip

MAX_CONNECTIONS = 1024
"""Directions of TCP connections. Forgetting one costs at most the message that it is in the middle of."""
# Most SIP is this, and need not be parsed.
_NOT_OF_A_CALL = re.compile(rb"\nCSeq: \d+ (?:OPTIONS|REGISTER|SUBSCRIBE|NOTIFY|PUBLISH)\r\n")

Seen = tuple[float, Endpoint, Endpoint, Request | Response | None]
"""A message with its time, source and destination. It is `None` if it is malformed."""


def of_calls(messages: Iterable[Datagram]) -> Iterator[Datagram]:
    return (message for message in messages if not _NOT_OF_A_CALL.search(message.payload))


def read_whole(messages: Iterable[Datagram]) -> Iterator[Seen]:
    """Those that are of a call."""
    return ((time, src, dst, parse_sip(message)) for time, src, dst, message in of_calls(messages))


class SipReader:
    def __init__(self) -> None:
        self._connections: OrderedDict[tuple[Endpoint, Endpoint], TcpReader] = OrderedDict()

    def read(self, packets: Records, data: Bytes) -> Iterator[Seen]:
        """Each message of a call."""
        return read_whole(self.messages(packets, data))

    def messages(self, packets: Records, data: Bytes) -> Iterator[Datagram]:
        """Each whole message, not parsed."""
        transports = zip(packets["protocol"].tolist(), packets["tcp_sequence"].tolist(), strict=True)
        for packet, (protocol, sequence) in zip(datagrams(packets, data), transports, strict=True):
            if protocol == TCP:
                messages = self._connection(packet.src, packet.dst).feed(sequence, packet.payload)
                yield from (packet._replace(payload=message) for message in messages)
            else:
                yield packet

    def _connection(self, src: Endpoint, dst: Endpoint) -> TcpReader:
        reader = self._connections.setdefault((src, dst), TcpReader())
        self._connections.move_to_end((src, dst))
        if len(self._connections) > MAX_CONNECTIONS:
            self._connections.popitem(last=False)
        return reader
