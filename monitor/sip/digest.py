"""Digest authentication (RFC 7616, RFC 8760)."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.request import parse_http_list

from sipmessage import Response

# By status: the header that challenges, and the one that answers.
CHALLENGES = {401: ("WWW-Authenticate", "Authorization"), 407: ("Proxy-Authenticate", "Proxy-Authorization")}
_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}
_SESSION = "-SESS"
_MAX_NONCES = 1000

Challenge = Mapping[str, str]


def challenge_in(response: Response) -> Challenge | None:
    """The parameters of the first challenge in a 401 or 407 that is understood."""
    for header in response.headers.getlist(CHALLENGES[response.code][0]):
        scheme, _, rest = header.partition(" ")
        pairs = (item.partition("=") for item in parse_http_list(rest))
        challenge = {name.strip().lower(): value.strip().strip('"') for name, _, value in pairs}
        algorithm = challenge.get("algorithm", "MD5").upper().removesuffix(_SESSION)
        if scheme.lower() == "digest" and algorithm in _HASHES:
            return challenge
    return None


@dataclass(frozen=True, slots=True)
class Credentials:
    user: str
    password: str = field(repr=False)
    _uses: Counter[str] = field(default_factory=Counter, init=False, repr=False, compare=False)
    """Of each recent nonce. A server takes a count that it has seen before for a replay."""

    def authorization(
        self, method: str, uri: str, challenge: Challenge, body: bytes = b"", cnonce: str | None = None
    ) -> str:
        algorithm = challenge.get("algorithm", "MD5")
        name = _HASHES[algorithm.upper().removesuffix(_SESSION)]

        def digest(*parts: str) -> str:
            return hashlib.new(name, ":".join(parts).encode()).hexdigest()

        realm, nonce = challenge.get("realm", ""), challenge.get("nonce", "")
        quoted = {"username": self.user, "realm": realm, "nonce": nonce, "uri": uri}
        plain, cnonce = {"algorithm": algorithm}, cnonce or secrets.token_hex(8)
        secret, request = digest(self.user, realm, self.password), [method, uri]
        if algorithm.upper().endswith(_SESSION):
            secret, quoted["cnonce"] = digest(secret, nonce, cnonce), cnonce
        offered, counted = challenge.get("qop", "").lower().replace(" ", "").split(","), []
        if qop := next((qop for qop in ("auth", "auth-int") if qop in offered), None):
            plain |= {"qop": qop, "nc": f"{self._count(nonce):08x}"}
            quoted["cnonce"], counted = cnonce, [plain["nc"], cnonce, qop]
            request += [hashlib.new(name, body).hexdigest()] if qop == "auth-int" else []
        quoted["response"] = digest(secret, nonce, *counted, digest(*request))
        if "opaque" in challenge:
            quoted["opaque"] = challenge["opaque"]
        fields = [f'{name}="{_escaped(value)}"' for name, value in quoted.items()]
        return "Digest " + ", ".join([*fields, *map("=".join, plain.items())])

    def _count(self, nonce: str) -> int:
        self._uses[nonce] = self._uses.pop(nonce, 0) + 1
        if len(self._uses) > _MAX_NONCES:
            del self._uses[next(iter(self._uses))]
        return self._uses[nonce]


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')
