"""Receives the SIP and RTCP that proxies, relays and capture agents mirror by HEP, on UDP and TCP."""

import asyncio
import hmac
import time
from collections.abc import Sequence
from functools import lru_cache

from monitor.errors import InputError
from monitor.settings import Address, Network
from monitor.taps.listening import Access, Link, TcpTap
from monitor.taps.tap import Deliver, poll
from monitor.taps.udp import UdpTap
from monitor.wire import hep
from monitor.wire.batch import Datagram, Endpoint, PacketBatch, datagrams
from monitor.wire.feed import Mirrored, MirroredRtcp, Tally
from monitor.wire.rtcp import parse_rtcp
from monitor.wire.sip import MAX_TEXT_CHARACTERS

MAX_AGENTS = 4096
LONGEST_DELAY_SECONDS = 10.0
"""A message that seems later than this shows that its sender's clock has been set."""
_DRIFT = 0.01  # How fast a sender's clock may fall behind ours.
_REMEMBERED_MESSAGES = 50_000
_PORT_ATTEMPTS = 20


class Clocks:
    """Puts each agent's times on our clock. Its quickest message shows the offset between the two."""

    def __init__(self) -> None:
        self._offsets: dict[object, tuple[float, float]] = {}

    def convert(self, agent: object, stamp: float, arrived_at: float) -> float:
        seen = arrived_at - stamp
        offset, since = self._offsets.pop(agent, (seen, arrived_at))
        offset = min(seen, offset + _DRIFT * abs(arrived_at - since))
        if seen - offset > LONGEST_DELAY_SECONDS:
            offset = seen
        self._offsets[agent] = offset, arrived_at
        if len(self._offsets) > MAX_AGENTS:
            del self._offsets[next(iter(self._offsets))]
        return stamp + offset


class HepReader:
    """Gathers messages into batches. With a `key`, each must carry it. `token` stands in for `access`."""

    def __init__(self, tap: str, access: Access, key: str | None = None, token: str | None = None) -> None:
        self._tap, self._access, self._clocks = tap, access, Clocks()
        self._key, self._token = key and key.encode(), token and token.encode()
        self._seen: set[int] = set()
        self._seen_before: set[int] = set()
        self._seen_since = 0.0
        self._batch = Mirrored(tap, [], [])

    def may_send(self, host: str) -> bool:
        """Whether a message of this host's can be accepted at all."""
        needs_only_a_secret = not self._access.networks if self._key else bool(self._token)
        return self._access.allows(host) or needs_only_a_secret

    def add(self, data: bytes, sender: str, arrived_at: float) -> None:
        """Raises `ValueError` for a message that is malformed or not allowed."""
        if not self.may_send(sender):
            raise ValueError("its sender is in no --allow network")
        if not (message := hep.parse_hep(data)):
            return
        secret = self._key or (None if self._access.allows(sender) else self._token)
        if secret and not hmac.compare_digest(message.key, secret):
            raise ValueError("its key is wrong")
        stamp, src, dst, protocol, payload, agent, correlation_id, _ = message
        if protocol not in (hep.SIP, hep.RTCP) or self._is_repeated(hash((src, dst, payload)), arrived_at):
            return
        time = self._clocks.convert((sender, agent), stamp, arrived_at)
        if protocol == hep.SIP:
            self._batch.sip.append(Datagram(time, src, dst, payload))
            return
        if payload[0] >> 6 == 2:  # RTCP's version. SRTCP cannot be read, and gives no reports.
            ssrc, reports = int.from_bytes(payload[4:8]), parse_rtcp(payload) or []
        else:
            ssrc, reports = hep.parse_json_rtcp(payload)
        call_id = correlation_id.decode(errors="replace").strip()[:MAX_TEXT_CHARACTERS]
        self._batch.rtcp.append(MirroredRtcp(time, src, dst, ssrc, reports, call_id))

    def read(self) -> list[Mirrored]:
        batch, self._batch = self._batch, Mirrored(self._tap, [], [])
        return [batch] if batch.sip or batch.rtcp else []

    def _is_repeated(self, digest: int, now: float) -> bool:
        """Two agents may mirror one message."""
        if len(self._seen) >= _REMEMBERED_MESSAGES or abs(now - self._seen_since) > LONGEST_DELAY_SECONDS:
            self._seen_before, self._seen, self._seen_since = self._seen, set(), now
        is_repeated = digest in self._seen or digest in self._seen_before
        self._seen.add(digest)
        return is_repeated


class HepTap(TcpTap):
    def __init__(
        self,
        address: Address,
        allow: Sequence[Network] = (),
        key: str | None = None,
        token: str | None = None,
    ) -> None:
        self.access = access = Access("--hep", address, allow, bool(key or token))
        for attempts_left in reversed(range(1 if address.port else _PORT_ATTEMPTS)):
            super().__init__("HEP", address, lambda: _Connection(self))
            try:  # A port that is free for TCP may be taken for UDP.
                self._udp = UdpTap(self.address)
                break
            except InputError:
                super().close()
                if not attempts_left:
                    raise
        self.reader = HepReader(self.name, access, key, token)

    def take(self, data: bytes, sender: Endpoint, arrived_at: float) -> bool:
        """Whether the message was accepted."""
        try:
            self.reader.add(data, _host_of(sender), arrived_at)
        except ValueError as error:
            self.note_malformed(str(error))
            return False
        return True

    async def run(self, deliver: Deliver) -> None:
        def take_datagrams(batch: PacketBatch) -> None:
            for arrived_at, sender, _, data in datagrams(batch.packets, batch.data):
                self.take(data, sender, arrived_at)
            deliver(Tally(self.name, len(batch.packets), batch.dropped, 0))

        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._udp.run(take_datagrams))
                tasks.create_task(poll(self.reader.read, deliver))
                await super().run(deliver)
        finally:
            for batch in self.reader.read():
                deliver(batch)

    def close(self) -> None:
        super().close()
        self._udp.close()


@lru_cache(maxsize=MAX_AGENTS)
def _host_of(sender: Endpoint) -> str:
    return str(sender.address)


class _Connection(asyncio.Protocol):
    def __init__(self, tap: HepTap) -> None:
        self._tap, self._buffer = tap, bytearray()
        self._link: Link | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._link = self._tap.admit(transport, self._tap.reader.may_send, lambda: None)
        if self._link:
            self._link.may_batch = False  # A key or a BYE must not wait.
            # An agent connects at its start, and may have nothing to send for long.
            self._link.is_greeted = self._tap.access.allows(_host_of(self._link.peer))

    def connection_lost(self, exc: Exception | None) -> None:
        if self._link:
            self._tap.remove(self._link)

    def data_received(self, data: bytes) -> None:
        link, buffer, at, now = self._link, self._buffer, 0, time.time()
        buffer += data
        while link and at + hep.HEADER_BYTES <= len(buffer):
            size = int.from_bytes(buffer[at + 4 : at + hep.HEADER_BYTES])
            if not buffer.startswith(hep.MAGIC, at) or size < hep.HEADER_BYTES:
                self._tap.note_malformed("it is not HEP version 3")
                found = buffer.find(hep.MAGIC, at + 1)  # The calls in the messages after it are not lost.
                at = found if found >= 0 else len(buffer) - len(hep.MAGIC) + 1
            elif at + size <= len(buffer):
                link.messages += 1
                link.is_greeted |= self._tap.take(bytes(buffer[at : (at := at + size)]), link.peer, now)
            else:
                break
        del buffer[:at]
