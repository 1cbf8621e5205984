"""HEP from a real Kamailio and rtpengine, HEP to Kamailio's sipcapture, and SIPREC from SIPp."""

import re
import socket
import subprocess

import pytest

from monitor.audio.files import write_audio
from monitor.audio.prompt import builtin_prompt
from monitor.synth.encode import encode
from monitor.synth.sender import Sender
from monitor.synth.source import Source
from tests.harness import CALLSCOPE, fetch_json, require, wait_for
from tests.real import secure
from tests.real.parts import baresip
from tests.real.secure import HOST
from tests.real.test_interface import KAMAILIO as RELAYING
from tests.taps.senders import multipart, recording_metadata, recording_sdp
from tests.verdict.conftest import voices  # noqa: F401

# ruff: noqa: F811

MIRRORING = """loadmodule "siptrace.so"
modparam("siptrace", "duplicate_uri", "sip:127.0.0.1:9060")
modparam("siptrace", "hep_mode_on", 1)
modparam("siptrace", "hep_version", 3)
modparam("siptrace", "trace_to_database", 0)
modparam("siptrace", "trace_on", 1)
modparam("siptrace", "trace_mode", 1)
"""
CAPTURING = """#!KAMAILIO
listen=udp:127.0.0.1:9061
children=1
disable_tcp=yes
loadmodule "pv.so"
loadmodule "xlog.so"
loadmodule "db_flatstore.so"
loadmodule "sipcapture.so"
modparam("sipcapture", "db_url", "flatstore:FOLDER")
modparam("sipcapture", "capture_on", 1)
modparam("sipcapture", "hep_capture_on", 1)
modparam("sipcapture", "nonsip_hook", 1)
request_route { exit; }
event_route[sipcapture:request] {
    xlog("L_ALERT", "HEP of type $hep(0x00B) for $hep(0x011): $hep(0x00f)\\n");
    drop;
}
"""


def watch(spawn, *options):
    monitor = spawn(*CALLSCOPE, "watch", *options)
    monitor.wait_for_output("Live page:")
    return monitor


def finished_calls(count):
    def finished():
        calls = [
            call for call in fetch_json("http://127.0.0.1:9890/api/calls")["calls"] if not call["in_progress"]
        ]
        return len(calls) >= count and calls

    return wait_for(finished, 90)


def kamailio(spawn, name, config, port):
    require("kamailio", "ss")
    (spawn.folder / name).write_text(config.replace("FOLDER", str(spawn.folder)))
    server = spawn("kamailio", "-f", name, "-DD", "-E", "-Y", spawn.folder, "-m", 32)
    wait_for(lambda: f":{port}" in subprocess.check_output(["ss", "-lun"], text=True))
    return server


def drop(hook, rule):
    require("nft")
    table = f"table ip loss {{ chain loss {{ type filter hook {hook} priority 0; {rule} drop; }}; }}\n"
    subprocess.run(["nft", "-f", "-"], input=table, text=True, check=True)


def test_tls_calls_that_kamailio_mirrors_are_named_and_decrypted(spawn, tmp_path, voices, monkeypatch):
    monkeypatch.setattr(secure, "KAMAILIO", secure.KAMAILIO.replace("MODULES", "MODULES\n" + MIRRORING))
    server = secure.registrar(spawn)
    watch(spawn, "--interface", "lo", "--hep", "0.0.0.0:9060", "--allow", f"{HOST},127.0.0.1")
    for name, samples in zip("ab", voices.conversation(9), strict=True):
        write_audio(tmp_path / f"{name}.wav", samples, 8000)
    drop("output", "udp sport 25300-25399")

    def phone(user, number, **options):
        account = f';auth_pass="open sesame";outbound="sip:{HOST}:5061;transport=tls";mediaenc=srtp-mand'
        config = [f"sip_cafile {tmp_path}/server.crt", f"rtp_ports 25{number}00-25{number}99"]
        options |= {
            "config": config,
            "host": HOST,
            "address": f"<sip:{user}@{HOST};transport=tls>;regint=600",
        }
        baresip(spawn, 5070 + 2 * number, account=f"{account};answermode=auto", echo=False, **options)

    for number, user in ((1, "heard"), (3, "unheard")):
        phone(user, number, play=tmp_path / "b.wav")
        server.wait_for_output(f"registered {user}.", 30)
        phone(f"to-{user}", number - 1, play=tmp_path / "a.wav", dial=f"sip:{user}@{HOST};transport=tls")
    calls = {re.search(r"sip:([\w-]+)", call["caller"])[1]: call for call in finished_calls(2)}
    assert [stream["mos"] > 3 for stream in calls["to-heard"]["streams"]] == [True, True]
    assert {name: call["audio_fault"] for name, call in calls.items()} == {
        "to-heard": None,
        "to-unheard": "one_way",
    }


def test_rtpengines_reports_give_the_loss_and_sipcapture_takes_the_verdict(spawn, tmp_path):
    require("rtpengine")
    homer = kamailio(spawn, "capture.cfg", CAPTURING, 9061)
    watch(spawn, "--hep", "127.0.0.1:9060", "--hep-out", "127.0.0.1:9061")
    relay = "--config-file=none --table=-1 --interface=127.0.0.1 --listen-ng=127.0.0.1:22222 --num-threads=1"
    more = "--port-min=26200 --port-max=26299 --foreground --log-stderr --homer=127.0.0.1:9060"
    spawn("rtpengine", *relay.split(), *more.split()).wait_for_output("Startup complete")
    config = RELAYING.replace(" codec-mask-all codec-transcode-G722", "")
    kamailio(spawn, "proxy.cfg", config.replace("request_route", MIRRORING + "request_route"), 5080)
    drop("input", "udp dport 25000-25099 udp length 180 numgen inc mod 10 == 5")
    write_audio(tmp_path / "prompt.wav", builtin_prompt(8000).samples[: 12 * 8000], 8000)
    baresip(spawn, 5070, config=["rtp_ports 25000-25099"])
    baresip(spawn, 5072, dial="sip:phone@127.0.0.1:5080", play=tmp_path / "prompt.wav")
    (call,) = finished_calls(1)
    losses = {stream["side"]: stream["reported"]["loss_ratio"] for stream in call["streams"]}
    assert losses == pytest.approx({"caller": 0.1, "callee": 0}, abs=0.01)
    assert call["verdict"] == "bad" and call["network_mos"] < 3.8 and call["streams"][0]["codec"] == "PCMU"
    homer.wait_for_output(f'HEP of type 100 for {call["call_id"]}: {{"type":"callscope"', 30)


def sipp_request(method, number, more="Content-Length: 0"):
    return f"""<send><![CDATA[
{method} sip:recorder@[remote_ip]:[remote_port] SIP/2.0
Via: SIP/2.0/[transport] [local_ip]:[local_port];branch=[branch]
From: <sip:sbc@[local_ip]>;tag=[call_number]
To: <sip:recorder@[remote_ip]>[peer_tag_param]
Call-ID: [call_id]
CSeq: {number} {method}
Contact: <sip:sbc@[local_ip]:[local_port]>;+sip.src
{more}

]]></send>"""


def test_sipp_as_a_recording_client_gets_a_call_scored(spawn, tmp_path, voices):
    """SIPp plays only one audio stream in a call, so the RTP is ours."""
    require("sipp")
    watch(spawn, "--siprec", "127.0.0.1:5060")
    body = multipart(recording_sdp("127.0.0.1", (6000, 6002)), recording_metadata()).replace("\r", "")
    headers = "Require: siprec\nContent-Type: multipart/mixed;boundary=part\nContent-Length: [len]"
    steps = [
        sipp_request("INVITE", 1, f"{headers}\n\n{body}"),
        '<recv response="200"/>',
        sipp_request("ACK", 1),
        '<pause milliseconds="9000"/>',
        sipp_request("BYE", 2),
        '<recv response="200"/>',
    ]
    (tmp_path / "client.xml").write_text(
        f'<?xml version="1.0"?>\n<scenario name="client">{"".join(steps)}</scenario>'
    )
    talk, log = [encode(samples, 8000, "PCMU") for samples in voices.conversation(9)], tmp_path / "messages"
    options = "-sf client.xml -i 127.0.0.1 -p 5090 -m 1 -nostdin -trace_msg -message_file messages"
    client = spawn("sipp", *options.split(), "127.0.0.1:5060")
    wait_for(lambda: "a=recvonly" in log.read_text())
    with socket.socket(type=socket.SOCK_DGRAM) as sock, Sender(2) as sender:
        for seed, port in enumerate(re.findall(r"m=audio (\d+)", log.read_text())[2:4]):
            sender.add(Source(talk[seed], seed=seed), sock, ("127.0.0.1", int(port)))
        assert client.wait(60) == 0
    (call,) = finished_calls(1)
    assert (call["caller"], call["callee"]) == ("Front desk <sip:100@example.org>", "sip:200@example.org")
    assert {stream["side"]: stream["mos"] > 3 for stream in call["streams"]} == {
        "caller": True,
        "callee": True,
    }
    assert call["parties"][1]["response_seconds"] == pytest.approx(0.6, abs=0.2)
