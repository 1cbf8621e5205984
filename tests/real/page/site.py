"""A browser, and calls for it to show."""

import shutil
from contextlib import closing, contextmanager
from functools import cache

from playwright.sync_api import expect, sync_playwright

from monitor.store.sqlite import History
from tests.captures import ALICE, BOB, Dialog, judged, lose, voice
from tests.harness import require

HOSTILE = "</script><img src=x onerror=\"document.title='hacked'\"><b>bold</b>"
ZONE, TOKEN = "Asia/Kolkata", "s3cret"

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def checked_page(browser, **options):
    """Fails the test if the page throws, breaks its security policy, or asks another host for anything."""
    problems, ours = [], ("http://127.0.0.1", "file:", "blob:")
    page = browser.new_page(timezone_id=ZONE, http_credentials={"username": "", "password": TOKEN}, **options)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: "Content Security" in message.text and problems.append(message))
    page.on("request", lambda sent: sent.url.startswith(ours) or problems.append(sent))
    yield page
    page.context.close()
    assert not problems


def lossy_traffic(seconds=40, start=15, end=27):
    """Bob's voice loses a quarter of its packets for a while."""
    dialog = Dialog()
    back = lose(voice(seconds, BOB, ALICE, ssrc=2), 0.25, start, end)
    return dialog.invite(), voice(seconds), back, dialog.bye(seconds)


@cache
def lossy_call():
    (call,) = judged(*lossy_traffic(), audio=False)
    return call


def history_of(folder, calls):
    with closing(History(path := folder / "history", 14, 100)) as history:
        history.write(calls)
    return path


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
