"""Made-up results, and a server over them."""

import asyncio
import threading
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from monitor.engine.snapshot import LiveStream, Snapshot
from monitor.export.calls import call_key, rank
from monitor.export.metrics import Metrics
from monitor.export.server import Server
from monitor.results import Call, Moment, Score, Stream
from monitor.settings import Address, Settings
from monitor.store.version1 import call_of
from monitor.verdict.live import LiveCall

NOW = datetime.now(UTC).replace(microsecond=0)
DIMENSIONS = dict.fromkeys(["noisiness", "discontinuity", "coloration", "loudness"], 4.2)


def _common(number, mos):
    steps = range(0, 120, 5)
    return {
        "src": f"192.0.2.1:{10000 + number}",
        "dst": f"192.0.2.2:{20000 + number}",
        "ssrc": f"0x{number:08X}",
        "codec": "PCMU",
        "group": "trunk",
        "call_id": f"call-{number}",
        "packets": 6000,
        "network_mos": 4.41,
        "timeline": tuple(Moment(start_seconds=t, end_seconds=t + 5, mos=mos, **DIMENSIONS) for t in steps),
    }


def finished(number=0, mos=4.4, ago=timedelta(0), **fields):
    """A stream of two minutes that ended `ago`."""
    times = {"started_at": NOW - ago - timedelta(minutes=2), "ended_at": NOW - ago}
    return Stream(**{"state": "scored", "mos": mos, **_common(number, mos), **times, **fields})


def live(number=0, mos=4.4, cause=None, reference=None, **fields):
    rated = {"mos": mos, "nsim": 0.9, "method": "reference", **DIMENSIONS} if mos else {}
    score = Score(state="scored" if mos else "silent", cause=cause, reference=reference, **rated)
    started_at = NOW - timedelta(minutes=2)
    fields.setdefault("severity", "bad" if fields.get("audio_fault") or (mos or 5) < 3.6 else "note")
    return LiveStream(id=number, score=score, started_at=started_at, **_common(number, mos) | fields)


def _live_call(streams):
    key, worst = call_key(streams[0]), streams[0]
    times = {"started_at": worst.started_at, "ended_at": NOW}
    times |= {"caller": worst.caller, "callee": worst.callee, "call_id": worst.call_id}
    record = Call(id=key, call=key, verdict=worst.quality, in_progress=True, **times)
    return LiveCall(record, (), {stream.group: stream.quality for stream in reversed(streams)})


def snapshot(streams, seconds=0, **fields):
    streams = tuple(streams)
    calls = {}
    for stream in sorted(streams, key=rank):
        calls.setdefault(call_key(stream), []).append(stream)
    fields.setdefault("calls", tuple(map(_live_call, calls.values())))
    return Snapshot(time=NOW.timestamp() + seconds, streams=streams, **fields)


@contextmanager
def serving(streams=(), history=None, listen="127.0.0.1:0", **options):
    """A server on another thread. Gives its source, whose `snapshot` a test may replace, with its `url`."""
    settings = Settings(listen=Address.parse(listen), **options)
    source = SimpleNamespace(snapshot=snapshot(streams), ready=True, healthy=True, records={})

    async def record_of(call_id):
        outline = next(call.record for call in source.snapshot.calls if call.record.id == call_id)
        return source.records.get(call_id, outline)

    source.record_of = record_of
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    server = Server(settings, source, Metrics(settings), history)
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        source.url = asyncio.run_coroutine_threadsafe(
            stack.enter_async_context(server.serving()), loop
        ).result()
        yield source
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def past_call(number=0, mos=4.4, ago=timedelta(0), record=(), **fields):
    """A call of one `finished` stream with these `fields`. Those in `record` are the call's own."""
    stream = finished(number, mos, ago, **fields)
    return replace(call_of(call_key(stream), [stream]), **{"id": f"id-{number}", **dict(record)})
