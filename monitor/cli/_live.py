"""A running monitor on screen: a table of the worst streams in a terminal, and log lines elsewhere."""

import asyncio
import heapq
import os
import sys
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from typing import Any

from rich.console import RenderableType
from rich.live import Live

from monitor.cli._calls import end_line, finding_line
from monitor.cli._output import compile_notice, err, note, out
from monitor.cli._streams import stream_table
from monitor.engine.snapshot import Progress, Snapshot
from monitor.export.calls import rank
from monitor.export.records import to_json
from monitor.export.server import is_loopback
from monitor.export.spool import Spool
from monitor.run.live import Monitor, OnProgress, running
from monitor.settings import Settings

_SUMMARY_SECONDS = 10


@asynccontextmanager
async def announced(settings: Settings, **options: Any) -> AsyncIterator[Monitor]:
    """`running`, which says on standard error where it is, and leaves standard output alone."""
    async with AsyncExitStack() as stack:
        with compile_notice():
            monitor = await stack.enter_async_context(running(settings, **options))
        _announce(monitor, settings)
        yield monitor


@asynccontextmanager
async def shown(
    settings: Settings, *, as_json: bool = False, on_progress: OnProgress | None = None, **options: Any
) -> AsyncIterator[Monitor]:
    """`announced`, with its progress on standard output. As JSON, that is each finished stream."""
    tabular = out.is_terminal and not out.is_dumb_terminal and not as_json
    reader_left = threading.Event()

    def report(progress: Progress) -> None:
        if as_json:
            lines.add(map(to_json, progress.finished))
        elif not tabular:
            lines.add(map(_stamped, _log_lines(progress)))
        if on_progress:
            on_progress(progress)
        if reader_left.is_set():
            monitor.stopping.set()

    async def summarise(monitor: Monitor) -> None:
        while True:
            await asyncio.sleep(_SUMMARY_SECONDS)
            if monitor.snapshot.streams:
                lines.add([_stamped(_summary(monitor.snapshot))])

    async with AsyncExitStack() as stack:
        lines: Spool[str] = Spool("standard output", lambda batch: _print_lines(batch, reader_left))
        stack.callback(lines.close)
        monitor = await stack.enter_async_context(announced(settings, on_progress=report, **options))
        if tabular:
            console = err if sys.stderr.isatty() else out  # Notes go above the table only on its own console.
            table = Live(console=console, refresh_per_second=1, get_renderable=lambda: _worst(monitor))
            stack.enter_context(table)
        elif not as_json:
            monitor.start(summarise(monitor))
        yield monitor


def _announce(monitor: Monitor, settings: Settings) -> None:
    if monitor.taps:
        note(f"Watching {', '.join(tap.name for tap in monitor.taps)}")
    note(f"Metrics: {monitor.url}/metrics")
    if settings.token or is_loopback(settings.listen.host):
        note(f"Live page: {monitor.url}/")
        if settings.media_streams:
            note(f"Media streams: ws{monitor.url.removeprefix('http')}/media")
        if settings.whip:
            note(f"Send from a browser: {monitor.url}/send")
    else:
        note("The live page names callers, so off loopback it is closed until CALLSCOPE_TOKEN is set.")


def _worst(monitor: Monitor) -> RenderableType:
    snapshot = monitor.snapshot
    worst = heapq.nsmallest(max(3, min(out.height - 10, 30)), snapshot.streams, key=rank)
    return stream_table(worst, title=_summary(snapshot)) if worst else "Waiting for streams. Ctrl-C stops."


def _summary(snapshot: Snapshot) -> str:
    states = ", ".join(f"{count} {state}" for state, count in sorted(snapshot.streams_by_state().items()))
    bad = sum("bad" in call.groups.values() for call in snapshot.calls)
    return f"calls: {len(snapshot.calls)} ({bad} bad), streams: {len(snapshot.streams)} ({states})"


def _log_lines(progress: Progress) -> Iterator[str]:
    """A line when a finding opens, and one when a call ends. Notes are no news."""
    yield from (
        finding_line(call, finding) for call, finding in progress.opened if finding.severity != "note"
    )
    yield from map(end_line, progress.calls)


def _stamped(message: str) -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {message}"


def _print_lines(lines: Sequence[str], reader_left: threading.Event) -> None:
    """Past Python's buffer, whose lock a stalled reader would keep the process from exiting on."""
    text = "".join(f"{line}\n" for line in lines).encode()
    try:
        while text:
            text = text[os.write(sys.stdout.fileno(), text) :]
    except BrokenPipeError:  # As with `| head`.
        reader_left.set()
