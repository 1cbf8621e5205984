"""The view of one call, in a report and with its evidence, in Chromium."""

import re
import subprocess
from dataclasses import replace
from datetime import timedelta

from playwright.sync_api import expect

from monitor.export.page import report_page
from monitor.verdict.live import LiveCall
from tests.captures import BOB, Dialog, frame, in_order, judged, lose, pcap, voice
from tests.export.made import past_call, serving
from tests.harness import CALLSCOPE, ROOT
from tests.real.page.site import HOSTILE, TOKEN, fits, lossy_call, lossy_traffic
from tests.store.evidence import kept


def show(page, folder, *calls):
    (file := folder / "index.html").write_text(report_page(HOSTILE, calls), encoding="utf-8")
    page.goto(file.as_uri())
    page.locator("a.row").first.click()


def test_the_top_says_what_when_and_on_whose_side_and_the_rest_shows_which_direction(page, tmp_path):
    show(page, tmp_path, past_call(1), lossy_call())
    top = page.locator("#findings")
    expect(top).to_contain_text(re.compile(r"Dropouts\. \d+% of the packets with 200's voice were lost"))
    expect(top).to_contain_text(re.compile(r"0:1\d to 0:2\d into the call, from 03:43:\d\d GMT\+5:30"))
    expect(top).to_contain_text("the callee's side, 198.51.100.2")
    expect(page.locator(".hop .arrow.red b")).to_have_text("The callee's voice: dropouts")
    expect(page.locator(".host.faulty")).to_contain_text("Bob's phone")
    bands = page.get_by_role("img", name="Network MOS").evaluate_all(
        "all => all.map(svg => svg.querySelectorAll('.band').length)"
    )
    assert bands == [0, 1]
    expect(page.locator(".ladder .arrow")).to_have_text(["INVITE", "200 (INVITE)", "BYE", "200 (BYE)"])
    assert page.title().startswith(HOSTILE)


def test_two_parties_on_one_host_are_told_apart(page, tmp_path):
    near, dialog = BOB._replace(port=30000), Dialog(caller=BOB._replace(port=30000))
    back = lose(voice(20, BOB, near, ssrc=2), 0.25)
    show(page, tmp_path, *judged(dialog.invite(), voice(20, near), back, dialog.bye(20), audio=False))
    expect(page.locator("#findings")).to_contain_text("the callee's side")
    expect(page.locator(".host.faulty")).to_contain_text("Callee")


def test_the_charts_zoom_and_follow_the_window(page, tmp_path):
    show(page, tmp_path, lossy_call())
    shown, lanes = page.locator("#shown"), page.locator(".lanes")
    page.get_by_role("button", name="Dropouts").click()
    expect(shown).to_have_text(re.compile(r"0:(0[89]|1\d) to 0:3\d"))
    page.get_by_role("button", name="Whole call").click()
    expect(shown).to_have_text("0:00 to 0:40")
    lanes.drag_to(
        lanes,
        source_position={"x": 34, "y": 50},
        target_position={"x": 17 + lanes.bounding_box()["width"] / 2, "y": 50},
    )
    page.mouse.move(0, 0)
    expect(shown).to_have_text("0:00 to 0:20")

    page.set_viewport_size({"width": 375, "height": 700})
    expect(lanes.locator("svg").first).to_have_attribute("width", str(round(lanes.bounding_box()["width"])))
    assert fits(page)


def test_only_findings_are_banded_the_worst_is_labelled_and_lengths_have_hours(page, tmp_path):
    call = lossy_call()
    (worst,) = call.findings
    first = replace(worst, kind="noise", severity="poor", start_seconds=worst.start_seconds - 1)
    show(
        page,
        tmp_path,
        replace(call, findings=(worst, first), ended_at=call.started_at + timedelta(seconds=3725)),
    )
    expect(page.locator("svg .label")).to_have_text(["Dropouts"])
    expect(page.locator("main")).to_contain_text("1:02:05 long")

    good = past_call(1)
    timeline = [replace(step, cause="noise") for step in good.streams[0].timeline]
    show(page, tmp_path, past_call(1, timeline=tuple(timeline)))
    expect(page.get_by_role("img", name="MOS")).to_be_visible()
    expect(page.locator(".band")).to_have_count(0)


def test_holes_in_a_capture_are_not_silence_and_a_report_needs_no_storage(page, tmp_path):
    page.add_init_script(
        "Object.defineProperty(window, 'localStorage', {get() { throw new Error('denied') }})"
    )
    show(page, tmp_path, past_call(1, None, state="silent", capture_lost=900))
    expect(page.locator(".stream")).to_contain_text("the capture missed packets")
    expect(page.locator(".stream")).to_contain_text("Missed by the capture900")
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.get_by_role("button", name="dark").click()
    assert page.evaluate(background) != light


def test_a_report_has_the_terminals_warnings_and_a_search(page, tmp_path):
    (capture := tmp_path / "cut.pcap").write_bytes(pcap(map(frame, in_order(*lossy_traffic())))[:-20])
    command = [*CALLSCOPE, "analyze", capture, "--no-audio", "--report", tmp_path]
    terminal = " ".join(
        subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stderr.split()
    )
    page.goto((tmp_path / "index.html").as_uri())
    assert page.get_by_role("status").inner_text().removeprefix("Warning: ")[-25:] in terminal
    for typed, count in {"one-way": 0, "dropouts": 1, "300": 0, "200": 1}.items():
        page.get_by_role("searchbox").fill(typed)
        expect(page.locator("a.row")).to_have_count(count)


def test_the_bad_moment_plays_and_its_pcap_downloads(page, tmp_path):
    (call,) = kept(folder := tmp_path / "evidence", *lossy_traffic(), audio=False)
    with serving(keep_evidence=folder, token=TOKEN) as server:
        server.snapshot = replace(server.snapshot, calls=(LiveCall(call, (), {}),))
        page.goto(f"{server.url}/#call=call-1")
        page.get_by_role("button", name="Play this moment").click()
        page.locator("audio").wait_for(timeout=240_000)
        assert page.locator("audio").evaluate("async audio => (await audio.play(), audio.duration)") > 15
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the pcap").click()
        assert download.value.path().read_bytes() == (folder / f"{call.id}.pcap").read_bytes()
