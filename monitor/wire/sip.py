"""SIP messages (RFC 3261) as they are found on the wire: framing on TCP, and leniency around `sipmessage`."""

import re
from functools import lru_cache
from typing import NamedTuple

from sipmessage import Message, Request, Response

from monitor.wire.sdp import MediaSection, parse_sdp

MAX_MESSAGE_BYTES = 65_535
MAX_HEADER_LINES = 200
MAX_TEXT_CHARACTERS = 256
_MAX_EARLY_SEGMENTS = 16

_START_LINE = re.compile(rb"^(?:SIP/2\.0 \d{3}\b|([A-Z]{1,16}) \S{1,2000} SIP/2\.0)", re.MULTILINE)
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_CONTENT_LENGTH = re.compile(
    rb"^(?:content-length|l)[ \t]*:[ \t]*(?:\r?\n[ \t]+)?(\d{1,9})", re.IGNORECASE | re.MULTILINE
)
_IRREGULAR = re.compile(rb"\n(?:(?<!\r\n)|(?![\w.-]+:))")
_SDP_PART = re.compile(r"^v=0\r?$", re.MULTILINE)
_QUOTED_NAME = re.compile(r'\s*"((?:[^"\\]|\\.)*)"')
_URI_USER = re.compile(r"(?:sips?|tel):([^@;>]*)", re.IGNORECASE)
_PASSWORD = re.compile(r"^(sips?:[^:@]*):[^@]*@", re.IGNORECASE)


def parse_sip(data: bytes) -> Request | Response | None:
    """The message in a datagram, or `None`. Folded lines, bare line feeds and bad UTF-8 are accepted.

    A request's URI is not kept. Nothing reads it, and the library refuses some valid ones, takes seconds
    over others, and crashes on a parameter named `self`.
    """
    head, *body = _END_OF_HEADERS.split(data.lstrip(b"\r\n"), maxsplit=1)
    if head.count(b"\n") > MAX_HEADER_LINES or not (start := _START_LINE.match(head)):
        return None
    if not head.isascii() or _IRREGULAR.search(head):
        head = _regular(head)
    start_line, _, headers = head.rstrip(b"\r").partition(b"\r\n")
    if method := start[1]:
        start_line = method + b" sip:invalid SIP/2.0"
    elif start_line == start[0]:  # A response with no reason phrase.
        start_line += b" "
    try:
        return Message.parse(b"\r\n".join([start_line, headers, b"", b"".join(body)]))
    except ValueError:
        return None


def _regular(head: bytes) -> bytes:
    """The start line and headers as the library takes them."""
    first, *lines = re.sub(r"\n[ \t]+", " ", head.decode(errors="replace").replace("\r", "")).split("\n")
    headers = (
        f"{name.rstrip()}:{value}" for name, colon, value in (s.partition(":") for s in lines) if colon
    )
    return "\r\n".join([first, *headers]).encode()


def media_sections(message: Message) -> list[MediaSection]:
    """The SDP in a message's body, also where it is one part of several."""
    text = message.body.decode(errors="replace")
    start = _SDP_PART.search(text)
    if not start or not re.search(
        "sdp|multipart", message.headers.get("Content-Type") or "sdp", re.IGNORECASE
    ):
        return []
    return parse_sdp(text[start.start() :].partition("\n--")[0])


def cseq(header: str) -> tuple[str, str]:
    """The number and the method in a `CSeq` header, which any white space may separate."""
    *number, method = header.split() or [""]
    return "".join(number).lstrip("0"), method.upper()


class Party(NamedTuple):
    text: str
    """`Name <sip:user@host>`, or the URI alone, without parameters or a password."""
    tag: str


def party(header: str) -> Party:
    """Read a `From` or `To` header, however loosely it keeps to the grammar."""
    return _party(header[: 4 * MAX_TEXT_CHARACTERS])


@lru_cache(maxsize=1024)  # Each message of a call repeats them.
def _party(header: str) -> Party:
    quoted = _QUOTED_NAME.match(header)
    rest = header[quoted.end() :] if quoted else header
    name, bracket, address = rest.partition("<")
    uri, _, parameters = address.partition(">") if bracket else rest.partition(";")
    name = re.sub(r"\\(.)", r"\1", quoted[1]) if quoted else name.strip() if bracket else ""
    user, at, host = _PASSWORD.sub(r"\1@", uri.strip()).rpartition("@")
    uri = user + at + re.split("[;?]", host)[0]
    tag = re.search(r"\btag\s*=\s*([^;\s]+)", parameters, re.IGNORECASE)
    return Party((f"{name} <{uri}>" if name else uri)[:MAX_TEXT_CHARACTERS], tag[1] if tag else "")


def user_of(address: str) -> str:
    """The number or user name in a `Party`'s text."""
    match = _URI_USER.search(address)
    return match[1] if match else address.partition("@")[0]


class SipFramer:
    """Cuts one direction of a byte stream into messages. It can join the stream at any point."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._searched = 0
        self._needed = 0

    def feed(self, data: bytes) -> list[bytes]:
        self._buffer += data
        messages = []
        while self._measure() and len(self._buffer) >= self._needed:
            messages.append(bytes(self._buffer[: self._needed]))
            self._discard(self._needed)
        if len(self._buffer) > MAX_MESSAGE_BYTES:
            self._discard(len(self._buffer))
        return messages

    def _measure(self) -> bool:
        """Bring a message to the front of the buffer and learn its length, if its headers are here."""
        while not self._needed:
            if not (end := _END_OF_HEADERS.search(self._buffer, max(self._searched - 2, 0))):
                self._searched = len(self._buffer)
                return False
            start = _START_LINE.search(self._buffer, 0, end.end())
            length = _CONTENT_LENGTH.search(self._buffer, start.start(), end.end()) if start else None
            body_bytes = int(length[1]) if length else 0
            if start and body_bytes <= MAX_MESSAGE_BYTES:
                self._discard(start.start())
                self._needed = end.end() - start.start() + body_bytes
            else:
                self._discard(end.end())
        return True

    def _discard(self, count: int) -> None:
        del self._buffer[:count]
        self._searched = self._needed = 0


class TcpReader:
    """Messages from the captured segments of one direction, which may repeat, overtake or be missing."""

    def __init__(self) -> None:
        self._framer = SipFramer()
        self._next: int | None = None
        self._early: dict[int, bytes] = {}

    def feed(self, sequence: int, segment: bytes) -> list[bytes]:
        ahead = self._ahead(sequence)
        # A new message after a hole means that the capture missed a segment, or that the port was reused.
        if abs(ahead) > MAX_MESSAGE_BYTES or (ahead > 0 and _START_LINE.match(segment.lstrip(b"\r\n"))):
            self._framer, self._next, self._early = SipFramer(), sequence, {}
        elif ahead > 0:
            if len(self._early) < _MAX_EARLY_SEGMENTS and ahead + len(segment) <= MAX_MESSAGE_BYTES // 4:
                self._early[sequence] = segment
            return []
        messages = self._take(sequence, segment)
        for sequence in sorted(self._early, key=self._ahead):
            if self._ahead(sequence) <= 0:
                messages += self._take(sequence, self._early.pop(sequence))
        return messages

    def _ahead(self, sequence: int) -> int:
        return 2**31 if self._next is None else (sequence - self._next + 2**31) % 2**32 - 2**31

    def _take(self, sequence: int, segment: bytes) -> list[bytes]:
        fresh = segment[-self._ahead(sequence) :]
        if fresh:
            self._next = sequence + len(segment)
        return self._framer.feed(fresh)
