"""The codecs of a gateway or a mobile network ahead of the tap, each with its own concealment of loss.

They are Debian's libraries. A codec takes 16-bit samples at its own rate, a flag for each 20 ms that says
whether it is lost, and a setting, and returns what its decoder plays.
"""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int, c_void_p
from functools import cache
from typing import NamedTuple

import numpy as np

_OPUS_VOIP, _OPUS_BIT_RATE, _OPUS_COMPLEXITY, _OPUS_DTX = 2048, 4002, 4010, 4016
_SPEEX_QUALITY, _SPEEX_COMPLEXITY = 4, 16
_AMR_NO_DATA = b"\x7c" + bytes(63)


@cache
def library(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(f"lib{name}")


def created(function: Callable, *arguments: object) -> c_void_p:
    """The state that a C function allocates."""
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def rows_of(pcm: np.ndarray, size: int) -> list[c_void_p]:
    """The address of each whole frame. The array must outlive them."""
    start, step = pcm.ctypes.data, size * pcm.itemsize
    return [c_void_p(start + row * step) for row in range(len(pcm) // size)]


def to_pcm(samples: np.ndarray) -> np.ndarray:
    return np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16)


def g729(pcm: np.ndarray, lost: np.ndarray, dtx: int) -> np.ndarray:
    api, payload, size = library("bcg729.so.0"), ctypes.create_string_buffer(10), ctypes.c_uint8()
    encoder, decoder = created(api.initBcg729EncoderChannel, dtx), created(api.initBcg729DecoderChannel)
    for frame, is_lost in zip(rows_of(pcm, 80), lost.repeat(2).tolist(), strict=False):
        api.bcg729Encoder(encoder, frame, payload, byref(size))
        is_missing, is_pause = is_lost or not size.value, size.value < 10
        api.bcg729Decoder(decoder, payload, size.value, is_missing, is_pause, 0, frame)
    api.closeBcg729EncoderChannel(encoder), api.closeBcg729DecoderChannel(decoder)
    return pcm


def amr(pcm: np.ndarray, lost: np.ndarray, mode: int, dtx: int) -> np.ndarray:
    api, payload = library("opencore-amrnb.so.0"), ctypes.create_string_buffer(64)
    encoder, decoder = created(api.Encoder_Interface_init, dtx), created(api.Decoder_Interface_init)
    for frame, is_lost in zip(rows_of(pcm, 160), lost.tolist(), strict=False):
        api.Encoder_Interface_Encode(encoder, mode, frame, payload, 0)
        api.Decoder_Interface_Decode(decoder, _AMR_NO_DATA if is_lost else payload, frame, is_lost)
    api.Encoder_Interface_exit(encoder), api.Decoder_Interface_exit(decoder)
    return pcm


def amr_wb(pcm: np.ndarray, lost: np.ndarray, mode: int, dtx: int) -> np.ndarray:
    sender, receiver = library("vo-amrwbenc.so.0"), library("opencore-amrwb.so.0")
    encoder, decoder = created(sender.E_IF_init), created(receiver.D_IF_init)
    payload = ctypes.create_string_buffer(64)
    for frame, is_lost in zip(rows_of(pcm, 320), lost.tolist(), strict=False):
        sender.E_IF_encode(encoder, mode, frame, payload, dtx)
        receiver.D_IF_decode(decoder, _AMR_NO_DATA if is_lost else payload, frame, is_lost)
    sender.E_IF_exit(encoder), receiver.D_IF_exit(decoder)
    return pcm


def opus(pcm: np.ndarray, lost: np.ndarray, rate: int, bit_rate: int, dtx: int) -> np.ndarray:
    api, payload, size = library("opus.so.0"), ctypes.create_string_buffer(1500), rate // 50
    encoder = created(api.opus_encoder_create, rate, 1, _OPUS_VOIP, byref(c_int()))
    decoder = created(api.opus_decoder_create, rate, 1, byref(c_int()))
    for request, value in (_OPUS_BIT_RATE, bit_rate), (_OPUS_COMPLEXITY, 3), (_OPUS_DTX, dtx):
        api.opus_encoder_ctl(encoder, request, c_int(value))
    for frame, is_lost in zip(rows_of(pcm, size), lost.tolist(), strict=False):
        length = api.opus_encode(encoder, frame, size, payload, len(payload))
        api.opus_decode(decoder, None if is_lost else payload, length, frame, size, 0)
    api.opus_encoder_destroy(encoder), api.opus_decoder_destroy(decoder)
    return pcm


def speex(pcm: np.ndarray, lost: np.ndarray, rate: int, quality: int) -> np.ndarray:
    api, bits = library("speex.so.1"), ctypes.create_string_buffer(128)
    mode = created(api.speex_lib_get_mode, rate // 16000)
    encoder, decoder = created(api.speex_encoder_init, mode), created(api.speex_decoder_init, mode)
    for request, value in (_SPEEX_QUALITY, quality), (_SPEEX_COMPLEXITY, 2):
        api.speex_encoder_ctl(encoder, request, byref(c_int(value)))
    api.speex_bits_init(bits)
    for frame, is_lost in zip(rows_of(pcm, rate // 50), lost.tolist(), strict=False):
        api.speex_bits_reset(bits), api.speex_encode_int(encoder, frame, bits)
        api.speex_bits_rewind(bits), api.speex_decode_int(decoder, None if is_lost else bits, frame)
    api.speex_bits_destroy(bits), api.speex_encoder_destroy(encoder), api.speex_decoder_destroy(decoder)
    return pcm


def gsm(pcm: np.ndarray, lost: np.ndarray) -> np.ndarray:
    api, payload = library("gsm.so.1"), ctypes.create_string_buffer(33)
    encoder, decoder = created(api.gsm_create), created(api.gsm_create)
    for frame in rows_of(pcm, 160):
        api.gsm_encode(encoder, frame, payload), api.gsm_decode(decoder, payload, frame)
    api.gsm_destroy(encoder), api.gsm_destroy(decoder)
    return concealed(pcm, lost)


def codec2(pcm: np.ndarray, lost: np.ndarray, mode: int) -> np.ndarray:
    """Mode 0 is 3,200 bit/s, and mode 5 is 1,200."""
    api, payload = library("codec2.so.1.0"), ctypes.create_string_buffer(16)
    state = created(api.codec2_create, mode)
    for frame in rows_of(pcm, api.codec2_samples_per_frame(state)):
        api.codec2_encode(state, payload, frame), api.codec2_decode(state, frame, payload)
    api.codec2_destroy(state)
    return concealed(pcm, lost)


def concealed(pcm: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """By spandsp, as Asterisk and FreeSWITCH do for codecs that cannot conceal."""
    api = library("spandsp.so.2")
    state = created(api.plc_init, None)
    for frame, is_lost in zip(rows_of(pcm, 160), lost.tolist(), strict=False):
        (api.plc_fillin if is_lost else api.plc_rx)(state, frame, 160)
    api.plc_free(state)
    return pcm


class Codec(NamedTuple):
    rate: int
    run: Callable[..., np.ndarray]
    settings: tuple[tuple[int, ...], ...] = ((),)
    """One is drawn for each call."""


def _with_dtx(*settings: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    return tuple((*setting, dtx) for setting in settings for dtx in (0, 0, 1))


def _opus(rate: int, *kilobits: int) -> Codec:
    return Codec(rate, opus, _with_dtx(*((rate, 1000 * each) for each in kilobits)))


CODECS = {
    "G.729": Codec(8000, g729, _with_dtx(())),
    "AMR": Codec(8000, amr, _with_dtx((7,), (7,), (6,))),
    "low-rate AMR": Codec(8000, amr, _with_dtx((0,), (2,), (4,))),
    "narrow Opus": _opus(8000, 12, 16, 24),
    "GSM": Codec(8000, gsm),
    "spandsp": Codec(8000, concealed),
    "narrow Speex": Codec(8000, speex, tuple((8000, quality) for quality in (0, 1, 2, 4, 6))),
    "Codec 2": Codec(8000, codec2, ((0,), (1,), (2,), (5,))),
    "AMR-WB": Codec(16000, amr_wb, _with_dtx((2,), (2,), (5,), (8,))),
    "low-rate AMR-WB": Codec(16000, amr_wb, _with_dtx((0,), (1,))),
    "Opus": _opus(16000, 16, 20, 24, 32),
    "low-rate Opus": _opus(16000, 6, 6, 7, 9, 12),
    "Speex": Codec(16000, speex, tuple((16000, quality) for quality in (0, 0, 1, 2, 4, 6))),
}


def misread(random: np.random.Generator, length: int) -> np.ndarray:
    """What G.729's, AMR's or GSM's decoder makes of random bytes, as under a wrong key. At 8 kHz."""
    pcm, kind = np.zeros(length, np.int16), random.integers(3)
    if kind == 0:
        api = library("bcg729.so.0")
        decoder = created(api.initBcg729DecoderChannel)
        for frame in rows_of(pcm, 80):
            api.bcg729Decoder(decoder, random.bytes(10), 10, 0, 0, 0, frame)
    elif kind == 1:
        api, header = library("opencore-amrnb.so.0"), bytes([int(random.integers(8)) << 3 | 4])
        decoder = created(api.Decoder_Interface_init)
        for frame in rows_of(pcm, 160):
            api.Decoder_Interface_Decode(decoder, header + random.bytes(40), frame, 0)
    else:
        api = library("gsm.so.1")
        decoder = created(api.gsm_create)
        for frame in rows_of(pcm, 160):
            api.gsm_decode(decoder, b"\xd5" + random.bytes(32), frame)
    return pcm / np.float32(32768)
