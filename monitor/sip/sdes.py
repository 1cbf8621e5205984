"""SRTP keys that travel in the SDP (RFC 4568)."""

import base64
import secrets

from monitor.wire.sdp import MediaSection
from monitor.wire.srtp import SUITES, SrtpKey

_OFFERED = ("AES_CM_128_HMAC_SHA1_80", "AES_CM_128_HMAC_SHA1_32", "AEAD_AES_128_GCM", "AEAD_AES_256_GCM")
_HARMLESS_PARAMETERS = ("-", "WSH=", "FEC_ORDER=")  # One that starts with a dash is optional.


class Sdes:
    """Our keys for one stream. Each suite's stays the same, so that a later offer disturbs nothing."""

    def __init__(self) -> None:
        self._keys: dict[str, SrtpKey] = {}
        self.suites = dict(enumerate(_OFFERED, 1))
        """What we offer or have accepted, by tag."""

    def key(self, suite: str) -> SrtpKey:
        if suite not in self._keys:
            self._keys[suite] = SrtpKey(suite, secrets.token_bytes(SUITES[suite].material_bytes))
        return self._keys[suite]

    def attributes(self) -> list[str]:
        return [
            f"a=crypto:{tag} {suite} inline:{base64.b64encode(self.key(suite).material).decode()}"
            for tag, suite in self.suites.items()
        ]


def first_usable(section: MediaSection) -> tuple[int, SrtpKey] | None:
    """The tag and key of the first `crypto` line that we can send with, and that changes no packet's form."""
    lines = {words[0]: words[2:] for line in section.values("crypto") if (words := line.split())}
    for tag, key in section.keys.items():
        parameters = lines.get(str(tag), [])[1:]
        if key.has_session and all(each.upper().startswith(_HARMLESS_PARAMETERS) for each in parameters):
            return tag, key
    return None
