"""What the outputs cost at scale: scrapes, the page, reports, and what ended calls leave."""

import socket
import time
from collections import deque

import psutil

from benchmarks.common import Table, median_seconds
from monitor.audio.prompt import builtin_prompt
from monitor.engine.snapshot import MOS_EDGES, Histogram, PacketCounts
from monitor.export.page import report_page
from monitor.synth.encode import encode
from monitor.synth.sender import Sender
from monitor.synth.source import Source
from tests.export.made import live, past_call, serving, snapshot
from tests.harness import CALLSCOPE, Process, fetch, free_port, samples, wait_for


def outputs(plan):
    timings = [*_replies(), *_reports()]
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
            "An update of the live page, with those streams": "/api/live",
            "The same with a filter": "/api/live?q=5550100",
        }.items():
            yield name, median_seconds(lambda path=path: fetch(server.url + path))


def _reports():
    calls = [past_call(n) for n in range(2000)]
    yield "A report of 2,000 streams of two minutes", median_seconds(lambda: report_page("", calls), runs=3)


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
