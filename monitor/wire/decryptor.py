"""Finds and follows the key and the rollover counter of one SRTP stream."""

import logging
from collections.abc import Iterator, Sequence

from monitor.wire.srtp import SrtpKey
from monitor.wire.srtp_ciphers import PacketCipher, ciphers_for

_SAMPLING_PACKETS = 50
_FAILURES_TO_LOSE_KEY = 10
_SEARCHED_ROLLOVERS = 48
"""A stream of 50 packets a second wraps this often in 17 hours."""
_HALF_SEQUENCE = 1 << 15

_log = logging.getLogger(__name__)


class Decryptor:
    """Decrypts one stream with whichever of its possible keys authenticates a packet."""

    def __init__(self) -> None:
        self._keys: Sequence[SrtpKey] = ()
        self._ciphers: dict[tuple[SrtpKey, bool], list[PacketCipher]] = {}
        self._current: PacketCipher | None = None
        self._current_rtcp: PacketCipher | None = None
        self._index = 0
        """The rollover counter and sequence number of the latest packet that was decrypted."""
        self._packets = self._failures = 0
        self._has_warned = False
        self.has_key = False
        """Whether packets are being decrypted. It turns false again if the sender takes an unknown key."""

    def offer(self, keys: Sequence[SrtpKey]) -> None:
        if keys != self._keys:
            self._keys, self._failures = keys, 0
            self._ciphers = {use: ciphers for use, ciphers in self._ciphers.items() if use[0] in keys}

    def rtp(self, packet: bytes, header_bytes: int, is_wanted: bool) -> bytes:
        """The plain packet, or nothing.

        While no key fits, or the audio is not wanted, only one packet in so many is tried. That is enough to
        find a key, and to keep the rollover counter.
        """
        self._packets += 1
        is_spared = self._failures > _SAMPLING_PACKETS or (self.has_key and not is_wanted)
        if is_spared and self._packets % _SAMPLING_PACKETS:
            return b""
        sequence = packet[2] << 8 | packet[3]
        step = (sequence - self._index + _HALF_SEQUENCE & 0xFFFF) - _HALF_SEQUENCE  # RFC 3711, 3.3.1.
        index = self._index + step if self._index + step >= 0 else sequence
        if self._current and (plain := self._current.rtp(packet, header_bytes, index)):
            self._index, self._failures, self.has_key = index, 0, True
            return plain
        return self._search(packet, header_bytes, index)

    def rtcp(self, packet: bytes) -> bytes:
        """The plain packet, or nothing."""
        if self._current_rtcp and (plain := self._current_rtcp.rtcp(packet)):
            return plain
        for cipher in self._candidates(for_rtcp=True):
            if plain := cipher.rtcp(packet):
                self._current_rtcp = cipher
                return plain
        return b""

    def _search(self, packet: bytes, header_bytes: int, expected_index: int) -> bytes:
        """With a new key, some senders keep their rollover counter and some reset it.

        A stream that began before the capture may have any, so each failure also tries the next in turn.
        """
        in_turn = 1 + self._failures % _SEARCHED_ROLLOVERS
        for rollovers in dict.fromkeys((expected_index >> 16, self._index >> 16, 0, in_turn)):
            index = rollovers << 16 | expected_index & 0xFFFF
            for cipher in self._candidates(for_rtcp=False):
                if plain := cipher.rtp(packet, header_bytes, index):
                    self._current, self._index, self._failures, self.has_key = cipher, index, 0, True
                    return plain
        self._failures += 1
        self.has_key &= self._failures < _FAILURES_TO_LOSE_KEY
        if self._current and self._failures == _SAMPLING_PACKETS and not self._has_warned:
            self._has_warned = True
            ssrc = packet[8:12].hex().upper()
            _log.warning(
                "stream 0x%s took an SRTP key that the capture missed, and is encrypted from there on", ssrc
            )
        return b""

    def _candidates(self, for_rtcp: bool) -> Iterator[PacketCipher]:
        for key in self._keys:
            if (key, for_rtcp) not in self._ciphers:
                self._ciphers[key, for_rtcp] = ciphers_for(key, for_rtcp)
            yield from self._ciphers[key, for_rtcp]
