"""One test's calls on a monitor that is running, which other tests may share."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from monitor.settings import Address
from monitor.sip.agent import Agent
from monitor.sip.dialog import Account
from monitor.sip.failure import Failure
from monitor.sip.locate import Hop, family_of, host_towards, locate
from monitor.sip.offer import Encryption
from monitor.sip.registration import Registration
from monitor.sip.uri import Uri
from monitor.soak.call import Bench
from monitor.soak.media import Media
from monitor.soak.plan import Plan
from monitor.soak.roles import Answerer, Caller
from monitor.soak.rules import AudioPath
from monitor.soak.script.script import Script
from monitor.soak.tally import Tally


@dataclass(frozen=True, slots=True, kw_only=True)
class Test:
    role: Caller | Answerer
    plan: Plan
    seconds: float
    account: Account
    server: Uri | None
    """Where our calls and registration go first."""
    registrar: Uri | None
    sip: Address | None
    """By default a free port, on the address that leads to `server`."""
    transport: str
    """What is listened for there."""
    identity: ssl.SSLContext | None
    trust: ssl.SSLContext | None
    rtp_ports: range | None
    codecs: tuple[str, ...]
    encryption: Encryption | None
    seed: int
    device: str | None
    play_device: str | None
    pid: int | None
    report: Path | None
    keeps_clips: bool

    @property
    def expects_prompt(self) -> bool:
        return not self.plan.steps and (
            isinstance(self.role, Caller) or bool(self.device or self.play_device)
        )

    @property
    def plays_prompt(self) -> bool:
        return self.expects_prompt or (
            isinstance(self.role, Answerer) and self.role.plays and not self.plan.steps
        )

    @property
    def paths(self) -> list[AudioPath]:
        paths: list[AudioPath] = ["rtp"] if self.play_device or not self.device else []
        return [*paths, "speaker"] if self.device else paths

    @property
    def looped_path(self) -> AudioPath | None:
        return "speaker" if self.device else "rtp" if self.expects_prompt and not self.play_device else None

    @property
    def allows(self) -> Callable[[str], bool] | None:
        return self.role.allows if isinstance(self.role, Answerer) and self.role.networks else None


class Session:
    def __init__(self, test: Test, script: Script | None) -> None:
        self._test, self._script, self.agent = test, script, Agent(test.allows, test.trust)
        self._hops: list[Hop] = []
        self._address = test.sip
        self.is_registered: bool | None = None

    @property
    def target(self) -> str:
        role, transport, kind = self._test.role, self.agent.transport, self._test.transport
        if isinstance(role, Caller):
            return str(role.target)
        return str(Uri(transport.host, transport.port).over(None if kind == "udp" else kind))

    async def locate(self) -> None:
        """Find the server, and our own address towards it. Raises `OSError`."""
        if server := self._test.server:
            own = self._test.sip
            self._hops = await locate(server, family_of(own.host) if own else socket.AF_UNSPEC)
            self._address = own or Address.at(host_towards(self._hops[0].host), 0)

    async def listen(self) -> None:
        """Raises `InputError`. Close the agent's transport afterwards."""
        assert self._address
        await self.agent.transport.open(self._address, self._test.transport, self._test.identity)

    async def run(
        self, media: Media, tally: Tally, stopping: asyncio.Event, on_ready: Callable[[], None]
    ) -> None:
        """Register, make calls until the test's time is over or it is `stopping`, and unregister."""
        test = self._test
        async with AsyncExitStack() as stack:
            stack.callback((stopped := asyncio.create_task(stopping.wait())).cancel)
            if test.registrar and not await self._register(test.registrar, tally, stack):
                return
            bench = Bench(
                agent=self.agent,
                account=test.account,
                media=media,
                tally=tally,
                codecs=test.codecs,
                encryption=test.encryption,
                script=self._script,
                stopping=stopping,
                stopped=stopped,
            )
            on_ready()
            if isinstance(test.role, Answerer):
                await test.role.run(bench, test.seconds)
            else:
                await test.role.run(bench, self._hops, test.seconds)

    async def _register(self, registrar: Uri, tally: Tally, stack: AsyncExitStack) -> bool:
        def note(failure: Failure | None) -> None:
            self.is_registered = not failure
            if failure:
                tally.fail_call(failure)

        async def unregister() -> None:
            keeping.cancel()
            await asyncio.wait([keeping])

        registration = Registration(self.agent, self._test.account, registrar, *self._hops)
        note(await registration.register())
        if self.is_registered:
            keeping = asyncio.create_task(registration.keep(note))
            stack.push_async_callback(unregister)
            await asyncio.sleep(0)  # A task that is cancelled before it starts cleans nothing up.
        return bool(self.is_registered)
