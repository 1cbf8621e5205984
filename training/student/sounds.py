"""What a call carries besides speech: tones, music, modems, static and the noise of rooms."""

from ctypes import c_void_p
from dataclasses import replace
from functools import cache

import numpy as np
import soxr
from scipy import fft, signal

from monitor.audio.files import read_audio, resample
from monitor.synth.encode import encode
from monitor.synth.offline import hear
from training.material import noises
from training.student import codecs
from training.student.voices import ASTERISK, RATE, coloured, reverberant, rumble, utterance

_DTMF_HZ = ((697, 770, 852, 941), (1209, 1336, 1477, 1633))
_PROGRESS_HZ = ((440, 480), (350, 440), (480, 620), (400, 450), (425,), (400,), (440,), (1000,), (2100,))
_FAX_MODEMS = (
    ("v17", 14400),
    ("v17", 9600),
    ("v29", 9600),
    ("v29", 7200),
    ("v27ter", 4800),
    ("v27ter", 2400),
)
# Symbols a second and the carrier of V.22, V.32 and three modes of V.34.
_QAM_HZ = ((600, 1200), (600, 2400), (2400, 1800), (3000, 1800), (3200, 1829), (3429, 1959))
# Bits a second and the two tones of V.21's channels, V.23, Bell 202 and a textphone.
_FSK_HZ = ((300, 1650, 1850), (300, 1650, 1850), (300, 980, 1180), (1200, 1300, 2100), (1200, 1200, 2200))
_FSK_HZ += ((45, 1400, 1800),)


def scene(random: np.random.Generator, length: int, checks: bool) -> np.ndarray:
    """One noise, often with another or with knocks and horns on top, as in a street or an office."""
    samples = noise(random, length, checks)
    if random.random() < 0.4:
        kind = random.random()
        events = noise(random, length, checks) if kind < 0.45 else knocks(random, length)
        if kind > 0.85:
            events = np.abs(events) * music(random, length, checks)
        samples = samples + events * np.float32(
            random.uniform(0.2, 1.5) * samples.std() / (events.std() + 1e-12)
        )
    return samples


def noise(random: np.random.Generator, length: int, checks: bool) -> np.ndarray:
    """A recording, or white, coloured or throbbing noise, or mains hum."""
    kind, seconds = random.random(), np.arange(length, dtype=np.float32) / RATE
    if kind < 0.55:
        recordings = noises(RATE, checks=checks)
        long = [recording for recording in recordings if len(recording) > 6 * RATE]
        recordings = long if long and random.random() < 0.55 else recordings
        return coloured(_excerpt(recordings[random.integers(len(recordings))], length, random), random, 5)
    white = random.standard_normal(length, np.float32)
    if kind < 0.7:
        return white
    if kind < 0.74:
        hz = random.choice([50, 60, 100, 120])
        return sum(random.random() ** 2 / k * _sine(k * hz, seconds) for k in range(1, 12)) + 0.003 * white
    slope = (1 + np.arange(length // 2 + 1) * RATE / length / random.uniform(50, 600)) ** -random.uniform(
        0, 1.5
    )
    shaped = coloured(fft.irfft(fft.rfft(white) * slope.astype(np.float32), length), random, 5)
    if random.random() < 0.3:  # Inside a vehicle.
        deep = rumble(random, length)
        shaped += deep * (shaped.std() / deep.std() * 4 ** random.random())
    swell = np.interp(seconds, np.linspace(0, seconds[-1], 12), random.normal(0, random.choice([0, 0.4]), 12))
    return (shaped * np.exp(swell)).astype(np.float32)


def knocks(random: np.random.Generator, length: int) -> np.ndarray:
    """A handset picked up, keys pressed, breath, rustling: bursts of noise, from one to dozens."""
    samples = np.zeros(length, np.float32)
    sources = [coloured(random.standard_normal(RATE, np.float32), random, 11) for _ in range(3)]
    sources[0] = signal.lfilter([0.1], [1, -0.97], sources[0])  # A thump.
    longest = random.choice([0.05, 0.2, 0.9])
    for _ in range(round(40 ** random.random())):
        size = round(RATE * longest * 0.1 ** random.random())
        burst = sources[random.integers(3)][random.integers(RATE - size) :][:size]
        rise = np.minimum(np.arange(size) / (size * random.choice([0.01, 0.3])), 1)
        shape = rise * np.geomspace(1, random.choice([0.003, 0.03, 0.3]), size) * 0.03 ** random.random()
        part = samples[random.integers(length) :][:size]
        part += (burst / burst.std() * shape)[: len(part)]
    return samples


def handling(random: np.random.Generator, length: int) -> np.ndarray:
    """Knocks that are dull, as through a handset's case, or that ring, as of a cup or a hinge."""
    samples = knocks(random, length)
    for _ in range(random.integers(3)):
        poles = signal.iirpeak(150 * 15 ** random.random(), 40 ** random.random(), RATE)
        samples = signal.lfilter(*poles, samples) + samples * 0.01 ** random.random()
    return samples.astype(np.float32)


def buzz(random: np.random.Generator, length: int) -> np.ndarray:
    """One cycle over and over, as from a tester that repeats a packet."""
    size = random.choice([RATE // 50, RATE * 3 // 100, random.integers(20, 640)])
    ramp = np.linspace(-1, 1, size)
    cycles = ramp, ramp > random.uniform(-1, 1), ramp > 1 - 12 / size, random.standard_normal(size)
    return np.resize(cycles[random.integers(4)] + random.choice([0, 0, -1, -8]), length).astype(np.float32)


def tones(random: np.random.Generator, length: int) -> np.ndarray:
    """DTMF digits, a call-progress tone in some cadence, a sweep or a run of beeps."""
    kind, samples = random.integers(4), np.zeros(length, np.float32)
    seconds = np.arange(length, dtype=np.float32) / RATE
    if kind == 3 and random.random() < 0.3:
        return _sine(random.uniform(100, 800) + random.uniform(20, 400) * seconds, seconds)
    on, off = np.exp(random.uniform(np.log(0.04), np.log(0.5 if kind == 0 else 5), 2))
    pitches = _PROGRESS_HZ[random.integers(len(_PROGRESS_HZ))]
    start = random.integers(min(round(off * RATE), length // 2))
    while start < length:
        if kind == 0:
            pitches = [random.choice(group) for group in _DTMF_HZ]
        elif kind == 3:
            pitches = [random.uniform(200, 3000)]
        part = samples[start : start + round(on * RATE * random.uniform(0.9, 1.1))]
        part += sum(_sine(hz, seconds[: len(part)]) for hz in pitches)
        start += len(part) + round(off * RATE * random.uniform(0.9, 1.1))
    return samples


def music(random: np.random.Generator, length: int, checks: bool) -> np.ndarray:
    """Real music on hold, or a made tune."""
    if checks or random.random() < 0.65:
        pieces = _music_on_hold(checks)
        return coloured(_excerpt(pieces[random.integers(len(pieces))], length, random), random, 5)
    samples = np.zeros(length, np.float32)
    seconds, beat = np.arange(length, dtype=np.float32) / RATE, round(RATE * random.uniform(0.12, 0.6))
    for _ in range(random.integers(1, 4)):
        lowest, decay = random.uniform(70, 500), random.choice([0, 2, 6, 15])
        harmonics = random.random(random.integers(1, 10)) / np.arange(1, 10).mean() ** random.random()
        depth, start = random.choice([0, 0, 0.0004]), 0
        while start < length:
            step = beat * random.choice([1, 1, 2, 4])
            part = samples[start : start + round(step * random.uniform(0.7, 1.6))]
            time, hz = seconds[: len(part)], lowest * 2 ** (random.integers(15) / 12)
            sung = time + np.float32(depth) * _sine(5.5, time)
            note = sum(size / k * _sine(k * hz, sung) for k, size in enumerate(harmonics, 1) if k * hz < 7500)
            part += note * np.exp(-decay * time) * np.minimum(np.minimum(time, time[::-1]) * 100, 1)
            start += step
    return samples


def instruments(random: np.random.Generator, length: int) -> np.ndarray:
    """Plucked or struck strings, in runs and chords, through a body that rings, in a room."""
    samples, start = np.zeros(length, np.float32), -RATE
    lowest, beat, chords = random.uniform(65, 260), RATE * random.uniform(0.09, 0.5), random.random()
    fade, brightness, click = 0.7 * 12 ** random.random(), random.uniform(0.5, 2), 0.5 * random.random() ** 2
    while start < length:
        seconds = np.arange(round(RATE * random.uniform(0.3, 1.6)), dtype=np.float32) / RATE
        notes = click * random.standard_normal(len(seconds), np.float32) * np.exp(-90 * seconds)
        for step in random.integers(26, size=random.integers(2, 4) if random.random() < chords else 1):
            hz = lowest * 2 ** (step / 12)
            for k in range(1, min(int(4000 / hz), 10) + 1):
                size = random.uniform(0.2, 1) / k**brightness
                notes += size * _sine(k * hz, seconds) * np.exp(-fade * (0.7 + 0.3 * k) * seconds)
        notes *= random.uniform(0.3, 1) * np.minimum(seconds[::-1] * 20, 1)
        part = samples[max(start, 0) :][: max(len(notes) + min(start, 0), 0)]
        part += notes[max(-start, 0) :][: len(part)]
        start += round(beat * random.choice([1, 1, 1, 2, 3]))
    samples = coloured(samples, random, 6)
    return reverberant(samples, RATE, random.uniform(0.3, 1.8), random.uniform(-15, 3), random)


def modem(random: np.random.Generator, length: int) -> np.ndarray:
    """A fax machine or a data modem, which may change its modulation after a short silence."""
    samples = _modulated(random, length)
    if random.random() < 0.4:
        cut = random.integers(length)
        samples[cut:] = _modulated(random, length)[: length - cut]
        samples[cut:][: round(RATE * random.uniform(0.07, 0.6))] = 0
    return samples


def _modulated(random: np.random.Generator, length: int) -> np.ndarray:
    seconds = np.arange(length) / RATE
    if (kind := random.random()) < 0.35:
        name, bit_rate = _FAX_MODEMS[random.integers(len(_FAX_MODEMS))]
        api, libc, pcm = codecs.library("spandsp.so.2"), codecs.library("c.so.6"), np.zeros(length, np.int16)
        libc.srand(int(random.integers(1 << 30)))
        state = codecs.created(getattr(api, f"{name}_tx_init"), None, bit_rate, 0, libc.rand, None)
        getattr(api, f"{name}_tx")(state, c_void_p(pcm.ctypes.data), length)
        getattr(api, f"{name}_tx_free")(state)
        start = random.integers(2) * length // 2  # With the training sequence, or after it.
        samples = resample(pcm[start:][: length // 2].astype(np.float32), RATE // 2, RATE)
    elif kind < 0.65:
        baud, carrier_hz = _QAM_HZ[random.integers(len(_QAM_HZ))]
        side = random.choice([2, 4, 8, 32])
        symbols = random.integers(side, size=(baud * length // RATE + 2, 2)) - (side - 1) / 2
        baseband = soxr.resample(symbols, baud, RATE, "LQ")[:length] @ [1, 1j]
        samples = (baseband * np.exp(2j * np.pi * carrier_hz * seconds)).real
    else:
        baud, mark_hz, space_hz = _FSK_HZ[random.integers(len(_FSK_HZ))]
        bits = random.random(round(baud * seconds[-1]) + 2) < 0.5
        flags = random.choice([0, 0, baud, len(bits)])  # HDLC's preamble.
        bits[:flags] = np.resize([0, 1, 1, 1, 1, 1, 1, 0], len(bits))[:flags]
        pitches = np.where(bits[(seconds * baud).astype(int)], mark_hz, space_hz)
        samples = np.sin(2 * np.pi * np.cumsum(pitches) / RATE)
    return (samples / samples.std()).astype(np.float32)


def static(random: np.random.Generator, length: int, checks: bool) -> np.ndarray:
    """What is played under a wrong key, or with a wrong codec or byte order. It comes at its own level."""
    if (kind := random.random()) < 0.25:
        return resample(codecs.misread(random, length // 2), RATE // 2, RATE)
    if kind < 0.35:
        hiss = coloured(random.standard_normal(length, np.float32), random, 2)
        return hiss * np.float32(10 ** (random.uniform(-14, -5) / 20) / hiss.std())
    codec = random.choice(["PCMU", "PCMA", "G722", "G726-32", "opus"], p=[0.3, 0.3, 0.17, 0.06, 0.17])
    expected = encode(np.zeros(length, np.float32), RATE, codec)
    payloads = random.integers(256, size=expected.payloads.shape, dtype=np.uint8)
    if codec == "opus":  # Only a packet with a fitting first byte is decoded at all.
        payloads[:, 0] = random.choice(
            [0x08, 0x28, 0x48, 0x68, 0x78, 0xB8, 0xF8], random.choice([1, len(payloads)])
        )
        expected = replace(expected, lengths=np.full(len(payloads), payloads.shape[1]))
    elif kind < 0.6:
        other = random.choice([name for name in ("PCMU", "PCMA", "G722", "G726-32", "L16") if name != codec])
        payloads = np.resize(encode(utterance(random, 4, checks), RATE, other).payloads, payloads.shape)
    return resample(*hear(replace(expected, payloads=payloads)), RATE)


@cache
def _music_on_hold(checks: bool) -> list[np.ndarray]:
    paths = sorted((ASTERISK / "moh").glob("*.g722"))
    return [read_audio(path).samples for path in (paths[3:4] if checks else paths[:3] + paths[4:])]


def _sine(hz: float | np.ndarray, seconds: np.ndarray) -> np.ndarray:
    return np.sin(np.float32(2 * np.pi * hz) * seconds)


def _excerpt(samples: np.ndarray, length: int, random: np.random.Generator) -> np.ndarray:
    """Some of a recording, played faster or slower."""
    speed = random.uniform(0.8, 1.4)
    taken = samples.take(random.integers(len(samples)) + np.arange(round(length * speed) + 8), mode="wrap")
    return soxr.resample(taken, RATE * speed, RATE, "LQ")[:length] + np.float32(1e-9)
