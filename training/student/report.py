"""How a network does on what it has not heard. Every figure comes through `monitor.score`'s own code."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np

from monitor.api import score_blocks
from monitor.audio.files import Audio, resample
from monitor.quality.cognition import RATINGS
from monitor.quality.frames import scale_of
from monitor.quality.model import Model
from monitor.quality.no_reference import network as runtime
from monitor.results import Score, Window
from monitor.synth import damage
from monitor.synth.offline import transmit
from training import ladders
from training.material import talkers
from training.student import calls, codecs, voices
from training.student.faults import Chain
from training.student.rated import rated_files

_ALARM_MOS, _UNSCORED_MOS = 3.6, 1.5
_FOLDERS = "en_librispeech", "en_speechocean", "de_kerstin", "nl_flemishguy"


@contextmanager
def in_place_of_the_shipped(network: runtime.Network) -> Iterator[None]:
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(runtime, "SHIPPED", Path(folder, "a.npz")),
    ):
        runtime.save_network(network, runtime.SHIPPED)
        runtime.shipped_network.cache_clear()
        yield
    runtime.shipped_network.cache_clear()


def agreement(source: str, model: Model | None = None) -> None:
    """With listeners. A file that gets no score counts as 1.5."""
    files = rated_files(source)
    heard = np.array([file.ratings for file in files])
    for method in "reference", "no_reference":
        scores = [
            _scored(file.audio, file.reference if method == "reference" else None, model)[0] for file in files
        ]
        table = np.array([[getattr(score, name) or _UNSCORED_MOS for name in RATINGS] for score in scores])
        figures = [
            f"{name} {np.corrcoef(ours, theirs)[0, 1]:.3f}"
            for name, ours, theirs in zip(RATINGS, table.T, heard.T, strict=True)
            if np.isfinite(theirs).all()
        ]
        rmse, unscored = np.sqrt(np.mean((table - heard)[:, 0] ** 2)), sum(not score.mos for score in scores)
        print(
            f"{source}, {method}: r of {', '.join(figures)}; RMSE {rmse:.2f}; {unscored} unscored", flush=True
        )


def clean_calls() -> None:
    sources = {folder: talkers(folder, checks=True, seconds=12) for folder in _FOLDERS}
    sources["French studio"] = [Audio(samples, voices.RATE) for samples in voices.recordings("studio", True)]
    print(f"Clean calls: mean MOS, windows, and the causes of those under {_ALARM_MOS}")
    for (source, clips), codec in product(sources.items(), ("PCMU", "G722", "opus", "G.729", "AMR")):
        heard = (
            _upstream(clip, codec) if codec in codecs.CODECS else transmit(*clip, codec) for clip in clips
        )
        windows = [window for audio in heard for window in _scored(audio)[1] if window.mos]
        low = Counter(window.cause for window in windows if window.mos < _ALARM_MOS)
        print(
            f"  {source}, {codec}: {np.mean([each.mos for each in windows]):.2f}, {len(windows)}, {dict(low)}"
        )


def hidden_loss() -> None:
    """What packet counters cannot see, on unseen talkers."""
    clips, results = (
        [clip for folder in _FOLDERS[:2] for clip in talkers(folder, checks=True)],
        defaultdict(list),
    )
    for seed, clip in enumerate(clips):
        random, (samples, rate) = np.random.default_rng(seed), clip
        count, size = len(samples) * 50 // rate, rate // 50
        pieces, lost = (
            samples[: count * size].reshape(count, size),
            Chain(random, rate, True).losses(count, 0.15, 4),
        )
        kept = pieces[random.random(count) > 0.1].ravel()
        cases = {
            **{f"15% bursty loss in {codec}": _upstream(clip, codec, lost) for codec in ("G.729", "AMR")},
            "a tenth skipped": Audio(kept, rate),
            "a tenth skipped, G.711": transmit(kept, rate),
            "10% zeroed, G.711": transmit((pieces * (random.random((count, 1)) > 0.1)).ravel(), rate),
            "75% zeroed, G.711": transmit((pieces * (random.random((count, 1)) > 0.75)).ravel(), rate),
            "35 dB too quiet, G.711": transmit(damage.amplify(samples, -35), rate),
        }
        for name, audio in cases.items():
            results[name].append((_scored(audio, clip)[0], _scored(audio)[0]))
    print("Mean MOS and causes: with a reference, and then without")
    for name, pairs in results.items():
        print(f"  {name}: {'; '.join(_summary(scores) for scores in zip(*pairs, strict=True))}")


def sounds(seeds: int = 600) -> None:
    found, scored = defaultdict(Counter), Counter()
    for make, count in (calls.speechless, seeds), (calls.healthy, seeds // 5), (calls.damaged, seeds // 5):
        for call in (call for seed in range(count) for call in make(seed, True)):
            name, window = f"{call.sound} ({make.__name__})", _scored(call.audio)[1][0]
            found[name][window.sound] += 1
            scored[name] += window.mos is not None
    print("Made calls of unseen talkers, noises and music: windows, how many got a score, and their classes")
    for name, classes in found.items():
        print(f"  {name}: {classes.total()}, {scored[name]}, {dict(classes.most_common())}")


def single_faults(count: int = 6) -> None:
    clips = [
        clip
        for folder in _FOLDERS
        for clip in talkers(folder, checks=True)[: count if "en_" in folder else 2]
    ]
    results = defaultdict(lambda: defaultdict(list))
    for seed, clip in enumerate(clips):
        for ladder, _, _, audio in ladders.rungs(clip, seed, checks=True):
            results[ladder][seed].append(
                [_scored(audio, reference)[0].mos or np.nan for reference in (clip, None)]
            )
    print("Ladders: each rung's mean MOS and the largest rise for one talker, with a reference and without")
    for ladder, by_talker in results.items():
        tables = np.moveaxis(list(by_talker.values()), 2, 0)
        lines = (
            f"{np.nanmean(each, axis=0).round(2)} {np.nanmax(np.diff(each), initial=0):.2f}"
            for each in tables
        )
        print(f"  {ladder}: {'; '.join(lines)}")


def _scored(
    audio: Audio, reference: Audio | None = None, model: Model | None = None
) -> tuple[Score, list[Window]]:
    """On the scale of the sample rate, as listeners heard it, whatever band the audio holds."""
    scale = scale_of(audio.rate) if reference is None else None
    sent, rate = (None, audio.rate) if reference is None else ([reference.samples], reference.rate)
    return score_blocks(sent, [audio.samples], rate, degraded_rate=audio.rate, scale=scale, model=model)


def _upstream(clip: Audio, name: str, lost: np.ndarray | None = None) -> Audio:
    """Through a narrowband codec without silence suppression, and then a clean hop of G.711."""
    codec, pcm = codecs.CODECS[name], codecs.to_pcm(resample(*clip, 8000))
    pcm = codec.run(pcm, np.zeros(len(pcm) // 160, bool) if lost is None else lost, *codec.settings[0])
    return transmit(pcm / np.float32(32768), 8000)


def _summary(scores: tuple[Score, ...]) -> str:
    ratings = [score.mos for score in scores if score.mos]
    causes = Counter(score.cause if score.mos else score.state for score in scores)
    return f"{np.mean(ratings):.2f} (highest {max(ratings, default=np.nan):.2f}) {dict(causes.most_common())}"
