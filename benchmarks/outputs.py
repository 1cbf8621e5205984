"""What the outputs cost at scale: scrapes, the page, reports, the history, and what ended calls leave."""

import socket
import sqlite3
import time
import zlib
from collections import deque
from contextlib import closing

import psutil
from monitor.export.history import History, Query, search

from benchmarks.common import Table, median_seconds
from monitor.audio.prompt import builtin_prompt
from monitor.engine.snapshot import MOS_EDGES, Histogram, PacketCounts
from monitor.export.page import report_page
from monitor.export.records import to_json
from monitor.synth.encode import encode
from monitor.synth.sender import Sender
from monitor.synth.source import Source
from tests.export.made import finished, live, serving, snapshot
from tests.harness import CALLSCOPE, Process, fetch, free_port, samples, wait_for


def outputs(plan):
    timings = [*_replies(), *_reports(), *_history(plan.folder / "history.sqlite", plan.pick(10**4, 10**6))]
    yield Table("Outputs", ["Job", "ms"], [(name, 1000 * seconds) for name, seconds in timings])


def _replies():
    """Over HTTP, with 2,000 streams, a tenth of them bad, in 50 groups that each use three codecs."""
    streams = [live(n, 2.5 if n % 10 == 0 else 4.3, group=f"group-{n % 50}") for n in range(2000)]
    keys = [(f"group-{n}", codec) for n in range(50) for codec in ("PCMU", "G722", "opus")]
    histogram = Histogram((1000,) * len(MOS_EDGES) + (0,), 40_000.0)
    with serving() as server:
        server.snapshot = snapshot(
            streams,
            window_mos={(*key, "reference"): histogram for key in keys},
            window_network_mos=dict.fromkeys(keys, histogram),
            packets=dict.fromkeys(keys, PacketCounts(10**6, 10, 10, 10)),
        )
        for name, path in {
            "A scrape, with 2,000 streams in 50 groups of three codecs": "/metrics",
            "An update of the live page, with those streams": "/api/streams?limit=100",
            "The same with a filter": "/api/streams?limit=100&q=5550100",
        }.items():
            yield name, median_seconds(lambda path=path: fetch(server.url + path))


def _reports():
    streams = [finished(n) for n in range(2000)]
    yield "A report of 2,000 streams of two minutes", median_seconds(lambda: report_page("", streams), runs=3)


def _history(path, calls):
    """A call a second. All but 2,000 are copied in with SQL, which takes a tenth of the time."""
    streams = [
        finished(n, caller=f"sip:+4931{n:07}@pbx.example.net", callee="sip:0800100@sbc.example.net")
        for n in range(2000)
    ]
    with closing(History(path, days=14, megabytes=2000)) as kept:
        yield "Storing a finished stream", median_seconds(lambda: kept.write(streams), runs=1) / len(streams)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(
            "WITH RECURSIVE copies(n) AS (SELECT 2001 UNION ALL SELECT n + 1 FROM copies WHERE n < :calls)"
            " INSERT INTO calls SELECT n, 'call-' || n, started - :calls + n, ended - :calls + n, worst,"
            " replace(numbers, '0000000', printf('%07d', n)), words || hex(randomblob(16))"
            " FROM copies, calls WHERE id = 1",
            {"calls": calls},
        )
        record = zlib.compress(to_json(streams[0]).encode())
        db.execute("INSERT INTO streams SELECT id, ? FROM calls WHERE id > 2000", (record,))
    then = time.time() - 0.9 * calls
    for name, query in {
        "time": Query(during=(then, then + 300)),
        "number": Query(number="+49 31 0002345"),
        "a MOS that none has": Query(worse_than=2),
        "text that none has": Query(text="nobody"),
    }.items():
        yield (
            f"A search of {calls:,} calls by {name}",
            median_seconds(lambda q=query: search(path, q), runs=3),
        )


def churn(plan, seconds=5, per_second=200):
    """Short calls through `watch`, with its records and history on, twice over."""
    folder, calls = plan.folder, plan.pick(400, 10_000, 20_000)
    port, url = free_port(socket.SOCK_DGRAM), f"127.0.0.1:{free_port()}"
    command = [*CALLSCOPE, "watch", "--udp", port, "--listen", url, "--records", "records"]
    watch = Process(command, folder / "log", env={"CALLSCOPE_HISTORY_FILE": str(folder / "history")})
    speech = encode(*builtin_prompt(), "PCMU")

    def megabytes():
        return psutil.Process(watch.pid).memory_info().rss / 1e6

    def place(seeds):
        with socket.socket(type=socket.SOCK_DGRAM) as via, Sender(seconds * per_second + 1) as sender:
            began, playing = time.monotonic(), deque()
            for step in range(len(seeds) + seconds * per_second):
                time.sleep(max(0, began + step / per_second - time.monotonic()))
                if step < len(seeds):
                    source = Source(speech, seed=seeds[step], first=step * 97)
                    playing.append(sender.add(source, via, ("127.0.0.1", port)))
                if step >= seconds * per_second:
                    sender.remove(playing.popleft())
                if step % (2 * per_second) == 0:
                    fetch(f"http://{url}/metrics")
        busy = megabytes()
        wait_for(lambda: "ssrc=" not in fetch(f"http://{url}/metrics"), 60)
        wait_for(
            lambda: not any(s.value for s in samples(fetch(f"http://{url}/metrics"), "callscope_streams"))
        )
        time.sleep(3)
        return len((folder / "records").read_text().splitlines()), busy, megabytes()

    try:
        watch.wait_for_output("Metrics:")
        rows = [(0, None, megabytes()), place(range(calls)), place(range(calls, 2 * calls))]
    finally:
        watch.kill_group()
    title = f"Memory of `watch`, with {per_second} new calls of {seconds} s each second"
    yield Table(title, ["Calls ended", "MB while busy", "MB afterwards"], rows)
