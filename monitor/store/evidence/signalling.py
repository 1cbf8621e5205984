"""The SIP of calls in progress, and the same without its secrets."""

import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator

from monitor.calls.signalling import SipReader, of_calls
from monitor.store.evidence.packets import MAX_PAYLOAD_BYTES
from monitor.wire.batch import Datagram, PacketBatch
from monitor.wire.feed import Mirrored
from monitor.wire.rtp import Sorter

MAX_SIP_BYTES = 64_000_000
MAX_MESSAGES = 200
"""Of one Call-ID."""
_OVERHEAD_BYTES = 500  # Of the Python objects around a message.

_CALL_ID = re.compile(rb"^(?:call-id|i)[ \t]*:\s*(\S+)", re.IGNORECASE | re.MULTILINE)
_REST_OF_HEADER = rb"((?:[^\r\n]|\r?\n[ \t])*)"
# Each has the secret as its one group.
_SECRETS = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        rb"inline:([a-z0-9+/]+)",  # An SDES key.
        rb"^(?:k=|a=(?:key-mgmt|ice-pwd):)([^\r\n]*)",
        # Digests, challenges and tokens, also in a vendor's own header.
        rb"^[\w.-]{0,40}(?:auth|token|secret|passw|api-?key)[\w.-]{0,40}[ \t]*:[ \t]*" + _REST_OF_HEADER,
        rb"sips?:[^\s:@;<>]{1,200}:([^\s@;<>]{1,200})@",  # A password in a URI.
        rb"^Signal[ \t]*=[ \t]*(\S+)",  # A digit that was keyed, in an INFO.
    )
]
# A body in which a key would not be seen.
_OPAQUE_BODY = re.compile(
    rb"^(?:content-encoding|e|content-transfer-encoding)[ \t]*:", re.IGNORECASE | re.MULTILINE
)
_BODY = re.compile(rb"\n\r?\n(.*)", re.DOTALL)


def without_secrets(message: Datagram) -> Datagram:
    """Each secret is overwritten, so that lengths stay right and SRTP is still seen to be SRTP."""
    text = bytearray(message.payload)
    for pattern in (*_SECRETS, *([_BODY] if _OPAQUE_BODY.search(text) else [])):
        for match in pattern.finditer(message.payload):
            text[match.start(1) : match.end(1)] = b"A" * len(match[1])
    return message._replace(payload=bytes(text))


class SipMessages:
    """Finds whole messages in batches, also across TCP segments."""

    def __init__(self) -> None:
        self._sorter, self._reader = Sorter(), SipReader()

    def read(self, batch: PacketBatch | Mirrored) -> Iterator[tuple[str, Datagram]]:
        """Each with its Call-ID."""
        if isinstance(batch, Mirrored):
            messages: Iterable[Datagram] = batch.sip
        else:
            messages = self._reader.messages(self._sorter.sort(batch).sip, batch.data)
        for message in of_calls(messages):
            if (found := _CALL_ID.search(message.payload)) and len(message.payload) <= MAX_PAYLOAD_BYTES:
                yield found[1].decode(errors="replace"), message


class SipBuffer:
    """Messages by Call-ID. When it is full, the call that has been quiet for longest goes."""

    def __init__(self) -> None:
        self._calls: OrderedDict[str, list[Datagram]] = OrderedDict()
        self._bytes = 0

    def add(self, call_id: str, message: Datagram) -> None:
        messages = self._calls.setdefault(call_id, [])
        self._calls.move_to_end(call_id)
        if len(messages) < MAX_MESSAGES:
            messages.append(message)
            self._bytes += len(message.payload) + _OVERHEAD_BYTES
        while self._bytes > MAX_SIP_BYTES:
            self.take([next(iter(self._calls))])

    def take(self, call_ids: Iterable[str]) -> list[Datagram]:
        """Remove and return the messages of these calls."""
        messages = [message for call_id in call_ids for message in self._calls.pop(call_id, ())]
        self._bytes -= sum(len(message.payload) + _OVERHEAD_BYTES for message in messages)
        return messages
