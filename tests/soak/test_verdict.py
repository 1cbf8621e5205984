"""`soak` against `answer`: limits, scenarios and reports."""

import json
import signal
import time
from unittest.mock import Mock
from xml.etree import ElementTree

import pytest

from monitor.engine.snapshot import Snapshot
from monitor.errors import InputError
from monitor.soak.pace import Pace
from monitor.soak.plan import make_plan
from monitor.soak.series import Distribution, Series
from monitor.synth.sender import Sender
from tests.harness import fetch, samples, wait_for
from tests.soak.commands import answer, failed_checks, soak, verdict

SCENARIO = """
[[phase]]
name = "calm"
seconds = 6

[[phase]]
name = "storm"
seconds = 8
loss = 30
min_mos = 1
max_dead_air = 3
"""


@pytest.fixture
def echo(spawn):
    process = answer(spawn)
    process.uri = f"sip:127.0.0.1:{process.port}"
    return process


def test_limits_scenarios_and_reports(spawn, echo, tmp_path):
    (tmp_path / "scenario.toml").write_text(SCENARIO)
    growth = ("--pid", echo.pid, "--max-memory-growth", 500, "--max-delay", 0.2, "--max-setup", 5)
    runs = [
        soak(spawn, echo.uri, "--scenario", "scenario.toml", "--max-mos-decline", 0.3, seconds=13),
        soak(spawn, echo.uri, "--outage", "2.5/12", "--min-mos", 1, "--report", "out", "--clips", seconds=13),
        soak(spawn, echo.uri, *growth, "--calls", 3, "--call-duration", 6, "--drift", 200, seconds=13),
    ]
    phased, cut, clean = map(verdict, runs)

    scores = {check["part"]: check["value"] for check in phased["checks"] if check["name"] == "mos"}
    assert scores["calm"] > 4.1 > scores["storm"]
    assert failed_checks(phased) == {"mos_decline"}

    assert (failed_checks(cut), cut["cause"]) == ({"dead_air_seconds"}, "dead_air")
    assert 1.5 < cut["dead_air_seconds"] < 3
    assert json.loads((tmp_path / "out/verdict.json").read_text()) == cut
    suite = ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite")
    assert (suite.get("failures"), suite.get("errors")) == ("1", "0")
    assert '"wav": "UklGR' in (tmp_path / "out/report.html").read_text()
    assert json.loads((tmp_path / "out/streams.jsonl").read_text())["lost"] == pytest.approx(125, abs=2)

    assert (clean["verdict"], clean["calls"]["answered"]) == ("pass", 6), clean["reasons"]
    assert clean["memory_growth_megabytes"] is not None


def test_a_stalled_tester_is_inconclusive_and_a_killed_one_leaves_its_results(spawn, echo, tmp_path):
    stalled, killed = soak(spawn, echo.uri), soak(spawn, echo.uri, "--report", "out", seconds=0)
    stalled.wait_for_output("Calling")
    time.sleep(2)
    stalled.send_signal(signal.SIGSTOP)
    time.sleep(2)
    stalled.send_signal(signal.SIGCONT)
    assert verdict(stalled)["verdict"] == "inconclusive"

    report = tmp_path / "out/verdict.json"
    wait_for(lambda: json.loads(report.read_text())["mos"])
    metrics = fetch(killed.output.partition("Metrics: ")[2].split()[0])
    assert samples(metrics, "callscope_window_mos_count")[0].value > 0
    killed.kill_group()
    left = json.loads(report.read_text())
    assert (left["finished"], left["verdict"]) == (False, "inconclusive")
    assert ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite").get("errors") == "1"


def test_a_step_of_the_clock_is_inconclusive(monkeypatch):
    pace = Pace(Sender(1), Snapshot())
    pace.check(Snapshot(), 0)
    assert pace.complaint() is None
    monkeypatch.setattr(
        "monitor.soak.pace.time", Mock(time=lambda: time.time() - 5, monotonic=time.monotonic)
    )
    pace.check(Snapshot(), 0)
    assert "clock was set" in pace.complaint()


def test_no_call_at_all_fails(callscope):
    result = callscope("answer", "--sip", ":0", "--listen", ":0", "--duration", 0.5)
    assert result.returncode == 1
    assert "FAIL\n  there was no call" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["soak", "sip:alice:secret@127.0.0.1"], "CALLSCOPE_SIP_PASSWORD"),
        (["soak", "not a uri"], "not a SIP URI"),
        (["soak", "sip:127.0.0.1", "--codec", "G729"], "PCMU, PCMA, G722, opus"),
        (["answer", "--sip", "0.0.0.0:0"], "--allow"),
    ],
)
def test_bad_usage_gets_one_line(callscope, arguments, message):
    result = callscope(*arguments)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr and "secret" not in result.stderr


def test_a_phase_starts_from_the_options(tmp_path):
    (tmp_path / "scenario.toml").write_text(SCENARIO)
    calm, storm = make_plan({"jitter": 30, "min_mos": 3.5}, tmp_path / "scenario.toml").stages
    assert (calm.limits.min_mos, calm.limits.lowest_p5, storm.limits.min_mos) == (3.5, 3, 1)
    assert (storm.phase.impairments.loss, storm.phase.impairments.jitter_seconds) == (0.3, 0.03)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"headed \[\[phase\]\]"),
        ("[phase]\nseconds = 1", r"headed \[\[phase\]\]"),
        ("[[phase]]\nloss = 1", "phase 1: needs seconds"),
        ("[[phase]]\nseconds = 1\nlos = 1", "did you mean loss"),
        ("[[phase]]\nseconds = 1\nloss = nan", "loss: must be a number from 0 to 100"),
        ("version = 2\n[[phase]]\nseconds = 1", "reads version 1"),
    ],
)
def test_a_bad_scenario_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "scenario.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        make_plan({}, tmp_path / "scenario.toml")


def test_a_weekend_of_figures_stays_small():
    series, spread = Series(), Distribution(2)
    for minute in range(3600):
        series.add(60 * minute, "mos", 4.5 - minute / 3600)
        spread.add(4.5 - minute / 3600)
    assert len(series.steps()) <= 240
    assert series.growth("mos") == pytest.approx(-0.75, abs=0.01)
    assert (spread.percentile(5), spread.mean) == pytest.approx((3.55, 4), abs=0.01)
