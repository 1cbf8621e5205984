import numpy as np
import pytest

import monitor
from monitor.audio.files import read_audio
from monitor.synth import damage
from monitor.synth.offline import transmit

RATE = 16000


@pytest.fixture(scope="module")
def phrases(prompt):
    """Five stretches of about 1.5 s, each cut at its quietest moments and without pauses at its ends."""
    powers, is_speech = damage.speech_blocks(prompt, RATE)
    spoken = prompt[: len(powers[:-1]) * 320].reshape(-1, 320)[
        np.convolve(is_speech, np.ones(5), "same")[:-1] > 0
    ]
    levels = spoken.std(axis=1)
    cuts = [start + levels[start : start + 25].argmin() for start in range(0, 450, 75)]
    return [part.ravel() for part in np.split(spoken, cuts)[1:-1]]


def spoken(phrases, pause_seconds):
    pause = np.zeros(round(pause_seconds * RATE), np.float32)
    return np.concatenate([part for phrase in phrases for part in (phrase, pause)])


@pytest.mark.parametrize(("sent", "heard"), [(0.3, 0.6), (0.3, 0.8), (0.2, 0.9), (0.8, 0.3), (0.6, 0.25)])
def test_pauses_of_another_length_cost_nothing(phrases, sent, heard):
    reference = spoken(phrases, sent)
    call = transmit(spoken(phrases, heard), RATE, "PCMU")
    assert monitor.score(reference, call.samples, RATE, degraded_rate=call.rate).mos > 4.2


def test_longer_pauses_cost_nothing_more_in_noise(phrases):
    reference = spoken(phrases, 0.3)
    same, longer = (damage.add_noise(spoken(phrases, seconds), RATE, 25) for seconds in (0.3, 0.7))
    assert monitor.score(reference, longer, RATE).mos > monitor.score(reference, same, RATE).mos - 0.2


def test_silence_put_into_a_word_is_a_dropout(phrases):
    loudest = [np.abs(phrase).argmax() for phrase in phrases]
    stalled = [
        np.insert(phrase, at, np.zeros(RATE * 3 // 10)) for phrase, at in zip(phrases, loudest, strict=True)
    ]
    score = monitor.score(spoken(phrases, 0.3), spoken(stalled, 0.3), RATE)
    assert (score.mos < 3.3, score.cause) == (True, "dropouts")


def test_speech_that_is_lost_after_a_pause_is_a_dropout(phrases):
    cut = [
        np.concatenate((np.zeros(RATE * 4 // 10, np.float32), phrase[RATE * 4 // 10 :])) for phrase in phrases
    ]
    score = monitor.score(spoken(phrases, 0.4), spoken(cut, 0.4), RATE)
    assert (score.mos < 2.5, score.cause) == (True, "dropouts")


@pytest.mark.parametrize("name", ["pauses-longer-300.flac", "pauses-longer-500.flac"])
def test_recordings_with_longer_pauses(data, name):
    reference, degraded = (read_audio(data / "awkward" / each) for each in ("pauses-reference.flac", name))
    assert monitor.score(reference.samples, degraded.samples, reference.rate).mos > 4.2


def test_a_stream_that_never_speaks_is_dead_air_in_every_window(phrases):
    reference = np.pad(spoken(phrases, 0.3), (3 * RATE, 0))
    score = monitor.score(reference, 0 * reference, RATE)
    assert (score.mos, score.mos_min, score.cause) == (1, 1, "dead_air")
