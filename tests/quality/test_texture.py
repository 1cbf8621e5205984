import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, signal

from monitor.audio.prompt import builtin_prompt
from monitor.quality import periodicity, texture
from monitor.quality.frames import RATES, band_count, scale_of
from monitor.quality.no_reference import echo
from monitor.quality.no_reference.outline import outline_of
from monitor.quality.no_reference.rows import CARRIED, rows_of
from monitor.quality.sample_buffer import SampleBuffer
from monitor.quality.track import active_level, excerpt_of
from monitor.synth import damage

seeds, rates = st.integers(0, 2**32 - 1), st.sampled_from(list(RATES.values()))
quick = settings(max_examples=20, deadline=None, derandomize=True)


def noise(seed, length):
    return np.random.default_rng(seed).normal(0, 0.05, length).astype(np.float32)


@quick
@given(rates, st.integers(4, 40), st.integers(1, 50))
def test_a_texture_does_not_depend_on_where_a_block_starts(rate, first, count):
    samples = builtin_prompt(rate).samples[rate : 3 * rate]
    buffer = SampleBuffer(rate, scale_of(rate))
    buffer.append(samples)
    buffer.load(20 * first - 62, buffer.end)
    part = buffer.excerpt(20 * first, 20 * (first + count))
    whole = excerpt_of(samples, rate).part(first, first + count)
    assert part.textures.astype(int) == pytest.approx(whole.textures, abs=1)


@pytest.mark.parametrize("hz", [90, 140, 260])
def test_a_buzz_has_its_pitch_and_a_deeper_ripple_than_noise(hz):
    buzz = sum(0.01 * np.cos(2 * np.pi * k * hz * np.arange(16000) / 16000) for k in range(1, 7500 // hz))
    voiced, hiss = (excerpt_of(np.float32(x), 16000).textures[5:-5] for x in (buzz, noise(0, 16000)))
    place = np.median(voiced[:, texture.PERIOD]) / 255
    assert 1000 / (2.5 * (14.3 / 2.5) ** place) == pytest.approx(hz, rel=0.03)
    for first in (texture.STEADINESS, texture.COMB_FIT):
        assert voiced[:, first : first + 3].mean() > hiss[:, first : first + 3].mean() + 10


@quick
@given(seeds, st.integers(30, 57))
def test_a_fading_copy_of_a_period_matches_at_its_lag(seed, half_period):
    fading = np.resize(noise(seed, 2 * half_period), 1600) * 0.8 ** (np.arange(1600) / (2 * half_period))
    copied, hiss = (
        excerpt_of(np.float32(x), 8000).textures[2:8, texture.PERIODICITY :]
        for x in (fading, noise(seed, 1600))
    )
    assert (copied[:, periodicity.LAG] == 2 * half_period).all()
    assert copied[:, periodicity.GAIN] / 255 == pytest.approx(0.64 / 1.64, abs=0.01)
    for match in periodicity.LOW_MATCH, periodicity.HIGH_MATCH:
        assert copied[:, match].min() > 245 > 2 * hiss[:, match].max()


@quick
@given(seeds)
def test_the_predictor_solves_the_normal_equations(seed):
    samples = signal.lfilter([1], [1, -1.2, 0.6], noise(seed, 2000))
    correlation, taps = np.float32(np.correlate(samples, samples[:-10])), np.empty(11, np.float32)
    left = texture._predictor(correlation, taps)
    assert -taps[1:] == pytest.approx(linalg.solve_toeplitz(correlation[:-1], correlation[1:]), abs=0.002)
    assert left == pytest.approx(taps @ correlation / correlation[0], abs=0.001)


@quick
@given(seeds, st.integers(33, 80))
def test_counting_bits_gives_the_autocorrelation_of_the_signs(seed, length):
    bits = np.random.default_rng(seed).integers(2, size=64 * length)
    found = echo._correlations(np.packbits(bits, bitorder="little").view(np.uint64)).ravel()
    for lag in range(64, 64 + len(found), 37):
        count = 64 * (length - 1 - lag // 64)
        assert found[lag - 64] == pytest.approx(2 * np.mean(bits[:count] == bits[lag:][:count]) - 1, abs=1e-5)


@pytest.mark.parametrize("seconds", [0.06, 0.1234, 0.4])
def test_a_faint_echo_stands_out_at_its_delay(seconds):
    speech = builtin_prompt().samples[: 4 * 16000]
    clean, echoed = np.zeros((2, echo.WAVEFORM_CLUES), np.float32)
    echo.waveform_clues(excerpt_of(speech, 16000).textures, clean)
    echo.waveform_clues(excerpt_of(damage.add_echo(speech, 16000, seconds, -20), 16000).textures, echoed)
    assert echoed[-4] > clean[-4] + 0.3
    assert 0.016 * (30 * echoed[-2] ** 2 + 1.5) == pytest.approx(seconds, abs=0.009)


@quick
@given(
    seeds, rates, st.sampled_from([1e-3, 1, 20]), st.sampled_from(["noise", "steps", "clicks", "constant"])
)
def test_any_audio_is_described_in_finite_numbers(seed, rate, gain, kind):
    samples = noise(seed, rate)
    samples = {
        "noise": samples,
        "steps": np.sign(samples[:50]).repeat(rate // 50),
        "clicks": samples * (samples > 0.16),
        "constant": np.ones_like(samples),
    }[kind]
    excerpt = excerpt_of(np.float32(gain) * samples, rate)
    assert np.isfinite(rows_of(*excerpt, np.zeros(CARRIED, np.float32))).all()
    assert np.isfinite(outline_of(*excerpt, band_count(rate), active_level(excerpt.frames))).all()
