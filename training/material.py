"""Clean speech and noise for making calls, split so that checks use some that no fit has heard."""

from functools import cache
from pathlib import Path

import numpy as np

from monitor.audio.files import Audio, read_audio
from monitor.quality.model import SHIPPED, Model, load_model

DATA = Path(__file__).parent.parent.parent / "shared" / "data"
NOMINAL_DBOV = -26.0
# Every fourth English talker, German or Dutch sentence, and noise is kept for checks.
_KEPT_FOR_CHECKS = 4


@cache
def measures_model() -> Model:
    """The shipped model without its network, which may be the very thing in training."""
    return load_model(SHIPPED)


def _split(paths: list[Path], checks: bool) -> list[Path]:
    return [path for number, path in enumerate(sorted(paths)) if (number % _KEPT_FOR_CHECKS == 0) == checks]


@cache
def talkers(folder: str, *, checks: bool = False, seconds: int = 8) -> list[Audio]:
    """The start of each recording in a folder, at the nominal level, with a pause on either side."""
    clips = []
    for path in _split(list((DATA / "speech" / folder).glob("*.flac")), checks):
        samples, rate = read_audio(path)
        samples = samples[: seconds * rate]
        fade = np.minimum(1, np.arange(len(samples), 0, -1) / (0.05 * rate))
        clips.append(Audio(np.pad(at_level(samples * fade, rate, NOMINAL_DBOV), rate // 4), rate))
    return clips


@cache
def noises(rate: int, *, checks: bool = False) -> list[np.ndarray]:
    return [read_audio(path, rate).samples for path in _split(list((DATA / "noise").glob("*.ogg")), checks)]


def at_level(samples: np.ndarray, rate: int, dbov: float) -> np.ndarray:
    """The samples with their active speech level at `dbov`."""
    block = rate // 50
    powers = np.square(samples[: len(samples) // block * block]).reshape(-1, block).mean(axis=1)
    active = powers[powers >= 0.03 * powers.mean()].mean()
    return (samples * np.sqrt(10 ** (dbov / 10) / max(active, 1e-20))).clip(-1, 1).astype(np.float32)
