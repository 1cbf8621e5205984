"""Other systems' encoders, in recorded calls."""

from collections import defaultdict

import numpy as np
import pytest

import monitor
from monitor.audio.files import read_audio, resample
from monitor.settings import Settings
from tests.audio.streams import likeness


def heard(path, **settings):
    """Each stream's audio at 8 kHz."""
    pieces = defaultdict(list)

    def keep(stream_id, label, samples, rate, _time):
        pieces[label, rate].append(samples.copy())

    list(monitor.analyze(path, Settings(pair_legs=False, **settings), on_audio=keep))
    return [resample(np.concatenate(parts), rate, 8000) for (_, rate), parts in pieces.items()]


@pytest.mark.parametrize(
    ("name", "streams"), [("g722", 1), ("g726", 8), ("g729a", 1), ("ilbc", 1), ("l16", 4), ("opus", 1)]
)
def test_each_codec_carries_the_same_prompt_as_g711(data, name, streams):
    prompt = heard(data / "captures/ws_sip-rtp-g711.pcap")[0]
    found = heard(data / f"captures/ws_sip-rtp-{name}.pcap")
    assert [likeness(audio, prompt, 8000) > 0.85 for audio in found] == [True] * streams


def test_amr_wb_from_a_softphone(data):
    prompt = read_audio(data / "calls/prompt.flac", 8000).samples
    found = heard(data / "calls/baresip-amrwb.pcap")
    assert [likeness(audio, prompt, 8000) > 0.85 for audio in found] == [True, True]
