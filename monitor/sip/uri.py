"""SIP URIs (RFC 3261, section 19.1) that are written back exactly as they were read.

`sipmessage` refuses a host such as `pbx1`, and escapes parameters that proxies expect back unchanged.
"""

import re
from typing import NamedTuple

TRANSPORTS = ("udp", "tcp", "tls", "ws", "wss")

_URI = re.compile(
    r"""sip (?P<secure> s )? : (?: (?P<user> [^\x00-\x20<>"@]+ ) @ )?
    (?: (?P<name> [\w.-]+ ) | \[ (?P<ipv6> [\da-f:.]+ ) \] )
    (?: : (?P<port> \d{1,5} ) )? (?P<parameters> ; [^\x00-\x20<>"?]* )? (?: \? [^\x00-\x20<>"]* )?""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_BRACKETED = re.compile(r"<([^<>]*)>")
_TRANSPORT = re.compile(r";transport=([^;]*)", re.IGNORECASE)


class Uri(NamedTuple):
    host: str
    port: int | None = None
    user: str | None = None
    parameters: str = ""
    """Each with the semicolon before it."""
    is_sips: bool = False
    path: str = "/"
    """Of a WebSocket server's URL. It is no part of the URI."""

    @classmethod
    def parse(cls, text: str) -> "Uri | None":
        """Headers, which follow a `?`, are left out."""
        match = _URI.fullmatch(text)
        if not match or not 0 < int(match["port"] or 1) <= 65535:
            return None
        host, port = match["name"] or match["ipv6"], int(match["port"]) if match["port"] else None
        return cls(host, port, match["user"], match["parameters"] or "", bool(match["secure"]))

    @property
    def names_transport(self) -> bool:
        return self.is_sips or bool(_TRANSPORT.search(self.parameters))

    @property
    def transport(self) -> str:
        """In lower case. `sips:` always means an encrypted one."""
        name = named[1].lower() if (named := _TRANSPORT.search(self.parameters)) else "udp"
        return {"udp": "tls", "tcp": "tls", "ws": "wss"}.get(name, name) if self.is_sips else name

    def over(self, transport: str | None) -> "Uri":
        """With this `transport` parameter, or none."""
        parameter = f";transport={transport}" if transport else ""
        return self._replace(parameters=_TRANSPORT.sub("", self.parameters) + parameter)

    def __str__(self) -> str:
        user, port = f"{self.user}@" if self.user else "", f":{self.port}" if self.port else ""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'sips' if self.is_sips else 'sip'}:{user}{host}{port}{self.parameters}"


def uris_in(headers: list[str]) -> list[Uri]:
    """Those of `Contact` or `Record-Route` headers, in order. Without brackets, a URI has no parameters."""
    texts = (text for header in headers for text in _BRACKETED.findall(header) or [header.partition(";")[0]])
    return [uri for text in texts if (uri := Uri.parse(text.strip()))]
