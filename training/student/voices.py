"""References for made calls: a few talkers stretched into many, in rooms from a kitchen to a studio."""

from functools import cache
from pathlib import Path

import numpy as np
import soxr
from scipy import fft, ndimage, signal

from monitor.audio.files import read_audio, resample
from monitor.audio.prompt import builtin_prompt
from training.material import NOMINAL_DBOV, at_level, talkers
from training.student import stft

ASTERISK = Path("/usr/share/asterisk")
"""Debian's asterisk-core-sounds-{en,es,fr,it,ru}-g722 and asterisk-moh-opsound-g722."""
RATE = 16000
_BLOCK = RATE // 100
_SHARES = {
    "en_librispeech": 0.53,
    "en_speechocean": 0.22,
    "de_kerstin": 0.04,
    "nl_flemishguy": 0.04,
    "studio": 0.17,
}
_NOISY_ROOM_DBOV = -62
_STUDIO = {
    False: ("en_US_f_Allison", "es_MX_f_Allison", "it_IT_m_Carlo", "ru_RU_f_IvrvoiceRU"),
    True: ("fr_CA_f_June",),
}
_STUDIO_PROMPTS = 120


@cache
def recordings(source: str, checks: bool) -> list[np.ndarray]:
    if source != "studio":
        return [resample(*clip, RATE) for clip in talkers(source, checks=checks, seconds=12)]
    clips = [] if checks else np.array_split(builtin_prompt(RATE).samples, 8)
    for talker in _STUDIO[checks]:
        sentences = [
            path
            for path in sorted((ASTERISK / "sounds" / talker).glob("[a-v]*-*.g722"))
            if 28_000 < path.stat().st_size < 100_000 and not path.name.startswith("tt-")  # Those are jokes.
        ]
        clips += [read_audio(path).samples for path in sentences[:_STUDIO_PROMPTS]]
    return clips


def utterance(random: np.random.Generator, seconds: float, checks: bool, source: str = "") -> np.ndarray:
    """Clean speech at `RATE` and the nominal level, with pauses of any length."""
    source = source or random.choice(list(_SHARES), p=list(_SHARES.values()))
    return varied(recordings(source, checks), random, seconds)


def varied(clips: list[np.ndarray], random: np.random.Generator, seconds: float) -> np.ndarray:
    """Some of one of these recordings, in another voice and room."""
    samples, length = clips[random.integers(len(clips))], round(seconds * RATE)
    # A room's noise that passed for clean would teach the network to overlook noise.
    is_noisy = (
        np.quantile(_levels_db(samples[RATE // 4 : len(samples) // RATE * RATE]), 0.1) > _NOISY_ROOM_DBOV
    )
    samples = np.resize(np.roll(samples, -random.integers(max(len(samples) - length, 1))), length * 5 // 4)
    if random.random() < 0.75:  # Another pitch and vocal tract. Slower speech loses its top, so less of that.
        samples = soxr.resample(samples, RATE * random.uniform(0.86, 1.24), RATE, "LQ")
    samples = samples[:length]
    if random.random() < (0.9 if is_noisy else 0.35):
        samples = _denoised(samples, random)
    if random.random() < 0.35:
        samples = _dried(samples, random)
    samples = coloured(samples, random, 3.5)
    if random.random() < 0.2:
        samples = _brightened(samples, random)
    if random.random() < 0.25:
        samples = reverberant(samples, RATE, random.uniform(0.1, 0.4), random.uniform(-24, -10), random)
    if random.random() < 0.4:
        samples = _compressed(samples, random)
    if random.random() < (0.7 if is_noisy else 0.4):
        samples = _expanded(samples, random)
    samples = at_level(samples, RATE, NOMINAL_DBOV)
    if (kind := random.random()) < 0.4:
        samples = _paused(samples, random)
    elif kind < 0.62:
        samples = _turns(samples, random)
    if random.random() < 0.7:
        hiss = coloured(random.standard_normal(length, np.float32), random, 8)
        samples = samples + at_level(hiss, RATE, -62 - 30 * random.random() ** 2)
    if random.random() < 0.3:  # Studio microphones pick up a good deal that is too deep to hear.
        samples = samples + at_level(rumble(random, length), RATE, random.uniform(-62, -30))
    return samples


def rumble(random: np.random.Generator, length: int) -> np.ndarray:
    poles = signal.butter(random.integers(2, 5), random.uniform(10, 45), fs=RATE, output="sos")
    return signal.sosfilt(poles, random.standard_normal(length + RATE // 4))[-length:].astype(np.float32)


def coloured(samples: np.ndarray, random: np.random.Generator, spread_db: float) -> np.ndarray:
    """Through a smooth random frequency response."""
    knots, size = [0, 0.012, 0.03, 0.07, 0.15, 0.3, 0.6, 1], fft.next_fast_len(len(samples), real=True)
    gains = 10 ** (np.interp(np.linspace(0, 1, 1024), knots, random.normal(0, spread_db, 8)) / 20)
    spectrum = fft.rfft(samples.astype(np.float32), size)
    spectrum *= gains.astype(np.float32).repeat(len(spectrum) // 1024 + 1)[: len(spectrum)]
    return fft.irfft(spectrum, size)[: len(samples)]


def widened(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """At twice the rate, with the treble mirrored into the new octave: real fullband speech is scarce."""
    spectrum = fft.rfft(samples)
    half = len(spectrum) // 2
    treble = spectrum[half : half + half * 7 // 8]
    top = np.resize(np.concatenate((treble[::-1], treble)), len(samples) + 1 - half - len(treble))
    gains_db = random.uniform(-9, 0) + np.linspace(0, random.uniform(-25, -8), len(top))
    whole = np.concatenate((spectrum[:half], treble, top * 10 ** (gains_db.astype(np.float32) / 20)))
    return 2 * fft.irfft(whole).astype(np.float32)


def reverberant(
    samples: np.ndarray, rate: int, decay_seconds: float, level_db: float, random: np.random.Generator
) -> np.ndarray:
    """In a room whose sound, `level_db` against the direct one, falls by 60 dB in `decay_seconds`."""
    length = round(rate * decay_seconds)
    response = random.standard_normal(length) * np.geomspace(1, 1e-3, length)
    early = random.integers(rate // 500, rate // 25, 6)  # The walls' first reflections stand out.
    response[early] *= random.uniform(1, 12)
    response = signal.lfilter([1], [1, -random.uniform(0, 0.7)], response)  # Walls swallow the treble.
    response *= 10 ** (level_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return signal.fftconvolve(samples, response.astype(np.float32))[: len(samples)]


def _denoised(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With the steady hiss of a home recording taken out from under the speech."""
    spectra = stft.spectra(samples, RATE)
    power = np.abs(ndimage.uniform_filter(np.abs(spectra) ** 2, (5, 5))) + 1e-14
    floor = random.uniform(1.5, 4) * np.quantile(power[::4], 0.06, axis=0)
    return stft.samples(spectra * (power / (power + floor)))[: len(samples)].astype(np.float32)


def _dried(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Without the room's decay. In a booth, the hush before a plosive is nearly as deep as a dropout."""
    spectra = stft.spectra(samples, RATE)
    power = np.abs(ndimage.uniform_filter1d(np.abs(spectra) ** 2, 31)) + 1e-14
    decay = signal.lfilter([0, 0, random.uniform(0.01, 0.15)], [1, -0.65], power, axis=0)
    gains = np.maximum(power / (power + decay), random.uniform(0.05, 0.3))
    return stft.samples(spectra * gains)[: len(samples)].astype(np.float32)


def _brightened(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As through a presence boost. Treble that follows the vowels is otherwise taken for distortion."""
    poles = signal.butter(2, random.uniform(2000, 6000), "highpass", fs=RATE, output="sos")
    return (samples + random.uniform(0.5, 4) * signal.sosfiltfilt(poles, samples)).astype(np.float32)


def _levels_db(samples: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.square(samples).reshape(-1, _BLOCK).mean(axis=1) + 1e-12)


def _with_gains(samples: np.ndarray, gains_db: np.ndarray) -> np.ndarray:
    gains = np.interp(np.arange(len(samples)) / _BLOCK - 0.5, np.arange(len(gains_db)), 10 ** (gains_db / 20))
    return (samples * gains).astype(np.float32)


def _compressed(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With the syllables evened out, as by a studio's compressor or a phone's gain control."""
    levels = ndimage.maximum_filter1d(_levels_db(samples), random.integers(2, 9))
    under = np.minimum(levels.max() - levels, random.uniform(10, 25))
    return _with_gains(samples, ndimage.uniform_filter1d(under, 3) * random.uniform(0.3, 0.85))


def _expanded(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With the room's noise turned down in the pauses, as a studio or a headset would have it."""
    levels = _levels_db(samples)
    threshold = min(np.quantile(levels, 0.08) + 8, levels.max() - 28)
    is_open = ndimage.maximum_filter1d(levels > threshold, random.integers(5, 14))
    gains_db = ndimage.uniform_filter1d(np.where(is_open, 0, -random.uniform(10, 50)), random.integers(4, 10))
    return _with_gains(samples, gains_db)


def _paused(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With a pause put in at a quiet moment, or with the talker starting late or stopping early."""
    block, length = RATE // 50, len(samples)
    pause = np.zeros(round(length * random.uniform(0.08, 0.7)), np.float32)
    powers = np.square(samples).reshape(-1, block).mean(axis=1)
    quiet = np.flatnonzero(ndimage.uniform_filter1d(powers, 5) < 0.004 * powers.mean())
    cut = block * random.choice(quiet) if len(quiet) else 0
    fade = signal.windows.hann(4 * block).astype(np.float32)
    before, after = samples[:cut].copy(), samples[cut:].copy()
    before[-2 * block :] *= fade[2 * block :][: len(before)]
    after[: 2 * block] *= fade[: 2 * block][: len(after)]
    start = random.integers(max(cut + len(pause) - length, 0), min(cut, len(pause)) + 1)
    return np.concatenate((before, pause, after))[start : start + length]


def _turns(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One side of a conversation: phrases and single words, with the other side's turns between them."""
    levels = ndimage.uniform_filter1d(_levels_db(samples), 3)
    is_dip = (levels == ndimage.minimum_filter1d(levels, 15)) & (levels < levels.max() - 20)
    edges = _BLOCK * np.flatnonzero(is_dip)
    turns, start = np.zeros_like(samples), round(len(samples) * random.uniform(0, 0.6))
    while start < len(samples) and len(edges):
        first = random.choice(edges)
        if random.random() < 0.4:  # A word that trails off.
            said = samples[first:][: round(RATE * random.uniform(0.25, 0.9))]
            taper = random.uniform(0.15, 1)
        else:
            ends = edges[edges > first + RATE * random.uniform(0.3, 2.5)]
            said = samples[first : ends[0] if len(ends) else None]
            taper = RATE * random.uniform(0.02, 0.1) / len(said)
        part = turns[start:][: len(said)]
        part += (said * signal.windows.tukey(len(said), taper) * random.uniform(0.6, 1.2))[: len(part)]
        start += len(said) + round(RATE * 0.05 * 50 ** random.random())
    return turns
