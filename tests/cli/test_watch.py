import json
import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest

from monitor.audio.prompt import builtin_prompt
from monitor.synth.encode import encode
from monitor.synth.sender import Sender
from monitor.synth.source import Source
from tests.harness import CALLSCOPE, fetch, samples, wait_for

WATCH = (*CALLSCOPE, "watch", "--udp", "127.0.0.1:0", "--listen", "127.0.0.1:0")


@contextmanager
def calling(watch):
    """Send the prompt to a monitor until it is scored, and for the rest of the block."""
    watch.wait_for_output("Live page:")
    tap, url = (
        int(re.search(r"udp:\S+:(\d+)", watch.output)[1]),
        re.search(r"http\S+/metrics", watch.output)[0],
    )
    with socket.socket(type=socket.SOCK_DGRAM) as port, Sender(1) as sender:
        sender.add(Source(encode(*builtin_prompt(8000), "PCMU")), port, ("127.0.0.1", tap))
        wait_for(lambda: samples(fetch(url), "callscope_stream_mos"))
        yield


def test_a_signal_ends_the_streams_and_writes_them_everywhere(spawn, callscope, tmp_path):
    watch = spawn(*WATCH, "--records", "calls.jsonl")
    with calling(watch):
        assert watch.stop(signal.SIGTERM) == 0
    record = json.loads((tmp_path / "calls.jsonl").read_text())
    assert (record["codec"], record["reference"], record["state"]) == ("PCMU", "builtin", "scored")
    assert json.loads(callscope("calls", "--json").stdout)["mos"] == record["mos"]
    assert re.search(rf"Z ended verdict=good .* mos={record['mos']:.2f}", watch.output)
    assert "\x1b" not in watch.output


def test_a_terminal_gets_a_table_and_ctrl_c_ends_it(spawn):
    watch = spawn(*WATCH, "--no-history", env={"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "80"})
    with calling(watch):
        watch.wait_for_output("1 scored")
        assert watch.stop(signal.SIGINT) == 0
    assert re.search(r"127.0.0.1:\d+ +\S*127.0.0.1:\d+ .*PCMU", watch.output)
    assert not os.path.exists(os.environ["CALLSCOPE_HISTORY_FILE"])


def test_it_stops_when_its_reader_leaves(spawn):
    watch = spawn(*WATCH, stdout=subprocess.PIPE)
    watch.stdout.close()
    watch.wait_for_output("Live page:")
    tap = int(re.search(r"udp:\S+:(\d+)", watch.output)[1])
    with socket.socket(type=socket.SOCK_DGRAM) as port, Sender(1) as sender:
        sender.add(Source(encode(*builtin_prompt(8000), "PCMU")), port, ("127.0.0.1", tap))
        assert watch.wait(60) == 0
    assert "Traceback" not in watch.output


@pytest.mark.parametrize(("option", "kind"), [("--udp", socket.SOCK_DGRAM), ("--listen", socket.SOCK_STREAM)])
def test_a_port_in_use_is_one_line(callscope, option, kind):
    with socket.socket(type=kind) as taken:
        taken.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        finished = callscope(*WATCH[len(CALLSCOPE) :], option, address)
    [line] = finished.stderr.splitlines()
    assert finished.returncode == 2
    assert address in line and "in use" in line


def test_without_a_tap_it_says_what_to_give(callscope):
    finished = callscope("watch")
    assert (finished.returncode, "--interface" in finished.stderr) == (2, True)
