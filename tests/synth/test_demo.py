import json
from itertools import takewhile

from monitor.audio.files import write_audio
from monitor.synth.demo import GROUPS, Demo
from tests.captures import EPOCH, judged


def test_each_of_the_demos_calls_gets_the_verdict_that_it_was_made_for(tmp_path):
    demo = Demo()
    write_audio(prompt := tmp_path / "builtin.wav", *demo.references["builtin"])
    datagrams = takewhile(lambda datagram: datagram.time < 42, demo.datagrams())
    calls = judged(
        [own._replace(time=EPOCH + own.time) for own in datagrams], groups=GROUPS, references=(prompt,)
    )
    firsts = {call.callee.partition(" <")[0]: call for call in reversed(calls)}
    found = {
        name: (call.verdict, {(own.kind, own.group) for own in call.findings if own.severity != "note"})
        for name, call in firsts.items()
    }
    assert found == {
        "Front desk": ("good", set()),
        "Sales": ("good", set()),
        "Order line": ("good", set()),
        "Warehouse": ("bad", {("talker_echo", "branch")}),
        "Support": ("bad", {("no_speech", "home-workers")}),
        "Billing": ("bad", {("dropouts", "carrier-west")}),
        "Field service": ("poor", {("noise", "home-workers")}),
        "Reservations": ("bad", {("too_quiet", "relay")}),
        "Test number": ("bad", {("dropouts", "carrier-west")}),
        "Night line": ("failed", set()),
    }
    assert {name for name, call in firsts.items() if len(call.call_ids) > 1} == {"Reservations"}
    prompted = {
        name for name, call in firsts.items() if any(own.reference == "builtin" for own in call.streams)
    }
    assert prompted == {"Test number"}


def test_the_demo_runs(callscope):
    result = callscope("demo", "--duration", 4, "--listen", "127.0.0.1:0", "--json")
    assert result.returncode == 0 and "/metrics" in result.stderr, result.stderr
    streams = list(map(json.loads, result.stdout.splitlines()))
    assert len(streams) == 20 and {stream["codec"] for stream in streams} == {"PCMU", "PCMA", "G722", "opus"}
    assert all(stream["caller"] and stream["callee"] for stream in streams)
