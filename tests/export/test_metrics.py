import re
import subprocess
from contextlib import closing
from dataclasses import replace

from monitor.engine.snapshot import MOS_EDGES, Histogram, PacketCounts, TapCounts
from monitor.export.metrics import Metrics
from monitor.export.spool import Spool
from monitor.results import EndpointReport
from monitor.settings import Group, Settings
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
