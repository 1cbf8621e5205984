"""A running monitor: taps on the asyncio loop, the engine ticking beside it, the server, and the outputs."""

import asyncio
import ctypes
import gc
import platform
import signal
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from typing import Any

from aiohttp import web
from prometheus_client.registry import Collector

from monitor.audio.files import Audio
from monitor.engine.engine import Engine
from monitor.engine.scoring import OnAudio
from monitor.engine.snapshot import Progress, Snapshot
from monitor.export.media import MediaTap
from monitor.export.metrics import Metrics
from monitor.export.outputs import Outputs, open_outputs
from monitor.export.server import Server
from monitor.results import Call
from monitor.settings import Settings
from monitor.sip.recorder import Recorder
from monitor.store.evidence.keeper import Keeper, keeping
from monitor.taps.audiosocket import AudioSocketTap
from monitor.taps.device import DeviceTap
from monitor.taps.hep import HepTap
from monitor.taps.interface import InterfaceTap
from monitor.taps.tap import Tap
from monitor.taps.udp import UdpTap
from monitor.wire.feed import Feed

OnProgress = Callable[[Progress], None]

TICK_SECONDS = 0.2
_STALLED_SECONDS = 30
_TRIM_SECONDS = 10
_YOUNG_OBJECTS = 50_000  # More than a tick makes, since nearly all of those soon go by themselves.


class Monitor:
    """What `running` gives its caller."""

    engine: Engine
    url: str
    evidence: Keeper | None = None

    def __init__(self, stopping: asyncio.Event, outputs: Outputs, on_progress: OnProgress | None) -> None:
        self.ready = False
        self._snapshot = Snapshot()
        self.stopping = stopping
        self.taps: list[Tap] = []
        self._outputs, self._on_progress = outputs, on_progress
        self._tasks: set[asyncio.Task[Any]] = set()
        self._failure: BaseException | None = None
        self._ticked_at = time.monotonic()
        self._worker = ThreadPoolExecutor(1, "engine")

    @property
    def snapshot(self) -> Snapshot:
        """The latest tick's, with the backlog as it is now."""
        return replace(self._snapshot, scoring_lag_seconds=self.engine.lag_seconds if self.ready else 0.0)

    @property
    def healthy(self) -> bool:
        return not self.ready or time.monotonic() - self._ticked_at < _STALLED_SECONDS

    async def record_of(self, call_id: str) -> Call | None:
        if not self.ready:
            return None
        return await asyncio.wrap_future(self._worker.submit(self.engine.record_of, call_id))

    def add_tap(self, tap: Tap) -> None:
        """Feed the engine from `tap`, and close it when the run ends."""
        self.taps.append(tap)
        self.start(tap.run(self._feed))

    def _feed(self, batch: Feed) -> None:
        if self.evidence:
            self.evidence.add(batch)
        self.engine.feed(batch)

    def start(self, work: Coroutine[Any, Any, Any]) -> None:
        """Do `work` until the run ends. If it fails, the run ends and raises its error."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._task_ended)

    async def wait(self, seconds: float | None = None) -> None:
        """Return after `seconds`, or sooner on SIGINT, SIGTERM or a failure."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), seconds)

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            self._failure = self._failure or task.exception()
            self.stopping.set()

    @asynccontextmanager
    async def _scoring(self, make_engine: Callable[[], Engine]) -> AsyncIterator[None]:
        with self._worker:
            self.engine = await asyncio.wrap_future(self._worker.submit(make_engine))
            gc.freeze()  # Numba leaves a great many objects, which would make each full collection a stall.
            gc.set_threshold(_YOUNG_OBJECTS)
            done = asyncio.Event()
            ticks = asyncio.create_task(self._tick_until(done))
            ticks.add_done_callback(self._task_ended)
            try:
                yield
            finally:
                self.ready = False
                await self._stop_taps()
                done.set()
                await asyncio.wait([ticks])
                await self._step(self.engine.finish)
        if self._failure:
            raise self._failure

    async def _tick_until(self, done: asyncio.Event) -> None:
        trimmed_at = time.monotonic()
        while not done.is_set():
            self._ticked_at = time.monotonic()
            await self._step(lambda: self.engine.tick(time.time()))
            if self._ticked_at - trimmed_at > _TRIM_SECONDS:
                trimmed_at = self._ticked_at
                await asyncio.wrap_future(self._worker.submit(_return_free_memory))
            await asyncio.sleep(self._ticked_at + TICK_SECONDS - time.monotonic())

    async def _step(self, step: Callable[[], Progress]) -> None:
        progress = await asyncio.wrap_future(self._worker.submit(step))
        self._snapshot = self.engine.snapshot
        self._outputs.add(progress)
        if self.evidence:
            self.evidence.take(progress, self._snapshot)
        if self._on_progress:
            self._on_progress(progress)

    async def _stop_taps(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for tap in self.taps:
            tap.close()


@asynccontextmanager
async def running(
    settings: Settings,
    *,
    references: Mapping[str, Audio] | None = None,
    on_audio: OnAudio | None = None,
    on_progress: OnProgress | None = None,
    routes: Iterable[web.AbstractRouteDef] = (),
    collectors: Iterable[Collector] = (),
    any_port: bool = False,
) -> AsyncIterator[Monitor]:
    """Monitor for the length of the block. Leaving it ends every stream and writes them out.

    `on_progress` is called on the loop after each tick, and once more with the streams that the end cut off.
    With `any_port`, the server takes a free port if the one in `settings` is in use.
    """
    async with AsyncExitStack() as stack:
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        stack.enter_context(on_signals(lambda *_: loop.call_soon_threadsafe(stopping.set)))
        outputs = stack.enter_context(open_outputs(settings))
        monitor = Monitor(stopping, outputs, on_progress)
        metrics = Metrics(settings, outputs.in_use, collectors, outputs.history)
        server = Server(settings, monitor, metrics, outputs.location)
        whip, whip_routes = _whip(settings) if settings.whip else (None, [])
        media = MediaTap(settings) if settings.media_streams else None
        monitor.url = await stack.enter_async_context(
            server.serving([*routes, *whip_routes], any_port, media)
        )
        # A port in use is reported before the kernels compile, and no packet waits while they do.
        for tap in _open_taps(settings):
            tap.close()
        if recorder := Recorder(settings) if settings.siprec or settings.siprec_tls else None:
            stack.callback(recorder.close)
            await recorder.open()
        with on_signals(signal.SIG_DFL):  # There is nothing to save yet, and a compiler cannot be cancelled.
            monitor.evidence = stack.enter_context(keeping(settings))
            scoring = monitor._scoring(
                lambda: Engine(settings, references, on_audio, realtime=True, saves=settings.history)
            )
            await stack.enter_async_context(scoring)
        for tap in _open_taps(settings):
            monitor.add_tap(tap)
        for served in filter(None, (whip, media, recorder)):
            monitor.add_tap(served)
        monitor.ready = True
        yield monitor


def _return_free_memory() -> None:
    """Unless told, glibc keeps what streams have freed, and the process stays at its busiest hour's size."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _open_taps(settings: Settings) -> Iterator[Tap]:
    yield from map(UdpTap, settings.udp)
    yield from (InterfaceTap(name, settings.filter) for name in settings.interfaces)
    yield from map(DeviceTap, settings.devices)
    if settings.hep:
        yield HepTap(settings.hep, settings.allow, settings.hep_key, settings.token)
    if settings.audiosocket:
        yield AudioSocketTap(settings.audiosocket, settings.allow)


def _whip(settings: Settings) -> tuple[Tap, list[web.AbstractRouteDef]]:
    from monitor.export.whip import whip_routes  # aiortc is slow to import.
    from monitor.taps.webrtc import WhipTap

    tap = WhipTap(settings.listen.host, settings.stun_server)
    return tap, whip_routes(tap)


@contextmanager
def on_signals(handler: Any) -> Iterator[None]:
    """Unlike the loop's own handlers, these work on Windows."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
