import re
import subprocess
from contextlib import closing
from dataclasses import replace
from unittest.mock import patch

from monitor.engine.snapshot import MOS_EDGES, Histogram, PacketCounts, TapCounts
from monitor.export.metrics import Metrics
from monitor.export.spool import Spool
from monitor.results import EndpointReport
from monitor.settings import Group, Settings
from monitor.wire.batch import Endpoint
from tests.captures import ALICE, BOB, Dialog, Watch, lose, voice
from tests.export.made import live, snapshot
from tests.harness import ROOT, require, samples


def scrape(metrics, streams, seconds=0, **fields):
    return metrics.render(snapshot(streams, seconds, **fields)).decode()


def with_series(text):
    return {int(sample.labels["ssrc"], 16) for sample in samples(text, "callscope_stream_info")}


def full_scrape():
    histogram = Histogram((1,) * len(MOS_EDGES) + (0,), 40.0)
    with closing(Spool("records", print)) as spool:
        return scrape(
            Metrics(Settings(), [spool]),
            [live(1, call_id='a"b\\\nc', reported=EndpointReport(loss_ratio=0.25))],
            window_mos={("trunk", "PCMU", "reference"): histogram},
            window_network_mos={("trunk", "PCMU"): histogram},
            packets={("trunk", "PCMU"): PacketCounts(100, 2, 1, 3)},
            taps={"udp:127.0.0.1:5004": TapCounts(100, 0, 0)},
        )


def test_values_and_hostile_labels_survive_the_text_format():
    text = full_scrape()
    assert samples(text, "callscope_stream_info")[0].labels["call_id"] == 'a"b\\?c'
    assert samples(text, "callscope_stream_reported_loss_ratio")[0].value == 0.25
    assert samples(text, "callscope_window_mos_bucket", le="3.6")[0].value == MOS_EDGES.index(3.6) + 1
    assert samples(text, "callscope_window_mos_count")[0].value == len(MOS_EDGES)
    assert samples(text, "callscope_packets_lost_total", group="trunk", codec="PCMU")[0].value == 2


def test_a_prompt_whose_file_name_is_not_utf_8_spoils_no_scrape():
    text = scrape(Metrics(Settings()), [live(1, reference="caf\udce9")])
    assert samples(text, "callscope_stream_info", reference="caf?")


def test_no_control_character_reaches_any_label():
    hostile = "a\x1b[2J\r\0\x7f\x9b\u202eé"
    packets = {("trunk", codec): PacketCounts(1, 0, 0, 0) for codec in (hostile, hostile.replace("\r", "\a"))}
    histograms = {("trunk", hostile): Histogram((1,) * len(MOS_EDGES) + (0,), 40.0)}
    streams = [live(1, call_id=hostile, codec=hostile, group=hostile)]
    text = scrape(Metrics(Settings()), streams, packets=packets, window_network_mos=histograms)
    assert text.replace("\n", "").isprintable()
    assert samples(text, "callscope_stream_info", call_id="a?[2J?????é")
    assert len(samples(text, "callscope_packets_received_total")) == 1  # Prometheus refuses a duplicate.


def test_promtool_accepts_every_metric():
    require("promtool")
    subprocess.run(["promtool", "check", "metrics"], input=full_scrape(), text=True, check=True)


def test_the_manual_and_the_queries_name_the_metrics_that_exist():
    exported = set(re.findall(r"# TYPE (callscope_\w+)", full_scrape()))
    assert set(re.findall(r"`(callscope_\w+)`", (ROOT / "docs/metrics.md").read_text())) == exported
    exported |= set(re.findall(r"`(callscope_probe_\w+)`", (ROOT / "docs/probes.md").read_text()))
    for file in [ROOT / "deploy/prometheus/rules.yml", *ROOT.glob("dashboards/*.json")]:
        used = re.findall(r"(?<!:)\b(callscope_\w+?)(?:_bucket|_sum|_count)?\b(?!\()", file.read_text())
        assert set(used) <= exported


def test_what_was_not_measured_has_no_series():
    text = scrape(Metrics(Settings()), [live(1, mos=None)])
    assert not samples(text, "callscope_stream_mos")
    assert samples(text, "callscope_stream_info", state="silent")
    assert "NaN" not in text


def test_named_groups_start_at_zero():
    text = scrape(Metrics(Settings(groups=(Group("quiet"),))), [])
    assert [sample.value for sample in samples(text, "callscope_calls", group="quiet")] == [0, 0, 0, 0]
    assert samples(text, "callscope_windows_total", group="quiet", cause="dead_air")[0].value == 0


def test_the_cap_keeps_room_for_bad_streams_and_then_for_bad_test_calls():
    metrics = Metrics(Settings(max_new_series_per_minute=10_000))
    good = [live(number) for number in range(1000)]
    bad = [live(number, 2.0) for number in range(1000, 1100)]
    first = with_series(scrape(metrics, good))
    assert len(first) == 150
    assert len(with_series(scrape(metrics, good + bad))) == 190
    text = scrape(metrics, [*good, *bad, live(2000, 2.0, reference="builtin")])
    assert first | {2000} < with_series(text)
    assert samples(text, "callscope_streams", state="scored")[0].value == 1101
    assert samples(text, "callscope_streams_without_series")[0].value == 1101 - 191


def test_admissions_a_minute_are_capped_and_ended_streams_leave_nothing():
    metrics = Metrics(Settings(max_new_series_per_minute=40))
    seen = set()
    for second in range(120):
        streams = [live(second * 10 + number, 2.0, reference="builtin") for number in range(10)]
        seen |= with_series(scrape(metrics, streams, second))
    assert len(seen) == 80
    assert "ssrc=" not in scrape(metrics, [], 120)


def test_two_streams_with_the_same_labels_make_one_series():
    text = scrape(Metrics(Settings()), [live(1), replace(live(1), id=2, codec="PCMA")])
    assert len(samples(text, "callscope_stream_info")) == 1


def values(text, name, **labels):
    return [sample.value for sample in samples(text, f"callscope_{name}", **labels)]


def watched(*parts, seconds, **settings):
    return Metrics(Settings()).render(Watch(*parts, audio=False, **settings).until(seconds)).decode()


CALLERS, CALLEES = "192.0.2.0/24", "198.51.100.0/24"


def test_a_group_whose_rtp_never_came_has_the_fault_and_keeps_its_name():
    stranger = voice(2, Endpoint.of("203.0.113.1", 4000), ALICE._replace(port=4000), start=9)
    watch = Watch(Dialog().invite(), voice(12), audio=False, max_groups=2)
    text = Metrics(Settings()).render(watch.until(10)).decode()
    assert values(text, "audio_faults", kind="one_way") == [0, 1]
    assert values(text, "calls", group=CALLEES, quality="bad") == [1]
    assert values(text, "calls", group=CALLERS, quality="good") == [1]
    assert values(text, "open_findings", group=CALLEES, kind="one_way", severity="bad") == [1]

    with patch("monitor.calls.groups.IDLE_SECONDS", 1.0):
        text = watched(Dialog().invite(), voice(20), stranger, seconds=20, max_groups=2)
    assert values(text, "bad_calls_total", group=CALLEES, kind="one_way") == [1]
    assert values(text, "packets_received_total", group="other")


def test_a_call_with_many_spells_of_loss_is_one_bad_call():
    dialog, forth = Dialog(), voice(70)
    for start in (5, 30, 55):
        forth = lose(forth, 0.3, start, start + 10)
    text = watched(dialog.invite(), forth, voice(70, BOB, ALICE, ssrc=2), dialog.bye(70), seconds=80)
    assert values(text, "findings_total", kind="dropouts", severity="bad") == [3, 0]
    assert values(text, "bad_calls_total", kind="dropouts") == [1, 0]
    assert values(text, "finished_calls_total", verdict="bad") == [1, 0]
    assert values(text, "finished_calls_total", verdict="good") == [0, 1]
    assert not any(values(text, "open_findings"))


def test_attempts_count_against_the_group_that_was_called():
    refusals = [
        Dialog(f"c{code}").invite(0, answer="", code=code, answered_after=1.5) for code in (486, 503, 580)
    ]
    text = watched(*refusals, seconds=10)
    attempts = samples(text, "callscope_call_attempts_total", group=CALLEES)
    assert {own.labels["status"] for own in attempts if own.value} == {"486", "503", "5xx"}
    assert values(text, "call_attempts_total", status="200") == [0]
    assert values(text, "failed_call_attempts_total", group=CALLEES) == [2]
    assert values(text, "call_setup_seconds_sum") == [4.5]


def test_a_doubt_about_the_capture_has_a_gauge():
    text = watched(*(Dialog(f"c{number}").invite() for number in range(3)), seconds=10)
    doubts = {own.labels["doubt"]: own.value for own in samples(text, "callscope_capture_doubt")}
    assert doubts == {"one_direction": 0, "no_media": 1, "cut_packets": 0}
