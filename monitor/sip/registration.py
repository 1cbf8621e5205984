"""Keeps an account registered (RFC 3261, section 10)."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress

from sipmessage import Response

from monitor.sip.agent import Agent
from monitor.sip.dialog import Account, Dialog
from monitor.sip.failure import Failure, refusal, unreachable
from monitor.sip.transport import Hop
from monitor.sip.uri import Uri

_EXPIRES_SECONDS = 600
_TIMEOUT_SECONDS = 8
_RETRY_SECONDS = 30
_GOODBYE_SECONDS = 2


class Registration:
    def __init__(self, agent: Agent, account: Account, registrar: Uri, hop: Hop) -> None:
        self._dialog = Dialog(agent, account, registrar, hop)
        self._dialog.remote = self._dialog.local
        self._asked_seconds = self._granted_seconds = _EXPIRES_SECONDS

    async def register(self) -> Failure | None:
        try:
            response = await self._request(self._asked_seconds, _TIMEOUT_SECONDS)
            if response.code == 423:  # Too brief.
                self._asked_seconds = _seconds(response.headers.get("Min-Expires")) or self._asked_seconds
                response = await self._request(self._asked_seconds, _TIMEOUT_SECONDS)
        except OSError as error:
            return unreachable(error, "REGISTER")
        if response.code >= 300:
            return refusal(response, "REGISTER")
        # The registrar lists every binding of the account, each with its own time.
        ours = re.escape(self._dialog.contact.strip("<>"))
        binding = re.search(rf"{ours}[^,]*?expires=(\d+)", ",".join(response.headers.getlist("Contact")))
        granted = binding[1] if binding else response.headers.get("Expires")
        self._granted_seconds = _seconds(granted) or self._asked_seconds
        return None

    async def keep(self, on_failure: Callable[[Failure], None]) -> None:
        """Renew it until cancelled, and then remove it."""
        try:
            while True:
                await asyncio.sleep(self._granted_seconds / 2)
                if failure := await self.register():
                    on_failure(failure)
                    self._granted_seconds = _RETRY_SECONDS
        finally:
            with suppress(OSError):
                await self._request(0, _GOODBYE_SECONDS)

    async def _request(self, expires: int, seconds: float) -> Response:
        async with asyncio.timeout(seconds):
            return await self._dialog.request("REGISTER", headers={"Expires": str(expires)})


def _seconds(text: str | None) -> int:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else 0
