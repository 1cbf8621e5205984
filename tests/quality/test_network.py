"""The network's arithmetic, what it hears, and its part in a score with a reference."""

import ctypes
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import monitor
from monitor.audio.files import Audio, read_audio, resample
from monitor.quality.model import SHIPPED
from monitor.quality.no_reference.activations import Activations
from monitor.quality.no_reference.network import CEILING, history_size, run_trunk, shipped_network
from monitor.quality.no_reference.rows import CARRIED, rows_of
from monitor.quality.track import excerpt_of
from monitor.synth import damage
from monitor.synth.network import Impairments
from monitor.synth.offline import transmit
from tests.audio import encoders

RATE, NARROW = 16000, 8000
SECONDS = np.arange(6 * NARROW) / NARROW


@pytest.fixture(scope="module")
def talkers(data):
    """Recordings that training has not heard, at the usual level."""
    folders = (data / "speech" / name for name in ("en_librispeech", "en_speechocean"))
    clips = [
        read_audio(path, NARROW).samples
        for folder in folders
        for path in sorted(folder.glob("*.flac"))[:16:4]
    ]
    return [clip[: len(clip) // 160 * 160] * np.float32(0.04 / clip.std()) for clip in clips]


def windows_of(audio):
    scorer = monitor.StreamScorer(None, audio.rate)
    return scorer.push(audio.samples) + scorer.finish()


def through_g729(samples, lost):
    """As a gateway plays it, with the decoder's own concealment of each lost 20 ms."""
    library, state = encoders.state_of("bcg729", "initBcg729DecoderChannel")
    played = np.zeros((len(samples) // 80, 80), np.int16)
    for frame, is_lost, out in zip(encoders.g729(samples.clip(-1, 1)), lost.repeat(2), played, strict=True):
        library.bcg729Decoder(state, frame, 10, int(is_lost), 0, 0, ctypes.c_void_p(out.ctypes.data))
    return transmit(played.ravel() / np.float32(32768), NARROW).samples


def test_the_trunk_is_causal_convolutions(prompt):
    excerpt, trunk = excerpt_of(prompt[: 2 * RATE], RATE), shipped_network().trunk
    steps, stored = rows_of(*excerpt, np.zeros(CARRIED, np.float32)), []
    for number, (weights, bias) in enumerate(trunk):
        span = weights.shape[1] // steps.shape[1]
        padded = np.pad(steps, ((span - 1, 0), (0, 0)))
        spans = np.array([padded[t : t + span].ravel() for t in range(len(steps))])
        steps = (spans @ weights.T + bias).clip(0, CEILING)
        if number == 1:
            blocks = steps.reshape(-1, 5, steps.shape[1])
            steps = np.hstack((blocks.mean(axis=1), blocks.max(axis=1)))
        stored += [steps] * (number >= 1)
    codes = run_trunk(trunk, *excerpt, np.zeros(history_size(trunk), np.float32))
    assert codes[:, :-1] == pytest.approx(np.hstack(stored) * 255 / CEILING, abs=0.51)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 100), max_size=8))
def test_activations_do_not_depend_on_how_the_blocks_arrive(prompt, cuts):
    excerpt = excerpt_of(prompt[: 10 * RATE], RATE)
    whole, pieces = (Activations(shipped_network(), 4000) for _ in range(2))
    whole.extend(excerpt, 0)
    for first, last in pairwise([0, *sorted(cuts), 100]):
        pieces.extend(excerpt.part(5 * first, 5 * last), 100 * first)
    assert pieces.pooled(5000, 9000) == pytest.approx(whole.pooled(5000, 9000), abs=0.04)


def qam(random):
    symbols = random.integers(4, size=(2, 6 * 2400)).astype(np.float32) - 1.5
    real, imaginary = (resample(part, 2400, NARROW) for part in symbols)
    return 0.1 * (real * np.cos(2 * np.pi * 1700 * SECONDS) + imaginary * np.sin(2 * np.pi * 1700 * SECONDS))


def fsk(random):
    pitches = np.where(random.random(6 * 300) < 0.5, 1650, 1850)[(SECONDS * 300).astype(int)]
    return 0.15 * np.sin(2 * np.pi * np.cumsum(pitches) / NARROW)


def random_mu_law(random):
    levels = random.uniform(-1, 1, len(SECONDS))
    return np.sign(levels) * (256 ** np.abs(levels) - 1) / 260


@pytest.mark.parametrize(
    ("sound", "make"),
    [
        ("modem", qam),
        ("modem", fsk),
        ("static", random_mu_law),
        ("tones", lambda _: 0.1 * np.sin(2 * np.pi * 425 * SECONDS) * (SECONDS % 1 < 0.5)),
        ("noise", lambda random: random.normal(0, 0.01, len(SECONDS))),
        ("silence", lambda random: random.normal(0, 0.0005, len(SECONDS))),
        ("silence", lambda _: 0 * SECONDS),
    ],
)
def test_a_sound_that_is_not_speech_is_named_and_gets_no_score(sound, make):
    windows = windows_of(transmit(np.float32(make(np.random.default_rng(0))), NARROW))
    assert {(window.sound, window.mos) for window in windows} == {(sound, None)}


def test_music_is_named_and_an_announcement_over_it_is_speech(data, talkers):
    music = read_audio(data / "visqol" / "guitar48_stereo.flac", NARROW).samples
    assert {window.sound for window in windows_of(transmit(music, NARROW))} == {"music"}
    mixes = (transmit(damage.add_noise(clip, NARROW, 10, music), NARROW) for clip in talkers)
    assert np.mean([monitor.score(None, *mix).mos for mix in mixes]) > 3.6


def test_loss_that_a_gateway_concealed_is_heard(talkers):
    pairs = []
    for seed, clip in enumerate(talkers):
        count = len(clip) // 160
        lost = (np.random.default_rng(seed).random(count) < 0.15).repeat(4)[:count]
        heard = through_g729(clip, lost)
        pairs.append((monitor.score(clip, heard, NARROW), monitor.score(None, heard, NARROW)))
    compared, alone = (np.mean([score.mos for score in scores]) for scores in zip(*pairs, strict=True))
    assert alone == pytest.approx(compared, abs=0.4)
    assert alone < 3
    assert {score.cause for pair in pairs for score in pair} == {"dropouts"}


def test_g729_without_loss_has_no_dropouts(talkers):
    heard = (Audio(through_g729(clip, np.zeros(len(clip) // 160, bool)), NARROW) for clip in talkers)
    windows = [window for audio in heard for window in windows_of(audio) if window.mos]
    assert np.mean([window.mos for window in windows]) > 3.7
    assert not [window for window in windows if window.cause == "dropouts" and window.mos < 3.6]


def test_speech_that_skips_is_marked_down(talkers):
    random = np.random.default_rng(0)
    skipping = (clip.reshape(-1, 160)[random.random(len(clip) // 160) > 0.1].ravel() for clip in talkers)
    assert np.mean([monitor.score(None, *transmit(clip, NARROW)).mos for clip in skipping]) < 3.8


def test_ruined_speech_gets_a_low_score(talkers):
    random = np.random.default_rng(0)
    for clip in talkers:
        gaps = monitor.score(None, clip * (random.random(len(clip) // 160) > 0.75).repeat(160), NARROW)
        faint = monitor.score(None, *transmit(damage.amplify(clip, -35), NARROW))
        assert (gaps.mos < 2, gaps.cause) == (True, "dropouts")
        assert (faint.mos < 3.3, faint.cause) == (True, "too_quiet")


def test_a_faint_voice_in_a_talkers_pause_is_not_the_talker(talkers):
    samples = np.concatenate((talkers[0], damage.amplify(talkers[1], -35)))
    later = [
        window
        for window in windows_of(Audio(samples, NARROW))
        if window.start_seconds * NARROW > len(talkers[0])
    ]
    assert {window.state for window in later} == {"silent"}


def test_a_perfect_copy_of_a_poor_reference_keeps_the_top_score(prompt):
    poor = transmit(
        damage.add_noise(prompt[: 8 * RATE], RATE, 15), RATE, "G722", Impairments(loss=0.1)
    ).samples
    assert monitor.score(poor, poor, RATE).mos > 4.5


def test_a_model_from_a_file_is_not_corrected(prompt):
    speech = prompt[: 8 * RATE]
    score = monitor.score(speech, damage.add_noise(speech, RATE, 25), RATE, model=SHIPPED)
    assert (score.model, score.mos) == ("callscope-1", pytest.approx(3.152, abs=0.002))
