"""Finding a reference, and staying on it."""

import tracemalloc

import numpy as np
import pytest
import soxr
from hypothesis import example, given, settings
from hypothesis import strategies as st

import monitor
from monitor.quality.matching.library import Library
from monitor.quality.scorer import Scorer
from monitor.synth import damage
from monitor.synth.network import Impairments
from monitor.synth.offline import transmit

RATE = 16000


def seconds(count):
    return np.zeros(round(count * RATE), np.float32)


def live(prompts, samples, rate=RATE):
    scorer = Scorer(Library({name: (audio, RATE) for name, audio in prompts.items()}), rate)
    return scorer.push(samples) + scorer.finish(), scorer.summary()


def scores(windows, start=0, end=np.inf):
    return [each.mos for each in windows if start <= each.start_seconds and each.end_seconds <= end]


@settings(max_examples=8)
@example([160] * 4)
@given(st.lists(st.integers(1, 40_000), min_size=1, max_size=6).filter(lambda sizes: sum(sizes) > 500))
def test_chunk_sizes_change_nothing(prompt, sizes):
    heard = transmit(prompt[3 * RATE : 14 * RATE], RATE, "PCMU", Impairments(loss=0.05)).samples
    whole, parts = (monitor.StreamScorer(prompt, 8000, reference_rate=RATE) for _ in range(2))
    edges = np.cumsum(np.resize(sizes, len(sizes) * (len(heard) // sum(sizes) + 1)))
    windows = [window for chunk in np.split(heard, edges) for window in parts.push(chunk)] + parts.finish()
    assert windows == whole.push(heard) + whole.finish()
    assert len(windows) == 8


def test_a_stream_that_ends_in_mid_word_does_not_jump(prompt):
    heard = transmit(prompt[: 10 * RATE], RATE, "opus").samples
    (window,), _ = live({"prompt": prompt}, heard[100_027 : 100_027 + 53_440], 16000)
    assert window.measures["jumps_per_second"] == 0 and window.mos > 4.2


@pytest.mark.parametrize("codec", ["PCMA", "G722", "opus"])
def test_keeping_a_call_in_16_bits_changes_no_score(prompt, codec):
    heard, rate = transmit(0.1 * prompt[: 10 * RATE], RATE, codec)
    results = []
    for compact in (False, True):
        scorer = Scorer(Library({}), rate, compact=compact)
        results.append(scores([window for chunk in np.split(heard, 50) for window in scorer.push(chunk)]))
    assert results[0] and results[1] == pytest.approx(results[0], abs=0.005)


def test_a_file_and_a_stream_give_the_same_score(prompt):
    heard = transmit(prompt[: 20 * RATE], RATE, "PCMU", Impairments(loss=0.05)).samples
    windows, summary = live({"prompt": prompt}, heard, 8000)
    as_file = monitor.score(prompt, heard, RATE, degraded_rate=8000)
    assert summary.mos == pytest.approx(as_file.mos, abs=0.01)
    assert np.mean(scores(windows)) == pytest.approx(as_file.mos, abs=0.15)


@pytest.mark.parametrize("delay", [0.0005, 0.0103, 0.02, 0.3371, 1.0, 1.9995])
@pytest.mark.parametrize("loss", [0, 0.05])
def test_delay_is_not_damage(prompt, delay, loss):
    speech = prompt[: 12 * RATE]
    heard = transmit(speech, RATE, "G722", Impairments(loss=loss)).samples
    on_time, late = (
        monitor.score(speech, heard, RATE),
        monitor.score(speech, np.r_[seconds(delay), heard], RATE),
    )
    assert late.mos == pytest.approx(on_time.mos, abs=0.1)
    assert late.delay_seconds - on_time.delay_seconds == pytest.approx(delay, abs=0.002)


@pytest.mark.parametrize("ppm", [-200, 200])
def test_five_minutes_of_drift_cost_nothing(prompt, ppm):
    looped = np.tile(prompt, 8)[: 300 * RATE]
    steady = live({"prompt": prompt}, looped)[1]
    windows, drifting = live({"prompt": prompt}, soxr.resample(looped, RATE, RATE * (1 + ppm / 1e6)))
    assert drifting.mos == pytest.approx(steady.mos, abs=0.1)
    assert drifting.mos_min > 4.3
    assert all(window.state == "scored" for window in windows)


def test_steps_in_pauses_cost_nothing(prompt):
    silent = np.flatnonzero(np.convolve(prompt != 0, np.ones(RATE // 5), "same") == 0)
    pieces = np.split(prompt, silent[np.diff(silent, prepend=0) > RATE])
    step = 60 * RATE // 1000
    stepped = np.concatenate(
        [np.r_[seconds(0.06), piece] if i % 3 else piece[step:] for i, piece in enumerate(pieces)]
    )
    assert len(pieces) > 8
    assert monitor.score(prompt, stepped, RATE).mos == pytest.approx(
        monitor.score(prompt, prompt, RATE).mos, abs=0.1
    )


@pytest.mark.parametrize("factor", [0.95, 1.05])
def test_a_moment_of_stretching_is_followed(prompt, factor):
    before, moment, after = np.split(prompt[: 12 * RATE], [5 * RATE, 6 * RATE])
    result = monitor.score(prompt, np.r_[before, soxr.resample(moment, RATE, RATE * factor), after], RATE)
    assert result.mos > 4.3


def test_speech_that_is_cut_out_is_damage(prompt):
    speech = prompt[: 12 * RATE]
    result = monitor.score(speech, speech[np.arange(len(speech)) % (RATE // 3) >= 640], RATE)
    assert 1.8 < result.mos < 3.4
    assert result.cause == "dropouts"
    assert result.measures["jumps_per_second"] > 1


def test_a_loud_click_does_not_mislead_the_alignment(prompt):
    heard = np.r_[seconds(0.16), prompt[: 8 * RATE] / 100]
    heard[10:20] = 0.9
    result = monitor.score(prompt, heard, RATE)
    assert result.delay_seconds == pytest.approx(0.16, abs=0.002)
    assert result.measures["gap_ratio"] < 0.01


@pytest.mark.parametrize("start", [0, 7.77, 23.456, 38.9])
@pytest.mark.parametrize("gap", [0, 1.3])
def test_it_joins_a_looping_prompt_anywhere(prompt, other_speech, start, gap):
    looped = np.r_[prompt[int(start * RATE) :], seconds(gap), prompt[: 9 * RATE]]
    windows, summary = live({"other": other_speech, "wanted": prompt}, transmit(looped, RATE).samples, 8000)
    assert (summary.reference, summary.scale, summary.delay_seconds) == ("wanted", "narrowband", None)
    assert summary.mos_min > 4.1
    assert sum(window.method != "reference" for window in windows) <= 1


def test_one_prompt_may_follow_another(prompt, other_speech):
    windows, summary = live(
        {"a": prompt, "b": other_speech}, np.r_[prompt[-8 * RATE :], other_speech[: 8 * RATE]]
    )
    assert (windows[0].reference, windows[-1].reference) == ("a", "b")
    assert summary.mos_min > 4.3


def test_silence_after_a_prompt_is_not_a_score(prompt):
    windows, summary = live({"prompt": prompt}, np.r_[prompt[-10 * RATE :], seconds(15)])
    assert summary.mos_min > 4.3
    assert {(window.state, window.mos) for window in windows[-10:]} == {("silent", None)}


@pytest.mark.parametrize("resumed", [0, 5, 20])
@pytest.mark.parametrize("noise", [0, 0.03])
def test_an_outage_scores_low_and_the_place_is_found_again(prompt, resumed, noise):
    outage = np.random.default_rng(0).normal(0, noise, 7 * RATE).astype(np.float32)
    heard = np.r_[prompt[: 8 * RATE], outage, prompt[(15 - resumed) % 40 * RATE :][: 5 * RATE]]
    windows, _ = live({"prompt": prompt}, heard)
    assert max(scores(windows, 8, 15)) < 1.5
    assert {each.cause for each in windows[9:11]} == {"noise" if noise else "dead_air"}
    assert min(scores(windows, 0, 8) + scores(windows, 16)) > 4.3


def test_dead_air_outlasts_the_end_of_the_prompt(prompt):
    windows, _ = live({"prompt": prompt}, np.r_[prompt[28 * RATE : 34 * RATE], seconds(20)])
    assert {(window.mos, window.cause) for window in windows[7:]} == {(1.0, "dead_air")}


def test_other_speech_is_never_scored_against_the_prompt(prompt, other_speech):
    for samples in (other_speech, prompt[::-1].copy()):
        assert "reference" not in {window.method for window in live({"prompt": prompt}, samples)[0]}


@pytest.mark.parametrize(("snr", "loss"), [(5, 0), (40, 0.3)])
def test_a_badly_damaged_prompt_is_found(prompt, snr, loss):
    noisy = damage.add_noise(prompt[5 * RATE : 20 * RATE], RATE, snr)
    windows, summary = live(
        {"prompt": prompt}, transmit(noisy, RATE, "PCMU", Impairments(loss=loss)).samples, 8000
    )
    assert summary.mos < 2.8
    assert {window.method for window in windows[2:]} == {"reference"}


def test_each_leg_is_scored_against_the_one_before(other_speech):
    speech = other_speech[: 20 * RATE]
    first = transmit(speech, RATE, "G722").samples
    second = transmit(first, RATE, "G722", Impairments(loss=0.1)).samples
    legs = [(np.r_[seconds(0.04), second], 0.7), (first, 0.0), (second, 0.33)]
    library = Library({}, pair_legs=True)
    scorers = [Scorer(library, RATE, started_at=start) for _, start in legs]
    for tick in range(1, 106):
        for scorer, (samples, start) in zip(scorers, legs, strict=True):
            begin, end = (max(round((time / 5 - start) * RATE), 0) for time in (tick - 1, tick))
            scorer.push(samples[begin:end])
    relayed, source, lossy = (scorer.summary() for scorer in scorers)
    assert source.reference is None
    assert (lossy.reference, lossy.cause, lossy.delay_seconds) == (
        "leg",
        "dropouts",
        pytest.approx(0.33, abs=0.005),
    )
    assert lossy.mos <= lossy.hop_mos < 3.6
    assert relayed.delay_seconds == pytest.approx(0.41, abs=0.03)
    assert relayed.hop_mos > 4.3


def test_memory_stays_flat(prompt):
    scorer, used = Scorer(Library({"prompt": (prompt, RATE)}), RATE), []
    tracemalloc.start()
    for _ in range(6):
        for chunk in np.array_split(prompt, 200):
            scorer.push(chunk)
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[-1] < used[1] + 100_000
