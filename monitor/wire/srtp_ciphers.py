"""Authenticates and decrypts single SRTP and SRTCP packets (RFC 3711, RFC 7714).

A monitor joins streams in the middle, so it must choose the rollover counter itself. pylibsrtp does not
allow that, and lacks MKI and most suites, so these are built on `cryptography`.
"""

from abc import ABC, abstractmethod
from hmac import compare_digest

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.hmac import HMAC

from monitor.wire.srtp import SUITES, SrtpKey

# The labels of key derivation (RFC 3711, 4.3.1). SRTCP's are three higher.
_ENCRYPTION, _AUTHENTICATION, _SALT = range(3)
_RTCP_LABELS = 3
_RTCP_HEADER_BYTES, _RTCP_INDEX_BYTES, _RTCP_HMAC_BYTES = 8, 4, 10
_RTCP_IS_ENCRYPTED = 1 << 31
_AES_192_BYTES, _AES_256_BYTES, _HMAC_KEY_BYTES, _FULL_GCM_TAG_BYTES = 24, 32, 20, 16


class PacketCipher(ABC):
    """The session keys of one master key, for RTP or for RTCP. A packet that is not authentic gives `b""`."""

    def __init__(self, key: SrtpKey, prf_key_bytes: int, for_rtcp: bool) -> None:
        suite = SUITES[key.suite]
        self._material, self._prf_key_bytes = key.material, prf_key_bytes
        self._first_label = _RTCP_LABELS if for_rtcp else 0
        self._mki_bytes, self._tag_bytes = key.mki_bytes, suite.tag_bytes
        self._key = self._derive(_ENCRYPTION, suite.key_bytes)
        self._salt = int.from_bytes(self._derive(_SALT, suite.material_bytes - suite.key_bytes))

    @abstractmethod
    def rtp(self, packet: bytes, header_bytes: int, index: int) -> bytes:
        """`index` is the rollover counter and the sequence number, as one number."""

    @abstractmethod
    def rtcp(self, packet: bytes) -> bytes: ...

    def _derive(self, label: int, size: int) -> bytes:
        key, salt = self._material[: self._prf_key_bytes], self._material[self._prf_key_bytes :]
        counter = int.from_bytes(salt.ljust(16, b"\0")) ^ (self._first_label + label) << 64
        return Cipher(AES(key), modes.CTR(counter.to_bytes(16))).encryptor().update(bytes(size))

    def _nonce(self, ssrc: bytes, index: int) -> int:
        return self._salt ^ int.from_bytes(ssrc) << 48 ^ index


class _CounterMode(PacketCipher):
    """A packet ends with its MKI and then its tag."""

    def __init__(self, key: SrtpKey, prf_key_bytes: int, for_rtcp: bool) -> None:
        super().__init__(key, prf_key_bytes, for_rtcp)
        self._hmac = HMAC(self._derive(_AUTHENTICATION, _HMAC_KEY_BYTES), SHA1())
        self._aes = Cipher(AES(self._key), modes.CTR(bytes(16))).decryptor()

    def rtp(self, packet: bytes, header_bytes: int, index: int) -> bytes:
        body = packet[: -self._tag_bytes - self._mki_bytes]
        if not self._is_authentic(body + (index >> 16).to_bytes(4), packet[-self._tag_bytes :]):
            return b""
        return self._decrypt(body, header_bytes, self._nonce(packet[8:12], index))

    def rtcp(self, packet: bytes) -> bytes:
        signed = packet[: -_RTCP_HMAC_BYTES - self._mki_bytes]
        if not self._is_authentic(signed, packet[-_RTCP_HMAC_BYTES:]):
            return b""
        body, index = signed[:-_RTCP_INDEX_BYTES], int.from_bytes(signed[-_RTCP_INDEX_BYTES:])
        if not index & _RTCP_IS_ENCRYPTED:
            return body
        return self._decrypt(body, _RTCP_HEADER_BYTES, self._nonce(packet[4:8], index ^ _RTCP_IS_ENCRYPTED))

    def _is_authentic(self, signed: bytes, tag: bytes) -> bool:
        hmac = self._hmac.copy()
        hmac.update(signed)
        return compare_digest(hmac.finalize()[: len(tag)], tag)

    def _decrypt(self, body: bytes, header_bytes: int, nonce: int) -> bytes:
        self._aes.reset_nonce((nonce << 16).to_bytes(16))
        return body[:header_bytes] + self._aes.update(body[header_bytes:])


class _GaloisCounterMode(PacketCipher):
    """The tag follows the ciphertext, and the MKI comes last."""

    def __init__(self, key: SrtpKey, prf_key_bytes: int, for_rtcp: bool) -> None:
        super().__init__(key, prf_key_bytes, for_rtcp)
        self._aead = AESGCM(self._key)

    def rtp(self, packet: bytes, header_bytes: int, index: int) -> bytes:
        header, sealed = packet[:header_bytes], packet[header_bytes : len(packet) - self._mki_bytes]
        return self._open(header, b"", sealed, self._nonce(packet[8:12], index))

    def rtcp(self, packet: bytes) -> bytes:
        packet = packet[: len(packet) - self._mki_bytes]
        body, trailer = packet[:-_RTCP_INDEX_BYTES], packet[-_RTCP_INDEX_BYTES:]
        index = int.from_bytes(trailer)
        clear_bytes = _RTCP_HEADER_BYTES if index & _RTCP_IS_ENCRYPTED else -self._tag_bytes
        nonce = self._nonce(packet[4:8], index & ~_RTCP_IS_ENCRYPTED)
        return self._open(body[:clear_bytes], trailer, body[clear_bytes:], nonce)

    def _open(self, clear: bytes, trailer: bytes, sealed: bytes, nonce: int) -> bytes:
        size, iv = self._tag_bytes, nonce.to_bytes(12)
        if len(sealed) < size:
            return b""
        try:
            if size == _FULL_GCM_TAG_BYTES:  # Several times quicker, but it takes no shorter tag.
                return clear + self._aead.decrypt(iv, sealed, clear + trailer)
            aes = Cipher(AES(self._key), modes.GCM(iv, sealed[-size:], size)).decryptor()
            aes.authenticate_additional_data(clear + trailer)
            return clear + aes.update(sealed[:-size]) + aes.finalize()
        except InvalidTag:
            return b""


def ciphers_for(key: SrtpKey, for_rtcp: bool) -> list[PacketCipher]:
    """One for each way in which senders derive session keys from this master key.

    libsrtp releases before October 2025 derive AES-192's with AES-256, from the same bytes and then zeros.
    """
    suite = SUITES[key.suite]
    sizes = (_AES_192_BYTES, _AES_256_BYTES) if suite.key_bytes == _AES_192_BYTES else (suite.key_bytes,)
    kind = _GaloisCounterMode if suite.is_gcm else _CounterMode
    return [kind(key, size, for_rtcp) for size in sizes]
