"""Calls whose score is a promise of the product, not a listener's estimate: a range to lie in."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.audio.files import Audio
from monitor.synth import damage
from monitor.synth.offline import transmit

_CLEAN_CALL = (4.3, 5)


class Anchor(NamedTuple):
    name: str
    limits: tuple[float, float]
    cause: str
    degraded: Audio


def anchors(clip: Audio, seed: int) -> Iterator[Anchor]:
    random = np.random.default_rng(seed)
    samples, rate = clip
    late = np.pad(samples, (random.integers(rate // 10), 0))
    for codec in (("PCMU", "PCMA")[seed % 2], "G722", "opus"):
        yield Anchor(f"clean {codec}", _CLEAN_CALL, "", transmit(late, rate, codec))
    yield Anchor("stretched", (4.45, 5), "", Audio(stretched(late, rate, random), rate))
    if seed % 2:
        return
    yield Anchor(
        "telephone band", (4.2, 5), "", transmit(damage.limit_band(late, rate, 250, 3500), rate, "PCMA")
    )
    spoken = np.cumsum(np.abs(samples))
    start, end = np.searchsorted(spoken, spoken[-1] * (random.uniform(0.2, 0.3) + np.array([0, 0.4])))
    silent, noisy = samples.copy(), samples.copy()
    silent[start:end] = 0
    noisy[start:] = random.normal(0, samples.std() * random.uniform(0.1, 1), len(samples) - start)
    yield Anchor("outage", (1, 2.2), "dropouts", Audio(silent, rate))
    yield Anchor("noise instead", (1, 1.5), "noise", Audio(noisy, rate))
    yield Anchor("other speech", (1, 1.3), "distortion", Audio(samples[::-1].copy(), rate))


def stretched(samples: np.ndarray, rate: int, random: np.random.Generator) -> np.ndarray:
    """As a jitter buffer plays for a moment: up to 5% faster or slower, by whole pitch periods."""
    position, pieces, direction = random.integers(len(samples) // 2), [], random.choice([-1, 1])
    done, fade = 0, np.linspace(0, 1, rate // 200, dtype=np.float32)
    periods = np.arange(rate // 400, rate // 80)
    for _ in range(5):
        position += rate // 5
        if position + rate // 10 > len(samples):
            break
        here = samples[position : position + 2 * len(fade)]
        errors = [
            np.square(here - samples[position + direction * period :][: len(here)]).sum()
            for period in periods
        ]
        resumed = position + direction * periods[np.argmin(errors)]
        pieces += [
            samples[done:position],
            here[: len(fade)] * (1 - fade) + samples[resumed:][: len(fade)] * fade,
        ]
        done = resumed + len(fade)
    return np.concatenate([*pieces, samples[done:]])
