"""From agreed terms to where media goes and under which keys: at once, or after ICE and DTLS."""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from monitor.sip import dtls, ice
from monitor.sip.failure import Failure
from monitor.sip.offer import Peer, Terms
from monitor.wire.srtp import SrtpKey

RTP, RTCP = 1, 2
"""ICE's numbers for the components."""

_HANDSHAKE_SECONDS = 10.0
_MAX_EARLY_DATAGRAMS = 8
# The first byte of each protocol that shares a port with RTP (RFC 7983).
_STUN, _ZRTP, _DTLS = range(4), range(16, 20), range(20, 64)
_NO_PATH = Failure("no_audio", "ICE found no path to the far end")
_NO_HANDSHAKE = Failure("not_encrypted", "the far end did not complete the DTLS handshake")


class Flow(NamedTuple):
    """The way to the far end, for RTP or for RTCP."""

    component: int
    """Whose port it uses. That is RTP's for both if they are multiplexed."""
    peer: Peer
    our_key: SrtpKey | None
    their_key: SrtpKey | None


class Keying:
    """The flows of one stream. `send` takes a component, a datagram and its destination.

    `on_change` is called when a flow has come or changed, and `on_failure` if RTP cannot have one.
    """

    def __init__(
        self,
        send: Callable[[int, bytes, Peer], None],
        on_change: Callable[[], None],
        on_failure: Callable[[Failure], None],
    ) -> None:
        self._send, self._on_change, self._on_failure = send, on_change, on_failure
        self._terms: Terms | None = None
        self._components: dict[int, _Component] = {}
        self._early: deque[tuple[int, bytes, Peer]] = deque(maxlen=_MAX_EARLY_DATAGRAMS)
        self.heard_zrtp = False

    def flow(self, component: int) -> Flow | None:
        """`None` until it is ready."""
        if not (terms := self._terms):
            return None
        component = component if terms.rtcp_peer else RTP
        peer = _stated_peer(terms, component)
        if not terms.dtls:
            return Flow(component, peer, terms.our_key, terms.their_key)
        own = self._components.get(component)
        return Flow(component, own.peer, *own.keys) if own and own.keys else None

    @property
    def unfinished(self) -> Failure | None:
        """What RTP is still waiting for."""
        own = self._components.get(RTP)
        return own.awaited if own and not own.keys else None

    def apply(self, terms: Terms, credentials: ice.Credentials) -> None:
        """Take the first terms, or later ones. A handshake is repeated only if they ask for that."""
        self._terms = terms
        wanted = () if not terms.dtls else (RTP, RTCP) if terms.rtcp_peer else (RTP,)
        for number in self._components.keys() - wanted:
            self._components.pop(number).task.cancel()
        for number in wanted:
            if number not in self._components:
                self._components[number] = _Component(number, partial(self._send, number), self._finish)
            self._components[number].apply(terms, credentials)
        while self._early:
            self.receive(*self._early.popleft())
        self._on_change()

    def receive(self, component: int, data: bytes, source: Peer) -> None:
        """Take a datagram that is neither RTP nor RTCP. A handshake may begin before its SDP has come."""
        if data[0] in _ZRTP and data[4:8] == b"ZRTP":
            self.heard_zrtp = True
        elif not self._terms:
            self._early.append((component, data, source))
        elif own := self._components.get(component):
            own.receive(data, source)

    def close(self) -> None:
        while self._components:
            self._components.popitem()[1].task.cancel()

    def _finish(self, component: int, failure: Failure | None) -> None:
        if not failure:
            self._on_change()
        elif component == RTP:  # A call works without RTCP.
            self._on_failure(failure)


class _Component:
    def __init__(
        self, number: int, send: Callable[[bytes, Peer], None], on_end: Callable[[int, Failure | None], None]
    ) -> None:
        self._number, self._send, self._on_end = number, send, on_end
        self.peer: Peer = ("", 0)
        self.keys: tuple[SrtpKey, SrtpKey] | None = None
        self.task: asyncio.Future[None] = asyncio.Future()
        self.awaited = _NO_PATH
        self._ice: tuple[ice.Credentials, ice.Credentials] | None = None
        self._dtls: dtls.Parameters | None = None
        self._checks: ice.Checks | None = None
        self._handshake: dtls.Handshake | None = None

    def apply(self, terms: Terms, credentials: ice.Credentials) -> None:
        assert terms.dtls
        credentials_now = (credentials, terms.ice.theirs) if terms.ice else None
        if not terms.ice:
            self.peer, self._checks = _stated_peer(terms, self._number), None
        elif credentials_now != self._ice:
            self._checks = ice.Checks(self._number, credentials, terms.ice, self._send)
        if terms.dtls != self._dtls:
            self.keys = None
            self._handshake = dtls.Handshake(terms.dtls, lambda data: self._send(data, self.peer))
        if (credentials_now, terms.dtls) != (self._ice, self._dtls):
            self._ice, self._dtls = credentials_now, terms.dtls
            self.task.cancel()
            self.task = asyncio.create_task(self._connect())

    def receive(self, data: bytes, source: Peer) -> None:
        if data[0] in _STUN and self._checks:
            self._checks.receive(data, source)
        elif data[0] in _DTLS and self._handshake:
            if not self.peer[1]:  # The far end may begin as soon as its own check has succeeded.
                self.peer = source
            self._handshake.receive(data)

    async def _connect(self) -> None:
        assert self._handshake
        self.awaited = _NO_PATH
        try:
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                if self._checks:
                    self.peer = await self._checks.select()
                self.awaited = _NO_HANDSHAKE
                outcome = await self._handshake.keys()
        except TimeoutError:
            outcome = self.awaited
        if isinstance(outcome, Failure):
            self._on_end(self._number, outcome)
        else:
            self.keys = outcome
            self._on_end(self._number, None)


def _stated_peer(terms: Terms, component: int) -> Peer:
    return terms.rtcp_peer if component == RTCP and terms.rtcp_peer else terms.peer
