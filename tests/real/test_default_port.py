"""Test calls share the default port of the metrics, however close together they start."""

import socket
import sys

from tests.harness import START_SECONDS, fetch

# The port is taken at the last moment, as by a command that started at the same time.
RACE = """
import runpy, socket
from monitor.export import server

def listen(*arguments, original=server._listen, rival=[], **options):
    if not rival:
        rival.append(socket.create_server(("127.0.0.1", 9890)))
    return original(*arguments, **options)

server._listen = listen
runpy.run_module("monitor", run_name="__main__")
"""


def test_the_loser_of_a_race_for_the_default_port_takes_a_free_one(spawn):
    answer = spawn(sys.executable, "-c", RACE, "answer")
    answer.wait_for_output("Live page:")
    url = answer.output.partition("Metrics: ")[2].split()[0]
    assert ":9890/" not in url and "callscope_streams" in fetch(url)


def test_a_port_that_was_asked_for_is_not_given_up(spawn):
    with socket.create_server(("127.0.0.1", 9890)):
        answer = spawn(sys.executable, "-m", "monitor", "answer", "--listen", "9890")
        assert answer.wait(START_SECONDS) == 2 and "Address already in use" in answer.output
