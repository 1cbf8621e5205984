"""`callscope serve`: the page and the API over a history, with no tap and no engine."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from monitor.engine.snapshot import Snapshot
from monitor.errors import InputError
from monitor.export.metrics import Metrics
from monitor.export.server import Server
from monitor.run.live import on_signals
from monitor.settings import Settings
from monitor.store.history import location_of, prepare

_log = logging.getLogger(__name__)


class _NoTap:
    snapshot = Snapshot()
    ready = healthy = True

    async def record_of(self, call_id: str) -> None:
        return None


async def serve(settings: Settings, seconds: float | None, announce: Callable[[str], None]) -> None:
    """Until SIGINT or SIGTERM. A history that is out of reach now may come later, so that ends nothing."""
    location, loop, stopping = location_of(settings), asyncio.get_running_loop(), asyncio.Event()
    try:
        prepare(location)
    except InputError as error:
        _log.warning("%s", error)
    with on_signals(lambda *_: loop.call_soon_threadsafe(stopping.set)):
        async with Server(settings, _NoTap(), Metrics(settings), location, has_taps=False).serving() as url:
            announce(url)
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), seconds)
