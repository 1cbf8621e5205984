"""The codecs' own encoders, from the system's libraries, for the formats that FFmpeg only decodes."""

import ctypes
import ctypes.util
from ctypes import byref, c_int, c_uint8, c_void_p

import numpy as np
import pytest


def state_of(name, function, *arguments):
    if not (path := ctypes.util.find_library(name)):
        pytest.skip(f"lib{name} is not installed")
    library = ctypes.CDLL(path)
    create = getattr(library, function)
    create.restype = c_void_p
    return library, c_void_p(create(*arguments))


def _frames(samples, size):
    return [frame.ctypes for frame in (samples * 32767).astype(np.int16).reshape(-1, size)]


def g729(samples, vad=False):
    """10 ms frames: 10 bytes of speech, 2 of a silence descriptor, or none."""
    library, state = state_of("bcg729", "initBcg729EncoderChannel", vad)
    out, size = ctypes.create_string_buffer(10), c_uint8()
    for frame in _frames(samples, 80):
        library.bcg729Encoder(state, frame, out, byref(size))
        yield out.raw[: size.value]


def gsm(samples):
    library, state = state_of("gsm", "gsm_create")
    out = ctypes.create_string_buffer(33)
    for frame in _frames(samples, 160):
        library.gsm_encode(state, frame, out)
        yield out.raw


def speex(samples, rate, frames_a_packet):
    library, mode = state_of("speex", "speex_lib_get_mode", rate // 16000)
    library, state = state_of("speex", "speex_encoder_init", mode)
    bits, out = ctypes.create_string_buffer(256), ctypes.create_string_buffer(1000)
    library.speex_bits_init(bits)
    library.speex_encoder_ctl(state, 12, byref(c_int(1)))  # SPEEX_SET_VBR, so that sizes vary.
    for number, frame in enumerate(_frames(samples, rate // 50), 1):
        library.speex_encode_int(state, frame, bits)
        if number % frames_a_packet == 0:
            size = library.speex_bits_write(bits, out, len(out))
            yield out.raw[:size]
            library.speex_bits_reset(bits)


def amr(samples, rate, dtx=False):
    """Frames in the storage format, changing mode all the time."""
    out = ctypes.create_string_buffer(64)
    if rate == 8000:
        library, state = state_of("opencore-amrnb", "Encoder_Interface_init", dtx)
    else:
        library, state = state_of("vo-amrwbenc", "E_IF_init")
    for number, frame in enumerate(_frames(samples, rate // 50)):
        if rate == 8000:
            size = library.Encoder_Interface_Encode(state, number % 8, frame, out, 0)
        else:
            size = library.E_IF_encode(state, number % 9, frame, out, dtx)
        yield out.raw[:size]


def pack_amr(frames, rate, aligned):
    """One payload of RFC 4867."""
    narrow, wide = (
        [95, 103, 118, 134, 148, 159, 204, 244, 39],
        [132, 177, 253, 285, 317, 365, 397, 461, 477, 40],
    )
    sizes = dict(enumerate(narrow if rate == 8000 else wide))
    fields = ["1111"]
    fields += [f"{number < len(frames):b}{frame[0] >> 2 & 31:05b}" for number, frame in enumerate(frames, 1)]
    fields += [
        "".join(f"{byte:08b}" for byte in frame[1:])[: sizes.get(frame[0] >> 3 & 15)] for frame in frames
    ]
    padded = [field + "0" * (-len(field) % 8) for field in (fields if aligned else ["".join(fields)])]
    return int("".join(padded), 2).to_bytes(len("".join(padded)) // 8)
