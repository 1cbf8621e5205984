"""The live page and the report, in Chromium."""

import shutil
from contextlib import closing
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect, sync_playwright

from monitor.export.page import report_page
from monitor.store.sqlite import History
from tests.export.made import NOW, finished, live, past_call, serving, snapshot
from tests.export.test_server import PRIVATE, status
from tests.harness import require

HOSTILE = "</script><img src=x onerror=\"document.title='hacked'\"><b>bold</b>"
ZONE = "Asia/Kolkata"

expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    """Fails the test if the page throws, breaks its security policy, or asks another host for anything."""
    require("chromium")
    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(timezone_id=ZONE, http_credentials={"username": "", "password": "s3cret"})
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: "Content Security" in message.text and problems.append(message))
        page.on(
            "request",
            lambda sent: sent.url.startswith(("http://127.0.0.1", "file:")) or problems.append(sent),
        )
        yield page
        assert not problems


def test_calls_are_listed_worst_first_searched_opened_and_kept_up_to_date(page):
    streams = [live(number) for number in range(2000)]
    streams[1500] = live(1500, 2.1, "dropouts", call_id=HOSTILE, caller=HOSTILE, callee="sip:5550100@pbx")
    with serving(streams, token="s3cret") as server:
        page.goto(server.url)
        rows = page.locator("a.row")
        expect(rows).to_have_count(100)
        expect(rows.first).to_contain_text("2.10")
        expect(rows.first).to_contain_text("dropouts")
        page.get_by_role("searchbox").fill("555 0100")
        expect(rows).to_have_count(1)

        rows.first.click()
        expect(page.locator("#view")).to_contain_text(f"Call-ID {HOSTILE}")
        expect(page.locator("h1")).to_have_text(f"{HOSTILE} → 5550100")
        expect(page.locator("#view img, h1 b")).to_have_count(0)
        expect(page.get_by_role("img", name="Discontinuity")).to_be_visible()
        server.snapshot = snapshot([live(1500, 4.2, call_id=HOSTILE)])
        expect(page.locator(".mos")).to_have_text("4.20")
    expect(page.get_by_role("status")).to_contain_text("not answering")


def test_a_past_call_is_found_by_the_browsers_time_on_a_phone(page, tmp_path):
    with closing(History(path := tmp_path / "history", 14, 100)) as history:
        history.write([past_call(hours, 3 + hours / 10, ago=timedelta(hours=hours)) for hours in range(10)])
    page.set_viewport_size({"width": 375, "height": 700})
    with serving(history=path) as server:
        page.goto(server.url)
        page.get_by_role("link", name="Past calls").click()
        expect(page.locator("a.row")).to_have_count(10)
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        page.get_by_placeholder("When").fill("soon")
        expect(page.get_by_role("status")).to_contain_text("is not a time")
        page.get_by_placeholder("When").fill(f"{(NOW - timedelta(hours=3)).astimezone(ZoneInfo(ZONE)):%H:%M}")
        expect(page.locator("a.row")).to_have_count(1)
        page.locator("a.row").click()
        expect(page.locator(".stream .mos")).to_have_text("3.30")
        assert page.evaluate("document.documentElement.scrollWidth") == 375

        background = "getComputedStyle(document.body).backgroundColor"
        light = page.evaluate(background)
        page.get_by_role("button", name="dark").click()
        assert page.evaluate(background) != light


def test_a_report_works_from_a_file(page, tmp_path):
    streams = [finished(1), finished(2, 2.0, caller=HOSTILE), finished(3, None, timeline=())]
    (file := tmp_path / "index.html").write_text(report_page(HOSTILE, streams), encoding="utf-8")
    page.goto(file.as_uri())
    expect(page.locator("a.row")).to_have_count(3)
    page.locator("a.row").first.click()
    expect(page.locator("h1")).to_contain_text(HOSTILE)
    expect(page.get_by_role("img", name="MOS")).to_be_visible()
    assert page.title().startswith(HOSTILE)


def test_off_loopback_the_page_is_closed_until_there_is_a_token():
    with serving(listen="0.0.0.0:9890"):
        assert {status(f"http://127.0.0.1:9890{path}") for path in PRIVATE} == {403}
        assert status("http://127.0.0.1:9890/metrics") == 200
