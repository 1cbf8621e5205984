"""The one definition of a bad call. Tables, pages, metrics, alerts and soak tests all take it from here."""

import math
from collections.abc import Iterable
from typing import Protocol, get_args

from monitor.results import Cause, FindingKind, Severity, Verdict

BAD_MOS = 3.6
"""Under this, ITU-T G.107 has many users dissatisfied."""
FAULT_SECONDS = 5.0
"""A fault that lasts this long makes a call bad, however long the call is."""

# Packets
BAD_LOSS_RATIO = 0.07
"""Lost or late. It takes G.711 with concealment to about `BAD_MOS` in the E-model."""
HIDDEN_LOSS_MOS = 4.0
"""Loss under audio that still scores this much was repaired, by redundancy or forward error correction."""
BAD_DELAY_SECONDS = 0.4
"""One way. ITU-T G.114's limit for network planning."""
NO_PACKETS_SECONDS = 4.0

# Audio
OWN_CAUSES: frozenset[Cause] = frozenset({"noise", "echo", "too_quiet", "too_loud", "bandwidth"})
"""Without a reference, these may be the party's own room, voice or handset, which no operator can mend."""
RUINED_MOS = 3.0
"""Without a reference, a score is less certain. Clipping and distortion are bad only from here down."""
SILENCE_SECONDS = 15.0
"""A side that says nothing for this long is worth a note."""
TRIES = 4
"""A party that has called out so often with no reply keeps trying in vain. Hanging up counts as one."""

# Talker echo
FAINTEST_ECHO_DB = -42.0
_HANDSET_LOSS_DB = 10.0  # The nominal send and receive loudness ratings, 8 and 2 dB.
_PACKET_SECONDS = 0.02

# Calls that are not set up. Busy, declined, unanswered and cancelled are the parties' own doing.
_OWN_REFUSALS = frozenset({480, 486, 487, 600, 603, 607})
_REQUEST_TIMEOUT = 408
TIMEOUT_SECONDS = 32.0
"""An INVITE with no response for this long has failed (RFC 3261, timer B)."""

_OPEN_SECONDS: dict[FindingKind, float] = {"talker_echo": 30.0}
_USUALLY_OPEN_SECONDS = 12.0


class Graded(Protocol):
    @property
    def severity(self) -> Severity: ...


def rank(severity: Severity) -> int:
    """Higher is worse."""
    return get_args(Severity).index(severity)


def verdict(findings: Iterable[Graded], has_failed: bool, has_evidence: bool) -> Verdict:
    if has_failed:
        return "failed"
    worst: Severity = max([finding.severity for finding in findings] or ["note"], key=rank)
    return worst if worst != "note" else "good" if has_evidence else "unscored"


def is_failure(status: int, has_rung: bool) -> bool:
    """Whether the final response to an INVITE is the service's failure. A 408 after ringing is no answer."""
    return status >= 400 and status not in _OWN_REFUSALS and not (status == _REQUEST_TIMEOUT and has_rung)


def is_open(kind: FindingKind, seconds_since_end: float) -> bool:
    """Whether a finding still counts as going on. Evidence lags, and an echo needs a talker."""
    return seconds_since_end < _OPEN_SECONDS.get(kind, _USUALLY_OPEN_SECONDS)


def is_annoying_echo(level_db: float, round_trip_seconds: float) -> bool:
    """Whether it lies beyond the "acceptable" curve of ITU-T G.131, at which 1% of talkers object.

    The curve is the talker echo loudness rating at which the E-model's weighted rating, TERV, is 14 dB.
    """
    one_way_ms = 1000 * (round_trip_seconds / 2 + _PACKET_SECONDS)
    return _HANDSET_LOSS_DB - level_db < 14 + 40 * math.log10((1 + one_way_ms / 10) / (1 + one_way_ms / 150))
