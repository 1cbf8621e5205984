import numpy as np
import pytest

import monitor
from monitor.audio.files import Audio, read_audio, resample, write_audio
from monitor.audio.prompt import builtin_prompt
from monitor.errors import InputError
from monitor.quality.matching.library import Library
from monitor.quality.scorer import Scorer
from monitor.synth import damage
from monitor.synth.network import Impairments
from monitor.synth.offline import transmit

RATE = 16000
SECONDS = np.arange(8 * RATE) / RATE


@pytest.fixture(scope="module")
def speech():
    return builtin_prompt().samples[: 12 * RATE]


def sines(*pitches):
    return sum(0.1 * np.sin(2 * np.pi * hz * SECONDS) for hz in pitches).astype(np.float32)


def live(*streams, prompts=None, **options):
    """The scorers of streams that start 100 ms apart, and the windows of each."""
    library = Library(prompts or {}, pair_legs=True)
    scorers = [
        Scorer(library, rate, started_at=0.1 * number, **options) for number, (_, rate) in enumerate(streams)
    ]
    windows = [[] for _ in streams]
    for second in range(len(streams[0].samples) // streams[0].rate):
        for (samples, rate), scorer, found in zip(streams, scorers, windows, strict=True):
            found += scorer.push(samples[second * rate :][:rate])
    return scorers, windows


@pytest.mark.parametrize(
    ("codec", "scale"), [("PCMU", "narrowband"), ("G722", "wideband"), ("opus", "wideband")]
)
def test_a_clean_call_scores_well_on_every_rating(speech, codec, scale):
    score = monitor.score(None, *transmit(speech, RATE, codec))
    assert (score.method, score.scale, score.cause, score.nsim) == ("no_reference", scale, None, None)
    assert score.mos >= 4.1
    others = score.noisiness, score.discontinuity, score.coloration, score.loudness, score.sig, score.bak
    assert min(*others, score.ovrl, score.mos_min) > 3.7


@pytest.mark.parametrize(
    ("cause", "fault"),
    [
        ("noise", lambda x: damage.add_noise(x, RATE, 15)),
        ("noise", lambda x: damage.add_noise(x, RATE, 0)),
        ("echo", lambda x: damage.add_echo(x, RATE, 0.2, -8)),
        ("echo", lambda x: damage.add_echo(x, RATE, 0.25, -20)),
        ("clipping", lambda x: damage.amplify(damage.clip(x, 24), 12)),
        ("bandwidth", lambda x: damage.limit_band(x, RATE, 0, 1500)),
        ("dropouts", lambda x: transmit(x, RATE, "G722", Impairments(loss=0.2, burst_packets=3)).samples),
    ],
)
def test_a_fault_scores_low_and_is_named(speech, cause, fault):
    score = monitor.score(None, fault(speech), RATE)
    assert score.mos < 3.5
    assert score.cause == cause


@pytest.mark.parametrize(
    ("state", "samples"),
    [
        ("silent", np.zeros(8 * RATE, np.float32)),
        ("silent", np.random.default_rng(0).normal(0, 0.001, 8 * RATE).astype(np.float32)),
        ("non_speech", np.random.default_rng(0).normal(0, 0.1, 8 * RATE).astype(np.float32)),
        ("non_speech", sines(440, 480) * (SECONDS % 6 < 2)),
        ("non_speech", sines(770, 1336) * (SECONDS % 0.2 < 0.1)),
        ("non_speech", sines(1000)),
        ("non_speech", np.float32(SECONDS % 0.02 * 20 - 0.2)),
    ],
    ids=["zeros", "room", "hiss", "ringback", "dtmf", "test tone", "repeated packet"],
)
def test_what_is_not_speech_gets_no_score(state, samples):
    for audio in (Audio(samples, RATE), transmit(samples, RATE, "PCMA")):
        score = monitor.score(None, *audio)
        assert (score.state, score.mos) == (state, None)


def test_music_gets_no_score(data):
    music = read_audio(data / "visqol" / "guitar48_stereo.flac", RATE)
    assert monitor.score(None, *transmit(*music, "PCMU")).state == "non_speech"


def test_chunk_sizes_do_not_matter(speech):
    noisy, results = damage.add_noise(speech, RATE, 25), []
    for size in (160, 7919, len(noisy)):
        scorer = monitor.StreamScorer(None, RATE)
        windows = [
            window for at in range(0, len(noisy), size) for window in scorer.push(noisy[at : at + size])
        ]
        results.append(windows + scorer.finish())
    small, odd, whole = ([window.mos for window in windows] for windows in results)
    assert small == pytest.approx(whole, abs=0.002)
    assert odd == pytest.approx(whole, abs=0.002)
    assert scorer.summary().mos == pytest.approx(monitor.score(None, noisy, RATE).mos)


@pytest.mark.parametrize("window_seconds", [0.5, 10])
def test_short_and_long_windows_agree_with_the_usual_ones(speech, window_seconds):
    noisy = damage.add_noise(speech, RATE, 20)
    scorer = monitor.StreamScorer(None, RATE, window_seconds=window_seconds, hop_seconds=0.5)
    scorer.push(noisy)
    assert scorer.summary().mos == pytest.approx(monitor.score(None, noisy, RATE).mos, abs=0.3)


@pytest.mark.parametrize("rate", [11025, 22050, 48000])
def test_any_sample_rate_is_scored(speech, rate):
    assert monitor.score(None, resample(speech, RATE, rate), rate).mos > 3.6


def test_too_little_audio_and_an_unprocessed_file_are_refused(speech):
    with pytest.raises(InputError, match="shorter than 1 s"):
        monitor.score(None, speech[: RATE // 2], RATE)
    with pytest.raises(InputError, match="needs a reference"):
        monitor.score(None, speech, RATE, unprocessed=speech)


def test_a_telephone_call_in_a_wider_codec_scores_as_it_did(speech):
    telephone = transmit(speech, RATE, "PCMU")
    before, after, wide = (
        live(audio)[0][0].summary()
        for audio in (telephone, transmit(*telephone, "opus"), transmit(speech, RATE, "opus"))
    )
    assert (before.scale, after.scale, wide.scale) == ("narrowband", "narrowband", "wideband")
    assert after.mos == pytest.approx(before.mos, abs=0.2)


def test_a_perfect_hop_does_not_hide_what_came_before_it(speech):
    lossy = transmit(speech, RATE, "PCMU", Impairments(loss=0.2, burst_packets=2))
    first, second = (scorer.summary() for scorer in live(lossy, lossy)[0])
    assert (first.method, second.reference, second.cause) == ("no_reference", "leg", "dropouts")
    assert second.hop_mos > 4.4
    assert second.mos == pytest.approx(first.mos, abs=0.2)


def test_a_later_leg_is_scored_in_windows_of_under_a_second(speech):
    call = transmit(speech, RATE, "PCMU")
    second = live(call, call, window_seconds=0.5, hop_seconds=0.5)[0][1].summary()
    assert second.reference == "leg"
    assert second.mos > 4


def test_tones_are_not_scored_as_legs():
    digits = Audio(sines(697, 1209) * np.repeat(np.random.default_rng(0).random(80) < 0.5, RATE // 10), RATE)
    assert {window.state for windows in live(digits, digits)[1] for window in windows} == {"non_speech"}


def test_a_call_that_goes_on_after_its_prompt_is_summed_up_whole(speech):
    talk = damage.add_noise(builtin_prompt().samples[12 * RATE :], RATE, 10)
    (scorer,), (windows,) = live(
        Audio(np.concatenate((speech, talk)), RATE), prompts={"hello": (speech, RATE)}
    )
    summary = scorer.summary()
    assert (windows[0].method, windows[-1].method) == ("reference", "no_reference")
    assert (summary.method, summary.reference, summary.nsim) == ("no_reference", None, None)
    assert windows[-1].mos < summary.mos < windows[0].mos


def test_the_command_scores_one_file(callscope, speech, tmp_path):
    write_audio(tmp_path / "call.wav", speech, RATE)
    result = callscope("score", tmp_path / "call.wav", "--plot", tmp_path / "call.png")
    assert result.returncode == 0, result.stderr
    assert "no_reference" in result.stdout
    assert (tmp_path / "call.png").stat().st_size


@pytest.mark.parametrize(
    "name", ["ms2_audio-80-75-0c60.pcapng", "ws_SIP_DTMF2.pcap", "sipnab_register-invite-reinvite-bye.pcap"]
)
def test_the_knocks_and_rustling_of_real_captures_get_no_score(data, name):
    assert {stream.mos for stream in monitor.analyze(data / "captures" / name)} == {None}
