"""Talker echo: one party's voice comes back in the other's direction."""

from collections.abc import Iterator
from statistics import median

from monitor.verdict import policy
from monitor.verdict.findings.fault import Fault, first_to_show
from monitor.verdict.findings.network import round_trip_seconds
from monitor.verdict.hearing.echo import LIKELY, Echo
from monitor.verdict.route import Direction

_SPELL_GAP_SECONDS = 30.0
_SAME_DELAY_SECONDS = 0.06
_CERTAIN = 2 * LIKELY  # So many standard errors, from one measurement or from several at one delay.

Found = tuple[float, float, Echo]


def talker_echo(direction: Direction) -> Iterator[Fault]:
    """`direction` is the one that brings the echo back."""
    for spell in _spells(direction):
        start, end, echo = spell[0][0], spell[-1][1], _typical(spell)
        is_annoying = policy.is_annoying_echo(
            echo.level_db, echo.delay_seconds + round_trip_seconds(direction)
        )
        yield Fault(
            "talker_echo",
            "bad" if is_annoying and not echo.is_loopback else "note",
            start,
            min(end, direction.hop.flowing[-1][1]),
            first_to_show(direction, has_echo, start, end).sender,
            1 - direction.side,
            "{host} returned {talker}'s voice unchanged, as an echo test does"
            if echo.is_loopback
            else "{talker} heard their own voice {echo_delay} later and {echo_level}, returned by {host}",
            {"echo_delay_seconds": echo.delay_seconds, "echo_level_db": echo.level_db},
            tuple(direction.flows),
        )


def has_echo(direction: Direction, start: float, end: float) -> bool:
    return any(spell[0][0] < end and spell[-1][1] > start for spell in _spells(direction))


def is_loopback(direction: Direction) -> bool:
    """Whether it is only the opposite direction, sent back."""
    return any(_typical(spell).is_loopback for spell in _spells(direction))


def _typical(spell: list[Found]) -> Echo:
    return Echo(*map(median, zip(*(echo for *_, echo in spell), strict=True)))


def _spells(direction: Direction) -> list[list[Found]]:
    """Runs of measurements that agree on the delay, where together they leave no doubt."""
    spells: list[list[Found]] = []
    for found in sorted(found for flow in direction.flows for found in flow.echoes):
        for spell in reversed(spells):
            is_same = abs(found[2].delay_seconds - spell[-1][2].delay_seconds) < _SAME_DELAY_SECONDS
            if is_same and found[0] - spell[-1][1] < _SPELL_GAP_SECONDS:
                spell.append(found)
                break
        else:
            spells.append([found])
    return [spell for spell in spells if sum(echo.significance for *_, echo in spell) > _CERTAIN]
