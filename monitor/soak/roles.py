"""The two ways to get calls: placing them, or waiting for them."""

import asyncio
import ipaddress
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from sipmessage import Request

from monitor.settings import Network
from monitor.sip.agent import response_to
from monitor.sip.dialog import Dialog
from monitor.sip.locate import Hop
from monitor.sip.uri import Uri
from monitor.soak.call import Bench, Call

_REDIAL_SECONDS = 5.0
_SHORTEST_LAST_CALL_SECONDS = 4.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Caller:
    """Keeps `calls` calls up, starting at most `rate` a second."""

    target: Uri
    calls: int
    rate: float
    call_seconds: float
    answer_seconds: float
    repeats: bool = True
    """If not, each of the `calls` is placed once."""

    async def run(self, bench: Bench, hops: Sequence[Hop], seconds: float) -> None:
        next_start = time.monotonic()
        shortest_seconds = min(self.call_seconds / 2, seconds / 2, _SHORTEST_LAST_CALL_SECONDS)
        last_start = next_start + seconds - shortest_seconds

        async def keep_calling() -> None:
            nonlocal next_start
            pause = 0.0
            while (start := max(next_start, time.monotonic() + pause)) <= last_start:
                next_start = max(next_start, time.monotonic()) + 1 / self.rate
                if await _stops_within(bench, start - time.monotonic()):
                    return
                call = Call(bench, Dialog(bench.agent, bench.account, self.target, *hops))
                failure = await call.place(self.call_seconds, self.answer_seconds, last_start)
                if not self.repeats:
                    return
                if failure and failure.reason == "authentication" and not bench.tally.calls.answered:
                    bench.stopping.set()  # More tries would get the account or the address banned.
                pause = _REDIAL_SECONDS if failure else 0.0

        with _stopping_after(bench, math.inf if bench.script else seconds):  # A script is left to finish.
            await asyncio.gather(*(keep_calling() for _ in range(self.calls)))


@dataclass(frozen=True, slots=True, kw_only=True)
class Answerer:
    """Answers up to `calls` at a time, and is busy beyond that."""

    calls: int
    networks: tuple[Network, ...]
    """Whom it talks to. On loopback there may be none, which admits whoever can reach it."""
    plays: bool

    def allows(self, host: str) -> bool:
        address = ipaddress.ip_address(host)
        if isinstance(address, ipaddress.IPv6Address):
            address = address.ipv4_mapped or address
        return any(address in network for network in self.networks)

    async def run(self, bench: Bench, seconds: float = math.inf) -> None:
        agent, talking = bench.agent, set[asyncio.Task[object]]()

        def pick_up(invite: Request, hop: Hop) -> None:
            if len(agent.dialogs) >= self.calls or bench.stopping.is_set():
                agent.respond(response_to(invite, 486), hop)
                return
            dialog = Dialog(agent, bench.account, Uri(hop.host, hop.port), hop)
            dialog.accept(invite)
            if task := Call(bench, dialog).answer(invite, hop):
                talking.add(task)
                task.add_done_callback(talking.discard)

        agent.on_invite = pick_up
        with _stopping_after(bench, seconds):
            await bench.stopping.wait()
        await asyncio.gather(*talking)


@contextmanager
def _stopping_after(bench: Bench, seconds: float) -> Iterator[None]:
    timer = asyncio.get_running_loop().call_later(seconds, bench.stopping.set) if seconds < math.inf else None
    try:
        yield
    finally:
        if timer:
            timer.cancel()


async def _stops_within(bench: Bench, seconds: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(bench.stopping.wait(), max(seconds, 0.001))
    return bench.stopping.is_set()
