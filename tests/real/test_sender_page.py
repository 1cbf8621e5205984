"""Headless Chromium sends audio to `watch --whip` from the page at /send."""

import json
import shutil
import subprocess
import urllib.error

import pytest
from playwright.sync_api import expect, sync_playwright

from monitor.audio.files import write_audio
from monitor.audio.prompt import builtin_prompt
from tests.harness import CALLSCOPE, fetch, require, wait_for

SITE = "http://127.0.0.1:9890"
# The hundredth packet with RTP's version and Chromium's payload type for Opus.
LOSE_ONE_PACKET = """table ip loss { chain input { type filter hook input priority 0;
    meta l4proto udp @th,64,16 & 0xc07f == 0x806f numgen inc mod 1000000 == 100 drop
}; }"""
POST_AN_OFFER = """async (site) => {
    const connection = new RTCPeerConnection(), Authorization = "Bearer a-test-token";
    connection.addTransceiver("audio", { direction: "sendonly" });
    await connection.setLocalDescription();
    const headers = { Authorization, "Content-Type": "application/sdp" };
    const body = connection.localDescription.sdp;
    const posted = await fetch(`${site}/whip`, { method: "POST", headers, body });
    const session = posted.headers.get("Location");
    const ended = await fetch(site + session, { method: "DELETE", headers: { Authorization } });
    return [posted.status, session.startsWith("/whip/"), ended.status];
}"""
KEEP_A_MUTED_TRACK = """() => {
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = async (constraints) => {
        const stream = await open(constraints);
        (window.track = stream.getAudioTracks()[0]).enabled = false;
        return stream;
    };
}"""
REFUSE_THE_MICROPHONE = """(name) => {
    navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException("Raw words", name));
}"""


@pytest.fixture
def page(tmp_path):
    require("chromium", "nft")
    # Chromium gathers no candidates on loopback, so the namespace gets a dead-end interface.
    for command in (
        "link add v0 type veth peer name v1",
        "addr add 10.99.0.1/24 dev v0",
        "link set v0 up",
        "link set v1 up",
    ):
        subprocess.run(["ip", *command.split()], check=True)
    write_audio(tmp_path / "microphone.wav", *builtin_prompt(48000))
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={tmp_path / 'microphone.wav'}",
        "--disable-features=WebRtcHideLocalIpsWithMdns",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser.new_context(http_credentials={"username": "any", "password": "a-test-token"}).new_page()
        browser.close()


def test_the_microphone_and_the_prompt_are_scored(spawn, page, tmp_path):
    records = tmp_path / "records.jsonl"
    watch = spawn(
        *CALLSCOPE,
        "watch",
        "--whip",
        "--records",
        records,
        "--no-history",
        env={"CALLSCOPE_TOKEN": "a-test-token"},
    )
    watch.wait_for_output("Watching whip")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        fetch(f"{SITE}/whip")
    subprocess.run(["nft", "-f", "-"], input=LOSE_ONE_PACKET, text=True, check=True)
    page.goto(f"{SITE}/send")
    results = []
    for source in ("#microphone", "#prompt"):
        page.click(source)
        wait_for(lambda: "4.1" <= page.inner_text("#mos") <= "5.00", 60)
        page.click("#stop")
        expect(page.locator("#status")).to_contain_text("The result of the whole test")
        expect(page.locator("#words")).to_contain_text("satisfied")
        results.append(float(page.inner_text("#mos")))
    wait_for(lambda: records.exists() and len(records.read_text().splitlines()) == 2)
    streams = [json.loads(line) for line in records.read_text().splitlines()]
    assert [stream["lost"] for stream in streams] == [1, 0]
    assert results == pytest.approx([stream["mos"] for stream in streams], abs=0.3)
    for stream in streams:
        assert (stream["codec"], stream["reference"], stream["end_reason"]) == ("opus", "builtin", "bye")
        assert stream["audio_fault"] is None
        assert "Chrome" in stream["user_agent"]

    # Another site's page may post with the token, which takes a preflight without it.
    other_site = page.context.new_page()
    other_site.goto("http://localhost:9890/healthz")
    assert other_site.evaluate(POST_AN_OFFER, SITE) == [201, True, 200]

    # Stop ends the audio although a request hangs, and a muted microphone gets advice.
    page.evaluate(KEEP_A_MUTED_TRACK)
    page.click("#microphone")
    expect(page.get_by_role("alert")).to_contain_text("not muted", timeout=60_000)
    held = []
    page.route("**/*", lambda route: held.append(route))
    page.wait_for_event("request")
    page.click("#stop")
    assert page.evaluate("track.readyState") == "ended" and page.is_enabled("#microphone")
    page.unroute_all(behavior="ignoreErrors")

    for name, advice in {"NotAllowedError": "Allow it", "NotFoundError": "Plug one in"}.items():
        page.evaluate(REFUSE_THE_MICROPHONE, name)
        page.click("#microphone")
        expect(page.get_by_role("alert")).to_contain_text(advice)
