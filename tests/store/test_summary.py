import json
from datetime import UTC, datetime, timedelta

from monitor.results import Finding, Party
from monitor.store.history import reading, search
from monitor.store.query import read_query
from monitor.store.summary import summarise
from tests.export.made import NOW, past_call, serving
from tests.harness import fetch_json

DAY = datetime(2026, 6, 1, tzinfo=UTC)


def call(number, hour, trunk, verdict="good", kind=None, setup_seconds=1.0):
    """From the office to a trunk, which is at fault for any finding."""
    where = {"host": "192.0.2.2", "group": trunk, "start_seconds": 0, "end_seconds": 9}
    record = {
        "verdict": verdict,
        "findings": (Finding(kind=kind, severity=verdict, summary="", **where),) if kind else (),
        "parties": (
            Party(host="192.0.2.1", group="office"),
            Party(host="192.0.2.2", group=trunk, user_agent=trunk.upper()),
        ),
        "setup_seconds": setup_seconds,
    }
    ago = NOW - DAY - timedelta(hours=hour + 0.5)
    return past_call(
        number, ago=ago, record=record, group="office", caller=f"sip:{number % 2}@pbx", callee="sip:9@pbx"
    )


CALLS = [
    *(call(n, n, "sound") for n in range(4)),
    call(4, 1, "echoing", setup_seconds=4.0),
    call(5, 1, "echoing", "bad", "talker_echo"),
    call(6, 22, "echoing", "bad", "talker_echo"),
    call(7, 23, "echoing", "bad", "dropouts", setup_seconds=None),
    call(8, 23, "refusing", "failed"),
]


def rows(history, by, limit=50, **parameters):
    with reading(history.location) as db:
        return summarise(db, read_query({"zone": "UTC", **parameters}), by, limit).rows


def brief(history, by, **parameters):
    return [
        (row[by], row["calls"], row["bad_ratio"], row["failed_ratio"])
        for row in rows(history, by, **parameters)
    ]


def test_the_worst_come_first_and_only_a_group_at_fault_is_blamed(history):
    assert rows(history, "group") == []
    history.write(CALLS)
    assert brief(history, "group") == [
        ("echoing", 4, 0.75, 0),
        ("refusing", 1, 0, 1),
        ("office", 9, 0, 0),
        ("sound", 4, 0, 0),
    ]
    [worst] = rows(history, "group", limit=1, at="2026-06-01")
    assert (worst["top_finding"], worst["setup_seconds"]) == ("talker_echo", 2.0)
    assert worst["trend"] == [None, 0.5, *[None] * 20, 1, 1]


def test_each_row_leads_to_its_calls(history):
    history.write(CALLS)
    for by in ("group", "user_agent", "party", "codec"):
        for filters in ({}, {"verdict": "bad"}, {"until": "2026-06-01 02:00Z", "q": "echoing"}):
            found = rows(history, by, **filters)
            assert found
            for row in found:
                assert (
                    len(search(history.location, read_query({by: row[by], **filters})).calls) == row["calls"]
                )


def test_days_are_those_of_the_askers_zone(history):
    history.write(CALLS)
    assert brief(history, "day") == [("2026-06-01", 9, 3 / 9, 1 / 9)]
    assert brief(history, "day", zone="Asia/Kathmandu") == [
        ("2026-06-02", 3, 2 / 3, 1 / 3),
        ("2026-06-01", 6, 1 / 6, 0),
    ]


def test_the_command_and_the_api_agree(history, callscope):
    history.write(CALLS)
    printed = callscope("summary", "--by", "user-agent", "--json", env=history.env).stdout.splitlines()
    with serving(history=history.location) as server:
        assert fetch_json(f"{server.url}/api/summary?by=user_agent")["rows"] == list(map(json.loads, printed))
    assert json.loads(printed[0])["user_agent"] == "ECHOING"
