"""Test calls to and from real softphones, directly and through a real proxy."""

import itertools
import subprocess

import pytest
from playwright.sync_api import expect

from monitor.audio.files import write_audio
from monitor.audio.prompt import builtin_prompt
from tests.harness import require
from tests.real.page.site import checked_page, chromium
from tests.real.parts import PASSWORD, baresip, proxy
from tests.real.pulse import PulseAudio
from tests.soak.commands import answer, reasons, soak, verdict

# What baresip is set up with, and the options that ask for it.
KINDS = {
    5070: ({"codec": "PCMU/8000/1"}, ["--codec", "PCMU"]),
    5072: ({"codec": "G722/16000/1"}, ["--codec", "g.722"]),
    5074: ({"codec": "opus/48000/2"}, ["--codec", "opus"]),
    5076: ({"codec": "PCMU/8000/1", "account": ";mediaenc=srtp-mand"}, ["--srtp"]),
}


@pytest.fixture
def kamailio(spawn):
    proxy(spawn)


def prompt_wav(folder, rate):
    write_audio(folder / f"{rate}.wav", builtin_prompt(rate).samples[: 7 * rate], rate)
    return folder / f"{rate}.wav"


def test_a_clean_echo_passes_and_a_lossy_one_fails(spawn, kamailio):
    runs, through_proxy = [], itertools.cycle([False, True, True, False])
    for port, (phone, options) in KINDS.items():
        for own_port, loss in ((port, 0), (port + 100, 15)):
            baresip(spawn, own_port, **phone)
            uri = f"sip:{own_port}@127.0.0.1" if next(through_proxy) else f"sip:phone@127.0.0.1:{own_port}"
            runs.append((uri, *options, "--user", "alice", "--min-mos", 4, "--loss", loss))
    processes = [soak(spawn, *arguments, env=PASSWORD, seconds=7) for arguments in runs]
    results = list(map(verdict, processes))
    for clean, lossy, codec in zip(
        results[::2], results[1::2], ("PCMU", "G722", "opus", "PCMU"), strict=True
    ):
        assert (clean["verdict"], clean["codecs"]) == ("pass", [codec]), clean["reasons"]
        assert 0.02 < clean["delay_seconds"] < 0.5
        assert (lossy["verdict"], lossy["cause"]) == ("fail", "dropouts"), lossy["reasons"]


def test_each_failure_is_reported_as_what_it_is(spawn, kamailio):
    baresip(spawn, 5070, echo=False)
    victim = baresip(spawn, 5072)
    account = ("--user", "alice")
    runs = {
        "dropped": soak(spawn, "sip:5072@127.0.0.1", *account, env=PASSWORD, seconds=5),
        "busy": soak(spawn, "sip:busy@127.0.0.1", *account, env=PASSWORD, seconds=5),
        "authentication": soak(
            spawn, "sip:5072@127.0.0.1", *account, env={"CALLSCOPE_SIP_PASSWORD": "guess"}
        ),
        "no_answer": soak(spawn, "sip:5070@127.0.0.1", *account, env=PASSWORD, seconds=3),
        "unreachable": soak(spawn, "sip:nobody@127.0.0.1:5090", seconds=3),
        "wrong_codec": soak(spawn, "sip:phone@127.0.0.1:5072", "--codec", "G722", seconds=3),
    }
    victim.wait_for_output("incoming rtp")
    victim.kill_group()
    for reason, run in runs.items():
        result = verdict(run)
        assert result["verdict"] != "pass" and reasons(result) == {reason}
        assert "sesame" not in run.output and "guess" not in run.output


def test_a_registered_answerer_is_called_over_tcp(spawn, kamailio):
    answerer = answer(spawn, "--user", "bob@127.0.0.1", "--register", "--tcp", env=PASSWORD)
    options = ("--user", "alice", "--register", "--proxy", "127.0.0.1", "--tcp", "--srtp")
    caller = soak(spawn, "sip:bob@127.0.0.1", *options, env=PASSWORD, seconds=5)
    assert verdict(caller)["verdict"] == "pass"
    answerer.terminate()
    result = verdict(answerer)
    assert result["calls"]["answered"] and result["mos"] and not result["failures"]


def test_baresip_and_linphone_call_the_answerer(spawn, tmp_path):
    require("linphonec")
    first, second = answer(spawn), answer(spawn, "--play")
    phone = baresip(spawn, 5070, dial=f"sip:test@127.0.0.1:{first.port}", play=prompt_wav(tmp_path, 8000))
    (tmp_path / ".local/share/linphone").mkdir(parents=True)
    (tmp_path / "rc").write_text(
        "[sip]\nsip_port=5080\nsip_tcp_port=0\nsip_tls_port=0\nbind_address=127.0.0.1\nuse_ipv6=0\n"
        "[rtp]\nbind_address=127.0.0.1\n[net]\nfirewall_policy=0\n[sound]\nechocancellation=0\n"
    )
    linphone = spawn("linphonec", "-c", tmp_path / "rc", env={"HOME": str(tmp_path)}, stdin=subprocess.PIPE)
    wideband = prompt_wav(tmp_path, 16000)
    linphone.stdin.write(
        f"soundcard use files\nplay {wideband}\ncall sip:test@127.0.0.1:{second.port}\n".encode()
    )
    linphone.stdin.flush()
    phone.wait_for_output("terminated")
    for answerer in (first, second):
        answerer.terminate()
    for result in map(verdict, (first, second)):
        assert result["calls"] == {"total": 1, "answered": 1, "failed": 0, "dropped": 0}
        assert result["mos"] > 3.1


@pytest.fixture
def page():
    with chromium() as browser:
        yield from checked_page(browser)


def test_many_calls_to_sipp_and_their_report(spawn, tmp_path, page):
    require("sipp")
    spawn("sipp", "-sn", "uas", "-i", "127.0.0.1", "-mi", "127.0.0.1", "-p", 5070, "-rtp_echo", "-nostdin")
    options = ("--calls", 30, "--rate", 50, "--call-duration", 5, "--report", tmp_path, "--clips")
    result = verdict(soak(spawn, "sip:echo@127.0.0.1:5070", *options, seconds=10))
    assert result["verdict"] == "pass", result["reasons"]
    assert result["calls"]["answered"] == 60
    assert result["delay_seconds"] < 0.02

    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_contain_text("PASS")
    expect(page.locator("audio")).to_have_count(5)
    page.locator("a.row").first.click()
    expect(page.get_by_text("Call-ID")).to_be_visible()


def test_the_speaker_shows_damage_that_the_packets_do_not(spawn, tmp_path):
    pulse = PulseAudio(spawn, tmp_path, sinks=("loud", "quiet", "microphone"))
    pulse.pactl("set-sink-volume", "quiet", "25%")
    runs, server = {}, pulse.env["PULSE_SERVER"]
    for port, sink in ((5070, "loud"), (5072, "quiet")):
        lines = ["module alsa.so", "audio_player alsa,pulse", "audio_source alsa,pulse"]
        sinks = {"PULSE_SINK": sink, "PULSE_SOURCE": "microphone.monitor"}
        baresip(spawn, port, config=lines, account=";answermode=auto", echo=False, env=pulse.env | sinks)
        options = ["--device", "pulse", *(["--play-device", "pulse"] if sink == "loud" else [])]
        ours = {"PULSE_SINK": "microphone", "PULSE_SOURCE": f"{sink}.monitor", "PULSE_SERVER": server}
        runs[sink] = soak(spawn, f"sip:phone@127.0.0.1:{port}", *options, env=ours, seconds=10)
    loud, quiet = verdict(runs["loud"]), verdict(runs["quiet"])
    assert "inconclusive" not in (loud["verdict"], quiet["verdict"]), loud["reasons"] + quiet["reasons"]
    scores = {check["part"]: check["value"] for check in loud["checks"] if check["name"] == "mos"}
    assert scores.keys() == {"rtp", "speaker"}
    assert min(scores.values()) > quiet["mos"] + 0.5
    assert (quiet["verdict"], quiet["cause"]) == ("fail", "too_quiet")
