"""Made calls, one window each, with what the full-reference measures make of them."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from monitor.api import score_blocks
from monitor.audio.files import Audio, resample
from monitor.errors import InputError
from monitor.quality.frames import FIRST_BAND, RATES, band_count
from monitor.quality.matching.pairs import FACED, halves
from monitor.quality.window_score import Evidence
from monitor.results import Window
from monitor.synth import damage
from monitor.synth.offline import transmit
from training.material import NOMINAL_DBOV, at_level, measures_model
from training.student import processors, sounds, voices
from training.student.codecs import to_pcm
from training.student.faults import Chain

_SCALES = {"narrowband": 0.49, "wideband": 0.42, "fullband": 0.09}
_SECONDS = {1.4: 0.07, 2: 0.13, 4: 0.8}
_CALLS_PER_UTTERANCE = 4
_LIFELIKE = 0.12
"""The share of calls with the knocks and hiss of a real handset."""
CHANGES = 10
_TRANSCODED = 0.12
"""The share of narrowband calls that arrive in a wider codec."""
_SPOKEN_POWER, _FEWEST_SPOKEN_FRAMES = 10 ** ((NOMINAL_DBOV - 25) / 10), 10


class Call(NamedTuple):
    pcm: Audio
    """In 16 bits."""
    bands: int
    """Those of the scale that it is rated on."""
    sound: str = "speech"
    speech_ratio: float = 0.0
    measures: np.ndarray | None = None
    """`None` if there is too little speech to rate."""
    changes: np.ndarray | None = None
    reference: Audio | None = None
    applied: dict[str, float] | None = None
    """See `Chain.applied`."""

    @property
    def audio(self) -> Audio:
        return Audio(self.pcm.samples / np.float32(32768), self.pcm.rate)


def damaged(seed: int, checks: bool = False, retimed_odds: float = 0.06) -> list[Call]:
    """A few calls of one utterance. With `checks`, of talkers and noises that training never hears."""
    random = np.random.default_rng([seed, checks])
    scale, seconds = (random.choice(list(odds), p=list(odds.values())) for odds in (_SCALES, _SECONDS))
    rate, length = RATES[scale], round(seconds * RATES[scale])
    clean = _speech(random, round(seconds * 1.3, 1), checks)
    clean = voices.widened(clean, random) if rate > voices.RATE else resample(clean, voices.RATE, rate)
    if _speech_ratio(clean[:length], rate) < 0.15:
        return []
    calls, reference = [], Reference(clean, rate)
    for _ in range(_CALLS_PER_UTTERANCE):
        chain, is_coded = Chain(random, rate, checks), random.random() < 0.4
        heard = np.resize(chain.retimed(clean), length) if random.random() < retimed_odds else clean[:length]
        odds = [0.72, 0.26, 0.02] if is_coded or chain.applied else [0.14, 0.77, 0.09]
        heard = chain.level(chain.terminal(chain.before_the_codec(heard, random.choice(3, p=odds))))
        for _ in range(is_coded * random.choice([1, 2], p=[0.92, 0.08])):
            heard = chain.upstream(heard)
        heard = chain.carried(heard, scale, 0.05 if is_coded else 0.25)
        if random.random() < 0.15:  # A gain stage after the codec hides the steps and peaks of its samples.
            heard = damage.amplify(heard, random.uniform(-6, 4))
        degraded = Audio(heard, rate)
        if scale == "narrowband" and random.random() < _TRANSCODED:
            degraded = chain.transcoded(heard)
        calls += reference.measured(degraded, chain.applied)[:1]
    return calls


def retimed(seed: int) -> list[Call]:
    """More calls that skip or repeat, which is the hardest fault to hear."""
    return damaged(seed + 10**6, retimed_odds=0.7)


def recorded(seed: int) -> list[Call]:
    """An utterance with no codec, as in a file: clean, through a noise suppressor, and with a mild fault."""
    random = np.random.default_rng([seed, 6])
    rate = int(random.choice(list(RATES.values()), p=[0.12, 0.6, 0.28]))
    source = "en_speechocean" if random.random() < 0.15 else ""
    clean = voices.utterance(random, random.choice(list(_SECONDS), p=[0.15, 0.45, 0.4]), False, source)
    clean = voices.widened(clean, random) if rate > voices.RATE else resample(clean, voices.RATE, rate)
    calls, reference, chain = [], Reference(clean, rate), Chain(random, rate, False)
    faults = {
        "suppressed_noise": chain.suppressed_noise,
        "noise": lambda samples: chain.noise(samples, 40),
        "modulated_noise": chain.modulated_noise,
    }
    for name in "", "suppressed_noise", chain.draw({"noise": 5, "modulated_noise": 2, "": 3}):
        heard = chain.terminal(faults[name](clean) if name else clean)
        heard = at_level(heard, rate, random.normal(NOMINAL_DBOV + 2, 3.5))
        calls += reference.measured(Audio(heard, rate), {name: 1} if name else {})[:1]
    return calls


def neural(seed: int) -> list[Call]:
    """Two calls of one utterance through a neural codec."""
    random, calls = np.random.default_rng([seed, 3]), []
    clean = voices.utterance(random, 4, False)
    if _speech_ratio(clean, voices.RATE) > 0.5:
        for heard in processors.mimi(clean, [int(random.integers(2, 5)), int(random.integers(5, 13))]):
            calls += Reference(clean, voices.RATE).measured(Audio(heard, voices.RATE), {"Mimi": 1})[:1]
    return calls


def healthy(seed: int, checks: bool = False) -> list[Call]:
    """What must raise no alarm: one side of a clean conversation in a usual codec."""
    random = np.random.default_rng([seed, 2, checks])
    return healthy_calls(voices.utterance(random, 4, checks), random, checks)


def healthy_calls(clean: np.ndarray, random: np.random.Generator, checks: bool = False) -> list[Call]:
    if _speech_ratio(clean, voices.RATE) * 200 < _FEWEST_SPOKEN_FRAMES:
        return []
    kind, spoken = random.random(), _speech_ratio(clean, voices.RATE)
    if kind < 0.2:
        clean = _lifelike(clean, random)
    if is_announcement := kind > 0.88 and spoken > 0.35:
        clean = clean + at_level(
            sounds.music(random, len(clean), checks), voices.RATE, random.uniform(-46, -30)
        )
    clean, calls = damage.amplify(clean, random.uniform(-5, 7)), []
    for codec in (
        random.choice(["PCMU", "PCMA"]),
        random.choice(["PCMU", "opus", "G722"], p=[0.55, 0.25, 0.2]),
    ):
        chain, sent = Chain(random, voices.RATE, checks), clean
        if codec.startswith("PCM") and random.random() < 0.4:
            sent = damage.limit_band(sent, voices.RATE, random.uniform(100, 320), random.uniform(3300, 3900))
        if codec == "PCMU" and calls:
            sent = chain.upstream(sent, chain.draw({"G.729": 0.5, "AMR": 0.4, "narrow Opus": 0.1}), 0)
        heard = transmit(sent, voices.RATE, codec, bit_rate=int(random.integers(20_000, 48_000)))
        found = Reference(clean, voices.RATE).measured(heard, {**chain.applied, codec: 1})[:1]
        if found and not calls and random.random() < 0.35:  # A telephone call in a wider codec.
            found = [
                found[0]._replace(pcm=_stored(transmit(*heard, random.choice(["opus", "opus", "G722"]))))
            ]
        call = found[0] if found else Call(_stored(heard), band_count(heard.rate))
        calls.append(
            call._replace(speech_ratio=spoken if is_announcement or not found else call.speech_ratio)
        )
    return calls


def outage(seed: int) -> list[Call]:
    """Speech that gives way to silence, noise or other speech. Only a reference shows that."""
    random = np.random.default_rng([seed, 5])
    rate, chain = int(random.choice([8000, voices.RATE])), Chain(random, voices.RATE, False)
    clean, other = (voices.utterance(random, 4, False) for _ in range(2))
    noise = at_level(sounds.noise(random, len(clean), False), voices.RATE, random.uniform(-65, -25))
    instead, heard = chain.draw({0: 0.45, 1: 0.3, 2: 0.25}), clean.copy()
    start, end = np.sort((len(clean) * random.uniform(-0.3, 1.3, 2)).clip(0, len(clean)).astype(int))
    heard[start:end] = (0 * clean, noise, other)[instead][start:end]
    reference = Reference(resample(clean, voices.RATE, rate), rate)
    return reference.measured(Audio(resample(heard, voices.RATE, rate), rate), {"outage": 1})[:1]


def speechless(seed: int, checks: bool = False) -> list[Call]:
    """A call in which nobody speaks."""
    random = np.random.default_rng([seed, 4, checks])
    scale, seconds = (random.choice(list(odds), p=list(odds.values())) for odds in (_SCALES, _SECONDS))
    chain = Chain(random, RATES[scale], checks)
    sound = chain.draw({"noise": 0.41, "music": 0.22, "tones": 0.16, "modem": 0.09, "static": 0.12})
    samples = _other_sound(sound, random, round(seconds * voices.RATE), checks)
    samples = (
        voices.widened(samples, random) if scale == "fullband" else resample(samples, voices.RATE, chain.rate)
    )
    if sound not in {"static", "modem"} and random.random() < 0.2:
        samples = chain.upstream(samples, loss_odds=0.2)
    if sound != "static" or random.random() < 0.3:
        samples = chain.carried(samples, scale)
    return [Call(_stored(Audio(samples, chain.rate)), band_count(chain.rate), sound)]


def music(seed: int) -> list[Call]:
    """More music, which announcements over music make hard to tell from speech."""
    random = np.random.default_rng([seed, 7])
    chain, length = Chain(random, voices.RATE, False), 4 * voices.RATE
    played = (
        sounds.instruments(random, length) if random.random() < 0.6 else sounds.music(random, length, False)
    )
    played = at_level(played, voices.RATE, random.uniform(-40, -14))
    heard = transmit(played, voices.RATE, chain.draw({"PCMU": 4, "PCMA": 2, "G722": 3}))
    return [Call(_stored(heard), band_count(heard.rate), "music")]


class Reference:
    def __init__(self, samples: np.ndarray, rate: int) -> None:
        self._audio = Audio(samples, rate)
        self._stored = _stored(self._audio)

    def measured(self, degraded: Audio, applied: dict[str, float] | None = None) -> list[Call]:
        """Each window in which the reference speaks."""
        calls, (samples, rate) = [], self._audio

        def keep(window: Window, evidence: Evidence) -> None:
            start, end = (round(edge * degraded.rate) for edge in (window.start_seconds, window.end_seconds))
            pcm = _stored(Audio(degraded.samples[start:end], degraded.rate))
            found = evidence.speech_ratio, evidence.measures, _changes(evidence)
            calls.append(Call(pcm, evidence.bands, "speech", *found, self._stored, applied))

        with suppress(InputError):  # A reference with a word or two counts as silent.
            score_blocks(
                [samples],
                [degraded.samples],
                rate,
                degraded_rate=degraded.rate,
                model=measures_model(),
                on_window=keep,
            )
        return calls


def _stored(audio: Audio) -> Audio:
    return Audio(to_pcm(audio.samples), audio.rate)


def _speech_ratio(samples: np.ndarray, rate: int) -> float:
    """Of clean speech at about the nominal level."""
    return float(np.mean(damage.speech_blocks(samples, rate)[0] > _SPOKEN_POWER))


def _speech(random: np.random.Generator, seconds: float, checks: bool) -> np.ndarray:
    """Now and then with a beep, music, a handset's knocks or a late start, none of which is a fault."""
    samples = voices.utterance(random, seconds, checks)
    if random.random() < 0.05:
        length = round(len(samples) * random.uniform(0.05, 0.35))
        sound = (
            sounds.tones(random, length) if random.random() < 0.7 else sounds.music(random, length, checks)
        )
        sound = at_level(sound, voices.RATE, random.uniform(-32, -16))
        samples[slice(length) if random.random() < 0.5 else slice(-length, None)] = sound
    if random.random() < _LIFELIKE:
        samples = _lifelike(samples, random)
    return samples


def _lifelike(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    length, block = len(samples), voices.RATE // 50
    is_pause = np.square(samples).reshape(-1, block).mean(axis=1) < 3e-5
    is_pause = ndimage.minimum_filter1d(is_pause, 7).repeat(block)
    if random.random() < 0.6:
        knocks = sounds.knocks(random, length) * is_pause
        samples = samples + knocks * np.float32(0.4 * 0.03 ** random.random() / (np.abs(knocks).max() + 1e-9))
    if random.random() < 0.7:
        hiss = voices.coloured(random.standard_normal(length, np.float32), random, 4)
        samples = samples + at_level(hiss, voices.RATE, random.uniform(-70, -56))
        samples[: round(np.argmin(is_pause) * random.random())] = 0
    return samples


def _other_sound(sound: str, random: np.random.Generator, length: int, checks: bool) -> np.ndarray:
    def leveled(samples: np.ndarray, lowest_dbov: float, highest_dbov: float) -> np.ndarray:
        return at_level(samples, voices.RATE, random.uniform(lowest_dbov, highest_dbov))

    room = leveled(sounds.noise(random, length, checks), -50, -25) * np.float32(random.choice([0, 0.03, 0.1]))
    if sound == "static":
        samples, room = sounds.static(random, length, checks), 0
    elif sound == "modem":
        samples = leveled(sounds.modem(random, length), -36, -12)
    elif sound == "music":
        samples = leveled(sounds.music(random, length, checks), -46, -8)
    elif sound == "tones":
        samples = sounds.tones(random, length) if random.random() < 0.85 else sounds.buzz(random, length)
        samples = leveled(samples, -42, -6)
    elif (kind := random.random()) < 0.45:
        samples = leveled((sounds.knocks if kind < 0.2 else sounds.handling)(random, length), -58, -20)
        if random.random() < 0.3:
            samples = Chain(random, voices.RATE, checks).suppressed_noise(samples)
    else:
        samples = leveled(sounds.noise(random, length, checks), -68, -20)
    if random.random() < 0.2:  # It starts or stops within the window.
        cut = round(length * random.uniform(0.15, 0.85))
        samples[slice(cut) if random.random() < 0.5 else slice(cut, None)] = 0
    return (samples + room).clip(-1, 1).astype(np.float32)


def _changes(evidence: Evidence) -> np.ndarray:
    """How much each frame has gained and lost in five ranges of pitch, apart from steady filtering."""
    sent, heard = (half[:, FIRST_BAND:][:, : min(evidence.bands, 20)] for half in halves(evidence.pairs))
    is_loud = sent.sum(axis=1) > 0.2 * sent.sum(axis=1).mean()
    floor = np.float32(1e-5 * evidence.level)
    gains = np.median((heard[is_loud] + floor) / (sent[is_loud] + floor), axis=0)
    changes = np.log((heard / gains + floor) / (sent + floor)) * evidence.pairs[:, [FACED]]
    changes = np.pad(changes, ((0, 0), (0, 20 - changes.shape[1]))).reshape(len(changes), 5, 4)
    return np.log1p(np.hstack((changes, -changes)).clip(0).mean(axis=2)).astype(np.float16)
