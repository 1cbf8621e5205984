"""Short recordings for scripts, cut from the built-in prompt at its pauses."""

import json

import numpy as np

from monitor.audio.files import write_audio
from monitor.audio.prompt import builtin_prompt
from monitor.synth.damage import speech_blocks


def sentences(rate=8000):
    samples = builtin_prompt(rate).samples
    spoken = np.flatnonzero(speech_blocks(samples, rate)[1])
    pauses = np.flatnonzero(np.diff(spoken) > 20)
    return np.split(samples, (spoken[pauses] + 10) * rate // 50)


def write_sentences(folder, *names, silence_seconds=0):
    """NAME.wav for each, with at most 2 s of speech."""
    for name, samples in zip(names, sentences(), strict=False):
        write_audio(folder / f"{name}.wav", np.pad(samples[:18_000], (0, 8000 * silence_seconds)), 8000)


def script(folder, name, *steps):
    """Write a scenario, and return the options that run it."""
    tables = ("[[step]]\n" + "".join(f"{key} = {json.dumps(step[key])}\n" for key in step) for step in steps)
    (folder / f"{name}.toml").write_text("\n".join(tables))
    return "--scenario", folder / f"{name}.toml"
