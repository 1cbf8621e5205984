"""Captures made by others from bug reports and specifications."""

import pytest

import monitor


@pytest.fixture
def analyze(data):
    return lambda name: sorted(monitor.analyze(data / "awkward" / f"{name}.pcap.gz"), key=lambda s: s.src)


@pytest.mark.parametrize("name", ["gtp-u", "tzsp", "modified-pcap", "srtp-mki", "srtp-aes256", "opus-red"])
def test_a_clean_call(name, analyze):
    assert [(stream.mos > 4, bool(stream.call_id)) for stream in analyze(name)] == [(True, True)] * 2


@pytest.mark.parametrize("name", ["srtp-new-key-after-wrap", "late-offer-then-407", "amr-packing-mismatch"])
def test_a_call_is_scored_to_its_end(name, analyze):
    assert [stream.timeline[-1].mos > 3 for stream in analyze(name)] == [True, True]


def test_both_sides_use_the_longer_ilbc_mode(analyze):
    caller, callee = analyze("ilbc-mode-mismatch")
    assert caller.mos == pytest.approx(callee.mos, abs=0.1)
