"""Runs of `soak` and `answer` in the background, so that a test can have several at once."""

import json
import re
import subprocess
from functools import cache

from tests.harness import CALLSCOPE, ROOT, START_SECONDS


@cache
def compile_once():
    """Else each of several processes would compile every kernel for itself."""
    command = [*CALLSCOPE, "answer", "--sip", ":0", "--listen", ":0", "--duration", "0.01"]
    subprocess.run(command, cwd=ROOT, capture_output=True, timeout=START_SECONDS)


def soak(spawn, uri, *options, seconds=8, **more):
    compile_once()
    duration = () if seconds is None else ("--duration", seconds)
    return spawn(*CALLSCOPE, "soak", uri, *duration, "--listen", ":0", "--json", *options, **more)


def calling(spawn, uri, *options, **more):
    """A `soak` that has got as far as its first INVITE."""
    process = soak(spawn, uri, *options, **more)
    process.wait_for_output("Calling")
    return process


def answer(spawn, *options, sip="127.0.0.1:0", **more):
    """The process has a `port`."""
    compile_once()
    process = spawn(*CALLSCOPE, "answer", "--sip", sip, "--listen", ":0", "--json", *options, **more)
    process.wait_for_output("Answering at")
    process.port = int(re.search(r"Answering at \S+:(\d+)", process.output)[1])
    return process


def verdict(process):
    """Wait for the end, and check that the exit status says what the verdict says."""
    status = process.wait(START_SECONDS)
    assert "Traceback" not in process.output
    (result,) = (json.loads(line) for line in process.output.splitlines() if line.startswith("{"))
    assert status == {"pass": 0, "fail": 1, "inconclusive": 3}[result["verdict"]]
    return result


def reasons(result):
    return {failure["reason"] for failure in result["failures"]}


def failed_checks(result):
    return {check["name"] for check in result["checks"] if not check["passed"]}
