"""One SIP dialog, which is one leg of a call: its parties, its media, and whether it is up or held."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.calls.links import Link
from monitor.calls.progress import Agreement, Progress
from monitor.calls.recording import RecordingSession
from monitor.wire.batch import Endpoint
from monitor.wire.formats import STATIC_FORMATS, PayloadFormat
from monitor.wire.srtp import SrtpKey

CALLER, CALLEE = 0, 1
Host = tuple[int, int]

MAX_KEYS = 64
MAX_FORKS = 16
_CHALLENGES, _CANCELLED = (401, 407), 487
NO_AUDIO = "none"
"""The direction of a side that has declined audio, as it does for a fax."""


@dataclass(frozen=True, slots=True)
class Media:
    """One place where a side receives."""

    side: int
    formats: Mapping[int, PayloadFormat]
    is_audio: bool
    is_secure: bool
    is_alias: bool = False
    """Whether the address is the one that the SDP came from, which behind NAT is the true one."""
    first_type: int | None = None
    """The payload type that it prefers."""


class Transaction(NamedTuple):
    """What a request and its responses have in common."""

    requester: int
    method: str
    number: str
    """From `CSeq`."""
    fork: str
    """The callee's tag, which tells the forks of one INVITE apart. Empty if the message names no fork."""


@dataclass(slots=True, eq=False)
class Dialog:
    id: str
    started_at: float
    caller: str | None = None
    callee: str | None = None
    caller_tag: str = ""
    user_agents: list[str | None] = field(default_factory=lambda: [None, None])
    media: dict[Endpoint, Media] = field(default_factory=dict)
    keys: tuple[SrtpKey, ...] = ()
    """Of both sides, newest first. Authentication shows which one a stream uses."""
    hops: dict[frozenset[Host], list[Endpoint | None]] = field(default_factory=dict)
    """For each pair of hosts between which its SDP was seen: where each side there last asked for audio."""
    progress: Progress = field(default_factory=Progress)
    links: list[Link] = field(default_factory=list)
    """Those that have not been followed yet."""

    directions: list[str | None] = field(default_factory=lambda: [None, None])
    """Of each side's audio, by its latest SDP."""
    open_offers: dict[tuple[int, str], tuple[str, dict[int, str | None]]] = field(default_factory=dict)
    """By requester and method: the `CSeq` number, and the directions to go back to if it is refused."""
    ringing_forks: set[str] = field(default_factory=set)
    answered_forks: dict[str, list[str | None]] = field(default_factory=dict)
    """The `directions` of each fork that has answered and has not been hung up."""
    hung_up_forks: set[str] = field(default_factory=set)
    was_two_way: bool = False
    saw_request: bool = False
    saw_response: bool = False

    active_at: float = 0.0
    negotiated_at: float = 0.0
    """When its media last moved, or changed direction."""
    answered_at: float | None = None
    ended_at: float | None = None
    end_reason: str | None = None
    stream_count: int = 0
    is_forgotten: bool = False
    is_judged: bool = False
    """Whether its call has had its record."""
    is_heard_back: bool = False
    """Whether the tap shows responses at all, so that a lack of them means something."""
    is_only_mirrored: bool = False
    """Whether its SIP is known only by HEP or as a party, so that its RTP need not pass any tap."""
    is_only_reported: bool = False
    """Whether its streams are known only from RTCP, so that a lack of packets means nothing."""
    recording: RecordingSession | None = None
    """Present if it is of SIPREC."""

    @property
    def is_up(self) -> bool:
        return self.answered_at is not None and self.ended_at is None

    @property
    def on_hold(self) -> bool:
        """A call that was one-way from the start is an announcement, and not on hold."""
        return self.was_two_way and any(way not in (None, "sendrecv", NO_AUDIO) for way in self.directions)

    @property
    def is_two_way(self) -> bool:
        """Whether it was answered, both sides agreed to send, and the capture showed both."""
        return (
            self.answered_at is not None and self.saw_request and self.directions == ["sendrecv", "sendrecv"]
        )

    def agreement(self, time: float) -> Agreement:
        paths = (
            (caller, callee)
            for hosts, (caller, callee) in self.hops.items()
            if caller and callee and hosts == {caller.host, callee.host}
        )
        endpoints = frozenset(at for ends in self.hops.values() for at in ends if at)
        direct_path = None if self.is_only_mirrored else next(paths, None)
        return Agreement(time, self.is_two_way and not self.is_only_reported, endpoints, direct_path)

    def expect_no_packets(self) -> None:
        self.is_only_reported = True
        self.progress.agreements = [own._replace(is_two_way=False) for own in self.progress.agreements]

    def expect_packets(self, time: float) -> None:
        if self.is_only_reported:
            self.is_only_reported = False
            self.progress.note_agreement(self.agreement(time))

    def remember_direction(self, transaction: Transaction, side: int) -> None:
        """Call it before a side's SDP takes effect, so that a refusal of this transaction can undo that."""
        key = transaction.requester, transaction.method
        if key not in self.open_offers or self.open_offers[key][0] != transaction.number:
            self.open_offers[key] = transaction.number, {}
        self.open_offers[key][1].setdefault(side, self.directions[side])

    def is_losing_fork(self, fork: str) -> bool:
        """Whether another fork has answered, and this one has not or has been hung up."""
        return bool(fork and self.answered_forks) and fork not in self.answered_forks

    def follow_request(self, transaction: Transaction, in_dialog: bool, time: float) -> None:
        self.saw_request = True
        if transaction.method == "BYE":
            self._hang_up(transaction.fork, time)
        elif transaction.method == "INVITE" and not in_dialog and self.answered_at is None:
            self.ended_at = self.end_reason = None  # Tried again, or elsewhere.
        self._save_directions(transaction.fork)

    def follow_response(self, transaction: Transaction, code: int, to: Host, time: float) -> None:
        self.saw_response = True
        _, method, _, fork = transaction
        if code < 200:
            if fork and self.answered_at is None and len(self.ringing_forks) < MAX_FORKS:
                self.ringing_forks.add(fork)
            return
        earlier_directions = self._close_offer(transaction)
        if method == "BYE":
            if code not in _CHALLENGES:
                self._hang_up(fork, time)
        elif code < 300:
            if method == "INVITE":
                self._answer(fork, time)
        elif method == "INVITE" and self.answered_at is None:
            self.ringing_forks.discard(fork)
            # A proxy keeps one fork's failure from the caller while others still ring (RFC 3261, 16.7).
            if (
                not self.ringing_forks
                or self.progress.invited_by is None
                or self.progress.invited_by.host == to
            ):
                self.ringing_forks.clear()
                self.end("cancelled" if code == _CANCELLED else f"rejected_{code}", time)
        elif not self.is_losing_fork(fork):
            for side, direction in earlier_directions.items():
                self.directions[side] = direction
        self._save_directions(fork)

    def _close_offer(self, transaction: Transaction) -> dict[int, str | None]:
        key = transaction.requester, transaction.method
        is_open = key in self.open_offers and self.open_offers[key][0] == transaction.number
        return self.open_offers.pop(key)[1] if is_open else {}

    def _answer(self, fork: str, time: float) -> None:
        if self.answered_at is None:
            self.answered_at, self.ended_at, self.end_reason = time, None, None
            self.ringing_forks.clear()
            self.open_offers.clear()
        if fork and fork not in self.hung_up_forks and len(self.answered_forks) < MAX_FORKS:
            self.answered_forks.setdefault(fork, [])

    def _hang_up(self, fork: str, time: float) -> None:
        """A BYE ends its own fork, and the call only if that was the last."""
        self.answered_forks.pop(fork, None)
        self.ringing_forks.discard(fork)
        if len(self.hung_up_forks) < MAX_FORKS:
            self.hung_up_forks.add(fork)
        if not fork or not (self.answered_forks or self.ringing_forks):
            self.end("bye", time)
        elif self.answered_forks:
            self.directions = next(iter(self.answered_forks.values())).copy()

    def _save_directions(self, fork: str) -> None:
        if fork in self.answered_forks:
            self.answered_forks[fork] = self.directions.copy()

    def shift_times(self, seconds: float) -> None:
        for name in ("started_at", "active_at", "negotiated_at", "answered_at", "ended_at"):
            if time := getattr(self, name):
                setattr(self, name, time + seconds)
        progress = self.progress
        progress.agreements = [own._replace(since=own.since + seconds) for own in progress.agreements]
        progress.messages = {k: own._replace(time=own.time + seconds) for k, own in progress.messages.items()}
        progress.responded_at = progress.responded_at and progress.responded_at + seconds

    def end(self, reason: str, time: float) -> None:
        if self.ended_at is None:
            self.ended_at, self.end_reason, self.active_at = time, reason, time

    def sends(self, side: int) -> bool:
        """Whether the side has agreed to send audio, and the other to receive it."""
        own, other = self.directions[side], self.directions[1 - side]
        return own in (None, "sendrecv", "sendonly") and other in (None, "sendrecv", "recvonly")

    def bind(self, src: Endpoint, dst: Endpoint) -> "CallBinding | None":
        """The place of a stream in this call, if its SDP names either end."""
        receiver, sender = self.media.get(dst), self.media.get(src)
        if receiver and not (receiver.is_alias and sender and not sender.is_alias):
            return CallBinding(self, 1 - receiver.side, receiver)
        return CallBinding(self, sender.side, sender) if sender else None

    def names_both(self, src: Endpoint, dst: Endpoint) -> bool:
        return src in self.media and dst in self.media

    def add_keys(self, keys: tuple[SrtpKey, ...]) -> None:
        self.keys = tuple(dict.fromkeys(keys + self.keys))[:MAX_KEYS]

    def audio_endpoints(self, side: int) -> list[Endpoint]:
        """Where the side has asked for audio, the latest last."""
        return [
            at for at, own in self.media.items() if own.side == side and own.is_audio and not own.is_alias
        ]


class CallBinding(NamedTuple):
    """A stream's place in a call."""

    dialog: Dialog
    side: int
    """The sender's."""
    media: Media
    """The receiver's, or else the sender's."""

    def agreed_format(self) -> PayloadFormat | None:
        """The first of the callee's: as the receiver gave it, or else as it last passed on to the caller."""
        latest_first = (self.media, *reversed(self.dialog.media.values()))
        answer = next((own for own in latest_first if own.side == CALLEE and own.is_audio), self.media)
        known = {**STATIC_FORMATS, **answer.formats}
        return None if answer.first_type is None else known.get(answer.first_type)

    def formats(self) -> dict[int, PayloadFormat]:
        """The receiver chooses the payload types. Other descriptions of the call fill in what it left out."""
        others = (media for media in self.dialog.media.values() if media.is_audio == self.media.is_audio)
        return {
            number: payload for media in (*others, self.media) for number, payload in media.formats.items()
        }
