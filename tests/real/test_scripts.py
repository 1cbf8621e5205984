"""A script against a voice menu that is made of a real baresip."""

import json
import socket
import subprocess
import threading

from tests.harness import require, wait_for
from tests.real.parts import baresip
from tests.soak.commands import reasons, soak, verdict
from tests.soak.sentences import script, write_sentences

NAMES = "menu", "sales", "support", "open"


def voice_menu(spawn, port, recordings):
    """baresip plays the menu, and then what `recordings` names for each digit that it reports."""

    def follow(control):
        with control, control.makefile("rb") as events:  # Each is a netstring of JSON.
            while size := b"".join(iter(lambda: events.read(1).strip(b":"), b"")):
                event = json.loads(events.read(int(size) + 1)[:-1])
                if event.get("type") == "CALL_DTMF_START":
                    source = f"aufile,{spawn.folder}/played/{recordings[event['param']]}.wav"
                    command = json.dumps({"command": "ausrc", "params": source}).encode()
                    control.sendall(b"%d:%s," % (len(command), command))

    config = [f"ctrl_tcp_listen 127.0.0.1:{port}", "module_app ctrl_tcp.so", f"rtp_ports {port}0-{port}9"]
    baresip(
        spawn,
        port + 100,
        play=spawn.folder / "played/menu.wav",
        echo=False,
        account=";answermode=auto",
        config=config,
    )
    control = wait_for(lambda: socket.create_connection(("127.0.0.1", port)))
    threading.Thread(target=follow, args=[control], daemon=True).start()
    return f"sip:phone@127.0.0.1:{port + 100}"


def test_a_script_keys_through_a_menu_holds_resumes_and_transfers(spawn, tmp_path):
    require("nft")
    write_sentences(tmp_path, *NAMES)
    (tmp_path / "played").mkdir()
    write_sentences(tmp_path / "played", *NAMES, silence_seconds=40)  # baresip hangs up at a file's end.
    steps = [{"expect": "menu.wav"}, {"dtmf": "2"}, {"expect": "support.wav", "within": 2}]
    steps += [{"hold": True}, {"wait": 1}, {"resume": True}, {"dtmf": "#"}, {"expect": "open.wav"}]
    options = script(tmp_path, "menu", *steps, {"transfer": "sip:phone@127.0.0.1:5070"})
    right, crossed = {"2": "support", "#": "open"}, {"2": "open"}
    target = baresip(spawn, 5070)
    menus = [voice_menu(spawn, port, keys) for port, keys in ((2010, right), (2020, crossed), (2030, right))]
    lose_digits = "udp dport 20300-20309 @th,73,7 101 drop"
    rules = f"table ip lossy {{ chain input {{ type filter hook input priority 0; {lose_digits}; }}; }}"
    subprocess.run(["nft", rules], check=True)

    good, wrong, lost = map(verdict, [soak(spawn, uri, *options, seconds=None) for uri in menus])
    assert good["verdict"] == "pass", good["reasons"]
    assert [step["passed"] for step in good["steps"]] == [1] * 9 and "established" in target.output
    assert good["steps"][2]["response_seconds"] < 1
    assert reasons(wrong) == reasons(lost) == {"script"}
    assert wrong["reasons"][0].startswith("step 3 (expect support.wav): open.wav played instead")
    assert lost["reasons"][0].startswith("step 3 (expect support.wav): it did not play within 2 s: no speech")
