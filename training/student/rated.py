"""The files that listeners rated."""

from typing import NamedTuple

import numpy as np
import soxr

from monitor.audio.files import Audio, read_audio, resample
from monitor.audio.prompt import builtin_prompt
from monitor.lab.manifest import read_manifest
from monitor.quality.cognition import RATINGS, Weights, rate
from monitor.synth.offline import transmit
from training.material import DATA, NOMINAL_DBOV, at_level
from training.student import encoders, voices
from training.student.calls import Call, Reference, healthy_calls
from training.student.examples import Example, example_of
from training.student.labels import Label, label_of
from training.student.teacher import Teacher, measured_qualities, quality

# How far a set's listeners are believed where the teacher differs. Five votes are few.
_TRUST = {"tcd_voip": 0.8, "tu_berlin": 0.8, "voicemos24": 0.5, "genspeech": 0.6}
_EXAMPLES_PER_FILE, _HEALTHY_UTTERANCES = 8, 250


class RatedFile(NamedTuple):
    source: str
    reference: Audio
    audio: Audio
    ratings: np.ndarray
    """The listeners', in the order of `RATINGS`, with NaN for what they were not asked."""


def rated_files(source: str) -> list[RatedFile]:
    files = []
    for row in read_manifest(DATA / "rated" / source / "manifest.csv", ["mos"]):
        ratings = {name: row.number(name) for name in RATINGS}
        if ratings["sig"]:
            ratings["ovrl"] = ratings["mos"]
        recordings = (read_audio(row.path(column)) for column in ("reference", "degraded"))
        files.append(RatedFile(source, *recordings, np.array(list(ratings.values()), float)))
    return files


def compared(files: list[RatedFile]) -> list[encoders.Compared]:
    return [encoders.compare(encoders.listen(file.reference), encoders.listen(file.audio)) for file in files]


def windows_of(files: list[RatedFile]) -> list[list[Example]]:
    random = np.random.default_rng(0)
    return [_variations(Reference(*file.reference).measured(file.audio), random) for file in files]


def healthy_windows(files: list[RatedFile]) -> list[tuple[Example, dict]]:
    """Clean calls by a set's talkers, with what was done to each. New voices teach what is not a fault."""
    random, examples = np.random.default_rng(0), []
    clips = [np.pad(resample(*file.reference, voices.RATE), voices.RATE // 4) for file in files]
    clips = [at_level(clip, voices.RATE, NOMINAL_DBOV) for clip in clips]
    for _ in range(_HEALTHY_UTTERANCES):
        for call in healthy_calls(voices.varied(clips, random, 4), random):
            if call.measures is not None and (example := example_of(call, random)):
                examples.append((example, call.applied))
    return examples


class RatedSet(NamedTuple):
    name: str
    ratings: np.ndarray
    """Files x `RATINGS`."""
    pairs: list[encoders.Compared]
    windows: list[list[Example]]
    healthy: list[tuple[Example, dict]]

    def measured(self, weights: Weights) -> np.ndarray:
        """Each file's `measured_qualities`."""
        tables = (np.array([window.measures for window in windows]) for windows in self.windows)
        return np.array(
            [
                _pooled(measured_qualities(table, weights), each)
                for table, each in zip(tables, self.windows, strict=True)
            ]
        )

    def labelled(self, teacher: Teacher, weights: Weights) -> list[tuple[Example, Label]]:
        """The windows, each moved by what listeners heard differently in its file.

        Laboratories differ in offset and slope, so the ratings are first put on the models' scale.
        """
        measured, trust, examples = self.measured(weights), _TRUST[self.name], []
        modelled = np.array(
            [_pooled([rate(one.measures, weights)[0] for one in each], each) for each in self.windows]
        )
        modelled[:, 0] = teacher.qualities(self.pairs, measured)
        standard = (self.ratings - self.ratings.mean(axis=0)) / self.ratings.std(axis=0)
        shifts = trust * np.nan_to_num(modelled.mean(axis=0) + standard * modelled.std(axis=0) - modelled)
        shifts[:, 0] += modelled[:, 0] - measured[:, 0]
        for windows, shift in zip(self.windows, np.float32(shifts), strict=True):
            for window in windows:
                taught = np.clip(quality(rate(window.measures, weights)[0][0]) + shift[0], 0.02, 1)
                label = label_of(window, {"rated": 1}, taught, weights)
                asked = np.flatnonzero(shift[1:]) + 1
                label.ratings[asked] = (rate(window.measures, weights)[0] + shift)[asked].clip(1, 4.8)
                examples.append((window, label))
        return examples


def prompt_windows() -> list[tuple[Example, dict]]:
    """Clean calls of the built-in prompt, which is the first thing that users score."""
    prompt = builtin_prompt()
    heard = [prompt, *(transmit(*prompt, codec) for codec in ("PCMU", "G722"))]
    calls = [call for each in heard for call in Reference(*prompt).measured(each)]
    return [(example, {}) for example in _variations(calls, np.random.default_rng(0))]


def _variations(calls: list[Call], random: np.random.Generator) -> list[Example]:
    """Each window as it is, and in other voices, because the sets have few talkers."""
    examples = []
    for call in calls:
        samples, sample_rate = call.pcm
        length = sample_rate * (2 if len(samples) < 3 * sample_rate else 4)
        for number in range(max(2, _EXAMPLES_PER_FILE // len(calls))):
            voice = samples.astype(np.float32)
            if number:
                voice = soxr.resample(voice, sample_rate * random.uniform(0.9, 1.12), sample_rate, "LQ")
                voice = voices.coloured(voice, random, 2)
            voice = voice[random.integers(max(len(voice) - length, sample_rate // 50)) :][:length]
            pcm = Audio(np.pad(voice, (0, length - len(voice)), "reflect"), sample_rate)
            examples.append(example_of(call._replace(pcm=pcm, changes=None), random))
    return [example for example in examples if example]


def _pooled(values: np.ndarray, windows: list[Example]) -> np.ndarray:
    return np.average(values, axis=0, weights=[window.speech_ratio for window in windows])
