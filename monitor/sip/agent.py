"""Transactions (RFC 3261, section 17): matching responses to requests, and repeating what UDP may lose."""

import asyncio
import ipaddress
import re
import secrets
import ssl
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sipmessage import Message, Request, Response

from monitor.settings import Address
from monitor.sip.locate import Hop
from monitor.sip.transport import Transport
from monitor.wire.sip import party

USER_AGENT = "callscope"
METHODS = ("INVITE", "ACK", "CANCEL", "BYE", "OPTIONS", "UPDATE", "INFO", "NOTIFY")
TIMEOUT_SECONDS = 32.0
_T1_SECONDS, _T2_SECONDS = 0.5, 4.0
_MAX_REMEMBERED = 2000
_DIALOG_HEADERS = ("From", "To", "Call-ID", "CSeq")
_CSEQ = re.compile(r"(\d{1,10})\s+(\w+)", re.ASCII)
_BRANCH = re.compile(r";\s*branch\s*=\s*([^;,\s]+)", re.IGNORECASE)
_RPORT = re.compile(r";\s*rport(?:\s*=\s*(\d{1,5}))?(?=[;\s]|$)", re.IGNORECASE)
_RECEIVED = re.compile(r";\s*received\s*=\s*\[?([\w.:]*)\]?", re.IGNORECASE)
_PHRASES = {
    200: "OK",
    403: "Forbidden",
    405: "Method Not Allowed",
    420: "Bad Extension",
    481: "Call/Transaction Does Not Exist",
    486: "Busy Here",
    488: "Not Acceptable Here",
    491: "Request Pending",
}

Handler = Callable[[Request, Hop], None]


class Transaction(NamedTuple):
    """What a request and its responses share."""

    call_id: str
    sequence: int
    method: str
    branch: str


def transaction_of(message: Message) -> Transaction:
    """Raises `ValueError` for a message that lacks a header which all must have."""
    headers = message.headers
    if not all(map(headers.get, ("Via", *_DIALOG_HEADERS))) or not (cseq := _CSEQ.match(headers["CSeq"])):
        raise ValueError("not a whole SIP message")
    branch = _BRANCH.search(headers["Via"])
    return Transaction(message.call_id, int(cseq[1]), cseq[2], branch[1] if branch else "")


def new_token() -> str:
    return secrets.token_hex(8)


def pauses() -> Iterator[float]:
    """The times between retransmissions."""
    seconds = _T1_SECONDS
    while True:
        yield seconds
        seconds = min(2 * seconds, _T2_SECONDS)


def companion(invite: Request, method: str) -> Request:
    """The CANCEL of an INVITE, or the ACK of its failure. Both belong to its transaction."""
    request = Request(method, invite.uri)
    for name in ("Via", "Route", "Max-Forwards", *_DIALOG_HEADERS):
        request.headers.setlist(name, list(invite.headers.getlist(name)))
    request.headers.set("CSeq", f"{transaction_of(invite).sequence} {method}")
    return request


def response_to(request: Request, code: int, tag: str = "") -> Response:
    response = Response(code, _PHRASES[code])
    for name in ("Via", "Record-Route", *_DIALOG_HEADERS):
        response.headers.setlist(name, list(request.headers.getlist(name)))
    if not party(request.headers["To"]).tag:
        response.headers.set("To", f"{request.headers['To']};tag={tag or new_token()}")
    response.headers.set("Allow", ", ".join(METHODS))
    response.server = USER_AGENT
    return response


def seen_from(response: Response, own: Address) -> Address:
    """Where our request came from, in the eyes of the server that it went to (RFC 3581)."""
    via = response.headers["Via"].partition(",")[0]
    received, rport = _RECEIVED.search(via), _RPORT.search(via)
    try:
        host = str(ipaddress.ip_address(received[1])) if received else own.host
    except ValueError:
        return own
    return Address.at(host, int(rport[1]) if rport and rport[1] else own.port)


def _note_source(request: Request, hop: Hop) -> None:
    """Write in the top Via where a request came from, so that a client behind NAT learns its address."""
    first, *others = request.headers.getlist("Via")
    top, comma, rest = first.partition(",")
    if _RPORT.search(top) or hop.host not in top.partition(";")[0]:
        top = _RPORT.sub(f";rport={hop.port}", _RECEIVED.sub("", top)) + f";received={hop.host}"
        request.headers.setlist("Via", [top + comma + rest, *others])


class Agent:
    def __init__(
        self, allows: Callable[[str], bool] | None = None, trust: ssl.SSLContext | None = None
    ) -> None:
        self.transport = Transport(self._receive, allows or (lambda host: True), trust)
        self.dialogs: dict[tuple[str, str], Handler] = {}
        """Who takes the requests of a dialog, by its Call-ID and our tag."""
        self.on_invite: Handler = lambda request, hop: self.respond(response_to(request, 486), hop)
        self.extensions: frozenset[str] = frozenset()
        """The option tags that a request may require."""
        self._waiting: dict[Transaction, Callable[[Response], None]] = {}
        # What was sent in reply to a request or a final response, for when that comes again.
        self._replies: OrderedDict[tuple[Transaction, type], tuple[Request | Response, Hop]] = OrderedDict()

    async def request(
        self, request: Request, hop: Hop, on_progress: Callable[[], object] = lambda: None
    ) -> Response:
        """The final response. It waits for ever, so the caller sets the time limit."""
        final: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
        transaction, repeats = transaction_of(request), not hop.is_reliable

        def take(response: Response) -> None:
            nonlocal repeats
            if response.code < 200:
                repeats = repeats and request.method != "INVITE"
                on_progress()
            elif not final.done():
                final.set_result(response)

        await self.transport.connect(hop)
        self._waiting[transaction] = take
        try:
            self.transport.send(request, hop)
            for seconds in pauses():
                if (await asyncio.wait([final], timeout=seconds))[0]:
                    break
                if repeats:
                    self.transport.send(request, hop)
        finally:
            del self._waiting[transaction]
        return final.result()

    def respond(self, response: Response, hop: Hop) -> None:
        """Responses go back to where the request came from, whatever its Via says (RFC 3581)."""
        self._reply((transaction_of(response), Request), response, hop)

    def acknowledge(self, response: Response, ack: Request, hop: Hop) -> None:
        self._reply((transaction_of(response), Response), ack, hop)

    def _reply(self, key: tuple[Transaction, type], reply: Request | Response, hop: Hop) -> None:
        self._replies[key] = reply, hop
        if len(self._replies) > _MAX_REMEMBERED:
            self._replies.popitem(last=False)
        self.transport.send(reply, hop)

    def _receive(self, message: Request | Response, hop: Hop) -> None:
        try:
            transaction = transaction_of(message)
        except ValueError:
            return
        if reply := self._replies.get((transaction, type(message))):
            self.transport.send(*reply)
        elif isinstance(message, Request):
            _note_source(message, hop)
            self._dispatch(message, hop)
        elif take := self._waiting.get(transaction):
            take(message)

    def _dispatch(self, request: Request, hop: Hop) -> None:
        tag, method = party(request.headers["To"]).tag, request.method
        if method not in METHODS:
            self.respond(response_to(request, 405), hop)
        elif method not in ("ACK", "CANCEL") and (unknown := set(request.require) - self.extensions):
            refusal = response_to(request, 420)
            refusal.unsupported = sorted(unknown)
            self.respond(refusal, hop)
        elif handler := self.dialogs.get((request.call_id, tag)):
            handler(request, hop)
        elif method == "INVITE" and not tag:
            self.on_invite(request, hop)
        elif method != "ACK":  # Calls are answered at once, so there is never one to cancel.
            needs_no_dialog = method in ("OPTIONS", "NOTIFY") and not tag
            self.respond(response_to(request, 200 if needs_no_dialog else 481), hop)
