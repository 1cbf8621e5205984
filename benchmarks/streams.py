"""CPU and memory of `callscope watch`, held to one core, under streams sent from another over loopback."""

import base64
import os
import socket
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.common import RATE, Table, on_cores
from monitor.audio.prompt import builtin_prompt
from monitor.synth.encode import DYNAMIC_PAYLOAD_TYPE, encode
from monitor.synth.sender import Sender
from monitor.synth.source import Source
from monitor.wire.srtp import SrtpKey
from tests.harness import CALLSCOPE, START_SECONDS, Process, fetch, free_port, samples, wait_for

RAMP_SECONDS, SETTLE_SECONDS, SCRAPE_SECONDS = 4, 8, 4
LONGEST_RECOVERY_SECONDS = 120
PACKETS_PER_SECOND = 50
HEALTH = ("Windows up to 4.03", "Skipped", "Packets dropped or lost", "Sent late", "Slowest scrape, ms")
KEY = SrtpKey("AES_CM_128_HMAC_SHA1_80", bytes(range(30)))


class Load(NamedTuple):
    streams: int
    codec: str = "PCMU"
    prompt: bool = True
    srtp: bool = False

    def __str__(self):
        method = "against the prompt" if self.prompt else "with no reference"
        return f"{self.streams:,} {self.codec}{' in SRTP' * self.srtp}, {method}"


LOADS = (
    Load(1500),
    Load(2500),
    Load(1000, "G722"),
    Load(500, "opus"),
    Load(1000, srtp=True),
    Load(1000, prompt=False),
    Load(600, "G722", prompt=False),
    Load(400, "opus", prompt=False),
)
GAUGE = Load(400, "opus")
"""Its cost tells what one core holds. Of a cheaper codec, the other core could not send three times that."""


def streams(plan):
    loads = plan.pick([Load(50), Load(50, "opus", prompt=False, srtp=True)], LOADS)
    seconds = plan.pick(4, 8, 300)
    yield Table(
        f"Live: streams held for {seconds} s on one core",
        ["Streams", "% of the core", "µs a stream-second", "MB", "kB a stream", *HEALTH],
        [hold(plan, load, seconds) for load in loads],
    )


def overload(plan):
    load, seconds = GAUGE._replace(streams=50), plan.pick(4, 20, 300)
    if plan.size != "quick":
        _, percent, *_ = hold(plan, GAUGE, 8)
        load = GAUGE._replace(streams=round(3 * GAUGE.streams * 100 / percent))
    yield Table(
        f"Overload: {seconds} s of three times what one core holds, and then a sixth of the streams",
        [
            "Streams",
            "Scored at a time",
            "% of packets counted",
            "MB halfway",
            "MB at the end",
            *HEALTH,
            "Recovery, s",
        ],
        [overwhelm(plan, load, seconds)],
    )


def hold(plan, load, seconds):
    with watching(plan) as watch, calling(plan, load, watch.port) as (sender, _):
        time.sleep(RAMP_SECONDS + SETTLE_SECONDS)
        first, *_, last = readings = watch.read_for(seconds)
    share = (last.cpu_seconds - first.cpu_seconds) / (last.time - first.time)
    kilobytes = 1000 * (last.megabytes - watch.idle_megabytes) / load.streams
    return (
        str(load),
        100 * share,
        1e6 * share / load.streams,
        last.megabytes,
        kilobytes,
        *health(load, readings, sender),
    )


def overwhelm(plan, load, seconds):
    with watching(plan) as watch, calling(plan, load, watch.port) as (sender, sendings):
        readings = watch.read_for(RAMP_SECONDS + SETTLE_SECONDS)
        first, *_, last = steady = watch.read_for(seconds)
        for sending in sendings[(kept := load.streams // 6) :]:
            sender.remove(sending)
        recovered = wait_for(lambda: watch.read_if_scoring(kept), LONGEST_RECOVERY_SECONDS)
        counted_share = recovered.total("packets_received_total") / sender.packets
    scored = last.total("window_mos_count") - first.total("window_mos_count")
    return (
        str(load),
        round(scored / (last.time - first.time)),
        100 * counted_share,
        steady[len(steady) // 2].megabytes,
        last.megabytes,
        *health(load, [*readings, *steady, recovered], sender),
        recovered.time - last.time,
    )


def health(load, readings, sender):
    """What went wrong since the start. Late packets lower a score, and so does speech cut into pieces."""
    total = readings[-1].total
    return (
        total("window_mos_bucket", le="4.03") if load.prompt else None,
        total("skipped_windows_total"),
        total("tap_dropped_packets_total") + total("packets_lost_total"),
        sender.packets_behind,
        1000 * max(reading.scrape_seconds for reading in readings),
    )


class Reading(NamedTuple):
    time: float
    cpu_seconds: float
    megabytes: float
    metrics: str
    scrape_seconds: float

    def total(self, name, **labels):
        # Parsing all of a scrape would keep the sender waiting.
        lines = "\n".join(line for line in self.metrics.splitlines() if line.startswith(f"callscope_{name}"))
        return round(sum(sample.value for sample in samples(lines, f"callscope_{name}", **labels)))


class Watch:
    def __init__(self, pid, url, port):
        wait_for(lambda: fetch(f"{url}/readyz"), START_SECONDS)
        self._process, self._url, self.port = psutil.Process(pid), url, port
        self.http_port = int(url.rpartition(":")[2])
        self.idle_megabytes = self.read().megabytes

    def read(self):
        cpu_seconds, began = sum(self._process.cpu_times()[:2]), time.monotonic()
        metrics = fetch(f"{self._url}/metrics")
        seconds = time.monotonic() - began
        return Reading(began, cpu_seconds, self._process.memory_info().rss / 1e6, metrics, seconds)

    def read_for(self, seconds):
        readings = [self.read()]
        for number in range(1, seconds // SCRAPE_SECONDS + 1):
            time.sleep(max(readings[0].time + number * SCRAPE_SECONDS - time.monotonic(), 0))
            readings.append(self.read())
        return readings

    def read_if_scoring(self, count):
        """A reading after a moment, unless it shows a stream waiting or under `count` of them scored."""
        reading = self.read_for(SCRAPE_SECONDS)[-1]
        waiting, scored = (reading.total("streams", state=state) for state in ("overloaded", "scored"))
        return reading if not waiting and scored >= count else None


@contextmanager
def watching(plan, *more):
    """A monitor on the last core, while this process keeps to the others."""
    port, listen, cores = free_port(socket.SOCK_DGRAM), f"127.0.0.1:{free_port()}", os.sched_getaffinity(0)
    options = ["--udp", f"127.0.0.1:{port}", "--listen", listen, "--no-history", *more]
    options += [
        "--payload",
        f"{DYNAMIC_PAYLOAD_TYPE}=opus",
        "--srtp-key",
        base64.b64encode(KEY.material).decode(),
    ]
    monitor = Process(on_cores(1, [*CALLSCOPE, "watch", *options]), plan.folder / "watch.log")
    try:
        os.sched_setaffinity(0, cores - {max(cores)} or cores)
        yield Watch(monitor.pid, f"http://{listen}", port)
    finally:
        monitor.kill_group()
        os.sched_setaffinity(0, cores)


@contextmanager
def calling(plan, load, port):
    """Streams that begin over `RAMP_SECONDS`."""
    speech, rate = builtin_prompt() if load.prompt else (plan.speech(40), RATE)
    encoded, firsts = encode(speech, rate, load.codec), cycle(pauses(speech, rate))
    sources = [
        Source(encoded if load.prompt else shuffled(encoded, number), seed=number, first=next(firsts))
        for number in range(load.streams)
    ]
    with socket.socket(type=socket.SOCK_DGRAM) as via, Sender(load.streams) as sender:
        sendings = [
            sender.add(
                source,
                via,
                ("127.0.0.1", port),
                after_seconds=0.5 + RAMP_SECONDS * number / load.streams,
                protect=KEY.session(outbound=True).protect if load.srtp else None,
            )
            for number, source in enumerate(sources)
        ]
        yield sender, sendings


def pauses(speech, rate):
    """The quietest packets. A decoder that started in mid-word would be out of step, as in no real call."""
    size = rate // PACKETS_PER_SECOND
    powers = np.square(speech[: len(speech) // size * size]).reshape(-1, size).sum(axis=1)
    return np.argsort(np.convolve(powers, np.ones(10), "valid"))[:100].tolist()


def shuffled(encoded, seed):
    """The recording in pieces of 300 ms, in an order that no other stream has."""
    pieces = np.arange(len(encoded) // 15 * 15).reshape(-1, 15)
    order = np.random.default_rng(seed).permutation(pieces).ravel()
    return replace(encoded, payloads=encoded.payloads[order], lengths=encoded.lengths[order])
