"""SIP URIs (RFC 3261, section 19.1) that are written back exactly as they were read.

`sipmessage` refuses a host such as `pbx1`, and escapes parameters that proxies expect back unchanged.
"""

import re
from typing import NamedTuple

_URI = re.compile(
    r"""sip: (?: (?P<user> [^\x00-\x20<>"@]+ ) @ )? (?: (?P<name> [\w.-]+ ) | \[ (?P<ipv6> [\da-f:.]+ ) \] )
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

    @classmethod
    def parse(cls, text: str) -> "Uri | None":
        """Headers, which follow a `?`, are left out."""
        match = _URI.fullmatch(text)
        if not match or not 0 < int(match["port"] or 1) <= 65535:
            return None
        port = int(match["port"]) if match["port"] else None
        return cls(match["name"] or match["ipv6"], port, match["user"], match["parameters"] or "")

    @property
    def transport(self) -> str:
        return named[1].lower() if (named := _TRANSPORT.search(self.parameters)) else "udp"

    def over_tcp(self) -> "Uri":
        return self._replace(parameters=_TRANSPORT.sub("", self.parameters) + ";transport=tcp")

    def __str__(self) -> str:
        user, port = f"{self.user}@" if self.user else "", f":{self.port}" if self.port else ""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"sip:{user}{host}{port}{self.parameters}"


def uris_in(headers: list[str]) -> list[Uri]:
    """Those of `Contact` or `Record-Route` headers, in order. Without brackets, a URI has no parameters."""
    texts = (text for header in headers for text in _BRACKETED.findall(header) or [header.partition(";")[0]])
    return [uri for text in texts if (uri := Uri.parse(text.strip()))]
