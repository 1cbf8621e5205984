"""The ways in which a call can fail."""

import os
from typing import Literal, NamedTuple

from sipmessage import Response

Reason = Literal[
    "busy",
    "authentication",
    "no_answer",
    "unreachable",
    "rejected",
    "wrong_codec",
    "not_encrypted",
    "no_audio",
    "dropped",
]

_BY_STATUS: dict[int, tuple[Reason, str]] = {
    **dict.fromkeys((486, 600), ("busy", "busy")),
    **dict.fromkeys((401, 407), ("authentication", "wrong or missing user or password")),
    403: ("authentication", "wrong password, or not allowed"),
    **dict.fromkeys((408, 480, 487), ("no_answer", "no answer")),
    **dict.fromkeys((488, 606), ("wrong_codec", "the codec or the encryption was refused")),
}


class Failure(NamedTuple):
    reason: Reason
    detail: str


def refusal(response: Response, method: str) -> Failure:
    reason, words = _BY_STATUS.get(response.code, ("rejected", "rejected"))
    return Failure(reason, f"{words}: {method} got {response.code} {response.phrase[:60]}")


def unreachable(error: OSError, method: str) -> Failure:
    cause = os.strerror(error.errno).lower() if error.errno else "timed out"
    return Failure("unreachable", f"no answer to {method}: {cause}")
