"""Standing test calls to many targets, from one process. Each is a soak test of one call."""

import asyncio
import itertools
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace

from monitor.audio.prompt import load_references
from monitor.errors import InputError
from monitor.run.live import Monitor
from monitor.settings import Settings
from monitor.sip.failure import Failure, unreachable
from monitor.soak.media import Media
from monitor.soak.metrics import ProbeMetrics, Status
from monitor.soak.pace import Pace
from monitor.soak.ports import Ports
from monitor.soak.prompt import Prompt
from monitor.soak.router import Router
from monitor.soak.run import SAMPLE_SECONDS, Monitoring, keep_collecting, new_tally, poll_seconds
from monitor.soak.script.script import Script
from monitor.soak.session import Session, Test
from monitor.soak.tally import Tally
from monitor.soak.verdict import Verdict, judge
from monitor.synth.sender import Sender

_STAGGER_SECONDS = 1.0  # At most, between the first calls to two targets.
_LOCKOUT_SECONDS = 600.0  # After a refused password, since servers ban those who keep trying.

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    test: Test
    interval_seconds: float
    """From the start of one call to that of the next."""


class Prober:
    """`on_change` gets a target's name and verdict at its first result, and whenever its state changes."""

    def __init__(
        self, targets: Sequence[Target], settings: Settings, on_change: Callable[[str, Verdict], None]
    ) -> None:
        self._targets, self._settings, self._on_change = targets, settings, on_change
        self._references = load_references(settings.references)
        codecs = {codec for target in targets for codec in target.test.codecs}
        self._prompt = Prompt(*next(iter(self._references.items())), sorted(codecs))
        self._scripts = {
            target.name: Script(steps, target.test.codecs, self._prompt.audio, settings)
            for target in targets
            if (steps := target.test.plan.steps)
        }
        self._router, self._sender = Router(), Sender(len(targets))
        self._statuses = {target.name: Status() for target in targets}
        self._ports: dict[str, Ports] = {}  # By our own address, which depends on the route to a target.
        self._running: dict[Tally, asyncio.Event] = {}
        self._numbers = itertools.count(1)

    async def run(self, monitoring: Monitoring, seconds: float | None) -> None:
        async with AsyncExitStack() as stack:
            monitor = await stack.enter_async_context(
                monitoring(
                    self._settings,
                    references=self._references,
                    on_audio=self._router.hear,
                    on_progress=self._router.take,
                    collectors=[ProbeMetrics(lambda: self._statuses)],
                )
            )
            stack.enter_context(self._sender)
            monitor.start(self._keep_sampling(monitor))
            monitor.start(keep_collecting(len(self._targets)))
            group = await stack.enter_async_context(asyncio.TaskGroup())
            for number, target in enumerate(self._targets):
                wait = number * min(target.interval_seconds / len(self._targets), _STAGGER_SECONDS)
                group.create_task(self._keep_probing(monitor, target, wait))
            await monitor.wait(seconds)
            for stopping in (monitor.stopping, *self._running.values()):
                stopping.set()

    async def _keep_probing(self, monitor: Monitor, target: Target, wait: float) -> None:
        while True:
            await monitor.wait(max(wait, 0.001))
            if monitor.stopping.is_set():
                return
            began = time.monotonic()
            tally = new_tally(
                target.test, self._prompt, Pace(self._sender, monitor.snapshot), self._router, True
            )
            self._running[tally], session = (
                asyncio.Event(),
                Session(target.test, self._scripts.get(target.name)),
            )
            try:
                await self._call(monitor, target.test, session, tally)
                while tally.open and not monitor.stopping.is_set():  # Its last windows are still to come.
                    await monitor.wait(SAMPLE_SECONDS / 4)
            finally:
                del self._running[tally]
            if not monitor.stopping.is_set():
                self._publish(target.name, judge(tally, session.target, 0, finished=True), session)
            is_refused = self._statuses[target.name].reason == "authentication"
            wait = began + max(target.interval_seconds, _LOCKOUT_SECONDS * is_refused) - time.monotonic()

    async def _call(self, monitor: Monitor, test: Test, session: Session, tally: Tally) -> None:
        """Each call looks its target up, connects and registers anew, so that all of that is tested."""
        with closing(session.agent.transport) as transport:
            try:
                await session.locate()
                await session.listen()
                ports = self._ports_on(transport.host, monitor)
            except OSError as error:
                tally.fail_call(unreachable(error, "INVITE"))
            except InputError as error:
                tally.fail_call(Failure("unreachable", str(error)))
            else:
                tally.rules.started_at = time.time()
                media = Media(
                    ports=ports,
                    sender=self._sender,
                    feed=monitor.engine.feed,
                    prompt=self._prompt,
                    phases=test.plan.phases,
                    next_number=self._numbers.__next__,
                )
                await session.run(media, tally, self._running[tally], lambda: None)

    def _ports_on(self, host: str, monitor: Monitor) -> Ports:
        if host not in self._ports:
            tests = [target.test for target in self._targets]
            self._ports[host] = Ports(host, len(tests), tests[0].rtp_ports, min(map(poll_seconds, tests)))
            monitor.add_tap(self._ports[host])
        return self._ports[host]

    def _publish(self, name: str, verdict: Verdict, session: Session) -> None:
        before = self._statuses[name]
        results = Counter(before.results) + Counter([verdict.verdict])
        if verdict.verdict == "inconclusive":  # That says nothing about the target.
            _log.warning("%s: %s", name, verdict.reasons[0])
            self._statuses[name] = replace(before, results=results)
            return
        self._statuses[name] = status = Status(
            success=verdict.verdict == "pass",
            reason=reason_of(verdict),
            registered=session.is_registered,
            mos=verdict.mos,
            setup_seconds=verdict.setup_seconds,
            delay_seconds=verdict.delay_seconds,
            first_audio_seconds=verdict.first_audio_seconds,
            timestamp_seconds=time.time(),
            response_seconds={
                s.title: s.response_seconds for s in verdict.steps if s.response_seconds is not None
            },
            results=results,
        )
        if (status.success, status.reason) != (before.success, before.reason):
            self._on_change(name, verdict)

    async def _keep_sampling(self, monitor: Monitor) -> None:
        while True:
            await asyncio.sleep(SAMPLE_SECONDS)
            snapshot = monitor.snapshot
            for tally in self._running:
                tally.rules.pace.check(snapshot, 0)
                tally.sample()


def reason_of(verdict: Verdict) -> str | None:
    """Why it failed, in one word."""
    if verdict.verdict != "fail":
        return None
    names = [each.reason for each in verdict.failures] + [verdict.cause]
    return next(filter(None, names), None) or next(check.name for check in verdict.checks if not check.passed)
