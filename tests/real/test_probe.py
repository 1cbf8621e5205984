"""One probe of 100 targets, through real Prometheus and Alertmanager on the shipped configuration."""

import math
import socketserver

import psutil

from tests.harness import CALLSCOPE, require, wait_for
from tests.real.parts import PASSWORD, baresip, proxy
from tests.real.test_alerting import WEBHOOK, Webhook, served, shipped_stack
from tests.real.test_dashboards import queries
from tests.soak.commands import compile_once

PHONE = """
[[target]]
name = "front desk"
uri = "sip:5072@127.0.0.1"
user = "alice"
register = true
interval = 1
call_duration = 4
answer_timeout = 1
"""


def test_a_target_that_dies_pages_by_name(spawn, tmp_path):
    require("sipp")
    compile_once()  # The compiler would add its own memory.
    spawn("sipp", "-sn", "uas", "-i", "127.0.0.1", "-mi", "127.0.0.1", "-p", 5070, "-rtp_echo", "-nostdin")
    proxy(spawn)
    phone = baresip(spawn, 5072)
    echoes = (f'[[target]]\nname = "echo {n}"\nuri = "sip:echo@127.0.0.1:5070"\n' for n in range(99))
    (tmp_path / "targets.toml").write_text(f"interval = 10\ncall_duration = 5\n{PHONE}{''.join(echoes)}")
    probe, prometheus = spawn(*CALLSCOPE, "probe", "targets.toml", env=PASSWORD), shipped_stack(spawn)

    with served(socketserver.TCPServer, WEBHOOK, Webhook, notifications=[]) as pager:
        probe.wait_for_output("front desk passes")
        wait_for(lambda: prometheus.values("callscope_probe_registered") == [1])
        phone.kill_group()
        [alert] = wait_for(lambda: pager.notifications, 60)[0]["alerts"]
    assert (alert["labels"]["alertname"], alert["labels"]["target"]) == (
        "CallscopeProbeFailing",
        "front desk",
    )
    assert alert["annotations"]["summary"].startswith("Test calls to front desk fail: ")
    wait_for(lambda: prometheus.values("sum(callscope_probe_success)") == [99])
    for title, query in queries("probes", target=".*"):
        assert any(map(math.isfinite, prometheus.values(query))), title
    assert psutil.Process(probe.pid).memory_info().rss < 400e6
    assert probe.stop() == 0 and "Traceback" not in probe.output
