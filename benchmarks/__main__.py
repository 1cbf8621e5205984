"""Time callscope beside its peers, and print the tables of docs/performance.md. Linux only, on two cores."""

import os

# Before NumPy is imported: a time for one thread must be one thread's, the peers' too.
os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1"))

import argparse
import compileall
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import (
    captures,
    evidence,
    files,
    history,
    listeners,
    outage,
    outputs,
    scorers,
    soak,
    startup,
    streams,
)
from benchmarks.common import SIZES, Plan
from monitor.engine.warmup import compile_kernels
from tests.harness import ROOT

USUAL = {
    "startup": startup.startup,
    "scorers": scorers.scorers,
    "files": files.files,
    "captures": captures.captures,
    "codecs": captures.codecs,
    "streams": streams.streams,
    "overload": streams.overload,
    "listeners": listeners.listeners,
    "outputs": outputs.outputs,
    "history": history.history,
    "evidence": evidence.evidence,
    "soak": soak.soak,
}
ON_REQUEST = {
    "first-run": startup.first_run,
    "churn": outputs.churn,
    "large-history": history.large_history,
    "outage": outage.outage,
}
SECTIONS = USUAL | ON_REQUEST


def parse_options():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        metavar="SECTION",
        help=f"by default {', '.join(USUAL)}; on request also {', '.join(ON_REQUEST)}",
    )
    parser.add_argument("--size", choices=SIZES, default="default", help="full holds each load for minutes")
    parser.add_argument(
        "--speech",
        type=Path,
        default=ROOT.parent / "shared" / "data" / "speech",
        metavar="FOLDER",
        help="recordings of clean speech, to make the inputs from",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"no section is named {unknown[0]}: choose from {', '.join(SECTIONS)}")
    if not options.speech.is_dir():
        parser.error(f"{options.speech} is no folder: give --speech one with some minutes of clean speech")
    return options


def main():
    options = parse_options()
    compileall.compile_dir(ROOT / "monitor", quiet=1)  # As an install does.
    compile_kernels(with_scorer=True)
    with tempfile.TemporaryDirectory(prefix="callscope-benchmark-") as folder:
        plan = Plan(options.size, options.speech, Path(folder))
        for name in options.sections or USUAL:
            began = time.monotonic()
            for table in SECTIONS[name](plan):
                print(table, flush=True)
            print(f"({name} took {time.monotonic() - began:.0f} s)\n", file=sys.stderr)


main()
