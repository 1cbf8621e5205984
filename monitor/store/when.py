"""Times as people give them: `5pm`, `Jan 4`, `yesterday 14:05`, `17:30-18:00`, `last week`, or ISO 8601.

dateutil reads dates and clock times. This module adds the relative words, and decides how long each form is.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from dateutil import parser, tz
from dateutil.relativedelta import relativedelta

from monitor.errors import InputError

_MARGIN = timedelta(minutes=2)  # Nobody recalls a call's time to the minute.
_UNITS = ("seconds", "minutes", "hours", "days", "weeks", "months", "years")
_WEEKDAYS = parser.parserinfo()
_AGO = re.compile(r"(last |past |the last |the past |-)?(\d{1,6}(?:\.\d+)?|an? )? ?([a-z]+?)s?( ago)?")
_DAY_WORD = re.compile(r"(?:last )?([a-z]+)\b,? ?(.*)")
_CLOCK = r"\d\d?(?::\d\d){0,2} ?(?:[ap]m)?"
_CLOCK_RANGE = re.compile(rf"(?P<day>.*[ ,])?(?P<start>{_CLOCK}) ?[-\u2013] ?(?P<end>{_CLOCK})")
_RANGE = re.compile(r"(?:from )?(.+?) ?(?: to | until | - |\u2013|\.\.) ?(.+)")
_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d\d?)([/.-])(\d\d?)(?:\2\d+|(?![\d:]))")
_NAMED_OFFSET = re.compile(r"(?:utc|gmt) ?(?=[+-]\d)")
# Two defaults that differ in every field show which fields the text gave.
_DEFAULTS = datetime(2000, 1, 1, 0, 0, 0), datetime(2004, 3, 3, 1, 1, 1)
_FIELDS = ("year", "month", "day", "hour", "minute", "second")


class _Time(NamedTuple):
    start: datetime
    end: datetime
    is_instant: bool = False
    """A clock time, as against a day or a longer period."""
    is_rough: bool = False
    cycle: relativedelta | None = None
    """How often it recurs, if the text left out the day, the week or the year."""

    def until(self, since: datetime | None) -> datetime:
        """As the end of a period. From Monday until Friday reaches a Friday that is still to come."""
        until = self.start if self.is_instant else self.end
        if since and self.cycle and until <= since:
            until += self.cycle
        if since and until <= since:
            raise _AmbiguousError("ends before the period starts")
        return until


class _AmbiguousError(ValueError):
    pass


def zone_named(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is no time zone like Europe/Berlin") from None


def local_zone() -> tzinfo:
    return tz.gettz() or tz.tzlocal()


def span_of(text: str, now: datetime) -> tuple[datetime, datetime]:
    """The period that `text` names, or the minutes around a clock time, in UTC.

    Without a zone it is in that of `now`. Without a day or a year it is the latest that has begun.
    """
    with _explained(text):
        time = _read(text, now)
        margin = _MARGIN * time.is_rough
        return time.start.astimezone(UTC) - margin, time.end.astimezone(UTC) + margin


def start_of(text: str, now: datetime) -> datetime:
    with _explained(text):
        return _read(text, now).start.astimezone(UTC)


def end_of(text: str, now: datetime, since: datetime | None = None) -> datetime:
    """Until a day includes that day. Until `2h` is until two hours ago."""
    with _explained(text):
        return _read(text, now).until(since).astimezone(UTC)


@contextmanager
def _explained(text: str) -> Iterator[None]:
    try:
        yield
    except _AmbiguousError as error:
        raise InputError(f"{text!r} {error}") from None
    except (ValueError, ArithmeticError):
        raise InputError(
            f"{text!r} is not a time like 14:05, 'yesterday 5pm', 'Jan 4', 17:30-18:00, 'last week', 2h"
            " or 2027-01-31T14:05:30Z"
        ) from None


def _read(text: str, now: datetime) -> _Time:
    words = " ".join(text.lower().replace("a.m.", "am").replace("p.m.", "pm").split())
    time = _period(words, now) or _range(words, now) or _single(words, now)
    if not 1900 <= time.start.year < 9000:
        raise ValueError("out of range")
    return time


def _period(words: str, now: datetime) -> _Time | None:
    """Those that count back from now."""
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    starts = {
        "this week": midnight - timedelta(days=now.weekday()),
        "this month": midnight.replace(day=1),
        "this year": midnight.replace(month=1, day=1),
    }
    if words == "now":
        return _Time(now, now, is_instant=True, is_rough=True)
    if words in starts:
        return _Time(starts[words], now)
    if not (form := _AGO.fullmatch(words)) or not (form[1] or form[2]):
        return None
    unit = next((unit for unit in _UNITS if unit.startswith({"hr": "h"}.get(form[3], form[3]))), None)
    if not unit:
        return None
    count = float(form[2]) if form[2] and form[2][0].isdigit() else 1
    # Hours are elapsed time. Days follow the wall clock across a change of summer time.
    base = now.astimezone(UTC) if unit in _UNITS[:3] else now
    then = base - relativedelta(**{unit: count})  # type: ignore[arg-type]
    if not form[4]:
        return _Time(then, now, is_instant=not (form[1] or "").strip("-"))
    if unit in _UNITS[:3]:
        return _Time(then, then, is_instant=True, is_rough=True)
    day = then.replace(hour=0, minute=0, second=0, microsecond=0)
    return _Time(day, day + timedelta(days=1))


def _range(words: str, now: datetime) -> _Time | None:
    clocks = _CLOCK_RANGE.fullmatch(words)
    if clocks and re.search("[:m]", clocks["end"]) and not _ends_in_offset(clocks):
        first, last = (clocks["day"] or "") + _with_half(clocks["start"], clocks["end"]), clocks["end"]
    elif form := _RANGE.fullmatch(words):
        first, last = form[1], form[2]
    else:
        return None
    start = (_period(first, now) or _single(first, now)).start
    if re.fullmatch(_CLOCK, last):  # The first time after the start that the clock shows it.
        end = _single(last, start + timedelta(days=1) - _MARGIN - timedelta(seconds=1))
    else:
        end = _period(last, now) or _single(last, now)
    return _Time(start, end.until(start))


def _ends_in_offset(clocks: re.Match[str]) -> bool:
    """After a full date, the -05:00 in 14:05-05:00 or 03:05:30-05:00 is ISO 8601's offset from UTC."""
    form = re.fullmatch(r"\d{4}-\d\d-\d\d (\d\d:\d\d)(:\d\d)?-((?:0\d|1[0-2]):[03]0)", clocks[0])
    return bool(form and (form[2] or form[1] >= form[3]))


def _with_half(start: str, end: str) -> str:
    """The start of `9-11am` is in the morning, and so is that of `11-1pm`."""
    if "m" in start or "m" not in end:
        return start
    first, last = (int(re.split(r"\D", clock)[0]) % 12 for clock in (start, end))
    return start + ("pm" if end.endswith("pm") == (first <= last) else "am")


def _single(words: str, now: datetime) -> _Time:
    day, rest = _named_day(words, now)
    rest = rest.replace("noon", "12:00").replace("midnight", "0:00")
    given, zone = _parse(rest, now) if rest else ({}, now.tzinfo)
    if "month" in given:
        day = None  # A weekday before a date adds nothing.
    elif "day" in given or "year" in given or not (day or "hour" in given):
        raise ValueError("a lone number")
    today = day or now.astimezone(zone)
    fields = {"year": today.year, "month": today.month, "day": 1 if "month" in given else today.day} | given
    start = datetime(**fields, tzinfo=zone)
    cycle = None
    if not day and "year" not in given:
        cycle = relativedelta(years=1) if "month" in given else relativedelta(days=1)
        if (start - _MARGIN).timestamp() > now.timestamp():
            start -= cycle
    elif day and not re.search("today|yesterday|last", words):
        cycle = relativedelta(weeks=1)
    if "hour" not in given:
        length = relativedelta(days=1) if day or "day" in given else relativedelta(months=1)
        return _Time(start, start + length, cycle=cycle)
    seconds = 1 if "second" in given else 60 if "minute" in given else 3600
    # When summer time ends, the clock shows an hour twice, and either may be meant.
    ends = (start.replace(fold=fold).astimezone(UTC) + timedelta(seconds=seconds) for fold in (0, 1))
    return _Time(start, max(ends), is_instant=True, is_rough=seconds > 1, cycle=cycle)


def _named_day(words: str, now: datetime) -> tuple[datetime | None, str]:
    """The day that the first or the last word names, and the other words."""
    head, _, last = words.rpartition(" ")
    for form in filter(None, map(_DAY_WORD.fullmatch, (words, f"{last} {head}"))):
        if form[1] in ("today", "yesterday"):
            return now - timedelta(days=form[1] == "yesterday"), form[2]
        if (weekday := _WEEKDAYS.weekday(form[1])) is not None:
            days = (now.weekday() - weekday) % 7 or 7 * words.startswith("last ")
            return now - timedelta(days=days), form[2]
    return None, words


def _parse(words: str, now: datetime) -> tuple[dict[str, int], tzinfo | None]:
    """The fields that the text gives, and its zone."""
    date = _NUMERIC_DATE.search(words)
    if date and date[2] != "." and int(date[1]) != int(date[3]) and max(int(date[1]), int(date[3])) <= 12:
        raise _AmbiguousError("could have the day or the month first: write it like 2027-01-31 or 'Jan 31'")
    text = _NAMED_OFFSET.sub("", words).upper()  # dateutil would read GMT+1 as POSIX does, an hour behind.
    day_first = bool(date and date[2] == ".")
    one, other = (
        parser.parse(text, default=own, dayfirst=day_first, tzinfos=_zones(now)) for own in _DEFAULTS
    )
    given = {name: getattr(one, name) for name in _FIELDS if getattr(one, name) == getattr(other, name)}
    return given, one.tzinfo or now.tzinfo


def _zones(now: datetime) -> Callable[[str | None, int | None], tzinfo | None]:
    """An abbreviation such as CET is known only if it is one of the asker's own zone."""

    def zone(name: str | None, offset: int | None) -> tzinfo | None:
        if offset is not None:
            return tz.tzoffset(name, offset)
        for months in (0, 3, 6, 9) if name else ():
            if (then := now - relativedelta(months=months)).tzname() == name:
                return tz.tzoffset(name, then.utcoffset() or 0)
        if name:
            raise _AmbiguousError(f"has the unknown zone {name}: give an offset like +01:00")
        return None

    return zone
