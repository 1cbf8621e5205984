import dataclasses
import math
from itertools import pairwise
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import monitor
from monitor.audio.files import MAX_RATE, MIN_RATE, resample
from monitor.audio.prompt import builtin_prompt
from monitor.quality import frames
from monitor.quality.cognition import RATINGS
from monitor.quality.model import SHIPPED
from monitor.results import Scale
from monitor.synth import damage
from monitor.synth.network import Impairments
from monitor.synth.offline import transmit

RATE = 16000
SPEECH = builtin_prompt().samples[: 8 * RATE]
NOISY = damage.add_noise(SPEECH, RATE, 25)
# For each model and scale, the ratings of noisy speech that has then lost packets.
PINNED = {
    ("callscope-1", "narrowband"): (3.423, 2.633, 4.439, 3.892, 4.198, 4.094, 2.511, 3.096),
    ("callscope-1", "wideband"): (3.116, 2.462, 4.429, 3.851, 3.967, 4.161, 2.209, 2.977),
    ("callscope-1", "fullband"): (3.11, 2.457, 4.43, 3.852, 3.965, 4.16, 2.206, 2.975),
    ("callscope-2", "narrowband"): (3.558, 2.633, 4.439, 3.892, 4.198, 4.094, 2.511, 3.096),
    ("callscope-2", "wideband"): (3.152, 2.462, 4.429, 3.851, 3.967, 4.161, 2.209, 2.977),
    ("callscope-2", "fullband"): (3.182, 2.457, 4.43, 3.852, 3.965, 4.16, 2.206, 2.975),
    ("callscope-nr-3", "narrowband"): (3.832, 3.414, 4.29, 4.002, 4.218, 4.041, 3.443, 3.609),
    ("callscope-nr-3", "wideband"): (3.414, 2.895, 4.431, 3.915, 3.97, 3.977, 2.686, 3.228),
    ("callscope-nr-3", "fullband"): (3.322, 2.802, 4.351, 3.863, 3.911, 3.894, 2.652, 3.138),
}


def pinned_score(model, scale):
    rate = frames.RATES[scale]
    heard = transmit(NOISY, RATE, f"L16/{rate}", Impairments(loss=0.03), seed=1).samples
    reference = None if "nr" in model else resample(SPEECH, RATE, rate)
    return monitor.score(
        reference, heard, rate, scale=scale, model=SHIPPED if model == "callscope-1" else None
    )


@pytest.mark.parametrize(("model", "scale"), PINNED)
def test_each_model_gives_the_scores_of_its_version(model, scale):
    """New weights or measures need a new name for the model."""
    result = pinned_score(model, scale)
    assert (result.model, result.scale) == (model, scale)
    assert [getattr(result, name) for name in RATINGS] == pytest.approx(PINNED[model, scale], abs=0.01)


def test_results_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        monitor.score(SPEECH, NOISY, RATE).mos = 5


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.float64),
        lambda x: np.round(x * 32768).astype(np.int16),
        lambda x: (np.round(x * 32768) + 32768).astype(np.uint16),
        lambda x: np.column_stack((x, x)),
        lambda x: np.repeat(x, 2)[::2],
        lambda x: np.frombuffer(x.tobytes(), np.float32),
        lambda x: x.tolist(),
    ],
)
def test_any_kind_of_array_scores_alike(convert):
    expected = monitor.score(SPEECH, NOISY, RATE).mos
    assert monitor.score(convert(SPEECH), convert(NOISY), RATE).mos == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("rate", "scale"), [(8000, "narrowband"), (11025, "narrowband"), (22050, "fullband"), (48000, "fullband")]
)
def test_the_scale_follows_the_lower_rate(rate, scale):
    result = monitor.score(
        resample(SPEECH, RATE, 44100), resample(SPEECH, RATE, rate), 44100, degraded_rate=rate
    )
    assert result.scale == scale
    assert result.mos > 4.4


def test_a_short_clip_is_one_window():
    result = monitor.score(SPEECH[: 2 * RATE], NOISY[: 2 * RATE], RATE)
    assert (result.measures["windows"], result.mos_min) == (1, result.mos)


def test_a_recording_may_start_long_before_or_after_its_reference():
    whole = builtin_prompt().samples
    assert monitor.score(whole, whole[20 * RATE : 28 * RATE], RATE).delay_seconds == -20
    assert monitor.score(SPEECH, np.r_[np.zeros(20 * RATE), SPEECH], RATE).mos > 4.5


def test_the_wrong_recording_scores_low():
    assert monitor.score(SPEECH, builtin_prompt().samples[-8 * RATE :], RATE).mos < 1.6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((SPEECH, np.r_[SPEECH, np.nan], RATE), "degraded audio has NaN"),
        ((SPEECH * 32768, SPEECH, RATE), "reference has samples far beyond"),
        ((np.zeros(RATE), SPEECH, RATE), "reference is silent"),
        (([], SPEECH, RATE), "reference is shorter"),
        ((SPEECH, [], RATE), "degraded audio is shorter"),
        ((SPEECH, np.vstack((SPEECH, SPEECH)), RATE), "samples x channels"),
        ((SPEECH, [None], RATE), "array of numbers"),
        ((SPEECH, "no-such.wav", RATE), "cannot read no-such.wav"),
        ((None, SPEECH), "needs a sample_rate"),
        ((SPEECH, SPEECH, 0), "sample rate of 0"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(monitor.InputError, match=message):
        monitor.score(*arguments)


@settings(max_examples=40)
@given(st.integers(0, 2**32 - 1), st.integers(4000, 90_000), st.integers(-8, 2))
def test_any_audio_gets_finite_scores_in_range(seed, length, exponent):
    random = np.random.default_rng(seed)
    shapes = (
        random.normal(0, 0.1, length),
        np.ones(length),
        random.random(length) < 1e-3,
        np.resize(SPEECH, length),
    )
    degraded = shapes[seed % 4] * 10.0**exponent
    result = monitor.score(SPEECH[random.integers(6 * RATE) :], degraded, RATE)
    assert all(1 <= value <= 5 for name in RATINGS if (value := getattr(result, name)) is not None)
    assert all(value is None or math.isfinite(value) for value in (result.nsim, *result.measures.values()))


@pytest.mark.parametrize("rate", [4000, 5000, 6000, 7000])
def test_a_pair_under_8_khz_is_scored_on_the_narrowband_scale(rate):
    low = resample(SPEECH, RATE, rate)
    itself = monitor.score(low, low, rate)
    assert (itself.scale, itself.mos) == ("narrowband", pytest.approx(4.6, abs=0.05))
    assert monitor.score(SPEECH, low, RATE, degraded_rate=rate).mos <= itself.mos


# As many rates from each stretch between two scales' own.
RATES = st.one_of(*(st.integers(*edges) for edges in pairwise((MIN_RATE, 8000, 16000, 32000, MAX_RATE))))


@settings(max_examples=120)
@given(RATES, RATES, st.none() | st.floats(0, 8), st.floats(0, 8), st.sampled_from((None, *get_args(Scale))))
def test_every_allowed_rate_and_length_gets_a_score_in_range(rate, degraded_rate, sent, heard, scale):
    """CI also runs this with bounds checks in the kernels."""
    reference = None if sent is None else resample(SPEECH[: int((0.5 + sent) * RATE)], RATE, rate)
    degraded = resample(NOISY[: int((heard + (1.01 if sent is None else 0.26)) * RATE)], RATE, degraded_rate)
    result = monitor.score(reference, degraded, rate, degraded_rate=degraded_rate, scale=scale)
    assert result.mos is None or 1 <= result.mos <= 5
    assert result.mos or min(heard, 8 if sent is None else sent) < 2
