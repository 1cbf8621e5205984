"""The list of calls in progress, in Chromium."""

from dataclasses import replace

from playwright.sync_api import expect

from tests.captures import ALICE, BOB, Dialog, Watch, voice
from tests.export.made import live, past_call, serving, snapshot
from tests.export.test_server import PRIVATE, status
from tests.real.page.site import HOSTILE, TOKEN, fits, history_of


def crowd(count, worst):
    return [live(n, 2.0 if n in worst else 4.0 + n / 1e5, caller=f"sip:555{n:04}@pbx") for n in range(count)]


def order(page):
    return page.locator("a.row").evaluate_all("rows => rows.map(row => [row.hash, row.offsetTop])")


def test_calls_are_listed_worst_first_searched_opened_and_kept_up_to_date(page):
    streams = [live(number) for number in range(5000)]
    streams[1500] = live(1500, 2.1, "dropouts", call_id=HOSTILE, caller=HOSTILE, callee="sip:5550100@pbx")
    with serving(streams, token=TOKEN) as server:
        page.goto(server.url)
        rows = page.locator("a.row")
        expect(rows).to_have_count(100)
        expect(rows.first).to_contain_text("2.10")
        expect(page.locator(".tile", has_text="bad now").locator("b")).to_have_text("1")
        page.get_by_role("searchbox").fill("+1 555-0100")
        expect(rows).to_have_count(1)
        assert "q=%2B1+555-0100" in page.url

        rows.first.click()
        expect(page.locator("h1")).to_have_text(f"{HOSTILE} → 5550100")
        expect(page.locator("main img, h1 b")).to_have_count(0)
        server.snapshot = snapshot([live(1500, 4.2, call_id=HOSTILE)])
        expect(page.locator(".badge")).to_have_text("good")
        server.snapshot = snapshot([])
        expect(page.locator("main")).to_contain_text("when last seen")


def test_on_a_phone_no_row_moves_until_asked_and_back_keeps_the_place(phone):
    with serving(crowd(300, worst=[7])) as server:
        phone.goto(server.url)
        rows = phone.locator("a.row")
        expect(rows).to_have_count(100)
        before = order(phone)
        server.snapshot = snapshot(crowd(300, worst=range(200, 300))[1:])
        expect(rows.nth(1)).to_contain_text("Ended")
        assert order(phone) == before and fits(phone)
        expect(phone.locator("a.row.ended")).to_have_count(1)  # Not those that have left the worst 100.

        rows.nth(60).scroll_into_view_if_needed()
        top = phone.evaluate("scrollY")
        rows.nth(60).tap()
        expect(phone.locator("h1")).to_contain_text("5550060")
        phone.go_back()
        expect(rows.nth(60)).to_be_focused()
        assert order(phone) == before and phone.evaluate("scrollY") == top > 0

        phone.get_by_role("button", name="Sort again").tap()
        expect(rows.first).to_contain_text("5550200")


def test_the_list_sorts_itself_unless_a_row_has_the_focus(page):
    with serving(crowd(5, worst=[1])) as server:
        page.goto(server.url)
        rows = page.locator("a.row")
        expect(rows.first).to_contain_text("5550001")
        server.snapshot = snapshot(crowd(5, worst=[2]))
        expect(rows.first).to_contain_text("5550002")
        rows.first.focus()
        server.snapshot = snapshot(crowd(5, worst=[3]))
        expect(rows.first).to_contain_text("good")
        expect(rows.first).to_be_focused()


def test_old_calls_never_look_live(page):
    with serving(crowd(100, worst=[])) as server:
        page.goto(server.url)
        banner, stale = page.get_by_role("alert"), page.locator(".stale")
        page.locator("a.row").last.scroll_into_view_if_needed()
        page.locator("a.row .who").last.select_text()

        page.route("**/api/**", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
        expect(banner).to_contain_text("not answering (HTTP 502). What you see is from")
        expect(banner).to_be_in_viewport()
        expect(page.locator("main")).not_to_contain_text("Gateway")
        page.unroute_all()
        expect(stale).to_have_count(0)

        server.healthy = False
        expect(banner).to_contain_text("scoring has stalled")
        server.healthy = True
        expect(stale).to_have_count(0)

        held = []
        page.route("**/api/**", lambda route: held.append(route))  # A monitor that hangs.
        expect(stale).to_have_count(1)
        assert "555" in page.evaluate("String(getSelection())")
        for route in held:
            route.abort()


def test_a_call_without_audio_is_live_and_one_whose_media_moved_is_listed_once(page):
    mute, moving, moved_to = (
        Dialog("mute", ALICE._replace(port=12000), BOB._replace(port=24000)),
        Dialog(),
        BOB._replace(port=22000),
    )
    traffic = [mute.invite(), moving.invite(), voice(5), voice(5, BOB, ALICE, ssrc=2)]
    moving.callee = moved_to
    traffic += moving.invite(5), voice(20, dst=moved_to, start=5), voice(20, moved_to, ALICE, start=5, ssrc=2)
    with serving() as server:
        server.snapshot = Watch(*traffic, audio=False).until(24)
        page.goto(server.url)
        expect(page.locator("a.row .badge")).to_have_text(["bad", "good"])
        expect(page.locator("a.row").first).to_contain_text("Missing audio")
        bad = sum(
            count for (_, quality), count in server.snapshot.calls_by_quality().items() if quality == "bad"
        )
        expect(page.locator(".tile", has_text="bad now").locator("b")).to_have_text(str(bad))


def test_a_link_to_a_call_without_sip_never_opens_a_later_one(page, tmp_path):
    earlier = past_call(1, 3.0, call_id=None)
    with serving([live(1, 4.4, call_id=None)], history=history_of(tmp_path, [earlier])) as server:
        (call,) = server.snapshot.calls
        assert call.record.call == earlier.call
        server.snapshot = replace(
            server.snapshot, calls=(call._replace(record=replace(call.record, id="new")),)
        )
        page.goto(f"{server.url}/#id={earlier.id}")
        expect(page.locator(".stream .mos")).to_have_text("3.00")
        page.goto(f"{server.url}/#id=unknown")
        expect(page.get_by_role("alert")).to_contain_text("not in the history")


def test_off_loopback_the_page_is_closed_until_there_is_a_token():
    with serving(listen="0.0.0.0:9890"):
        assert {status(f"http://127.0.0.1:9890{path}") for path in PRIVATE} == {403}
        assert status("http://127.0.0.1:9890/metrics") == 200
