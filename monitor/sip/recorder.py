"""A SIPREC recording server (RFC 7866) that records nothing: it hands its SIP and its RTP to the engine."""

import asyncio
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from sipmessage import Request, Response

from monitor.audio.codecs import is_decodable
from monitor.errors import InputError
from monitor.settings import Address, Settings
from monitor.sip import sdes
from monitor.sip.agent import TIMEOUT_SECONDS, Agent, pauses, response_to
from monitor.sip.dialog import Account, Dialog
from monitor.sip.locate import Hop
from monitor.sip.offer import declining, format_attributes, session_description
from monitor.sip.tls import server_context
from monitor.sip.uri import Uri
from monitor.taps.listening import Access
from monitor.taps.tap import Deliver
from monitor.taps.udp import UdpTap
from monitor.wire.batch import CallEnded, Datagram, Endpoint, PacketBatch
from monitor.wire.feed import Mirrored
from monitor.wire.formats import STATIC_FORMATS, PayloadFormat
from monitor.wire.sdp import MediaSection
from monitor.wire.sip import MAX_TEXT_CHARACTERS, media_sections
from monitor.wire.siprec import is_recording_session

DEFAULT_PORTS = [range(first, first + 2000) for first in range(20_000, 32_000, 2000)]
"""The first of these that is free takes the RTP."""
MAX_STREAMS = 2
"""Of one session."""
IDLE_SECONDS, PAUSED_SECONDS = 300.0, 4 * 3600.0
"""A session with no RTP and no SIP for this long has lost its BYE."""
_CHECK_SECONDS = 10.0


class Recorder:
    """A tap. `open` must be awaited before `run`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        addresses = [address for address in (settings.siprec, settings.siprec_tls) if address]
        if bool(settings.siprec_tls) != bool(settings.cert_file):
            raise InputError("--siprec-tls and --cert-file each need the other")
        if len({address.host for address in addresses}) > 1:
            raise InputError(
                "--siprec and --siprec-tls must name one host, since they share the ports for RTP"
            )
        self._host, self._access = addresses[0].host, Access("--siprec", addresses[0], settings.allow)
        self.name = "siprec"
        self.agents: list[Agent] = []
        self.sessions: set[_Session] = set()
        self.free_ports: deque[int] = deque()
        self.heard_at = np.zeros(1 << 16)
        """When each port last had a packet."""
        self.deliver: Deliver | None = None
        self._udp: UdpTap | None = None

    async def open(self) -> None:
        """Raises `InputError`."""
        settings = self._settings
        for kind, address in (("udp", settings.siprec), ("tls", settings.siprec_tls)):
            if address:
                identity = (
                    server_context(settings.cert_file, settings.key_file)
                    if kind == "tls" and settings.cert_file
                    else None
                )
                self.agents.append(
                    agent := Agent(lambda host: bool(self.deliver) and self._access.allows(host))
                )
                agent.extensions = frozenset({"siprec"})
                agent.on_invite = partial(self._take_invite, agent)
                await agent.transport.open(address, kind, identity)
        self.name = f"siprec:{Address.at(self._host, self.agents[0].transport.port)}"
        choices = [settings.siprec_ports] if settings.siprec_ports else DEFAULT_PORTS
        for ports in choices:
            try:
                self._udp = UdpTap(Address(self._host, ports))
            except InputError:
                if ports is choices[-1]:
                    raise
            else:
                self.free_ports.extend(port for port in ports[:-1] if port % 2 == 0)
                return

    async def run(self, deliver: Deliver) -> None:
        assert self._udp
        self.deliver = deliver
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._udp.run(lambda batch: deliver(self._admit(batch))))
                while True:
                    await asyncio.sleep(_CHECK_SECONDS)
                    for session in [own for own in self.sessions if own.is_abandoned(time.time())]:
                        session.hang_up("timeout")
        finally:
            for session in list(self.sessions):
                session.hang_up(None)
            await asyncio.sleep(0)  # The BYEs leave, so that the clients can turn to another recorder.
            self.deliver = None

    def close(self) -> None:
        for agent in self.agents:
            agent.transport.close()
        if self._udp:
            self._udp.close()

    def _take_invite(self, agent: Agent, invite: Request, hop: Hop) -> None:
        if not is_recording_session(invite):
            agent.respond(response_to(invite, 403), hop)
        else:
            _Session(self, agent, invite, hop).take(invite, hop)

    def _admit(self, batch: PacketBatch) -> PacketBatch:
        packets = batch.packets[self._access.allows_senders(batch.packets)]
        self.heard_at[packets["dst_port"]] = packets["time"]
        return replace(batch, tap=self.name, packets=packets)


class _Session:
    def __init__(self, recorder: Recorder, agent: Agent, invite: Request, hop: Hop) -> None:
        self._recorder, self._agent = recorder, agent
        self._dialog = Dialog(agent, Account(), Uri(hop.host, hop.port), hop)
        self._dialog.accept(invite)
        self._ports: dict[int, int] = {}
        """By the place of their section in the SDP."""
        self._keys: defaultdict[int, sdes.Sdes] = defaultdict(sdes.Sdes)
        self._origin, self._version, self._media = secrets.randbits(31), 0, ""
        self._is_paused, self._active_at = False, time.time()
        self._task: asyncio.Task[None] | None = None

    def take(self, request: Request, hop: Hop) -> None:
        self._active_at, self._dialog.hop, method = time.time(), hop, request.method
        self._mirror(request, hop)
        if method == "ACK":
            self._stop_task()
            return
        sections = media_sections(request) if method in ("INVITE", "UPDATE") else []
        code = (
            self._negotiate(sections) if sections else 488 if method == "INVITE" and not self._media else 200
        )
        has_sdp = code == 200 and (bool(sections) or method == "INVITE")
        response = self._dialog.response(request, code, self._sdp() if has_sdp else b"")
        if contact := response.headers.get("Contact"):
            response.headers.set("Contact", f"{contact};+sip.srs")
            self._dialog.retarget(request)
        self._agent.respond(response, hop)
        self._mirror(response, hop)
        if method == "BYE":
            self._release()
        elif method == "INVITE" and code == 200:
            self._recorder.sessions.add(self)
            self._agent.dialogs[self._dialog.call_id, self._dialog.tag] = self.take
            self._stop_task()
            self._task = asyncio.create_task(self._repeat_until_acknowledged(response, hop))

    def is_abandoned(self, now: float) -> bool:
        active_at = max([self._active_at, *self._recorder.heard_at[list(self._ports.values())].tolist()])
        return now - active_at > (PAUSED_SECONDS if self._is_paused else IDLE_SECONDS)

    def hang_up(self, reason: str | None) -> None:
        """With a `reason`, the engine is told that the call has ended."""
        self._release()
        if reason and self._recorder.deliver:
            self._recorder.deliver(
                CallEnded(time.time(), self._dialog.call_id.strip()[:MAX_TEXT_CHARACTERS], reason)
            )
        self._task = asyncio.create_task(self._say_goodbye())

    async def _say_goodbye(self) -> None:
        with suppress(OSError):
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await self._dialog.request("BYE")

    async def _repeat_until_acknowledged(self, response: Response, hop: Hop) -> None:
        """RFC 3261, section 13.3.1.4."""
        with suppress(TimeoutError):
            async with asyncio.timeout(TIMEOUT_SECONDS):
                for seconds in pauses():
                    await asyncio.sleep(seconds)
                    self._agent.transport.send(response, hop)
        self._task = None
        self.hang_up("no_ack")

    def _negotiate(self, sections: Sequence[MediaSection]) -> int:
        """The status of the answer. An offer that is refused changes nothing."""
        usable = [at for at, section in enumerate(sections) if _can_take(section)]
        chosen = sorted(usable, key=lambda at: at not in self._ports)[:MAX_STREAMS]
        if not chosen and not self._media:
            return 488
        if len(set(chosen) - self._ports.keys()) > len(self._recorder.free_ports):
            return 486
        self._free([at for at in self._ports if at not in chosen])
        for at in sorted(set(chosen) - self._ports.keys()):
            self._ports[at] = self._recorder.free_ports.popleft()
        self._is_paused = all(sections[at].direction == "inactive" for at in chosen)
        media = "\r\n".join(
            self._accepting(at, section) if at in chosen else declining(section)
            for at, section in enumerate(sections)
        )
        self._version, self._media = self._version + (media != self._media), media
        return 200

    def _accepting(self, at: int, section: MediaSection) -> str:
        formats = _formats(section)
        lines = [f"m=audio {self._ports[at]} {section.protocol} {' '.join(map(str, formats))}"]
        for number, known in formats.items():
            lines += format_attributes(number, known)
        if crypto := sdes.first_usable(section):
            self._keys[at].suites = {crypto[0]: crypto[1].suite}
            lines += self._keys[at].attributes()
        lines += [f"a={name}:{value}" for name in ("label", "mid") if (value := section.value(name))]
        lines += ["a=rtcp-mux"] * (section.value("rtcp-mux") is not None)
        return "\r\n".join([*lines, "a=recvonly" if section.direction.startswith("send") else "a=inactive"])

    def _sdp(self) -> bytes:
        return session_description(self._dialog.host, self._origin, self._version, self._media)

    def _mirror(self, message: Request | Response, hop: Hop) -> None:
        """The engine follows this dialog as it does one that it overhears."""
        own, peer = (
            Endpoint.of(host.partition("%")[0], port)
            for host, port in ((self._dialog.host, self._agent.transport.port), hop[:2])
        )
        ends = (peer, own) if isinstance(message, Request) else (own, peer)
        if self._recorder.deliver:
            self._recorder.deliver(
                Mirrored(self._recorder.name, [Datagram(time.time(), *ends, bytes(message))], [])
            )

    def _stop_task(self) -> None:
        if self._task:
            self._task.cancel()

    def _free(self, places: list[int]) -> None:
        """A port goes to the back of the queue, so that its stragglers reach no other session."""
        self._recorder.free_ports.extend(map(self._ports.pop, places))

    def _release(self) -> None:
        self._stop_task()
        self._free(list(self._ports))
        self._recorder.sessions.discard(self)
        self._agent.dialogs.pop((self._dialog.call_id, self._dialog.tag), None)


def _formats(section: MediaSection) -> dict[int, PayloadFormat]:
    """Those that can be heard, with DTMF and comfort noise. If none can, all, for their packet counts."""
    known = {**STATIC_FORMATS, **section.formats}
    listed = {number: known[number] for number in section.payload_types if number in known}
    wanted = {number: own for number, own in listed.items() if own.is_signal or is_decodable(own)}
    return wanted if any(map(is_decodable, wanted.values())) else listed


def _can_take(section: MediaSection) -> bool:
    is_plain_or_sdes = section.protocol.startswith("RTP/") and (
        not section.is_secure or sdes.first_usable(section)
    )
    return bool(section.kind == "audio" and section.port and is_plain_or_sdes and _formats(section))
