"""The dashboards' queries, in a real Prometheus."""

import json
import math
import re
import socket
import subprocess

import pytest

from monitor.audio.prompt import builtin_prompt
from monitor.synth.encode import encode
from monitor.synth.network import Impairments
from monitor.synth.sender import Sender
from monitor.synth.source import Source
from tests.harness import CALLSCOPE, ROOT, wait_for
from tests.real.parts import Prometheus

CALL_ROWS = ("Verdicts", "Call set-up, by the group that is called", "Voice bots and conversations")
"""Their panels fill as calls end, so tests/alerts/test_panels.py checks them on a simulated clock."""


def dashboard(name):
    return json.loads((ROOT / f"dashboards/{name}.json").read_text())


def queries(name, takes_row=lambda title: title not in CALL_ROWS, **variables):
    """Each panel's title and expressions, with the variables filled in as Grafana would."""
    values = {"__rate_interval": "1m", "__range": "15m", "instance": ".*", "group": ".*", **variables}
    found, row = [], None
    for panel in dashboard(name)["panels"]:
        if panel["type"] == "row":
            row = panel["title"]
        elif takes_row(row):
            for target in panel["targets"]:
                query = re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], target["expr"])
                found.append((panel["title"], query))
    return found


def test_every_panel_and_variable_has_data_during_the_demo(spawn):
    spawn(*CALLSCOPE, "demo").wait_for_output("Metrics:")
    prometheus = Prometheus(spawn, "127.0.0.1:9890")
    [(stream, _)] = wait_for(lambda: prometheus.query("topk(1, max_over_time(callscope_stream_nsim[1m]))"))
    for name in ("fleet", "call", "health"):
        for title, query in queries(name, src=stream["src"], dst=stream["dst"], ssrc=stream["ssrc"]):
            print(name, title)
            wait_for(lambda query=query: any(map(math.isfinite, prometheus.values(query))))
        for variable in dashboard(name)["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            series = series.replace("$src", stream["src"]).replace("$dst", stream["dst"])
            assert all(
                label in labels for labels, _ in wait_for(lambda series=series: prometheus.query(series))
            )


def monitor_on_its_own_host(spawn, number):
    """A monitor in a new network namespace, plugged into the test's bridge. Returns its address."""
    address = f"10.99.0.{number}"
    watch = spawn(
        "unshare", "--net", *CALLSCOPE, "watch", "--udp", "0.0.0.0:5000-5007", "--listen", "0.0.0.0:9890"
    )
    watch.wait_for_output("Metrics:")
    for command in (
        f"ip link add host{number} up master switch type veth peer name eth0 netns {watch.pid}",
        f"nsenter --net --target {watch.pid} ip address add {address}/24 dev eth0",
        f"nsenter --net --target {watch.pid} ip link set eth0 up",
    ):
        subprocess.run(command.split(), check=True)
    return address


def test_two_monitors_add_up_to_one_that_sees_all_the_calls(spawn):
    for command in ("ip link add switch up type bridge", "ip address add 10.99.0.1/24 dev switch"):
        subprocess.run(command.split(), check=True)
    whole, *halves = (monitor_on_its_own_host(spawn, number) for number in (2, 3, 4))
    prometheus = Prometheus(spawn, *(f"{host}:9890" for host in (whole, *halves)))
    wait_for(lambda: sum(prometheus.values("up")) == 3)

    # The halves differ in size and quality, so that a mean of their means would be wrong.
    speech = encode(*builtin_prompt(8000), "PCMU")
    with socket.socket(type=socket.SOCK_DGRAM) as port, Sender(16) as sender:
        for call, loss in enumerate([0.3, 0.2, 0.02, 0, 0, 0, 0, 0]):
            for host in (whole, halves[call > 1]):
                sender.add(Source(speech, Impairments(loss=loss), seed=call), port, (host, 5000 + call))
        wait_for(lambda: sum(prometheus.values("callscope_window_mos_count")) > 16 * 8, 60)

        def figures(query):
            return {tuple(sorted(labels.items())): value for labels, value in prometheus.query(query)}

        def agree(one, two):
            # Rates differ a little, since the monitors are scraped at different moments.
            return figures(one) == pytest.approx(figures(two), rel=0.1, abs=0.02)

        both = "|".join(f"{host}:9890" for host in halves)
        pairs = zip(queries("fleet", instance=f"{whole}:9890"), queries("fleet", instance=both), strict=True)
        for (title, one), (_, two) in pairs:
            print(title)
            if title == "Worst streams":  # Their destinations differ.
                one, two = (f"min by (ssrc) ({query})" for query in (one, two))
            wait_for(lambda one=one, two=two: agree(one, two), 60)
