"""Whole recordings as people have them: saved at any rate, a party on each channel, cut short."""

import json
import os
import threading
from importlib.metadata import version

import av
import numpy as np
import pytest
import soundfile

import monitor
from monitor.audio.files import resample, write_audio
from monitor.audio.prompt import builtin_prompt
from monitor.lab.scoring import Files, choose_judges
from monitor.synth import damage
from monitor.synth.encode import encode
from monitor.synth.offline import transmit

RATE = 16000
PROMPT = builtin_prompt().samples
# Two people who take turns of 4 s.
TURNS = np.repeat([1, 0, 1, 0], 4 * RATE).astype(np.float32)
CALLER, CALLEE = PROMPT[: 16 * RATE] * TURNS, PROMPT[20 * RATE : 36 * RATE] * (1 - TURNS)
NOISY_CALLEE = damage.add_noise(CALLEE, RATE, 15)


def stereo(*channels):
    return np.column_stack(channels)


@pytest.mark.parametrize("rate", [16000, 22050, 44100, 48000])
@pytest.mark.parametrize(("codec", "scale"), [("PCMU", "narrowband"), ("G722", "wideband")])
def test_a_call_alone_scores_the_same_at_any_rate_that_holds_it(codec, scale, rate):
    call = transmit(PROMPT[: 10 * RATE], RATE, codec)
    saved = monitor.score(None, resample(*call, rate), rate)
    assert (saved.scale, saved.mos) == (scale, pytest.approx(monitor.score(None, *call).mos, abs=0.1))


def test_audio_that_fills_its_rate_is_fullband():
    hissing = damage.add_noise(resample(PROMPT[: 6 * RATE], RATE, 48000), 48000, 30)
    assert monitor.score(None, hissing, 48000).scale == "fullband"


def test_a_forced_scale_and_a_listening_test_count_the_missing_treble(tmp_path):
    write_audio(tmp_path / "call.wav", resample(*transmit(PROMPT[: 8 * RATE], RATE), 44100), 44100)
    forced = monitor.score(None, tmp_path / "call.wav", scale="fullband")
    assert (forced.scale, forced.cause) == ("fullband", "bandwidth")
    (judge,) = choose_judges(["default"], None, None, False, scale_by_rate=True)
    assert judge.score(Files(None, tmp_path / "call.wav")) == forced


@pytest.mark.parametrize("channel", [1, 2])
@pytest.mark.parametrize(
    "other",
    [CALLEE, 0 * CALLEE, CALLEE + 0.1 * np.roll(CALLER, 3200), 0.03 * CALLER],
    ids=["a party", "silence", "a party and an echo", "crosstalk"],
)
@pytest.mark.parametrize("snr_db", [60, 5])
def test_the_channel_that_carries_the_reference_is_scored(channel, other, snr_db):
    heard = damage.add_noise(CALLER, RATE, snr_db)
    result = monitor.score(CALLER, stereo(*(heard, other)[:: 1 if channel == 1 else -1]), RATE)
    assert (result.channel, result.mos) == (channel, monitor.score(CALLER, heard, RATE).mos)


@pytest.mark.parametrize("wait", [0 * CALLEE, CALLEE], ids=["silence", "talk"])
def test_the_reference_may_start_after_minutes(wait):
    late = np.r_[np.resize(wait, 148 * RATE), CALLER]  # It ends in a pause.
    result = monitor.score(CALLER, stereo(np.resize(CALLEE, len(late)), late), RATE)
    assert (result.channel, result.mos_min > 4.4) == (2, True)
    assert (result.delay_seconds, result.coverage_ratio) == pytest.approx((148, 1), abs=0.01)


def test_a_channel_that_soon_goes_dead_is_still_the_one_that_carries_the_reference():
    dying = np.pad(PROMPT[: 6 * RATE], (0, 14 * RATE))
    result = monitor.score(PROMPT[: 20 * RATE], stereo(PROMPT[-20 * RATE :], dying), RATE)
    assert (result.channel, result.cause) == (2, "dead_air")


def test_of_two_channels_that_carry_the_reference_the_worse_is_scored():
    assert monitor.score(CALLEE, stereo(CALLEE, NOISY_CALLEE), RATE).channel == 2


def test_without_a_reference_the_worst_channel_is_scored():
    both = stereo(CALLER, NOISY_CALLEE, 0 * CALLER)
    worst, chosen = monitor.score(None, both, RATE), monitor.score(None, both, RATE, channel=1)
    assert (worst.channel, worst.mos) == (2, monitor.score(None, NOISY_CALLEE, RATE).mos)
    assert (chosen.channel, chosen.mos) == (1, monitor.score(None, CALLER, RATE).mos)


def test_channels_that_hold_the_same_are_one_and_opposite_ones_do_not_cancel():
    assert monitor.score(None, stereo(CALLER, CALLER), RATE).channel is None
    assert monitor.score(CALLER, stereo(CALLER, -CALLER), RATE).mos > 4.5


@pytest.mark.parametrize(
    ("degraded", "channels", "is_clean"),
    [
        (stereo(NOISY_CALLEE, CALLER), (2, 1), False),
        (stereo(CALLER, 0 * CALLEE), (2, 2), False),
        (CALLEE, (2, None), True),
        ((CALLER + CALLEE) / 2, (None, None), True),
    ],
    ids=["swapped", "one lost", "one party", "mixed"],
)
def test_a_reference_may_have_a_party_on_each_channel_too(degraded, channels, is_clean):
    result = monitor.score(stereo(CALLER, CALLEE), degraded, RATE)
    assert ((result.reference_channel, result.channel), result.mos > 4.4) == (channels, is_clean)


def test_too_many_channels_need_a_choice():
    many = np.random.default_rng(0).normal(0, 0.1, (2 * RATE, 17))
    with pytest.raises(monitor.InputError, match="17 channels that differ"):
        monitor.score(None, many, RATE)
    assert monitor.score(None, many, RATE, channel=17).channel == 17


@pytest.mark.parametrize(
    ("degraded", "covered"),
    [
        (PROMPT, 1),
        (np.pad(PROMPT, 5 * RATE), 1),
        (PROMPT[: 10 * RATE], 0.25),
        (PROMPT[20 * RATE :], 0.5),
        (np.pad(PROMPT[: 20 * RATE], (0, len(PROMPT) - 20 * RATE)), 1),  # Dead air is damage, and is scored.
    ],
)
def test_how_much_of_the_reference_is_covered(degraded, covered):
    assert monitor.score(PROMPT, degraded, RATE).coverage_ratio == pytest.approx(covered, abs=0.03)


def test_paths_and_arrays_mix(tmp_path):
    soundfile.write(sent := tmp_path / "sent.wav", CALLEE, RATE, "FLOAT")
    soundfile.write(heard := tmp_path / "heard.wav", NOISY_CALLEE, RATE, "FLOAT")
    expected = monitor.score(CALLEE, NOISY_CALLEE, RATE)
    assert monitor.score(sent, str(heard)) == expected
    assert monitor.score(sent, NOISY_CALLEE, RATE) == monitor.score(CALLEE, heard, RATE) == expected
    assert monitor.score(None, heard).coverage_ratio is None


def test_a_pipe_may_have_two_channels(tmp_path):
    soundfile.write(tmp_path / "call.wav", stereo(CALLER, CALLEE), RATE)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(
        target=pipe.write_bytes, args=[(tmp_path / "call.wav").read_bytes()], daemon=True
    ).start()
    assert monitor.score(CALLEE, pipe, RATE) == monitor.score(CALLEE, tmp_path / "call.wav", RATE)


def test_the_command_names_the_channel_and_takes_one(callscope, tmp_path):
    write_audio(tmp_path / "callee.wav", CALLEE, RATE)
    soundfile.write(tmp_path / "call.wav", stereo(CALLER, CALLEE)[: 9 * RATE], RATE)
    table = callscope("score", "callee.wav", "call.wav", "--plot", "a.png", cwd=tmp_path).stdout
    rows = [" ".join(line.split()) for line in table.splitlines()]
    assert "Channel 2" in rows
    assert any(row.startswith(("Reference covered 4", "Reference covered 5")) for row in rows)
    for options, is_clean in ((["Left"], False), (["2"], True)):
        process = callscope("score", "callee.wav", "call.wav", "--json", "--channel", *options, cwd=tmp_path)
        result = json.loads(process.stdout)
        assert (result["channel"], result["mos"] > 4) == (1 + is_clean, is_clean)
    (visqol,) = choose_judges(["visqol"], None, None, False)
    assert visqol.score(Files(tmp_path / "callee.wav", tmp_path / "call.wav")).channel == 2
    assert "has no channel 3" in callscope("score", "call.wav", "--channel", 3, cwd=tmp_path).stderr


def test_a_batch_scores_every_kind_of_file_and_survives_a_text_file(callscope, tmp_path):
    speech = PROMPT[: 6 * RATE]
    write_audio(tmp_path / "a.wav", speech, RATE)
    for name in ("a.flac", "a.ogg", "a.mp3", "a.sln16"):
        write_audio(tmp_path / name, speech, RATE)
    write_audio(tmp_path / "a.PCMU", resample(speech, RATE, 8000), 8000)
    (tmp_path / "a.g722").write_bytes(encode(speech, RATE, "G722").payloads.tobytes())
    unfinished = bytearray((tmp_path / "a.wav").read_bytes())
    unfinished[4:8] = unfinished[40:44] = bytes(4)
    (tmp_path / "unfinished.wav").write_bytes(unfinished)
    for name, codec, form in (("a.m4a", "aac", "fltp"), ("a.webm", "libopus", "flt")):
        with av.open(tmp_path / name, "w") as container:
            stream = container.add_stream(codec, 48000, layout="mono")
            frame = av.AudioFrame.from_ndarray(resample(speech, RATE, 48000)[np.newaxis], form, "mono")
            frame.sample_rate, frame.pts = 48000, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    names = ["all.csv", *sorted(path.name for path in tmp_path.iterdir())]
    (tmp_path / "all.csv").write_text("reference,degraded\n" + "".join(f"a.wav,{name}\n" for name in names))
    text, *rows = map(
        json.loads, callscope("score", "--batch", tmp_path / "all.csv", "--json").stdout.splitlines()
    )
    assert "not an audio file" in text["error"]
    assert [row["degraded"] for row in rows if row["mos"] > 3.8] == names[1:]


def test_version(callscope):
    assert callscope("--version").stdout == f"callscope {version('callscope')}\n"
