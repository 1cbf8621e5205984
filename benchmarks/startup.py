"""How long a user waits: for a command on a small input, and for the first run after an install."""

import os
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec

from benchmarks.captures import ANALYZE, TSHARK, write_small_capture
from benchmarks.common import Table, run
from tests.harness import CALLSCOPE, ROOT, Process

VISQOL = ["-m", "visqol", "--speech_mode", "--no_lattice_model"]
WATCH = ["watch", "--udp", ":0", "--listen", ":0", "--no-history", "--duration", "0.001"]
READ_PAIR = "import sys, soundfile; a, b = (soundfile.read(path)[0] for path in sys.argv[1:]); "


def startup(plan):
    pair, capture = plan.write("short.wav", plan.pair(8)), write_small_capture(plan)
    named = ["--reference", pair[0], "--degraded", pair[1]]

    def python(code):
        return [sys.executable, "-c", READ_PAIR + code, *pair]

    commands = {
        "`callscope --help`": [*CALLSCOPE, "--help"],
        "`score`, an 8 s pair": [*CALLSCOPE, "score", *pair],
        "`score`, one 8 s file": [*CALLSCOPE, "score", pair[1]],
        "`score --model visqol`, that pair": [*CALLSCOPE, "score", "--model", "visqol", *pair],
        "Python and `monitor.score`, that pair": python("import monitor; monitor.score(a, b, 16000)"),
        "visqol-python's command, that pair": find_spec("visqol") and [sys.executable, *VISQOL, *named],
        "Python and PESQ, that pair": find_spec("pesq") and python("import pesq; pesq.pesq(16000, a, b)"),
        "`analyze`, one call": [*ANALYZE, capture],
        "`analyze --no-audio`, that call": [*ANALYZE, "--no-audio", capture],
        "tshark, that call": shutil.which("tshark") and [*TSHARK, capture],
        "`watch`, up and down again": [*CALLSCOPE, *WATCH],
    }
    rows = [(name, *run(command, runs=plan.pick(3, 5))) for name, command in commands.items() if command]
    yield Table("Start-up: from start to exit", ["Command", "Seconds", "MB"], rows)


def first_run(plan):
    """With no kernel compiled, and for the demo with nothing installed."""
    score = [*CALLSCOPE, "score", *plan.write("short.wav", plan.pair(8))]
    empty = {**os.environ, "NUMBA_CACHE_DIR": str(plan.folder / "kernels-of-score")}
    rows = [
        ("`score`, an 8 s pair", run(score, env=empty).seconds),
        ("`make demo` in a fresh clone, until its first finding", _demo_seconds(plan.folder)),
    ]
    yield Table("The first run", ["Command", "Seconds"], rows)


def _demo_seconds(folder):
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
    command = ["make", "-C", folder / "clone", "demo", "ARGS=--listen :0"]
    environment = {"NUMBA_CACHE_DIR": str(folder / "kernels-of-demo"), "PYTHONPATH": ""}
    began, demo = time.monotonic(), Process(command, folder / "demo.log", env=environment)
    try:
        demo.wait_for_output(" kind=", seconds=600)
        return time.monotonic() - began
    finally:
        demo.kill_group()
