import json
import signal
import subprocess

import numpy as np
import pytest

from monitor.audio.files import read_audio
from monitor.audio.prompt import builtin_prompt
from monitor.synth.encode import encode
from monitor.synth.offline import Flow, write_pcap
from monitor.synth.source import Source
from tests.captures import EPOCH, Dialog, ethernet, frame, ip, pcap
from tests.harness import CALLSCOPE


@pytest.fixture
def capture(tmp_path):
    write_pcap(
        path := tmp_path / "call.pcap", [Flow(Source(encode(*builtin_prompt(8000), "PCMU")).take(500))]
    )
    return path


def test_a_table_a_report_records_and_the_audio(callscope, capture, tmp_path):
    outputs = (
        "--report",
        tmp_path / "report",
        "--save-audio",
        tmp_path / "audio",
        "--records",
        tmp_path / "log",
    )
    finished = callscope("analyze", capture, *outputs)
    record = json.loads((tmp_path / "log").read_text())
    assert record["mos"] >= 4.1
    [row] = [line.split() for line in finished.stdout.splitlines() if "PCMU" in line]
    assert row[:5] == ["192.0.2.1:10000", "192.0.2.2:20000", record["ssrc"], "PCMU", f"{record['mos']:.2f}"]
    assert record["ssrc"] in (tmp_path / "report/index.html").read_text(encoding="utf-8")
    [recording] = (tmp_path / "audio").iterdir()
    heard = read_audio(recording).samples[:79_000]
    assert np.corrcoef(heard, builtin_prompt(8000).samples[:79_000])[0, 1] > 0.99


def test_a_pipe_that_is_cut_off_gives_what_came_and_a_warning(callscope, capture):
    finished = callscope("analyze", "-", "--json", "--no-audio", input=capture.read_bytes()[:-50], text=False)
    stream = json.loads(finished.stdout)
    assert (finished.returncode, stream["packets"], stream["mos"]) == (0, 499, None)
    assert finished.stderr.startswith(b"warning: ")


def test_ctrl_c_ends_a_pipe_and_keeps_the_streams(spawn, capture):
    analysis = spawn(*CALLSCOPE, "analyze", "-", "--json", "--no-audio", stdin=subprocess.PIPE)
    with analysis.stdin as pipe:
        pipe.write(capture.read_bytes())  # More than a pipe holds, so it has begun to read.
        pipe.flush()
        assert analysis.stop(signal.SIGINT) == 0
    assert '"codec": "PCMU"' in analysis.output


def test_a_signal_that_does_not_interrupt_the_read_ends_a_pipe_too(spawn, capture):
    """As one does that arrives just before the read."""
    script = (
        "import _thread, signal, threading; from monitor.cli import main; "
        "timer = threading.Timer(0.5, _thread.interrupt_main); "
        "signal.signal(signal.SIGUSR1, lambda *_: timer.start()); main()"
    )
    analysis = spawn(CALLSCOPE[0], "-c", script, "analyze", "-", "--no-audio", stdin=subprocess.PIPE)
    with analysis.stdin as pipe:
        pipe.write(capture.read_bytes())
        pipe.flush()
        assert analysis.stop(signal.SIGUSR1) == 0


@pytest.mark.parametrize("content", [None, b"", b"not a capture, but long enough to be read as one"])
def test_a_bad_file_is_one_line(callscope, tmp_path, content):
    if content is not None:
        (tmp_path / "bad.pcap").write_bytes(content)
    finished = callscope("analyze", tmp_path / "bad.pcap", "--no-audio")
    [line] = finished.stderr.splitlines()
    assert (finished.returncode, "bad.pcap" in line) == (2, True)


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_a_capture_without_rtp_says_what_it_holds(callscope, tmp_path, options):
    ping = EPOCH, ethernet(ip(bytes(8), protocol=1))
    (tmp_path / "sip.pcap").write_bytes(pcap([*map(frame, Dialog().invite(code=486)), ping]))
    finished = callscope("analyze", tmp_path / "sip.pcap", "--no-audio", *options)
    assert (finished.returncode, finished.stdout) == (0, "")
    assert " ".join(finished.stderr.split()) == (
        "warning: the capture holds no RTP streams; "
        "its packets are 2 UDP (busiest ports: 5060), 1 with no UDP or TCP data"
    )
