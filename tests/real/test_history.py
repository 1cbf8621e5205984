"""Finished calls outlive a kill, and a full disk."""

import json
import socket
import subprocess
import time
from datetime import UTC, datetime

import pytest

from monitor.audio.files import write_audio
from monitor.audio.prompt import builtin_prompt
from tests.harness import CALLSCOPE, fetch, fetch_json, require, samples, wait_for
from tests.real.parts import baresip

URL = "http://127.0.0.1:9890"


def test_after_sigkill_each_ended_call_is_found_by_time_and_number(spawn, callscope):
    require("sipp")
    watch = spawn(*CALLSCOPE, "watch", "--interface", "lo")
    watch.wait_for_output("Metrics:")
    local = ("-i", "127.0.0.1", "-mi", "127.0.0.1", "-ci", "127.0.0.1", "-nostdin")
    spawn("sipp", "-sn", "uas", "-p", 5080, "-mp", 6100, "-rtp_echo", *local)
    write_audio(speech := spawn.folder / "speech.wav", *builtin_prompt(8000))
    phones = [
        baresip(spawn, 5000 + 2 * n, dial=f"sip:555010{n}@127.0.0.1:5080", play=speech) for n in range(3)
    ]
    wait_for(
        lambda: (
            [stream["packets"] > 50 for stream in fetch_json(f"{URL}/api/streams")["streams"]] == [True] * 6
        )
    )
    during = datetime.now(UTC).isoformat()
    for phone in phones:
        phone.stop()
    wait_for(lambda: sum(len(call["streams"]) for call in fetch_json(f"{URL}/api/calls")["calls"]) == 6)
    watch.kill_group()

    spawn(*CALLSCOPE, "watch", "--interface", "lo", "--no-audio").wait_for_output("Metrics:")
    assert len(callscope("calls", "--at", during, "--json").stdout.splitlines()) == 3
    [call] = fetch_json(f"{URL}/api/calls?number=555-0101")["calls"]
    assert (call["callee"], len(call["streams"])) == ("sip:5550101@127.0.0.1:5080", 2)


@pytest.mark.parametrize(
    "before_start",
    ["true", "cat /dev/zero > filler", "mkdir filler; for n in $(seq 20); do touch filler/$n; done"],
    ids=["later", "no blocks at the start", "no inodes at the start"],
)
def test_a_full_disk_is_reported_and_loses_nothing(before_start, spawn, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = f"mount -t tmpfs -o size=1m,nr_inodes=16 disk {disk} && cd {disk}"
    watch = spawn(
        *("unshare", "--mount", "sh", "-c", f'{mount} && {{ {before_start}; exec "$@"; }}', "-"),
        *(*CALLSCOPE, "watch", "--udp", "5004", "--no-audio", "--records", disk / "records"),
        env={"CALLSCOPE_HISTORY_FILE": str(disk / "history"), "CALLSCOPE_STREAM_TIMEOUT_SECONDS": "1"},
    )
    watch.wait_for_output("Metrics:")
    disk = tmp_path.joinpath(f"/proc/{watch.pid}/root{disk}")
    subprocess.run(["dd", "if=/dev/zero", f"of={disk / 'filler2'}"], capture_output=True)

    with socket.socket(type=socket.SOCK_DGRAM) as port:
        for n in range(50):
            port.sendto(
                b"\x80\0" + n.to_bytes(2) + (n * 160).to_bytes(4) + b"ssrc" + b"\xff" * 160,
                ("127.0.0.1", 5004),
            )
            time.sleep(0.02)

    def failing():
        return sum(sample.value for sample in samples(fetch(f"{URL}/metrics"), "callscope_output_failing"))

    wait_for(lambda: failing() == 2)
    assert "cannot write the records" in watch.output
    subprocess.run(["rm", "-r", *disk.glob("filler*")], check=True)
    wait_for(lambda: failing() == 0 and fetch_json(f"{URL}/api/calls")["calls"])
    wait_for((disk / "records").read_text)
    assert json.loads((disk / "records").read_text())["packets"] == 50
    assert len(fetch_json(f"{URL}/api/calls")["calls"]) == 1
