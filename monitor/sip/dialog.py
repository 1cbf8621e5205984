"""A series of requests with one Call-ID (RFC 3261, section 12): a call, or a registration."""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from sipmessage import URI, Message, Request, Response

from monitor.sip.agent import METHODS, USER_AGENT, Agent, companion, new_token, response_to
from monitor.sip.digest import CHALLENGES, Challenge, Credentials, challenge_in
from monitor.sip.locate import Hop, family_of, locate
from monitor.sip.uri import Uri, uris_in

_MAX_CHALLENGES = 3  # A proxy's, the far end's, and one for a stale nonce.
_CONNECT_SECONDS = 2
_FAILOVER_SECONDS = 4  # A server that says nothing for this long gives way to the next, if there is one.
_UNAVAILABLE = 503


@dataclass(frozen=True, slots=True, kw_only=True)
class Account:
    """Who we are, and how our requests leave."""

    user: str = "callscope"
    domain: Uri | None = None
    """Without one we have no account anywhere, and go by our own address."""
    credentials: Credentials | None = None
    proxy: Uri | None = None


class Dialog:
    """Its requests go to `hop` until the far end's Contact and route set say otherwise.

    The first request tries the `spares` in turn if that fails.
    """

    def __init__(self, agent: Agent, account: Account, target: Uri, hop: Hop, *spares: Hop) -> None:
        self.agent, self.hop, self._spares = agent, hop, list(spares)
        self._account, self._target, self._is_sips = account, target, target.is_sips
        self.host = agent.transport.local_host(hop)
        self.call_id, self.tag = new_token() + new_token(), new_token()
        domain = account.domain or Uri(self.host, agent.transport.port)
        self.local = f"<{domain.over(None)._replace(user=account.user)}>"
        self.remote = f"<{target.over(None)}>"
        self._routes: list[Uri] = []
        self._is_established = False
        self._sequence = itertools.count(1)
        self.ringing: Request | None = None
        """Our INVITE, while the far end is known to be working on it."""

    @property
    def contact(self) -> Uri:
        transport, kind = self.agent.transport, self.hop.transport
        address = transport.public.get(self.hop) or transport.local_address(self.hop)
        own = Uri(address.host, address.port, self._account.user, is_sips=self._is_sips and kind != "udp")
        # RFC 7118 has no `wss` parameter, and `sips:` implies TLS.
        return own.over({"udp": None, "wss": "ws", "tls": None if own.is_sips else "tls"}.get(kind, kind))

    def accept(self, invite: Request) -> None:
        """Become the dialog of a call to us. Our requests go back the way that it came."""
        self.call_id, self.local, self.remote = invite.call_id, invite.headers["To"], invite.headers["From"]
        self._routes, self._is_established = uris_in(invite.headers.getlist("Record-Route")), True
        self.retarget(invite)
        self._is_sips = (self._routes[0] if self._routes else self._target).is_sips

    def retarget(self, message: Message) -> None:
        self._target = next(iter(uris_in(message.headers.getlist("Contact"))), self._target)

    def response(self, request: Request, code: int, sdp: bytes = b"") -> Response:
        response = response_to(request, code, self.tag)
        self._describe(response, sdp)
        return response

    async def request(self, method: str, sdp: bytes = b"", headers: Mapping[str, str] = {}) -> Response:
        """Send a request, and return its final response. Raises `OSError` if it cannot be sent."""
        while self._spares:
            with suppress(OSError):
                async with asyncio.timeout(_FAILOVER_SECONDS) as limit:
                    response = await self._authenticated(
                        method, sdp, headers, lambda: None if limit.expired() else limit.reschedule(None)
                    )
                if response.code != _UNAVAILABLE:
                    self._spares.clear()
                    return response
            self.hop = self._spares.pop(0)
        return await self._authenticated(method, sdp, headers, lambda: None)

    async def cancel(self) -> None:
        if self.ringing:
            await self.agent.request(companion(self.ringing, "CANCEL"), self.hop)

    async def _authenticated(
        self, method: str, sdp: bytes, headers: Mapping[str, str], on_progress: Callable[[], object]
    ) -> Response:
        """Send it again with credentials if they are asked for."""
        credentials, challenges = self._account.credentials, dict[str, Challenge]()
        for _ in range(_MAX_CHALLENGES + 1):
            await self.agent.transport.connect(self.hop)  # First, since Via and Contact name its port.
            signed = dict(headers)
            for name, known in challenges.items():
                assert credentials
                signed[name] = credentials.authorization(method, str(self._target), known, sdp)
            request = self._build(method, next(self._sequence), signed, sdp)
            if method == "INVITE":
                response = await self._invite(request, signed, on_progress)
            else:
                response = await self.agent.request(request, self.hop, on_progress)
            if response.code not in CHALLENGES or not credentials or not (asked := challenge_in(response)):
                break
            name = CHALLENGES[response.code][1]
            if name in challenges and asked.get("stale", "").lower() != "true":
                break  # A wrong password is not tried twice, since servers lock accounts for that.
            challenges[name] = asked
        return response

    async def _invite(
        self, invite: Request, headers: Mapping[str, str], on_progress: Callable[[], object]
    ) -> Response:
        def ring() -> None:
            self.ringing = invite
            on_progress()

        response = await self.agent.request(invite, self.hop, ring)
        self.ringing = None
        if response.code < 300:
            on_progress()
            self.retarget(response)
            if not self._is_established:  # A re-INVITE changes neither the tags nor the route set.
                await self._establish(response)
            ack = self._build("ACK", invite.cseq.sequence, headers)
        else:
            ack = companion(invite, "ACK")
            ack.headers.set("To", response.headers["To"])
        self.agent.acknowledge(response, ack, self.hop)
        return response

    async def _establish(self, response: Response) -> None:
        self.remote, self._is_established = response.headers["To"], True
        self._routes = uris_in(response.headers.getlist("Record-Route"))[::-1]
        if not self._account.proxy and not self.hop.is_reliable:  # Else the way that worked is kept.
            with suppress(OSError):
                async with asyncio.timeout(_CONNECT_SECONDS):
                    hop, *_ = await locate([*self._routes, self._target][0], family_of(self.host))
                    await self.agent.transport.connect(hop)
                self.hop = hop

    def _build(self, method: str, sequence: int, headers: Mapping[str, str], sdp: bytes = b"") -> Request:
        scheme, _, rest = str(self._target).partition(":")
        request = Request(method, URI(scheme, host=rest))  # The library writes a host as it is.
        via = f"SIP/2.0/{self.hop.transport.upper()} {self.agent.transport.local_address(self.hop)}"
        request.headers.set("Via", f"{via};branch=z9hG4bK{new_token()};rport")
        request.headers.setlist("Route", [f"<{route}>" for route in self._routes])
        for name, value in {
            "Max-Forwards": "70",
            "From": f"{self.local};tag={self.tag}",
            "To": self.remote,
            "Call-ID": self.call_id,
            "CSeq": f"{sequence} {method}",
            "Allow": ", ".join(METHODS),
            "User-Agent": USER_AGENT,
        }.items():
            request.headers.set(name, value)
        self._describe(request, sdp)
        for name, value in headers.items():
            request.headers.set(name, value)
        return request

    def _describe(self, message: Request | Response, sdp: bytes) -> None:
        if message.headers["CSeq"].endswith(("INVITE", "UPDATE", "REGISTER", "REFER")):
            message.headers.set("Contact", f"<{self.contact}>")
        if sdp:
            message.headers.set("Content-Type", "application/sdp")
            message.body = sdp
