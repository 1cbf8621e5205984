"""One stream's exception, a backlog, and more subnets than groups."""

import asyncio
import threading
import time

import pytest

from monitor.audio import render
from monitor.audio.prompt import builtin_prompt
from monitor.calls import groups
from monitor.engine.engine import Engine
from monitor.quality.scorer import Scorer
from monitor.run.live import running
from monitor.settings import Address, Settings
from monitor.wire.batch import Endpoint, PacketBatch, SampleBatch
from tests.captures import ALICE, BOB, EPOCH, Watch, voice
from tests.harness import fetch, samples


def break_method(monkeypatch, owner, name, applies):
    original = getattr(owner, name)

    def method(*arguments, **options):
        if applies(*arguments):
            raise ZeroDivisionError("a bug")
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, method)


@pytest.mark.parametrize(
    ("codec", "owner", "name", "applies"),
    [
        ("G722", Scorer, "__init__", lambda scorer, library, rate: rate > 8000),
        ("G722", Scorer, "hear", lambda scorer, samples: scorer._sample_rate > 8000),
        ("G722", Scorer, "take_windows", lambda scorer: scorer._sample_rate > 8000),
        ("G722", Scorer, "finish", lambda scorer: scorer._sample_rate > 8000),
        ("G722", Scorer, "summary", lambda scorer: scorer._sample_rate > 8000),
        ("G722", render.FFmpegDecoder, "__init__", lambda *_: True),
        ("G722", render.FFmpegDecoder, "decode", lambda *_: True),
        ("opus", render, "new_decoder", lambda *_: True),
    ],
)
def test_an_exception_marks_its_own_stream_and_no_other(codec, owner, name, applies, monkeypatch, caplog):
    alone = Watch(voice(8, BOB, ALICE))
    alone.until(20)
    watch = Watch(voice(8, codec=codec, payload_type=96), voice(8, BOB, ALICE), payloads={96: codec})
    break_method(monkeypatch, owner, name, applies)
    states = watch.until(7).streams_by_state()
    assert states == ({"scored": 2} if name in ("finish", "summary") else {"scored": 1, "scoring_failed": 1})
    assert watch.until(20).failed_streams == caplog.text.count("scoring failed for") == 1
    failed, other = sorted(watch.finished, key=lambda stream: stream.src)
    assert (failed.state, failed.mos, failed.packets, failed.lost) == ("scoring_failed", None, 400, 0)
    assert other.mos == pytest.approx(alone.finished[0].mos, abs=1e-3)


def test_an_exception_in_a_sound_devices_scorer_is_contained(monkeypatch):
    engine, (audio, rate) = Engine(Settings()), builtin_prompt()
    break_method(monkeypatch, Scorer, "hear", lambda *_: True)
    engine.feed(SampleBatch("device:mic", EPOCH, audio[: 3 * rate], rate))
    engine.tick(EPOCH + 3)
    assert engine.snapshot.streams_by_state() == {"scoring_failed": 1}
    assert [stream.state for stream in engine.finish().finished] == ["scoring_failed"]


def test_the_lag_grows_while_a_tick_is_stuck_and_is_zero_without_a_backlog(monkeypatch):
    released = threading.Event()
    break_method(monkeypatch, Engine, "tick", lambda *_: not released.wait(60))

    async def lag(monitor):
        return samples(
            await asyncio.to_thread(fetch, f"{monitor.url}/metrics"), "callscope_scoring_lag_seconds"
        )

    async def watch():
        settings = Settings(audio=False, history=False, listen=Address.at("127.0.0.1", 0))
        async with running(settings) as monitor, asyncio.timeout(60):
            packets = [datagram._replace(time=time.time()) for datagram in voice(0.1)]
            monitor.engine.feed(PacketBatch.of("test", packets))
            await asyncio.sleep(0.5)
            (stuck,) = await lag(monitor)
            released.set()
            assert stuck.value >= 0.5
            while (await lag(monitor))[0].value:
                await asyncio.sleep(0.05)

    asyncio.run(watch())


def test_an_idle_subnet_gives_its_group_to_a_new_one_and_a_busy_one_does_not(monkeypatch):
    monkeypatch.setattr(groups, "IDLE_SECONDS", 20)
    calls = {0: (0, 50), 1: (1, 2), 2: (15, 2), 3: (40, 2), 4: (45, 2)}
    parts = (voice(length, Endpoint.of(f"10.0.{n}.1", 4000), start=at) for n, (at, length) in calls.items())
    watch = Watch(*parts, audio=False, max_groups=2)
    snapshot = watch.until(65)
    named = [stream.group for stream in sorted(watch.finished, key=lambda stream: stream.src)]
    assert named == ["10.0.0.0/24", "10.0.1.0/24", "other", "10.0.3.0/24", "other"]
    for totals in (snapshot.packets, snapshot.window_network_mos):
        assert {group for group, _ in totals} == {"10.0.0.0/24", "10.0.3.0/24", "other"}
