"""Runs the manual's `callscope` commands in the present folder, and prints a line of JSON for each.

Each is a fork of this process, which has the kernels loaded: starting afresh would take most of the time.
A command that runs for long gets a short `--duration`, and `pbx.example` is a proxy on loopback.
"""

import json
import multiprocessing
import os
import re
import shlex
import sys
import tempfile
from itertools import takewhile

from tests.harness import ROOT, wait_for

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PBX_PORT = 5080
_COMMAND = re.compile(r"(?:^|\| )((?:\w+=\S+ )*(?:callscope|sipp) .*)", re.MULTILINE)
_SECONDS = {"watch": "0", "demo": "0", "answer": "0.01", "mic": "2", "soak": "1.5"}


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


class Command(multiprocessing.get_context("fork").Process):
    def __init__(self, line):
        super().__init__()
        self.line, self._log = line, tempfile.TemporaryFile()  # noqa: SIM115
        words = shlex.split(line.replace("pbx.example", f"127.0.0.1:{PBX_PORT}"), comments=True)
        self.in_background = words[-1] == "&"
        self._variables = dict(word.split("=") for word in takewhile(lambda word: "=" in word, words))
        self.words = list(takewhile(lambda word: word not in (">", "&"), words[len(self._variables) :]))
        if self.words[1] in _SECONDS and not self.in_background:
            self.words += ["--duration", _SECONDS[self.words[1]]]

    def run(self):
        os.environ.update(self._variables)
        os.dup2(self._log.fileno(), 1)
        os.dup2(self._log.fileno(), 2)
        if self.words[0] != "callscope":
            os.execvp(self.words[0], self.words)
        from monitor.cli import main

        with open("call.pcap") as sys.stdin:
            sys.argv = self.words
            main()

    @property
    def output(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def report(self):
        self.join()
        print(json.dumps({"line": self.line, "status": self.exitcode, "output": self.output}), flush=True)


def run_block(block):
    commands = [Command(line) for line in _COMMAND.findall(block.replace("\\\n", " "))]
    for command in commands:
        command.start()
        if not command.in_background:
            command.report()
        elif command.words[1] == "answer":
            wait_for(lambda command=command: "Answering" in command.output or not command.is_alive(), 60)
    for command in commands:
        if command.in_background:
            command.terminate()
            command.join()
            if command.words[0] == "callscope":
                command.report()


if __name__ == "__main__":
    import monitor.cli.soak.conduct  # noqa: F401 (most of the product)
    from monitor.engine.warmup import compile_kernels

    compile_kernels(True)
    for page in PAGES:
        for block in blocks(page, "sh"):
            run_block(block)
