"""A history that is damaged, removed or out of reach. A full disk is in real/test_history.py."""

import asyncio
from contextlib import closing

import pytest

from monitor.errors import InputError
from monitor.export.outputs import RecoveringHistory, open_outputs
from monitor.run.live import running
from monitor.settings import Address, Settings
from monitor.store.history import search
from monitor.store.query import Query
from monitor.store.sqlite import History
from tests.export.made import past_call
from tests.harness import fetch, samples, wait_for

PAGE = 16384
DAMAGE = {
    "header": lambda data: b"\xaa" * 100 + data[100:],
    "truncated": lambda data: data[: 2 * PAGE + 100],
    "tables": lambda data: data[: 2 * PAGE] + b"\xaa" * (len(data) - 2 * PAGE),
}


def stored(path):
    return sorted(call.call_id for call in search(path, Query()).calls)


def damaged(path, kind):
    with closing(History(path, 14, 100)) as history:
        history.write([past_call(number) for number in range(200)])
    path.write_bytes(data := DAMAGE[kind](path.read_bytes()))
    return data


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_history_is_kept_aside_and_a_new_one_begins(kind, tmp_path, caplog):
    data = damaged(path := tmp_path / "history", kind)
    with open_outputs(Settings(history_file=path)) as outputs:
        spool = outputs.calls
        spool.add([past_call(1)])
    (aside,) = tmp_path.glob("history.damaged-*Z")
    assert aside.read_bytes()[100:] == data[100:] and str(aside) in caplog.text
    assert stored(path) == ["call-1"] and not spool.failing


def test_the_monitor_starts_on_a_damaged_history_and_counts_it(tmp_path):
    damaged(path := tmp_path / "history", "header")

    async def scrape():
        async with running(Settings(audio=False, history_file=path, listen=Address.parse("0"))) as monitor:
            return await asyncio.to_thread(fetch, f"{monitor.url}/metrics")

    assert samples(asyncio.run(scrape()), "callscope_damaged_histories_total")[0].value == 1


def test_monitors_that_share_a_history_follow_it_to_its_new_file(tmp_path):
    settings = Settings(history_file=(path := tmp_path / "history"))
    with closing(RecoveringHistory(settings)) as first, closing(RecoveringHistory(settings)) as second:
        first.write([past_call(1)])
        second.write([past_call(2)])
        for file in list(tmp_path.iterdir()):
            file.rename(file.with_name(f"old-{file.name}"))
        first.write([past_call(3)])
        second.write([past_call(4)])
        first.write([past_call(5)])
        assert stored(path) == ["call-3", "call-4", "call-5"]


def test_the_default_history_shows_as_failing_until_it_can_be_opened(tmp_path, monkeypatch):
    (obstacle := tmp_path / "state").touch()
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: obstacle / name)
    with open_outputs(Settings()) as outputs:
        spool, history = outputs.calls, outputs.history
        assert spool.failing
        obstacle.unlink()
        wait_for(lambda: not spool.failing)
        spool.add([past_call(1)])
    assert stored(history.path) == ["call-1"]


@pytest.mark.parametrize("setting", ["history_file", "records"])
def test_a_named_file_that_can_never_work_is_refused(setting, tmp_path):
    with pytest.raises(InputError, match=tmp_path.name), open_outputs(Settings(**{setting: tmp_path})):
        pass
