"""What a dialog's SIP has said over time: its set-up, what was agreed for its audio, and each message."""

from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.wire.batch import Endpoint

MAX_AGREEMENTS = 64
MAX_MESSAGES = 48
_RINGING = 180
_CHALLENGES = (401, 407)


class Agreement(NamedTuple):
    """What the latest offer and answer say of the audio."""

    since: float
    is_two_way: bool
    endpoints: frozenset[Endpoint]
    direct_path: tuple[Endpoint, Endpoint] | None
    """The caller's and the callee's, if their SIP passed the tap host to host, as their RTP then should."""


class Message(NamedTuple):
    time: float
    src: Endpoint
    dst: Endpoint
    method: str
    status: int | None


@dataclass(slots=True)
class Progress:
    invited_by: Endpoint | None = None
    invited: Endpoint | None = None
    """Where the first INVITE came from, and where the latest that opens the dialog went."""
    responded_at: float | None = None
    """When it first rang, or got a final response other than a challenge."""
    has_rung: bool = False
    status: int | None = None
    referred_at: float | None = None
    agreements: list[Agreement] = field(default_factory=list)
    messages: dict[tuple[object, ...], Message] = field(default_factory=dict)
    """Without retransmissions. Past `MAX_MESSAGES`, the middle ones go."""

    def note_invite(self, src: Endpoint, dst: Endpoint) -> None:
        self.invited_by, self.invited, self.status = self.invited_by or src, dst, None

    def note_response(self, code: int, time: float, is_final: bool) -> None:
        """To the INVITE that opens the dialog. One fork's failure is not final while others ring."""
        self.has_rung |= _RINGING <= code < 200
        if self.responded_at is None and (self.has_rung or is_final) and code not in _CHALLENGES:
            self.responded_at = time
        if is_final:
            self.status = code

    def note_agreement(self, agreement: Agreement) -> None:
        if not self.agreements or self.agreements[-1][1:] != agreement[1:]:
            self.agreements.append(agreement)
            del self.agreements[:-MAX_AGREEMENTS]

    def note_message(self, message: Message, sequence_number: str) -> None:
        self.messages.setdefault((*message[1:], sequence_number), message)
        if len(self.messages) > MAX_MESSAGES:
            del self.messages[list(self.messages)[MAX_MESSAGES // 2]]
