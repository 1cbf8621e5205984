"""A series of requests with one Call-ID (RFC 3261, section 12): a call, or a registration."""

import asyncio
import itertools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from sipmessage import URI, Message, Request, Response

from monitor.settings import Address
from monitor.sip.agent import METHODS, USER_AGENT, Agent, companion, new_token, response_to
from monitor.sip.digest import CHALLENGES, Credentials
from monitor.sip.transport import Hop, family_of, resolve
from monitor.sip.uri import Uri, uris_in

_MAX_CHALLENGES = 3  # A proxy's, the far end's, and one for a stale nonce.
_CONNECT_SECONDS = 2


@dataclass(frozen=True, slots=True, kw_only=True)
class Account:
    """Who we are, and how our requests leave."""

    user: str = "callscope"
    domain: Uri | None = None
    credentials: Credentials | None = None
    proxy: Uri | None = None


class Dialog:
    """Its requests go to `hop` until the far end's Contact and route set say otherwise."""

    def __init__(self, agent: Agent, account: Account, target: Uri, hop: Hop) -> None:
        self.agent, self.hop = agent, hop
        self._account, self._target = account, target
        self.host = agent.transport.local_host(hop)
        self._address = Address.at(self.host, agent.transport.port)
        self.call_id, self.tag = new_token() + new_token(), new_token()
        own = Uri(self.host, agent.transport.port, account.user)
        self.local = f"<{(account.domain or own)._replace(user=account.user)}>"
        self.remote = f"<{target}>"
        self.contact = f"<{own.over_tcp() if hop.is_tcp else own}>"
        self._routes: list[Uri] = []
        self._sequence = itertools.count(1)
        self.ringing: Request | None = None
        """Our INVITE, while the far end is known to be working on it."""

    def accept(self, invite: Request) -> None:
        """Become the dialog of a call to us. Our requests go back the way that it came."""
        self.call_id, self.local, self.remote = invite.call_id, invite.headers["To"], invite.headers["From"]
        self._routes = uris_in(invite.headers.getlist("Record-Route"))
        self.retarget(invite)

    def retarget(self, message: Message) -> None:
        self._target = next(iter(uris_in(message.headers.getlist("Contact"))), self._target)

    def response(self, request: Request, code: int, sdp: bytes = b"") -> Response:
        response = response_to(request, code, self.tag)
        self._describe(response, sdp)
        return response

    async def request(self, method: str, sdp: bytes = b"", headers: Mapping[str, str] = {}) -> Response:
        """Send a request, again with credentials if they are asked for, and return its final response."""
        headers, credentials = dict(headers), self._account.credentials
        for challenges_left in reversed(range(_MAX_CHALLENGES + 1)):
            request = self._build(method, next(self._sequence), headers, sdp)
            if method == "INVITE":
                response = await self._invite(request, headers)
            else:
                response = await self.agent.request(request, self.hop)
            if response.code not in CHALLENGES or not credentials or not challenges_left:
                break
            challenge, answer = CHALLENGES[response.code]
            is_stale = "stale=true" in (response.headers.get(challenge) or "").lower().replace('"', "")
            # A wrong password is not tried twice, since servers lock accounts for that.
            if (answer in headers and not is_stale) or not (reply := credentials.answer(request, response)):
                break
            headers[answer] = reply
        return response

    async def cancel(self) -> None:
        if self.ringing:
            await self.agent.request(companion(self.ringing, "CANCEL"), self.hop)

    async def _invite(self, invite: Request, headers: Mapping[str, str]) -> Response:
        response = await self.agent.request(invite, self.hop, lambda: setattr(self, "ringing", invite))
        self.ringing = None
        if response.code < 300:
            await self._establish(response)
            ack = self._build("ACK", invite.cseq.sequence, headers)
        else:
            ack = companion(invite, "ACK")
            ack.headers.set("To", response.headers["To"])
        self.agent.acknowledge(response, ack, self.hop)
        return response

    async def _establish(self, response: Response) -> None:
        self.remote = response.headers["To"]
        self.retarget(response)
        self._routes = uris_in(response.headers.getlist("Record-Route"))[::-1]
        if not self._account.proxy and not self.hop.is_tcp:  # Else the way that worked is kept.
            with suppress(OSError):
                hop = await resolve(self._routes[0] if self._routes else self._target, family_of(self.host))
                await asyncio.wait_for(self.agent.transport.connect(hop), _CONNECT_SECONDS)
                self.hop = hop

    def _build(self, method: str, sequence: int, headers: Mapping[str, str], sdp: bytes = b"") -> Request:
        scheme, _, rest = str(self._target).partition(":")
        request = Request(method, URI(scheme, host=rest))  # The library writes a host as it is.
        protocol = "TCP" if self.hop.is_tcp else "UDP"
        request.headers.set("Via", f"SIP/2.0/{protocol} {self._address};branch=z9hG4bK{new_token()};rport")
        request.headers.setlist("Route", [f"<{route}>" for route in self._routes])
        for name, value in {
            "Max-Forwards": "70",
            "From": f"{self.local};tag={self.tag}",
            "To": self.remote,
            "Call-ID": self.call_id,
            "CSeq": f"{sequence} {method}",
            "Allow": ", ".join(METHODS),
            "User-Agent": USER_AGENT,
            **headers,
        }.items():
            request.headers.set(name, value)
        self._describe(request, sdp)
        return request

    def _describe(self, message: Request | Response, sdp: bytes) -> None:
        if message.headers["CSeq"].endswith(("INVITE", "UPDATE", "REGISTER")):
            message.headers.set("Contact", self.contact)
        if sdp:
            message.headers.set("Content-Type", "application/sdp")
            message.body = sdp
