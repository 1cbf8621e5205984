"""Far ends that are broken in ways that an average hides. All run at once, under default limits."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from monitor.audio.prompt import builtin_prompt
from monitor.synth.encode import encode
from monitor.wire.rtcp import ReceptionReport, SenderReport, parse_rtcp
from tests.harness import fetch, samples, wait_for
from tests.soak.commands import calling, failed_checks, reasons, soak, verdict
from tests.soak.phone import Phone, muted, sound

PROMPT = builtin_prompt(8000).samples
BACKWARDS, SLOW = (encode(*audio).payloads for audio in ((PROMPT[::-1].copy(), 8000), (PROMPT, 4000)))
CHANCE = random.Random(0)
SCENARIO = """
[[phase]]
name = "clean"
seconds = 7

[[phase]]
name = "outage"
seconds = 2
loss = 100
"""


def one_call_dies(call, packet):
    return [(0, muted(packet) if call.number == 3 and call.seconds > 4 else packet)]


def one_call_is_choppy(call, packet):
    return [(0, muted(packet) if call.number == 7 and CHANCE.random() < 0.06 else packet)]


def one_call_has_a_bad_stretch(call, packet):
    return [] if call.number == 2 and 5 < call.seconds < 12 and call.packets % 11 == 0 else [(0, packet)]


def starts_late(call, packet):
    return [(0, packet)] if call.seconds > 5 else []


def starts_with_hiss(call, packet):
    hiss = bytes(CHANCE.choices([0x7B, 0x7D, 0xFB, 0xFD], k=160))
    return [(0, packet if call.seconds > 3 else packet[:12] + hiss)]


def lags_more_and_more(call, packet):
    """As a jitter buffer that only grows: twice a second it puts in a packet of silence."""
    extra = call.packets // 25
    shifts = [extra - 1, extra] if call.packets % 25 == 0 else [extra]
    return [(0.02 * shift, shifted(packet if shift == extra else muted(packet), shift)) for shift in shifts]


def shifted(packet, packets, ticks=None):
    sequence = (int.from_bytes(packet[2:4]) + packets) % 2**16
    timestamp = (int.from_bytes(packet[4:8]) + (160 * packets if ticks is None else ticks)) % 2**32
    return packet[:2] + sequence.to_bytes(2) + timestamp.to_bytes(4) + packet[8:]


def playing(payloads):
    return lambda call, packet: [(0, packet[:12] + payloads[call.packets % len(payloads)].tobytes())]


def counts_twice_as_fast(call, packet):
    return [(0, shifted(packet, 0, 160 * call.packets))]


def never_recovers(call, packet):
    return [(0, muted(packet) if call.seconds > 8 else packet)]


def silent_after_resume(call, packet):
    return [(0, muted(packet) if call.resumed else packet)]


def hold_and_resume(phone):
    (call,) = wait_for(lambda: list(phone.calls.values()), 60)
    for seconds, direction in ((6, "sendonly"), (8, "sendrecv")):
        wait_for(lambda seconds=seconds: call.seconds > seconds)
        phone.reinvite(call, direction)


@pytest.fixture
def phone():
    with ExitStack() as stack:
        yield lambda bug=sound: stack.enter_context(Phone(bug))


def test_each_call_is_judged_by_itself(spawn, phone, tmp_path):
    good, held = phone(), [phone(), phone(silent_after_resume)]
    runs = [
        soak(spawn, good.uri, "--drift", 500, seconds=18),
        soak(spawn, phone(one_call_dies).uri, "--calls", 10, "--report", "out", "--clips", seconds=12),
        soak(spawn, phone(one_call_is_choppy).uri, "--calls", 25, seconds=12),
        soak(spawn, phone(one_call_has_a_bad_stretch).uri, "--calls", 15, seconds=18),
        soak(spawn, phone(starts_late).uri, seconds=12),
        soak(spawn, phone(starts_with_hiss).uri, seconds=12),
        soak(spawn, phone(lags_more_and_more).uri, "--calls", 2, "--min-mos", 2, seconds=16),
    ]
    runs += [soak(spawn, each.uri, seconds=13) for each in held]
    with ThreadPoolExecutor() as pool:
        list(pool.map(hold_and_resume, held))
    passed, dead, choppy, stretch, late, hissing, lagging, resumed, silent = map(verdict, runs)

    assert passed["verdict"] == resumed["verdict"] == "pass", passed["reasons"] + resumed["reasons"]
    assert passed["clock_drift_ppm"] == pytest.approx(500, abs=250)
    (call,) = good.calls.values()
    sent, received = parse_rtcp(call.rtcp[-1])
    assert (type(sent), type(received), received.ssrc, received.lost) == (
        SenderReport,
        ReceptionReport,
        sent.ssrc,
        0,
    )

    for result, cause in (
        (dead, "dead_air"),
        (choppy, "dropouts"),
        (stretch, "dropouts"),
        (late, "dead_air"),
        (hissing, "dead_air"),
        (silent, "dead_air"),
    ):
        assert (result["verdict"], result["cause"], len(result["problem_calls"])) == ("fail", cause, 1), (
            result
        )
    assert dead["dead_air_seconds"] == pytest.approx(8, abs=1)
    assert "call_mos" in failed_checks(choppy) and choppy["mos"] > 4
    assert failed_checks(stretch) == {"bad_calls"}
    assert "9% of the packets with phone's voice" in stretch["problem_calls"][0]["findings"][0]
    assert late["dead_air_seconds"] == pytest.approx(4.7, abs=0.5)
    assert lagging["cause"] == "delay" and "call_delay_growth_seconds" in failed_checks(lagging)


def test_a_scenario_is_tried_to_its_end_and_a_wrong_sample_rate_is_named(spawn, phone, tmp_path):
    (tmp_path / "scenario.toml").write_text(SCENARIO)
    scenario = "--scenario", "scenario.toml"
    runs = [
        soak(spawn, phone().uri, *scenario, "--report", "out", "--clips", seconds=None),
        soak(spawn, phone(never_recovers).uri, *scenario, seconds=None),
        soak(spawn, phone(playing(SLOW)).uri),
        soak(spawn, phone(counts_twice_as_fast).uri),
    ]
    stopped = calling(spawn, phone().uri, *scenario, seconds=None)
    stopped.terminate()
    passed, broken, slow, fast = map(verdict, runs)

    assert passed["verdict"] == "pass", passed["reasons"]
    assert [phase["name"] for phase in passed["phases"]][:3] == ["clean", "outage", "clean"]
    page = (tmp_path / "out/report.html").read_text()
    clips = json.JSONDecoder().raw_decode(page.partition('"clips": ')[2])[0]
    assert clips and all(clip["mos"] > 4 for clip in clips)  # None is of the planned outage.
    assert (broken["verdict"], broken["cause"]) == ("fail", "dead_air")
    untried = {(check["part"], check["name"]) for check in verdict(stopped)["checks"] if not check["passed"]}
    assert untried >= {("clean", "mos"), ("outage", "call_seconds")}

    assert reasons(slow) == reasons(fast) == {"wrong_sample_rate"}
    assert "0.5 times its speed" in slow["reasons"][0] and "16000 Hz" in fast["reasons"][0]


def test_an_endless_run_shows_a_dead_target_and_a_wrong_prompt(spawn, phone):
    with Phone() as gone:
        pass
    runs = {
        "unreachable": calling(spawn, gone.uri, "--answer-timeout", 2, seconds=0),
        "no_audio": calling(spawn, phone(playing(BACKWARDS)).uri, seconds=0),
        None: calling(spawn, phone().uri.replace("phone", "+12125550100"), seconds=0),
    }
    for reason, run in runs.items():
        url = run.output.partition("Metrics: ")[2].split()[0]
        (success,) = wait_for(lambda url=url: samples(fetch(url), "callscope_probe_success"))
        assert success.value == (reason is None) and "5550100" not in success.labels["target"]
        named = [sample.labels["reason"] for sample in samples(fetch(url), "callscope_probe_failure")]
        assert named == [reason] * bool(reason)
        assert ("is failing" in run.output) == bool(reason)
