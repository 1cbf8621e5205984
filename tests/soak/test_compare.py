import json
from pathlib import Path

import numpy as np
import pytest

import monitor
from monitor.errors import InputError
from monitor.export.records import plain
from monitor.soak.comparison import compare
from monitor.soak.stored import parse_verdict, read_report
from monitor.soak.windows import WindowRow, append_windows
from tests.soak.phone import Phone

RELEASED = Path(__file__).with_name("verdict_version_1.json")
"""As the first release wrote it."""


def windows(seed, loss=0.0, seconds=40):
    """The faults that a seed fixes make most of the spread, and each run adds a little of its own."""
    shared, own = (np.random.default_rng(each).normal(size=seconds + 3) for each in (0, seed))
    scores = 3.8 - loss + np.convolve(0.8 * shared + 0.15 * own, np.ones(4) / 4, "valid")
    return [WindowRow(1, "", 4 + at + seed % 4 / 10, mos, 0.1) for at, mos in enumerate(scores.tolist())]


def test_a_released_verdict_is_read_whole():
    written, read = json.loads(RELEASED.read_text()), plain(read_report(RELEASED)[0])
    for check in read["checks"]:
        del check["failed_calls"]
    assert {name: read[name] for name in written} == written


def test_a_small_loss_is_found_and_chance_is_not():
    run = read_report(RELEASED)[0]

    def verdicts(loss):
        return [
            compare((run, windows(n)), (run, windows(100 + n, loss)), 0.05).verdict for n in range(1, 101)
        ]

    assert verdicts(0).count("no_worse") >= 95 and verdicts(0.15).count("worse") >= 95
    assert set(verdicts(-0.15)) == {"no_worse"}
    assert compare((run, windows(1, seconds=5)), (run, windows(2, seconds=5)), 0.05).verdict == "inconclusive"


def test_the_command_fails_for_a_new_fault_and_not_for_a_close_call(callscope, tmp_path):
    def report(name, seed, finished=True, **values):
        document = json.loads(RELEASED.read_text()) | {"finished": finished}
        for check in document["checks"]:
            if check["name"] in values:
                check["value"], check["passed"] = values[check["name"]], False
        (tmp_path / name).mkdir()
        (tmp_path / name / "verdict.json").write_text(json.dumps(document))
        append_windows(tmp_path / name, windows(seed))
        return tmp_path / name

    base = report("base", 1, dead_air_seconds=0.9)
    close = callscope("compare", base, report("close", 2, mos_p5=3.49, dead_air_seconds=1.1))
    assert (close.returncode, close.stdout.split()[-2:]) == (0, ["NO", "WORSE"])
    dropping = callscope("compare", base, report("dropping", 3, dropped_calls=1), "--json")
    assert dropping.returncode == 1 and "dropped_calls" in json.loads(dropping.stdout)["reasons"][0]
    assert compare(read_report(base), read_report(report("killed", 4, False)), 0.05).verdict == "inconclusive"
    assert compare(read_report(RELEASED), read_report(RELEASED), 0.05).verdict == "no_worse"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:-9], "not JSON"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: "[]", "not the verdict"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "reads version 1"),
        (lambda text: text.replace('"finished": true', '"finished": "yes"'), "finished has a value"),
        (lambda text: text.replace('"target"', '"x"'), "lacks a field"),
    ],
)
def test_a_bad_verdict_is_refused_by_name(edit, message):
    with pytest.raises(ValueError, match=message):
        parse_verdict(edit(RELEASED.read_text()).encode())


def test_python_runs_a_soak_and_gets_its_verdict(tmp_path):
    with Phone() as phone:
        result = monitor.run_soak(
            phone.uri, duration=5, codec="PCMU", report=tmp_path, clips=True, srtp=False
        )
    assert (result.verdict, result.calls.answered) == ("pass", 1), result.reasons
    stored, rows = read_report(tmp_path)
    assert stored == result and min(row.mos for row in rows) == pytest.approx(result.mos_min, abs=0.01)
    with pytest.raises(InputError, match="--durration"):
        monitor.run_soak(phone.uri, durration=5)
