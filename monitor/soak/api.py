"""A soak test from Python."""

import os
import subprocess
import sys
from typing import Any

from monitor.errors import InputError
from monitor.soak.stored import parse_verdict
from monitor.soak.verdict import Verdict

_BAD_USAGE = 2


def run_soak(uri: str, *, password: str | None = None, **options: Any) -> Verdict:
    """Run `callscope soak`, and return its verdict. `options` are the command's, as in `call_duration=20`.

    The test has a process of its own, so that its timing and the caller's threads cannot disturb each other.
    """
    arguments = [
        "--" + name.replace("_", "-") + ("" if value is True else f"={value}")
        for name, value in ({"listen": "127.0.0.1:0"} | options).items()
        if value is not None and value is not False
    ]
    command = [sys.executable, "-m", "monitor", "soak", "--json", *arguments, "--", uri]
    environment = {**os.environ, **({"CALLSCOPE_SIP_PASSWORD": password} if password else {})}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as test:
        try:
            output, errors = test.communicate()
        except BaseException:
            test.terminate()  # It then hangs up its calls, which a kill would leave up.
            test.communicate()
            raise
    if output:
        return parse_verdict(output)
    complaint = errors.decode(errors="replace").strip()
    if test.returncode == _BAD_USAGE:
        raise InputError(complaint.rpartition("\n")[2].removeprefix("callscope: ").removeprefix("Error: "))
    raise RuntimeError(f"the soak test ended with status {test.returncode} and no verdict\n{complaint}")
