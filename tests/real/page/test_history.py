"""Search and summary, in Chromium."""

import re
from datetime import timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from monitor.results import Finding
from tests.export.made import NOW, past_call, serving
from tests.real.page.site import HOSTILE, ZONE, fits, history_of


def faulty(number, kind, **fields):
    finding = Finding(
        kind=kind,
        severity="bad",
        host="192.0.2.1",
        group=HOSTILE,
        start_seconds=5,
        end_seconds=20,
        summary="It broke",
    )
    return past_call(number, 2.5, group=HOSTILE, record={"verdict": "bad", "findings": (finding,)}, **fields)


def test_a_past_call_is_found_on_a_phone_by_what_the_page_shows(phone, tmp_path):
    calls = [past_call(n, ago=timedelta(hours=n), caller=f"sip:555{n:04}@pbx") for n in range(20)]
    with serving(history=history_of(tmp_path, [*calls, faulty(99, "dead_air")])) as server:
        phone.goto(server.url)
        phone.get_by_role("link", name="Past calls").tap()
        rows, text, when = (
            phone.locator("a.row"),
            phone.get_by_placeholder("Search"),
            phone.get_by_placeholder("When"),
        )
        expect(rows).to_have_count(21)
        for typed, count in {"0014": 1, "555": 20, "dead air": 1, "": 21}.items():
            text.fill(typed)
            expect(rows).to_have_count(count)
        shown = rows.last.locator(".when").inner_text()
        assert shown == f"{calls[-1].started_at.astimezone(ZoneInfo(ZONE)):%Y-%m-%d %H:%M:%S}" and fits(phone)

        when.fill("soon")
        expect(phone.get_by_role("alert")).to_contain_text("soon")
        when.fill(shown)
        expect(rows).to_have_count(1)
        expect(when).to_be_focused()
        then = (NOW - timedelta(hours=3)).astimezone(ZoneInfo(ZONE))
        when.fill(f"{then - timedelta(minutes=1):%b %d %H:%M}-{then + timedelta(minutes=30):%H:%M}")
        expect(rows).to_contain_text(["5550003"])
        phone.reload()
        rows.tap()
        expect(phone.locator("h1")).to_contain_text("5550003")
        assert fits(phone)


def test_a_search_pages_on_refreshes_and_downloads(page, tmp_path):
    calls = [past_call(n, ago=timedelta(minutes=n + 1)) for n in range(130)]
    with serving(history=history_of(tmp_path, calls)) as server:
        page.goto(f"{server.url}/#past")
        page.get_by_role("link", name="Older calls").click()
        expect(page.locator("a.row")).to_have_count(30)
        page.get_by_label("verdict").select_option("bad")
        expect(page.locator("main")).to_contain_text("No call in the history matches")
        history_of(tmp_path, [faulty(999, "too_quiet")])
        expect(page.locator("a.row")).to_contain_text("Too quiet")
        with page.expect_download() as download:
            page.get_by_role("link", name="CSV").click()
        assert len(download.value.path().read_text().splitlines()) == 2


def test_each_row_of_the_summary_leads_to_its_calls(phone, tmp_path):
    calls = [*(past_call(n) for n in range(5)), *(faulty(n, "dropouts") for n in range(5, 8))]
    with serving(history=history_of(tmp_path, calls)) as server:
        phone.goto(f"{server.url}/#summary")
        rows = phone.locator("a.row.ranking")
        expect(rows.locator(".who")).to_have_text([HOSTILE, "trunk"])
        expect(rows.first).to_contain_text("100.0%Dropouts")
        assert fits(phone)
        rows.first.tap()
        expect(phone.locator("a.row.call")).to_have_count(3)
        phone.get_by_role("button", name="Group").tap()
        expect(phone.locator("a.row.call")).to_have_count(8)
        for name, row in {"Codecs": "PCMU", "Days": "20"}.items():
            phone.goto(f"{server.url}/#summary")
            phone.get_by_role("link", name=name).tap()
            expect(rows.locator(".who")).to_have_text([re.compile(f"^{row}")])
            rows.tap()
            expect(phone.locator("a.row.call")).to_have_count(8)
