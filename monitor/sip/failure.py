"""The ways in which a call can fail."""

import os
import socket
import ssl
from typing import Literal, NamedTuple

from sipmessage import Response

Reason = Literal[
    "busy",
    "authentication",
    "no_answer",
    "unreachable",
    "certificate",
    "rejected",
    "wrong_codec",
    "not_encrypted",
    "zrtp",
    "no_audio",
    "wrong_sample_rate",
    "script",
    "dropped",
]

_BY_STATUS: dict[int, tuple[Reason, str]] = {
    **dict.fromkeys((486, 600), ("busy", "busy")),
    **dict.fromkeys((401, 407), ("authentication", "wrong or missing user or password")),
    403: ("authentication", "wrong password, or not allowed"),
    **dict.fromkeys((408, 480, 487), ("no_answer", "no answer")),
    **dict.fromkeys(
        (488, 606), ("wrong_codec", "the codec or the encryption was refused (callscope has no ZRTP)")
    ),
}


class Failure(NamedTuple):
    reason: Reason
    detail: str


ZRTP = Failure(
    "zrtp", "the far end insists on ZRTP, which callscope does not speak: set it to SDES or DTLS-SRTP"
)


def refusal(response: Response, method: str) -> Failure:
    reason, words = _BY_STATUS.get(response.code, ("rejected", "rejected"))
    return Failure(reason, f"{words}: {method} got {response.code} {response.phrase[:60]}")


def unreachable(error: OSError, method: str) -> Failure:
    if isinstance(error, ssl.SSLCertVerificationError):
        return Failure("certificate", f"the server's certificate was refused: {error.verify_message}")
    if isinstance(error, ssl.SSLError):
        cause = "the TLS handshake failed, with " + (error.reason or "no reason").lower().replace("_", " ")
    elif isinstance(error, socket.gaierror):
        cause = "the host name has no address"
    elif error.errno:
        cause = os.strerror(error.errno).lower()
    else:
        cause = "timed out" if isinstance(error, TimeoutError) else str(error) or "the connection closed"
    return Failure("unreachable", f"no answer to {method}: {cause}")
