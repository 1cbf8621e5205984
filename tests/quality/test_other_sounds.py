"""What differs from the reference and is no damage: other talk, an echo, music on hold."""

import numpy as np
import pytest

from monitor.quality.matching.library import Library
from monitor.quality.pooling import pool
from monitor.quality.scorer import Scorer
from monitor.synth import damage
from monitor.synth.network import Impairments
from monitor.synth.offline import transmit
from tests.quality.test_following import RATE, live, scores


def after_a_leg(first, second):
    """The windows of the second stream, which trails the first by 50 ms."""
    library, windows = Library({}, pair_legs=True), []
    earlier, later = (Scorer(library, RATE, started_at=start) for start in (0.0, 0.05))
    for theirs, ours in zip(np.split(first, 100), np.split(second, 100), strict=True):
        earlier.push(theirs)
        windows += later.push(ours)
    return windows


@pytest.fixture
def dialogue(prompt, other_speech):
    """Two talkers who take turns of 6 s."""
    turn = np.convolve(np.arange(24 * RATE) // (6 * RATE) % 2, np.ones(800) / 800, "same").astype(np.float32)
    return other_speech[: 24 * RATE] * (1 - turn), prompt[: 24 * RATE] * turn


@pytest.mark.parametrize("cut", [5.2, 6, 7.5, 8.9])
@pytest.mark.parametrize("codec", ["PCMU", "opus"])
def test_talk_that_cuts_a_prompt_short_is_no_damage(prompt, other_speech, cut, codec):
    spoken = np.r_[prompt[: int(cut * RATE)], other_speech[: 15 * RATE]]
    windows, summary = live({"prompt": prompt}, *transmit(spoken, RATE, codec))
    assert {window.method for window in windows if window.end_seconds > cut + 2} == {"no_reference"}
    assert summary.mos > 3.9
    assert [windows[0].reason, windows[-1].reason] == ["matched", "unmatched"]


def test_a_stream_that_moves_on_to_noisy_speech_is_let_go(prompt, other_speech):
    noisy = damage.add_noise(other_speech[: 20 * RATE], RATE, 15)
    windows, _ = live({"prompt": prompt}, np.r_[prompt[: 6 * RATE], noisy])
    assert "reference" not in {window.method for window in windows[-8:]}


@pytest.mark.parametrize("at", [5.2, 6, 7.5, 8.9])
def test_a_long_jump_is_not_taken_for_other_speech(prompt, at):
    before, _, after = np.split(prompt[: 16 * RATE], [int(at * RATE), int((at + 0.5) * RATE)])
    windows, _ = live({"prompt": prompt}, np.r_[before, after])
    assert sum(window.method != "reference" for window in windows) <= 1


def test_music_on_hold_is_let_go(prompt):
    time = np.arange(RATE // 2) / RATE
    pitches = 220 * 2 ** (np.random.default_rng(0).choice([0, 2, 4, 7, 9, 12], 40) / 12)
    notes = [np.sin(2 * np.pi * np.outer(time, [hz, 1.5 * hz, 2 * hz, 3 * hz])).sum(axis=1) for hz in pitches]
    music = (np.array(notes) * 0.03 * np.exp(-time)).ravel().astype(np.float32)
    windows, _ = live({"prompt": prompt}, np.r_[prompt[: 6 * RATE], music])
    assert {window.state for window in windows if window.end_seconds > 11} == {"non_speech"}


@pytest.mark.parametrize(
    ("frequencies", "on", "off"), [((440, 480), 2, 4), ((425,), 1, 4), ((400, 450), 0.4, 1.1)]
)
def test_ringback_after_a_cut_prompt_is_no_outage(prompt, frequencies, on, off):
    ring = np.sin(2 * np.pi * np.outer(np.arange(on * RATE) / RATE, frequencies)).sum(axis=1) * 0.1
    ringback = np.resize(np.r_[ring, np.zeros(int(off * RATE))], 14 * RATE).astype(np.float32)
    windows, _ = live({"prompt": prompt}, *transmit(np.r_[prompt[: 6 * RATE], ringback], RATE))
    assert "reference" not in {window.method for window in windows if window.end_seconds > 8}


@pytest.mark.parametrize("milliseconds", [10, 20, 30])
def test_a_stuck_buffer_is_no_music(prompt, milliseconds):
    loudest, size = np.abs(prompt[: 6 * RATE]).argmax(), milliseconds * RATE // 1000
    buzz = np.resize(prompt[loudest : loudest + size], 20 * RATE)
    windows, _ = live({"prompt": prompt}, np.r_[prompt[: 6 * RATE], buzz])
    assert max(scores(windows, 6)) < 2


def test_a_leg_that_is_switched_to_another_talker_is_not_damaged(other_speech):
    first = other_speech[: 20 * RATE]
    windows = after_a_leg(first, np.r_[first[: 9 * RATE], other_speech[30 * RATE : 41 * RATE]])
    assert {window.reference for window in windows if window.end_seconds <= 9} == {"leg"}
    assert {window.method for window in windows if window.end_seconds > 11} == {"no_reference"}


def test_a_conference_is_not_noise(dialogue):
    seen, unseen = dialogue
    summary = pool(after_a_leg(seen, seen + unseen))
    assert summary.mos > 4.1 and summary.mos_min > 3


@pytest.mark.parametrize(("gain_db", "snr_db"), [(-30, 60), (0, 8)])
def test_a_quiet_or_noisy_hop_is_still_a_hop(other_speech, gain_db, snr_db):
    first = other_speech[: 20 * RATE]
    windows = after_a_leg(first, damage.amplify(damage.add_noise(first, RATE, snr_db), gain_db))
    assert {window.reference for window in windows[2:]} == {"leg"}


def test_only_a_leg_that_carries_the_damage_inherits_it(other_speech):
    clean = other_speech[: 20 * RATE]
    lossy = transmit(clean, RATE, "G722", Impairments(loss=0.15)).samples[: len(clean)]
    transcoded = transmit(lossy, RATE, "opus").samples[: len(clean)]
    assert pool(after_a_leg(lossy, clean)).mos > 3.9
    assert pool(after_a_leg(lossy, transcoded)).mos < 3.2
