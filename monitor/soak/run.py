"""A whole test: the monitor, the calls, and the verdict so far."""

import asyncio
import itertools
import logging
import math
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from monitor.audio.prompt import load_references
from monitor.errors import InputError
from monitor.live import Monitor
from monitor.settings import Address, Settings
from monitor.sip.agent import Agent
from monitor.sip.dialog import Account
from monitor.sip.registration import Registration
from monitor.sip.transport import Hop, family_of, host_towards, resolve
from monitor.sip.uri import Uri
from monitor.soak.call import Bench
from monitor.soak.clips import Clips
from monitor.soak.leg import Media, Prompt
from monitor.soak.pace import Pace
from monitor.soak.plan import Plan
from monitor.soak.ports import Ports
from monitor.soak.report import write_report
from monitor.soak.roles import Answerer, Caller
from monitor.soak.speaker import Speaker
from monitor.soak.tally import AudioPath, Tally
from monitor.soak.verdict import Verdict, judge
from monitor.synth.sender import Sender
from monitor.taps.device import DeviceTap, PromptPlayer

_SAMPLE_SECONDS = 1.0
_REPORT_SECONDS = 3.0

_log = logging.getLogger(__name__)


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
    rtp_ports: range | None
    codecs: tuple[str, ...]
    needs_srtp: bool
    seed: int
    device: str | None
    play_device: str | None
    pid: int | None
    report: Path | None
    keeps_clips: bool


class Run:
    """Its constructor opens what it can of the test, so that bad input is found before any wait."""

    def __init__(self, test: Test, settings: Settings, announce: Callable[[str], None]) -> None:
        self._test, self._settings, self._announce = test, settings, announce
        self._references = load_references(settings.references)
        audio, role = next(iter(self._references.values())), test.role
        self._process = _find_process(test.pid) if test.pid else None
        self._device = DeviceTap(test.device) if test.device else None
        self._player = PromptPlayer(test.play_device, audio) if test.play_device else None
        expects_prompt = isinstance(role, Caller) or bool(self._device or self._player)
        plays = expects_prompt or (isinstance(role, Answerer) and role.plays)
        self._prompt = Prompt(audio, test.codecs) if plays else None
        self._allows = role.allows if isinstance(role, Answerer) and role.networks else None
        self._agent = Agent(self._allows)
        self._sender, self._clips = Sender(role.calls), Clips() if test.keeps_clips else None
        self._writer, self._has_warned = ThreadPoolExecutor(1, "report"), False  # One, to keep them in order.
        paths: list[AudioPath] = ["rtp"] if self._player or not self._device else []
        paths += ["speaker"] if self._device else []
        self._tally = Tally(
            test.plan.stages,
            paths,
            self._prompt if expects_prompt else None,
            None if self._player and not self._device else paths[-1],
            test.codecs,
            Pace(self._sender),
            self._clips,
        )

    async def run(self, monitoring: Callable[..., AbstractAsyncContextManager[Monitor]]) -> Verdict:
        """`monitoring` is `monitor.live.running`, or something that wraps it."""
        test, transport = self._test, self._agent.transport
        hop, address = await self._find_addresses()
        # A port in use is reported before the kernels compile, and no call is taken while they do.
        await transport.open(address)
        transport.close()
        async with AsyncExitStack() as stack:
            ports = Ports(transport.host, test.role.calls, test.rtp_ports, not self._prompt, self._allows)
            stack.callback(ports.close)
            stack.callback(transport.close)  # After the monitor, whose last act is to unregister.
            options = {"references": self._references, "on_audio": self._clips and self._clips.hear}
            monitor = await stack.enter_async_context(
                monitoring(self._settings, on_progress=self._tally.add, **options)
            )
            stack.enter_context(self._sender)
            await transport.open(address)
            bench = self._start(monitor, ports)
            if not test.registrar or await self._register(monitor, test.registrar, hop):
                await self._make_calls(bench, hop)
        self._tally.settle(math.inf)
        return await self._report(finished=True)

    async def _find_addresses(self) -> tuple[Hop | None, Address]:
        """The server's, and our own."""
        server, own = self._test.server, self._test.sip
        if not server:
            assert own
            return None, own
        try:
            hop = await resolve(server, family_of(own.host) if own else socket.AF_UNSPEC)
            host = host_towards(hop.host)
        except OSError as error:
            raise InputError(f"cannot reach {server}: {error.strerror}") from None
        return hop, own or Address.at(host, 0)

    def _start(self, monitor: Monitor, ports: Ports) -> Bench:
        test, tally = self._test, self._tally
        monitor.add_tap(ports)
        if self._device:
            monitor.add_tap(Speaker(self._device, lambda: tally.legs_up))
        if self._player:
            monitor.start(self._player.run())
        tally.started_at = time.time()
        monitor.start(self._keep_sampling(monitor))
        monitor.start(self._keep_reporting())
        if test.seconds < math.inf:
            asyncio.get_running_loop().call_later(test.seconds, monitor.stopping.set)
        return Bench(
            agent=self._agent,
            account=test.account,
            media=Media(
                ports=ports,
                sender=self._sender,
                feed=monitor.engine.feed,
                prompt=self._prompt,
                phases=test.plan.phases,
                seeds=itertools.count(test.seed << 32),
            ),
            tally=tally,
            codecs=test.codecs,
            needs_srtp=test.needs_srtp,
            stopping=monitor.stopping,
            stopped=asyncio.create_task(monitor.stopping.wait()),
        )

    async def _register(self, monitor: Monitor, registrar: Uri, hop: Hop | None) -> bool:
        assert hop
        registration = Registration(self._agent, self._test.account, registrar, hop)
        if failure := await registration.register():
            self._tally.fail_call(failure)
            return False
        monitor.start(registration.keep(self._tally.fail_call))
        return True

    async def _make_calls(self, bench: Bench, hop: Hop | None) -> None:
        role = self._test.role
        self._announce(self._target)
        if isinstance(role, Answerer):
            await role.run(bench)
        else:
            assert hop
            await role.run(bench, hop, self._test.seconds)

    @property
    def _target(self) -> str:
        role, transport = self._test.role, self._agent.transport
        return str(role.target if isinstance(role, Caller) else Uri(transport.host, transport.port))

    async def _keep_sampling(self, monitor: Monitor) -> None:
        tally = self._tally
        while True:
            await asyncio.sleep(_SAMPLE_SECONDS)
            glitches = sum(device.glitches for device in (self._device, self._player) if device)
            tally.pace.check(monitor.snapshot, glitches)
            seconds = time.time() - tally.started_at
            tally.series.add(seconds, "calls", len(tally.legs_up))
            with suppress(psutil.Error):  # When it has died, its calls say so.
                if self._process and (resident := self._process.memory_info().rss):
                    tally.series.add(seconds, "memory_megabytes", resident / 1e6)

    async def _keep_reporting(self) -> None:
        while self._test.report:
            await self._report(finished=False)
            await asyncio.sleep(_REPORT_SECONDS)

    async def _report(self, finished: bool) -> Verdict:
        verdict = judge(self._tally, self._test.plan, self._target, finished=finished)
        if folder := self._test.report:
            clips = self._clips.worst if self._clips else []
            writing = self._writer.submit(write_report, folder, verdict, self._tally.worst_streams, clips)
            try:
                await asyncio.wrap_future(writing)
            except OSError as error:
                if finished or not self._has_warned:
                    _log.warning("cannot write the report in %s: %s", folder, error.strerror)
                self._has_warned = True
        return verdict


def _find_process(pid: int) -> psutil.Process:
    try:
        process = psutil.Process(pid)
        process.memory_info()
    except (psutil.Error, OverflowError):
        raise InputError(f"--pid: there is no process {pid} whose memory can be read") from None
    return process
