"""ICE (RFC 8445) with one local candidate, which is the port that the SDP names. aioice reads and writes it.

aioice's own agent owns its sockets and hands over one packet at a time, and never uses loopback.
"""

import asyncio
import ipaddress
import itertools
import secrets
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from aioice import Candidate, stun
from aioice.candidate import candidate_priority

from monitor.wire.sdp import MediaSection

Peer = tuple[str, int]

_MAX_CANDIDATES = 20
_MAX_OPEN_CHECKS = 200
_PACE_SECONDS = 0.05  # Ta, in section 14.2.
_ROLE_CONFLICT = 487


class Credentials(NamedTuple):
    user: str
    password: str

    @classmethod
    def new(cls) -> "Credentials":
        return cls(secrets.token_hex(4), secrets.token_hex(16))


class Parameters(NamedTuple):
    """What the far end's SDP says of ICE."""

    theirs: Credentials
    candidates: tuple[tuple[int, Peer], ...]
    """The component and address of each, best first."""
    is_controlling: bool
    """Whether we choose the pair."""


def attributes(ours: Credentials, host: str, port: int, components: int) -> list[str]:
    candidates = (
        Candidate("1", number, "udp", candidate_priority(number, "host"), host, port + number - 1, "host")
        for number in range(1, components + 1)
    )
    lines = [f"a=candidate:{candidate.to_sdp()}" for candidate in candidates]
    return [f"a=ice-ufrag:{ours.user}", f"a=ice-pwd:{ours.password}", *lines, "a=end-of-candidates"]


def parameters_of(audio: MediaSection, is_controlling: bool) -> Parameters | None:
    """A candidate that hides behind a name is left out. Its own checks will show its address."""
    if not (user := audio.value("ice-ufrag")) or not (password := audio.value("ice-pwd")):
        return None
    found = []
    for line in audio.values("candidate"):
        with suppress(ValueError):
            each = Candidate.from_sdp(line)
            if each.transport.lower() == "udp" and 0 < each.port < 65536:
                found.append(
                    (-each.priority, each.component, (str(ipaddress.ip_address(each.host)), each.port))
                )
    candidates = tuple((component, peer) for _, component, peer in sorted(found)[:_MAX_CANDIDATES])
    is_lite = audio.value("ice-lite") is not None
    return Parameters(Credentials(user, password), candidates, is_controlling or is_lite)


class Checks:
    """The connectivity checks of one component. It goes on answering those that renew consent (RFC 7675)."""

    def __init__(
        self, component: int, ours: Credentials, parameters: Parameters, send: Callable[[bytes, Peer], None]
    ) -> None:
        self._component, self._ours, self._theirs, self._send = component, ours, parameters.theirs, send
        self._is_controlling, self._tie_breaker = parameters.is_controlling, secrets.randbits(64)
        self._candidates = [peer for number, peer in parameters.candidates if number == component]
        self._open: dict[bytes, tuple[Peer, bool, bool]] = {}  # Where, whether it nominates, and our role.
        self._valid: list[Peer] = []
        self._nominated: set[Peer] = set()
        self._selected: asyncio.Future[Peer] = asyncio.Future()

    async def select(self) -> Peer:
        """Where media is to go. It waits for ever, so the caller sets the time limit."""
        for turn in itertools.count():
            if self._is_controlling and self._valid:
                self._check(self._valid[0], nominates=True)
            elif unproven := [peer for peer in self._candidates if peer not in self._valid]:
                self._check(unproven[turn % len(unproven)])
            if (await asyncio.wait([self._selected], timeout=_PACE_SECONDS))[0]:
                break
        return self._selected.result()

    def receive(self, data: bytes, source: Peer) -> None:
        try:
            message = stun.parse_message(data)
        except (ValueError, struct.error):
            return
        if message.message_class != stun.Class.REQUEST:
            self._take_response(message, source)
        elif message.check_message_integrity(self._ours.password.encode()):
            self._answer(message, source)
        chosen = next((peer for peer in self._valid if peer in self._nominated), None)
        if chosen and not self._selected.done():
            self._selected.set_result(chosen)

    def _check(self, peer: Peer, nominates: bool = False) -> None:
        request = stun.Message(stun.Method.BINDING, stun.Class.REQUEST)
        request.attributes["USERNAME"] = f"{self._theirs.user}:{self._ours.user}"
        request.attributes["PRIORITY"] = candidate_priority(self._component, "prflx")
        request.attributes[self._role] = self._tie_breaker
        if nominates:
            request.attributes["USE-CANDIDATE"] = None
        request.add_message_integrity(self._theirs.password.encode())
        self._open[request.transaction_id] = peer, nominates, self._is_controlling
        if len(self._open) > _MAX_OPEN_CHECKS:
            del self._open[next(iter(self._open))]
        self._send(bytes(request), peer)

    @property
    def _role(self) -> str:
        return "ICE-CONTROLLING" if self._is_controlling else "ICE-CONTROLLED"

    def _take_response(self, response: stun.Message, source: Peer) -> None:
        peer, nominates, was_controlling = self._open.get(response.transaction_id, (None, False, False))
        if peer != source or not response.check_message_integrity(self._theirs.password.encode()):
            return
        if response.error_code == _ROLE_CONFLICT:
            self._is_controlling = not was_controlling
        elif response.message_class == stun.Class.RESPONSE:
            self._valid += [source] * (source not in self._valid)
            self._nominated.update([source] * nominates)

    def _answer(self, request: stun.Message, source: Peer) -> None:
        response = stun.Message(stun.Method.BINDING, stun.Class.RESPONSE, request.transaction_id)
        if self._role in request.attributes:  # Both claim one role, and the higher number controls.
            self._is_controlling = self._tie_breaker >= request.attributes[self._role]
        if is_conflict := self._role in request.attributes:
            response.message_class = stun.Class.ERROR
            response.attributes["ERROR-CODE"] = _ROLE_CONFLICT, "Role Conflict"
        else:
            response.attributes["XOR-MAPPED-ADDRESS"] = source
        response.add_message_integrity(self._ours.password.encode())
        self._send(bytes(response), source)
        if is_conflict or self._selected.done():
            return
        if source not in self._candidates and len(self._candidates) < 2 * _MAX_CANDIDATES:
            self._candidates.append(source)
        if source in self._candidates:
            self._nominated.update([source] * ("USE-CANDIDATE" in request.attributes))
            if source not in self._valid:
                self._check(source)
