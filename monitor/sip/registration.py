"""Keeps an account registered (RFC 3261, section 10)."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress

from sipmessage import Response

from monitor.settings import Address
from monitor.sip.agent import Agent, seen_from
from monitor.sip.dialog import Account, Dialog
from monitor.sip.failure import Failure, refusal, unreachable
from monitor.sip.locate import Hop
from monitor.sip.uri import Uri

_EXPIRES_SECONDS = 600
_TIMEOUT_SECONDS = 8
_RETRY_SECONDS = 30
_GOODBYE_SECONDS = 2
_PING_SECONDS = 15


class Registration:
    def __init__(self, agent: Agent, account: Account, registrar: Uri, *hops: Hop) -> None:
        self._dialog = Dialog(agent, account, registrar, *hops)
        self._dialog.remote = self._dialog.local
        self._asked_seconds = self._granted_seconds = _EXPIRES_SECONDS

    async def register(self) -> Failure | None:
        try:
            response = await self._request(self._asked_seconds, _TIMEOUT_SECONDS)
            if response.code == 423:  # Too brief.
                self._asked_seconds = _seconds(response.headers.get("Min-Expires")) or self._asked_seconds
                response = await self._request(self._asked_seconds, _TIMEOUT_SECONDS)
            if response.code < 300 and (public := self._public_address(response)):
                await self._request(0, _TIMEOUT_SECONDS)
                self._dialog.agent.transport.public[self._dialog.hop] = public
                response = await self._request(self._asked_seconds, _TIMEOUT_SECONDS)
        except OSError as error:
            return unreachable(error, "REGISTER")
        if response.code >= 300:
            return refusal(response, "REGISTER")
        # The registrar lists every binding of the account, each with its own time.
        ours = re.escape(str(self._dialog.contact))
        binding = re.search(rf"{ours}[^,]*?expires=(\d+)", ",".join(response.headers.getlist("Contact")))
        granted = binding[1] if binding else response.headers.get("Expires")
        self._granted_seconds = _seconds(granted) or self._asked_seconds
        return None

    async def keep(self, on_renewal: Callable[[Failure | None], None]) -> None:
        """Renew it until cancelled, and then remove it."""
        try:
            while True:
                await self._wait(self._granted_seconds / 2)
                on_renewal(failure := await self.register())
                if failure:
                    self._granted_seconds = _RETRY_SECONDS
        finally:
            with suppress(OSError):
                await self._request(0, _GOODBYE_SECONDS)

    async def _wait(self, seconds: float) -> None:
        """It ends early if the connection has closed, since calls cannot reach us then."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _PING_SECONDS))
            if not self._dialog.agent.transport.ping(self._dialog.hop):
                return

    def _public_address(self, response: Response) -> Address | None:
        """Where the registrar can reach us, if NAT makes that another place than our Contact."""
        hop, contact = self._dialog.hop, self._dialog.contact
        own = self._dialog.agent.transport.local_address(hop)
        seen = seen_from(response, own)
        if seen.host == own.host and hop.is_reliable:  # A connection has a port of its own anyway.
            return None
        return None if (seen.host, seen.port) == (contact.host, contact.port) else seen

    async def _request(self, expires: int, seconds: float) -> Response:
        async with asyncio.timeout(seconds):
            return await self._dialog.request("REGISTER", headers={"Expires": str(expires)})


def _seconds(text: str | None) -> int:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else 0
