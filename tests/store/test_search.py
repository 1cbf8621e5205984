"""Each search gives the same calls from either database, and among calls in memory."""

import csv
import io
import json
from datetime import timedelta

import pytest

from monitor.errors import InputError
from monitor.store.history import search
from monitor.store.query import Query, read_query
from tests.export.made import NOW, past_call, serving
from tests.harness import fetch, fetch_json

HOUR = timedelta(hours=1)
CALLS = [
    past_call(
        1, ago=24 * HOUR, caller='"Zoë 77" <sip:+49-30-555123@pbx.example;user=phone>', callee="tel:0800100"
    ),
    past_call(2, 2.5, HOUR, cause="too_quiet", caller="sip:bob@192.0.2.9", user_agent="Yealink T46_S"),
    past_call(3, None, audio_fault="one_way", caller="sip:555-0100@pbx", codec="G729", group="office"),
    past_call(4, 1.0, 2 * HOUR, cause="dead_air", caller="sip:5550014@pbx", callee="sip:=1+1\0@pbx"),
    past_call(
        5, ago=3 * HOUR, caller="sip:5550140@pbx", record={"merged_ids": ("old",), "call_ids": ("leg-b",)}
    ),
    past_call(6, ago=4 * HOUR, caller="sip:02079460000@pbx", record={"verdict": "failed", "status": 503}),
]
SEARCHES = [
    *(
        ({"number": own}, [1])
        for own in ("555123", "+49 30 555123", "004930555123", "(030) 555-123", "0800 100")
    ),
    *(({name: "+1 555-0100"}, [3]) for name in ("number", "q")),
    *(({name: "0014"}, [4]) for name in ("number", "q")),
    *(
        ({"number": own}, [6])
        for own in ("+44 20 7946 0000", "+44 (0)20 7946 0000", "\u202a020\xa07946\u202c")
    ),
    *(({"number": own}, []) for own in ("77", "192", "%", "+", "+1 555-0101")),
    *(({"q": own}, []) for own in ("*", "%", "b_b", "x\0", "bob zoe")),
    ({"number": "Bob"}, [2]),
    ({"q": "ZOE"}, [1]),
    ({"q": "dead air"}, [4]),
    ({"q": "too quiet"}, [2]),
    ({"q": "one-way"}, [3]),
    ({"q": "bob yealink"}, [2]),
    ({"q": "192.0.2.1:10005"}, [5]),
    ({"q": "503"}, [6]),
    ({"verdict": "Bad, failed"}, [3, 4, 6]),
    ({"finding": "dead air,one_way"}, [3, 4]),
    ({"user_agent": "yealink t46_"}, [2]),
    ({"user_agent": "t4__"}, []),
    ({"group": "office"}, [3]),
    ({"group": "trunk", "verdict": "good"}, [5, 1]),
    ({"party": "bob"}, [2]),
    ({"codec": "G729", "verdict": "bad"}, [3]),
    ({"worse_than": "3"}, [3, 2, 4]),
    ({"at": (NOW - HOUR).isoformat()}, [2]),
    ({"at": (NOW - 1.5 * HOUR).isoformat()}, []),
    ({"since": (NOW - 3 * HOUR).isoformat(), "until": (NOW - 1.01 * HOUR).isoformat()}, [2, 4, 5]),
    *(
        ({name: own}, [5])
        for name, own in [("id", "id-5"), ("id", "old"), ("call", "call-5"), ("call", "leg-b")]
    ),
]


def numbers(calls):
    return [int(call.id.removeprefix("id-")) for call in calls]


def test_each_condition_finds_the_same_calls_stored_and_live(history, monkeypatch):
    monkeypatch.setattr("monitor.store.search._COMMON_CALLS", 2)
    history.write(CALLS)
    for parameters, expected in SEARCHES:
        query = read_query(parameters)
        assert numbers(search(history.location, query).calls) == expected, parameters
        assert numbers(filter(query.matches, CALLS)) == sorted(expected), parameters


@pytest.mark.parametrize("name", ["verdict", "finding", "zone", "utc_offset", "since", "worse_than"])
def test_a_wrong_parameter_is_named(name):
    with pytest.raises(InputError, match=f"^{name}: .*wrong"):
        read_query({name: "../wrong"})


def test_a_time_is_read_in_the_askers_zone():
    for zone in ({"zone": "America/New_York", "utc_offset": "-240"}, {"utc_offset": "-300"}):
        assert read_query({"since": "2027-01-04 12:00", **zone}).since.hour == 17


def test_pages_neither_skip_nor_repeat_a_call(history):
    history.write([past_call(n, ago=timedelta(microseconds=n // 3 + 1)) for n in range(20)])
    seen, after = [], None
    for newer in range(100, 105):
        found, after = search(history.location, Query(text="pcmu" * (newer % 2)), 4, after)
        seen += numbers(found)
        history.write([past_call(newer)])
    assert (sorted(seen), after) == (list(range(20)), None)
    with pytest.raises(InputError, match="after"):
        search(history.location, Query(), 4, "9" * 30)


def test_the_api_gives_records_pages_and_csv(history):
    history.write(CALLS)
    with serving(history=history.location) as server:
        first = fetch_json(url := f"{server.url}/api/calls?verdict=bad&limit=1")
        second = fetch_json(f"{url}&after={first['next']}")
        sheet = fetch(f"{server.url}/api/calls?format=csv&zone=Asia/Kolkata")
    assert [call["findings"][0]["kind"] for call in first["calls"] + second["calls"]] == [
        "one_way",
        "dead_air",
    ]
    assert second["next"] is None
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(sheet.removeprefix("\ufeff")))}
    assert (rows["id-1"]["caller"], rows["id-1"]["callee"]) == ("'+49-30-555123", "'0800100")
    assert rows["id-4"]["callee"].startswith("'=1+1") and rows["id-4"]["started_at"].endswith("+05:30")


def test_the_command_finds_and_explains_a_call(history, callscope):
    history.write(CALLS)
    options = {"env": {**history.env, "TZ": "UTC"}}
    at = f"{NOW - 24 * HOUR:%Y-%m-%d %H:%M}"
    call = json.loads(callscope("calls", "--at", at, "--number", "555123", "--json", **options).stdout)
    assert (call["call_id"], call["verdict"], len(call["streams"][0]["timeline"])) == ("call-1", "good", 24)
    table = callscope("calls", "--verdict", "poor", "--verdict", "failed", "--since", "2h", **options).stdout
    assert all(text in table for text in ("bob", "poor", "too quiet", "PCMU"))
