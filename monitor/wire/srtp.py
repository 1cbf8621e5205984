"""SRTP's crypto suites, and master keys as SDES writes them (RFC 4568, RFC 6188, RFC 7714)."""

import base64
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from pylibsrtp import Policy, Session

from monitor.errors import InputError


class Suite(NamedTuple):
    profile: int | None
    """pylibsrtp's, for the suites that callscope can also send."""
    material_bytes: int
    """Of the master key and salt together."""
    tag_bytes: int
    is_gcm: bool = False

    @property
    def key_bytes(self) -> int:
        return self.material_bytes - (12 if self.is_gcm else 14)


SUITES = {
    "AES_CM_128_HMAC_SHA1_80": Suite(Policy.SRTP_PROFILE_AES128_CM_SHA1_80, 30, 10),
    "AES_CM_128_HMAC_SHA1_32": Suite(Policy.SRTP_PROFILE_AES128_CM_SHA1_32, 30, 4),
    "AES_192_CM_HMAC_SHA1_80": Suite(None, 38, 10),
    "AES_192_CM_HMAC_SHA1_32": Suite(None, 38, 4),
    "AES_256_CM_HMAC_SHA1_80": Suite(None, 46, 10),
    "AES_256_CM_HMAC_SHA1_32": Suite(None, 46, 4),
    "AEAD_AES_128_GCM": Suite(Policy.SRTP_PROFILE_AEAD_AES_128_GCM, 28, 16, is_gcm=True),
    "AEAD_AES_256_GCM": Suite(Policy.SRTP_PROFILE_AEAD_AES_256_GCM, 44, 16, is_gcm=True),
    "AEAD_AES_128_GCM_8": Suite(None, 28, 8, is_gcm=True),
    "AEAD_AES_256_GCM_8": Suite(None, 44, 8, is_gcm=True),
}
_REPLAY_WINDOW_PACKETS = 1024
_MKI = re.compile(r"\|\d+:(\d{1,3})\s*$", re.ASCII)


@dataclass(frozen=True, slots=True)
class SrtpKey:
    suite: str
    material: bytes = field(repr=False)
    """The master key, then the salt."""
    mki_bytes: int = 0
    """The length of the master key identifier that each packet carries."""

    @property
    def has_session(self) -> bool:
        """Whether `session` works: pylibsrtp has four of the suites, and no MKI."""
        return SUITES[self.suite].profile is not None and not self.mki_bytes

    def session(self, outbound: bool = False) -> Session:
        """A new libsrtp session, for a call that callscope is a party to."""
        profile = SUITES[self.suite].profile
        assert profile is not None
        direction = Policy.SSRC_ANY_OUTBOUND if outbound else Policy.SSRC_ANY_INBOUND
        policy = Policy(self.material, direction, srtp_profile=profile)
        policy.window_size = _REPLAY_WINDOW_PACKETS
        return Session(policy)


def suite_name(written: str) -> str:
    """As `SUITES` spells it. Some stacks write `AES_CM_256` for `AES_256_CM`."""
    return re.sub(r"^AES_CM_(192|256)_", r"AES_\1_CM_", written.upper())


def parse_key(text: str) -> tuple[SrtpKey, ...]:
    """Read `[SUITE ][inline:]BASE64[|LIFETIME][|MKI:LENGTH]`: a key for each suite that it fits, if any."""
    *named, encoded = re.split(r"[\s:]+", text.partition("|")[0].strip())
    try:
        material = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return ()
    wanted = set(map(suite_name, named)) - {"INLINE"} or SUITES.keys()
    mki = _MKI.search(text)
    return tuple(
        SrtpKey(name, material, int(mki[1]) if mki else 0)
        for name, suite in SUITES.items()
        if name in wanted and suite.material_bytes == len(material)
    )


def parse_srtp_key(text: str) -> tuple[SrtpKey, ...]:
    """A key that the user gave. The error leaves it out, since errors are logged."""
    if not (keys := parse_key(text)):
        raise InputError(f"an SRTP key is the base64 of the master key and salt of {', '.join(SUITES)}")
    return keys
