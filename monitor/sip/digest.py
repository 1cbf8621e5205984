"""Digest authentication (RFC 7616, RFC 8760)."""

import hashlib
import secrets
from dataclasses import dataclass, field
from urllib.request import parse_http_list

from sipmessage import Request, Response

# By status: the header that challenges, and the one that answers.
CHALLENGES = {401: ("WWW-Authenticate", "Authorization"), 407: ("Proxy-Authenticate", "Proxy-Authorization")}
_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}


@dataclass(frozen=True, slots=True)
class Credentials:
    user: str
    password: str = field(repr=False)

    def answer(self, request: Request, response: Response) -> str | None:
        """The reply to the first challenge in a 401 or 407 that is understood."""
        for header in response.headers.getlist(CHALLENGES[response.code][0]):
            scheme, _, rest = header.partition(" ")
            pairs = (item.partition("=") for item in parse_http_list(rest))
            challenge = {name.strip().lower(): value.strip().strip('"') for name, _, value in pairs}
            if scheme.lower() == "digest" and challenge.get("algorithm", "MD5").upper() in _HASHES:
                return self.authorization(request.method, str(request.uri), challenge, secrets.token_hex(8))
        return None

    def authorization(self, method: str, uri: str, challenge: dict[str, str], cnonce: str) -> str:
        algorithm = challenge.get("algorithm", "MD5").upper()

        def digest(*parts: str) -> str:
            return hashlib.new(_HASHES[algorithm], ":".join(parts).encode()).hexdigest()

        realm, nonce = challenge.get("realm", ""), challenge.get("nonce", "")
        quoted = {"username": self.user, "realm": realm, "nonce": nonce, "uri": uri}
        plain = {"algorithm": algorithm}
        if "auth" in challenge.get("qop", "").replace(" ", "").split(","):
            plain |= {"qop": "auth", "nc": "00000001"}
            quoted["cnonce"] = cnonce
        counted = (plain["nc"], cnonce, "auth") if "qop" in plain else ()
        quoted["response"] = digest(
            digest(self.user, realm, self.password), nonce, *counted, digest(method, uri)
        )
        if "opaque" in challenge:
            quoted["opaque"] = challenge["opaque"]
        fields = [f'{name}="{_escaped(value)}"' for name, value in quoted.items()]
        return "Digest " + ", ".join([*fields, *map("=".join, plain.items())])


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')
