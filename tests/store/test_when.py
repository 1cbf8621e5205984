from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.errors import InputError
from monitor.store.when import end_of, span_of, start_of

NOW = datetime(
    2027, 3, 31, 10, tzinfo=ZoneInfo("Europe/Berlin")
)  # A Wednesday. Summer time began on the 28th.


@pytest.mark.parametrize(
    ("text", "start", "minutes"),
    [
        ("Yesterday at 14:05", "2027-03-30T14:03+02", 5),
        ("yesterday, 2:05 PM", "2027-03-30T14:03+02", 5),
        ("14:05 yesterday", "2027-03-30T14:03+02", 5),
        ("9:00", "2027-03-31T08:58+02", 5),
        ("14:05", "2027-03-30T14:03+02", 5),
        ("today 14:05", "2027-03-31T14:03+02", 5),
        ("friday 12:10am", "2027-03-26T00:08+01", 5),
        ("last wednesday", "2027-03-24T00:00+01", 1440),
        ("sunday", "2027-03-28T00:00+01", 23 * 60),
        ("5pm", "2027-03-30T16:58+02", 64),
        ("Jan 4", "2027-01-04T00:00+01", 1440),
        ("4 December", "2026-12-04T00:00+01", 1440),
        ("February", "2027-02-01T00:00+01", 28 * 1440),
        ("Mon, Jan 4, 5:30 PM", "2027-01-04T17:28+01", 5),
        ("Jan 4, 2027, 5:30:12\u202fPM GMT+1", "2027-01-04T17:30:12+01", 1 / 60),
        ("2027-01-04 17:30:12 GMT-5", "2027-01-04T17:30:12-05", 1 / 60),
        ("2027-01-04 17:30:12 GMT+5:30", "2027-01-04T17:30:12+05:30", 1 / 60),
        ("2027-01-04 17:30:12 GMT-3:30", "2027-01-04T17:30:12-03:30", 1 / 60),
        ("4 Jan 2027, 17:30:12 CET", "2027-01-04T17:30:12+01", 1 / 60),
        ("1/24/2027, 5:30:12 PM", "2027-01-24T17:30:12+01", 1 / 60),
        ("4.1.2027 17:30", "2027-01-04T17:28+01", 5),
        ("17:30-18:00", "2027-03-30T17:30+02", 30),
        ("9-11am", "2027-03-31T09:00+02", 120),
        ("11-1pm", "2027-03-30T11:00+02", 120),
        ("friday 23:30 - 0:15", "2027-03-26T23:30+01", 45),
        ("2027-01-04 17:30-18:00", "2027-01-04T17:30+01", 30),
        ("Jan 4 to Jan 5", "2027-01-04T00:00+01", 2880),
        ("last week", "2027-03-24T10:00+01", 7 * 1440 - 60),
        ("last 15 minutes", "2027-03-31T09:45+02", 15),
        ("2h", "2027-03-31T08:00+02", 120),
        ("2 days ago", "2027-03-29T00:00+02", 1440),
        ("2026-10-25 02:30", "2026-10-25T02:28+02", 65),
        ("2027-01-02", "2027-01-02T00:00+01", 1440),
        ("2027-01-02T14:05:30.250+02:00", "2027-01-02T12:05:30Z", 1 / 60),
        ("2027-01-02T14:05:30-05:00", "2027-01-02T19:05:30Z", 1 / 60),
        ("2027-01-02 14:05:30-05:00", "2027-01-02T19:05:30Z", 1 / 60),
        ("2027-01-02 14:05-05:00", "2027-01-02T19:03Z", 5),
        ("2027-01-02 14:05:30 UTC", "2027-01-02T14:05:30Z", 1 / 60),
    ],
)
def test_times_as_people_give_them(text, start, minutes):
    since, until = span_of(text, NOW)
    assert (since, (until - since).total_seconds() / 60) == (datetime.fromisoformat(start), minutes)


def test_until_includes_a_day_and_stops_at_a_clock_time():
    assert end_of("yesterday", NOW) == start_of("today", NOW) == NOW.replace(hour=0)
    assert end_of("9am", NOW) == start_of("9am", NOW) == end_of("1h", NOW) == NOW.replace(hour=9)


@pytest.mark.parametrize(
    ("since", "until", "hours"), [("9:30", "11:00", 1.5), ("monday", "friday", 120), ("Mar 30", "Apr 2", 96)]
)
def test_a_period_that_has_begun_may_end_in_the_future(since, until, hours):
    start = start_of(since, NOW)
    assert span_of(f"{since} to {until}", NOW) == (start, end := end_of(until, NOW, start))
    assert (end - start).total_seconds() == 3600 * hours


@pytest.mark.parametrize("text", ["", "soon", "25:00", "2027-02-30", "9999-12-31", "14"])
def test_other_times_are_refused_with_examples(text):
    with pytest.raises(InputError, match="like 14:05"):
        span_of(text, NOW)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2027", "day or the month"),
        ("14:05 IST", "unknown zone"),
        ("today to yesterday", "ends before"),
    ],
)
def test_an_ambiguous_time_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        span_of(text, NOW)


PIECES = [
    "last ",
    "jan",
    "friday",
    " ",
    "-",
    ":",
    "/",
    ".",
    "pm",
    "h",
    " ago",
    " to ",
    "z",
    "+",
    "0",
    "12",
    "99999",
]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text(max_size=20))
def test_any_text_gives_a_span_or_a_clear_error(text):
    try:
        since, until = span_of(text, NOW)
    except InputError as error:
        assert repr(text) in str(error)
    else:
        assert since <= until
