"""The calls of `callscope demo`, as a mirror port would show them. They use addresses kept for examples."""

import asyncio
import heapq
import ipaddress
import itertools
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from monitor.audio.files import Samples
from monitor.audio.prompt import BUILTIN_NAME
from monitor.settings import Group
from monitor.synth import damage
from monitor.synth.calls import End, Leg
from monitor.synth.encode import encode
from monitor.synth.network import CLEAN, Impairments
from monitor.synth.source import Phase
from monitor.synth.speech import RATE, Speakers, short_prompt
from monitor.wire.batch import Datagram, PacketBatch

_NETWORKS = {
    "carrier-east": "192.0.2.0/26",
    "carrier-west": "192.0.2.64/26",
    "office": "198.51.100.0/26",
    "branch": "198.51.100.64/26",
    "home-workers": "198.51.100.128/26",
    "relay": "203.0.113.0/26",
    "voice-bot": "203.0.113.64/26",
    "probes": "203.0.113.128/26",
}
GROUPS = tuple(Group(name, (ipaddress.ip_network(network),)) for name, network in _NETWORKS.items())
_EAST, _WEST, _RELAY = ("192.0.2.10", "Trunk/4.2"), ("192.0.2.70", "Trunk/3.9"), ("203.0.113.1", "Relay/2.0")
_RINGING_SECONDS, _BETWEEN_SECONDS, _POLL_SECONDS = 0.8, 3.0, 0.1


class Line(NamedTuple):
    """A call that is made again and again."""

    callee: str
    seconds: float
    legs: Sequence[tuple[End, End]]
    status: int = 200


def _lines() -> Iterator[Line]:
    """All repeat within 90 s. If they drifted, the sentences that they share could make two seem one."""
    speeds = iter(enumerate((1.0, 0.96, 1.04, 0.92, 1.16, 1.08, 0.88, 1.12)))

    def speakers() -> Speakers:
        seed, speed = next(speeds)
        return Speakers(speed, seed)

    def leg(
        caller: tuple[str, str], callee: tuple[str, str], talk: Sequence[Samples], codec: str = "PCMU"
    ) -> tuple[End, End]:
        return End(*caller, encode(talk[0], RATE, codec)), End(*callee, encode(talk[1], RATE, codec))

    def phone(number: int) -> tuple[str, str]:
        return f"198.51.100.{number}", "DeskPhone/8.1" if number < 128 else "Softphone/5.3"

    yield Line("Front desk", 15, [leg(_EAST, phone(11), speakers().conversation(15))])
    yield Line("Sales", 42, [leg(phone(12), phone(71), speakers().conversation(42), "G722")])
    yield Line(
        "Order line",
        27,
        [leg(_EAST, ("203.0.113.70", "VoiceBot/1.4"), speakers().conversation(27, (0.5, 1.8)))],
    )

    caller, callee = speakers().conversation(42)
    echo = damage.add_echo(caller, RATE, 0.28, -14) - caller
    yield Line("Warehouse", 42, [leg(_EAST, phone(72), (caller, callee + echo), "PCMA")])

    talker = speakers()
    yield Line("Support", 27, [leg(_EAST, phone(140), (talker.calling_out(27), talker.hiss(27)), "opus")])

    trunk, desk = leg(_WEST, phone(13), speakers().conversation(42))
    lossy = Phase(6, CLEAN), Phase(14, Impairments(loss=0.2, burst_packets=2)), Phase(22, CLEAN)
    yield Line("Billing", 42, [(trunk._replace(network=lossy), desk)])

    caller, callee = speakers().conversation(27)
    yield Line("Field service", 27, [leg(_EAST, phone(141), (caller, damage.add_noise(callee, RATE, 12)))])

    # A relay that turns the caller's voice down.
    caller, callee = speakers().conversation(42)
    trunk, outside = leg(_EAST, _RELAY, (caller, callee))
    inside, desk = leg(_RELAY, phone(14), (damage.amplify(caller, -30), callee))
    yield Line(
        "Reservations",
        42,
        [(trunk, outside._replace(delay_seconds=0.04)), (inside._replace(delay_seconds=0.04), desk)],
    )

    # A test call, which plays the prompt and is scored against it.
    prompt = short_prompt().samples
    probe, far = leg(("203.0.113.130", "callscope"), _WEST, (prompt, prompt))
    yield Line("Test number", 87, [(probe, far._replace(network=Impairments(loss=0.15), delay_seconds=0.06))])

    yield Line(
        "Night line", 15, [(trunk._replace(host=phone(15)[0]), trunk._replace(host=_WEST[0]))], status=503
    )


class Demo:
    """A tap. Each line is called again soon after it has hung up."""

    name = "demo"

    def __init__(self) -> None:
        self._lines = list(_lines())
        self.references = {BUILTIN_NAME: short_prompt()}

    def datagrams(self) -> Iterator[Datagram]:
        """For ever, in order. Their times count from the start."""
        return heapq.merge(*itertools.starmap(_calls, enumerate(self._lines)), key=attrgetter("time"))

    async def run(self, deliver: Callable[[PacketBatch], None]) -> None:
        datagrams, began = self.datagrams(), time.monotonic()
        waiting = next(datagrams)
        while True:
            seconds, due = time.monotonic() - began, []
            origin = time.time() - seconds
            while waiting.time <= seconds:
                due.append(waiting._replace(time=origin + waiting.time))
                waiting = next(datagrams)
            deliver(PacketBatch.of(self.name, due))
            await asyncio.sleep(_POLL_SECONDS)

    def close(self) -> None:
        """It holds nothing open."""


def _calls(index: int, line: Line) -> Iterator[Datagram]:
    answered_at = _RINGING_SECONDS + 0.2 + index / 20
    for count in itertools.count():
        number = (10 * count + index) % 100  # 555-0100 to 555-0199 are kept for fiction.
        caller = f"<sip:+121255501{number:02}@example.net>"
        callee = f'"{line.callee}" <sip:{201 + index}@example.com>'
        session, made = secrets.token_hex(16), list[Datagram]()
        for hop, ends in enumerate(line.legs):
            port = 10_000 + 2 * (seed := (100 * count + 4 * index + hop) % 20_000)
            leg = Leg(
                secrets.token_hex(8), caller, callee, ends, port, [f"Session-ID: {session}"], line.status
            )
            made += leg.datagrams(line.seconds, _RINGING_SECONDS, seed)
        for datagram in sorted(made, key=attrgetter("time")):
            yield datagram._replace(time=answered_at + datagram.time)
        answered_at += line.seconds + _BETWEEN_SECONDS
