"""The system's libsrtp as a sender, with the suites, MKI and rollover counter that pylibsrtp hides."""

import ctypes
import struct
from ctypes import addressof, byref, c_int, c_void_p, create_string_buffer
from functools import cache

from monitor.wire.srtp import SUITES

# Its numbers for ciphers, by whether they are GCM and by the size of the key.
_CIPHERS = {(False, 16): 1, (False, 24): 4, (False, 32): 5, (True, 16): 6, (True, 32): 7}
_HMAC_SHA1, _ENCRYPT_AND_AUTHENTICATE, _ANY_OUTBOUND = 3, 3, 3


@cache
def _library():
    library = ctypes.CDLL("libsrtp2.so.1")
    library.srtp_init()
    return library


class Sender:
    def __init__(self, key, mki=b"", rollovers=0):
        suite, self._has_mki, self._rollovers = SUITES[key.suite], bool(mki), rollovers
        cipher = _CIPHERS[suite.is_gcm, suite.key_bytes], suite.material_bytes
        mac = (0, 0) if suite.is_gcm else (_HMAC_SHA1, 20)
        rtp = *cipher, *mac, suite.tag_bytes, _ENCRYPT_AND_AUTHENTICATE
        rtcp = *cipher, *mac, suite.tag_bytes if suite.is_gcm else 10, _ENCRYPT_AND_AUTHENTICATE
        material, identifier = create_string_buffer(key.material, 64), create_string_buffer(mki)
        master = create_string_buffer(
            struct.pack("PPI", addressof(material), addressof(identifier), len(mki))
        )
        masters = c_void_p(addressof(master))
        policy = struct.pack("14iPPL64x", _ANY_OUTBOUND, 0, *rtp, *rtcp, 0, addressof(masters), 1)
        self._session = c_void_p()
        assert _library().srtp_create(byref(self._session), policy) == 0

    def seal(self, datagrams, rtcp=False):
        first = datagrams[0].payload
        if not rtcp:  # The counter advances only as packets are sent.
            for step in range(4 * self._rollovers, 0, -1):
                sequence = (int.from_bytes(first[2:4]) - step * 2**14) % 2**16
                self._protect(first[:2] + sequence.to_bytes(2) + first[4:], rtcp)
        return [datagram._replace(payload=self._protect(datagram.payload, rtcp)) for datagram in datagrams]

    def _protect(self, packet, rtcp):
        protect = _library().srtp_protect_rtcp_mki if rtcp else _library().srtp_protect_mki
        buffer, size = create_string_buffer(packet, len(packet) + 160), c_int(len(packet))
        assert protect(self._session, buffer, byref(size), self._has_mki, 0) == 0
        return buffer.raw[: size.value]
