"""Test calls over TLS and WebSocket, with SDES and DTLS-SRTP, to phones as they ship. No relay helps."""

import shutil

from playwright.sync_api import sync_playwright

from monitor.audio.files import write_audio
from monitor.audio.prompt import builtin_prompt
from tests.harness import require
from tests.real.parts import PASSWORD
from tests.real.secure import (
    BROWSER_FLAGS,
    HOST,
    certificate,
    jssip,
    registrar,
    secure_baresip,
    secure_linphone,
)
from tests.soak.commands import reasons, soak, verdict

ACCOUNT = "--user", "qa", "--auth-user", 1001, "--ca-file", "server.crt"


def assert_all_pass(runs):
    results = {name: verdict(run) for name, run in runs.items()}
    assert {name: each["reasons"] for name, each in results.items() if each["verdict"] != "pass"} == {}


def test_baresip_and_linphone_pass_over_tls(spawn, tmp_path):
    server, wav = registrar(spawn), tmp_path / "prompt.wav"
    write_audio(wav, *builtin_prompt())
    secure_baresip(spawn, "b-sdes", 5070, "srtp-mand")
    secure_baresip(spawn, "b-dtls", 5072, "dtls_srtp")
    secure_baresip(spawn, "b-ice", 5074, "dtls_srtp", ice=True)
    for encryption in ("srtp", "dtls", "zrtp"):
        secure_linphone(spawn, f"l-{encryption}", encryption, wav)
    options = {
        "b-sdes": "--srtp",
        "b-dtls": "--dtls",
        "b-ice": "--dtls",
        "l-srtp": "--srtp",
        "l-dtls": "--dtls",
    }
    for user in (*options, "l-zrtp"):
        server.wait_for_output(f"registered {user}.", 30)

    def call(uri, *more):
        return soak(spawn, uri, *ACCOUNT, "--codec", "PCMU", *more, env=PASSWORD)

    runs = {user: call(f"sip:{user}@{HOST};transport=tls", option) for user, option in options.items()}
    zrtp = call(f"sip:l-zrtp@{HOST};transport=tls")
    stranger = call(f"sips:b-sdes@{HOST}", "--ca-file", certificate(tmp_path, "other"))
    assert_all_pass(runs)
    assert (reasons(verdict(zrtp)), reasons(verdict(stranger))) == ({"zrtp"}, {"certificate"})


def test_jssip_in_chromium_passes_over_wss(spawn):
    require("chromium")
    server = registrar(spawn)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)
        jssip(browser.new_page(), "web")
        server.wait_for_output("registered web.", 30)
        options = "--proxy", f"wss://{HOST}:8443/", "--register", "--dtls"
        assert_all_pass({"web": soak(spawn, f"sip:web@{HOST}", *ACCOUNT, *options, env=PASSWORD, seconds=10)})
