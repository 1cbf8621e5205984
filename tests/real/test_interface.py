"""`watch --interface` on real softphones, a proxy and a transcoder, and the tap on real links."""

import json
import re
import socket
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from monitor.audio.files import write_audio
from monitor.audio.prompt import builtin_prompt
from monitor.engine.engine import Engine
from monitor.errors import InputError
from monitor.settings import Settings
from monitor.taps import interface
from monitor.taps.interface import InterfaceTap
from monitor.wire.batch import datagrams
from tests.captures import ALICE, frame, voice
from tests.harness import CALLSCOPE, START_SECONDS, fetch, require, samples, wait_for
from tests.real.parts import baresip

URL = "http://127.0.0.1:9890"
SIPP_CAPTURES = Path("/usr/share/sip-tester")
KAMAILIO = """#!KAMAILIO
listen=udp:127.0.0.1:5080
children=1
disable_tcp=yes
auto_aliases=no
dns=no
rev_dns=no
loadmodule "tm.so"
loadmodule "sl.so"
loadmodule "rr.so"
loadmodule "pv.so"
loadmodule "textops.so"
loadmodule "siputils.so"
loadmodule "rtpengine.so"
modparam("rtpengine", "rtpengine_sock", "udp:127.0.0.1:22222")
request_route {
    if (is_method("BYE")) rtpengine_delete();
    if (!has_totag()) {
        record_route();
        $rp = 5070;
        rtpengine_offer("ICE=remove codec-mask-all codec-transcode-G722");
    } else loose_route();
    t_relay();
}
onreply_route { if (has_body("application/sdp")) rtpengine_answer("ICE=remove"); }
"""


def run(command):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout


def listening(port):
    return f":{port} " in run("ss -lun")


@pytest.fixture
def watch(spawn, tmp_path):
    """Starts the monitor, and returns a function that waits for so many finished streams."""
    records = tmp_path / "records.jsonl"

    def finished(count):
        wait_for(lambda: records.read_text().count("\n") >= count, 90)
        wait_for(lambda: not samples(fetch(f"{URL}/metrics"), "callscope_stream_info"))
        return [json.loads(line) for line in records.read_text().splitlines()]

    def start(*options):
        spawn(*CALLSCOPE, "watch", "--no-history", "--records", records, *options)
        wait_for(lambda: fetch(f"{URL}/readyz"), START_SECONDS)
        return finished

    return start


def test_a_transcoded_call_with_loss_on_one_leg(spawn, watch, tmp_path):
    require("kamailio", "rtpengine", "nft")
    finished = watch("--interface", "lo")
    write_audio(tmp_path / "prompt.wav", *builtin_prompt(8000))
    (tmp_path / "kamailio.cfg").write_text(KAMAILIO)
    relay = "--config-file=none --table=-1 --interface=127.0.0.1 --listen-ng=127.0.0.1:22222 --num-threads=1"
    spawn("rtpengine", *relay.split(), "--port-min=26200", "--port-max=26299", "--foreground", "--log-stderr")
    wait_for(lambda: listening(22222))
    spawn("kamailio", "-f", tmp_path / "kamailio.cfg", "-DD", "-E", "-Y", tmp_path, "-m", 32)
    wait_for(lambda: listening(5080))
    run("nft add table ip test ; add chain ip test out { type filter hook output priority 0 ; }")
    # Of RTP, by its payload type, on the last leg back to the caller.
    run("nft add rule ip test out udp dport 26000-26099 @th,72,8 0 numgen inc mod 20 == 7 counter drop")
    baresip(spawn, 5070, codec="G722/16000/1", config=["rtp_ports 26100-26199"])
    options = {"play": tmp_path / "prompt.wav", "config": ["rtp_ports 26000-26099"], "seconds": 10}
    baresip(spawn, 5060, dial="sip:phone@127.0.0.1:5080", **options)

    streams = sorted(finished(4), key=lambda stream: stream["lost"])
    assert Counter(stream["codec"] for stream in streams) == {"PCMU": 2, "G722": 2}
    assert len({stream["call_id"] for stream in streams}) == 1
    assert {(s["state"], s["end_reason"], s["audio_fault"]) for s in streams} == {("scored", "bye", None)}
    assert [stream["lost"] for stream in streams[:3]] == [0, 0, 0]
    lossy, dropped = streams[3], int(re.search(r"packets (\d+)", run("nft list table ip test"))[1])
    assert dropped > 15 and abs(lossy["lost"] - dropped) <= 0.005 * (lossy["packets"] + dropped)


def test_two_hundred_sipp_calls(spawn, watch, tmp_path):
    require("sipp")
    heard = tmp_path / "heard"
    subprocess.run([*CALLSCOPE, "analyze", SIPP_CAPTURES / "g711a.pcap", "--save-audio", heard], check=True)
    finished = watch("--interface", "any", "--filter", "udp", "--reference", heard)
    (spawn.folder / "pcap").symlink_to(SIPP_CAPTURES)
    local = ("-i", "127.0.0.1", "-ci", "127.0.0.1", "-mi", "127.0.0.1", "-m", 200, "-nostdin")
    spawn("sipp", "-sn", "uas", *local, "-p", 5070, "-mp", 26100, "-rtp_echo")
    wait_for(lambda: listening(5070))
    spawn("sipp", "-sn", "uac_pcap", "127.0.0.1:5070", *local, "-p", 5060, "-mp", 27000, "-r", 100, "-l", 200)

    streams = [stream for stream in finished(800) if stream["codec"] == "PCMA"]  # DTMF has its own SSRC.
    assert set(Counter(stream["call_id"] for stream in streams).values()) == {2} and len(streams) == 400
    assert {(s["state"], s["end_reason"], s["audio_fault"]) for s in streams} == {("scored", "bye", None)}
    assert samples(fetch(f"{URL}/metrics"), "callscope_tap_dropped_packets_total")[0].value == 0


def make_link():
    run("ip link add near type veth peer name far")
    run("ip link set near up")
    run("ip link set far up")


def arrives(tap, datagram):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as far:
        far.sendto(frame(datagram)[1], ("far", 0))
    found = [d for batch in tap.read() for d in datagrams(batch.packets, batch.data)]
    return any(d[1:] == datagram[1:] and abs(d.time - time.time()) < 30 for d in found)


def test_capture_resumes_when_its_interface_is_back(caplog):
    make_link()
    tap, (first, second, third) = InterfaceTap("near", "udp port 20000"), voice(0.06)
    wait_for(lambda: arrives(tap, first))
    for end in ("near", "far"):  # The far end takes the carrier with it.
        run(f"ip link set {end} down")
        wait_for(lambda: tap.read()[0].interrupted)
        run(f"ip link set {end} up")
        wait_for(lambda: not tap.read()[0].interrupted)
        wait_for(lambda: arrives(tap, second))
    run("ip link delete near")
    tap.read()
    make_link()
    wait_for(lambda: arrives(tap, third))
    tap.close()
    assert "interface near is down" in caplog.text


@pytest.mark.parametrize("failure", ["set near down", "set far down", "delete near"])
def test_on_any_a_link_that_goes_down_excuses_its_own_streams_and_no_others(failure, caplog):
    make_link()
    run("ip link add steady type veth peer name steady2")
    run("ip link set steady up")
    run("ip link set steady2 up")
    engine, tap = Engine(Settings(audio=False)), InterfaceTap("any", "udp")
    calls = {"far": voice(2), "steady": voice(2, ALICE._replace(port=7000))}

    def pump():
        for batch in tap.read():
            engine.feed(batch)
        engine.tick(time.time())
        return engine.snapshot

    def send(numbers):
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
            for number in numbers:
                for link, call in calls.items():
                    wire.sendto(frame(call[number])[1], (link, 0))
                time.sleep(0.02)

    def is_up():
        return run("ip link show up").count("state UP") == 4

    wait_for(is_up)
    send(range(30))
    wait_for(lambda: len(pump().streams) == 2)
    run(f"ip link {failure}")
    wait_for(lambda: pump() and "is down" in caplog.text, 10)
    make_link() if "delete" in failure else run(f"ip link {failure.replace('down', 'up')}")
    wait_for(is_up)
    send(range(50, 70))
    wait_for(lambda: pump().taps["interface:any"].packets == 200)  # Each at both ends of its link.
    tap.close()
    counts = {stream.src: (stream.lost, stream.capture_lost) for stream in engine.finish().finished}
    assert counts == {str(ALICE): (0, 20), str(ALICE._replace(port=7000)): (20, 0)}


def test_what_overflows_the_ring_is_counted_and_loopback_is_seen_once(monkeypatch):
    monkeypatch.setattr(interface, "_BLOCKS", 4)
    tap = InterfaceTap("lo", "udp")
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.bind(("127.0.0.1", 4000))
        for number in range(10_000):
            sender.sendto(number.to_bytes(172), ("127.0.0.1", 4000))
    batches = tap.read()
    tap.close()
    payloads = [d.payload for batch in batches for d in datagrams(batch.packets, batch.data)]
    assert len(set(payloads)) == len(payloads) > 0 and sum(batch.dropped for batch in batches) > 5000


@pytest.mark.parametrize(
    ("name", "expression", "message"),
    [
        ("eth9", None, "no such interface, only any, lo"),
        ("lo", "\udcff", "syntax error"),
        ("lo", "port banana", "filter 'port banana': unknown port"),
    ],
)
def test_bad_options_are_named(name, expression, message):
    with pytest.raises(InputError, match=message):
        InterfaceTap(name, expression)


def test_without_the_capability_it_says_how_to_get_it(spawn):
    process = spawn(
        "setpriv", "--bounding-set=-net_raw", *CALLSCOPE, "watch", "--no-history", "--interface", "lo"
    )
    assert process.wait(START_SECONDS) == 2 and "needs the CAP_NET_RAW capability" in process.output
