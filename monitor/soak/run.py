"""A whole soak test: the monitor, the calls, and the verdict so far."""

import asyncio
import gc
import heapq
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress

import psutil

from monitor.audio.prompt import load_references
from monitor.engine.snapshot import Progress, Snapshot
from monitor.errors import InputError
from monitor.export.page import call_rank
from monitor.results import Call
from monitor.run.live import Monitor
from monitor.settings import Settings
from monitor.soak.media import Media
from monitor.soak.metrics import ProbeMetrics, Status, label_of
from monitor.soak.pace import Pace
from monitor.soak.ports import ECHO_POLL_SECONDS, REACTION_POLL_SECONDS, Ports
from monitor.soak.prompt import Prompt
from monitor.soak.report import write_report
from monitor.soak.roles import Answerer, Caller
from monitor.soak.router import Router
from monitor.soak.rules import Rules
from monitor.soak.script.script import Script
from monitor.soak.session import Session, Test
from monitor.soak.speaker import Speaker
from monitor.soak.tally import Tally
from monitor.soak.verdict import Verdict, judge
from monitor.soak.windows import MAX_WINDOWS
from monitor.synth.sender import Sender
from monitor.taps.device import DeviceTap, PromptPlayer
from monitor.taps.tap import POLL_SECONDS

Monitoring = Callable[..., AbstractAsyncContextManager[Monitor]]
"""`monitor.run.live.running`, or something that wraps it."""

SAMPLE_SECONDS = 1.0
MAX_WORST_CALLS = 50
_REPORT_SECONDS = 3.0
_COLLECTION_SECONDS, _COLLECTION_SECONDS_PER_CALL = 5.0, 0.05  # Each takes longer with more calls up.

_log = logging.getLogger(__name__)


class Run:
    """Its constructor opens what it can of the test, so that bad input is found before any wait."""

    def __init__(self, test: Test, settings: Settings, announce: Callable[[str], None]) -> None:
        self._test, self._settings, self._announce = test, settings, announce
        self._references = load_references(settings.references)
        name, audio = next(iter(self._references.items()))
        self._process = _find_process(test.pid) if test.pid else None
        self._device = DeviceTap(test.device) if test.device else None
        self._player = PromptPlayer(test.play_device, audio) if test.play_device else None
        self._prompt = Prompt(name, audio, test.codecs if test.plays_prompt else ())
        script = Script(test.plan.steps, test.codecs, audio, settings) if test.plan.steps else None
        self._session, self._router, self._sender = Session(test, script), Router(), Sender(test.role.calls)
        self._writer, self._has_warned = ThreadPoolExecutor(1, "report"), False  # One, to keep them in order.
        self._worst_calls: list[Call] = []
        self._rows_left = MAX_WINDOWS
        self._tally = new_tally(test, self._prompt, Pace(self._sender, Snapshot()), self._router)
        self._tally.rows = [] if test.report else None

    async def run(self, monitoring: Monitoring) -> Verdict:
        test, session, transport = self._test, self._session, self._session.agent.transport
        try:
            await session.locate()
        except OSError as error:
            raise InputError(f"cannot reach {test.server}: {error.strerror}") from None
        # A port in use is reported before the kernels compile, and no call is taken while they do.
        await session.listen()
        transport.close()
        async with AsyncExitStack() as stack:
            ports = Ports(transport.host, test.role.calls, test.rtp_ports, poll_seconds(test), test.allows)
            stack.callback(ports.close)
            stack.callback(transport.close)
            monitor = await stack.enter_async_context(
                monitoring(
                    self._settings,
                    references={} if test.plan.steps else self._references,
                    on_audio=self._router.hear,
                    on_progress=self._take,
                    collectors=[ProbeMetrics(self._status)],
                )
            )
            stack.enter_context(self._sender)
            await session.listen()
            media = self._start(monitor, ports)
            await session.run(media, self._tally, monitor.stopping, lambda: self._announce(session.target))
        self._router.settle(math.inf)
        return await self._report(finished=True)

    def _start(self, monitor: Monitor, ports: Ports) -> Media:
        test, tally = self._test, self._tally
        monitor.add_tap(ports)
        if self._device:
            monitor.add_tap(Speaker(self._device, lambda: tally.legs_up))
        if self._player:
            monitor.start(self._player.run())
        tally.rules.started_at = time.time()
        monitor.start(self._keep_sampling(monitor))
        monitor.start(self._keep_reporting())
        monitor.start(keep_collecting(test.role.calls))
        return Media(
            ports=ports,
            sender=self._sender,
            feed=monitor.engine.feed,
            prompt=self._prompt if test.plays_prompt else None,
            phases=test.plan.phases,
            seed=test.seed,
        )

    def _take(self, progress: Progress) -> None:
        self._router.take(progress)
        if progress.calls:
            self._worst_calls = heapq.nsmallest(
                MAX_WORST_CALLS, self._worst_calls + progress.calls, call_rank
            )

    def _status(self) -> dict[str, Status]:
        tally, trouble = self._tally, self._tally.trouble
        status = Status(
            success=not trouble if tally.has_result else None,
            reason=trouble.reason if trouble else None,
            registered=self._session.is_registered,
            mos=tally.latest_mos,
            setup_seconds=tally.latest_setup_seconds,
            results=tally.results,
        )
        return {label_of(self._session.target): status} if isinstance(self._test.role, Caller) else {}

    async def _keep_sampling(self, monitor: Monitor) -> None:
        tally = self._tally
        while True:
            await asyncio.sleep(SAMPLE_SECONDS)
            glitches = sum(device.glitches for device in (self._device, self._player) if device)
            tally.rules.pace.check(monitor.snapshot, glitches)
            tally.sample()
            with suppress(psutil.Error):  # When it has died, its calls say so.
                if self._process and (resident := self._process.memory_info().rss):
                    tally.series.add(time.time() - tally.rules.started_at, "memory_megabytes", resident / 1e6)

    async def _keep_reporting(self) -> None:
        while self._test.report:
            await self._report(finished=False)
            await asyncio.sleep(_REPORT_SECONDS)

    async def _report(self, finished: bool) -> Verdict:
        tally = self._tally
        verdict = judge(tally, self._session.target, self._test.seed, finished=finished)
        if folder := self._test.report:
            rows, tally.rows = (tally.rows or [])[: self._rows_left], []
            self._rows_left -= len(rows)
            writing = self._writer.submit(
                write_report, folder, verdict, self._worst_calls, tally.clips.of(verdict.checks), rows
            )
            try:
                await asyncio.shield(asyncio.wrap_future(writing))
            except OSError as error:
                if finished or not self._has_warned:
                    _log.warning("cannot write the report in %s: %s", folder, error.strerror)
                self._has_warned = True
        return verdict


async def keep_collecting(calls: int) -> None:
    """Free the cycles that ended calls leave. Python would let 100 MB gather, and then stall for long."""
    while True:
        await asyncio.sleep(max(_COLLECTION_SECONDS, calls * _COLLECTION_SECONDS_PER_CALL))
        gc.collect()


def new_tally(test: Test, prompt: Prompt, pace: Pace, router: Router, is_quiet: bool = False) -> Tally:
    rules = Rules(
        plan=test.plan,
        codecs=test.codecs,
        prompt=prompt,
        expects_prompt=test.expects_prompt,
        paths=test.paths,
        looped_path=test.looped_path,
        pace=pace,
        keeps_clips=test.keeps_clips,
    )
    return Tally(rules, router, is_quiet)


def poll_seconds(test: Test) -> float:
    if not test.plays_prompt and not test.plan.steps:
        return ECHO_POLL_SECONDS
    must_react = test.encryption == "dtls" or isinstance(test.role, Answerer) or test.plan.steps
    return REACTION_POLL_SECONDS if must_react else POLL_SECONDS


def _find_process(pid: int) -> psutil.Process:
    try:
        process = psutil.Process(pid)
        process.memory_info()
    except (psutil.Error, OverflowError):
        raise InputError(f"--pid: there is no process {pid} whose memory can be read") from None
    return process
