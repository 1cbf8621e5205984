import os
from dataclasses import asdict

import numpy as np
import pytest

from monitor.api import RecordingScore
from monitor.audio.files import resample, write_audio
from monitor.audio.prompt import builtin_prompt
from monitor.audio.recording import Recording
from monitor.lab import parallel, sections
from monitor.lab.scoring import Files, Streaming
from monitor.quality.model import load_model
from monitor.synth.damage import add_noise

RATE = 16000
ONE_PASS = Streaming("default", None).run


@pytest.fixture(autouse=True)
def three_short_sections(monkeypatch):
    monkeypatch.setattr(sections, "_WORTH_SECONDS", 15)
    for module in (sections, parallel):
        monkeypatch.setattr(module, "free_cores", lambda: 3)


@pytest.fixture(scope="module")
def speech():
    """The prompt at speeds so different that none passes for another."""
    prompt = builtin_prompt().samples
    return np.concatenate([resample(prompt, RATE * speed, RATE) for speed in (0.8, 1, 1.25, 1.6)])


def written(folder, reference, degraded, rate=RATE):
    files = Files(folder / "reference.flac", folder / "degraded.wav")
    for path, samples in zip(files[:2], (reference, degraded), strict=True):
        write_audio(path, resample(samples, RATE, rate), rate)
    return files


def in_sections(files):
    recordings = (path and Recording.of_file(path) for path in files[:2])
    scored = sections.score_in_sections(*recordings, None, load_model())
    return scored and RecordingScore.of(scored.score, coverage_ratio=scored.coverage_ratio)


def flat(score):
    fields = asdict(score)
    return fields.pop("measures") | fields


@pytest.mark.parametrize(
    ("rate", "delay_seconds", "has_reference"), [(RATE, 0.123, True), (22050, 7, True), (RATE, 0, False)]
)
def test_sections_give_the_score_of_one_pass(tmp_path, speech, rate, delay_seconds, has_reference):
    degraded = add_noise(np.pad(speech, (round(delay_seconds * RATE), 0)), RATE, 25)
    degraded[60 * RATE : 62 * RATE] = 0
    files = written(tmp_path, speech, degraded, rate)
    files = files if has_reference else files._replace(reference=None)
    assert flat(in_sections(files)) == pytest.approx(flat(ONE_PASS(files)[0]), abs=0.001)


def test_a_joint_inside_a_long_pause_leaves_it_to_one_pass(tmp_path, speech):
    paused = speech.copy()
    paused[30 * RATE : 70 * RATE] = 0
    files = written(tmp_path, paused, paused)
    assert in_sections(files) is None
    assert Streaming("default", None).score(files).mos > 4.3


def test_so_does_a_reference_that_is_shorter_than_its_header_says(tmp_path, speech):
    files = written(tmp_path, speech, speech)
    os.truncate(files.reference, files.reference.stat().st_size // 2)
    assert in_sections(files) is None
