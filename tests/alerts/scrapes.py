"""Made calls go through the engine on a simulated clock, and its scrapes through the rules in promtool."""

import json
import re
import subprocess
from collections import defaultdict
from dataclasses import replace
from itertools import count

from monitor.export.metrics import Metrics
from monitor.settings import Settings
from monitor.wire.batch import Endpoint
from tests.captures import Dialog, Watch, voice
from tests.harness import ROOT, require

RULES = (ROOT / "deploy/prometheus/rules.yml").read_text()
_QUERIES = RULES + (ROOT / "dashboards/fleet.json").read_text()
PBX = "10.0.0.0/24"
_ports = count(2000, 2)


def trunk(number):
    """Its group."""
    return f"10.{number}.0.0/24"


def ends(number):
    """The media addresses of a new call from the PBX to a trunk."""
    port = next(_ports)
    return Endpoint.of("10.0.0.1", port), Endpoint.of(f"10.{number}.0.1", port)


def call(number, start, seconds, forth=None, back=None, change=list):
    """From the PBX to a trunk. Each side sends the prompt throughout, or for `forth` or `back` seconds.

    `change` is given the trunk's packets.
    """
    pbx, far = ends(number)
    dialog = Dialog(f"call-{pbx.port}", pbx, far)
    return [
        *dialog.invite(start - 0.1),
        *voice(seconds if forth is None else forth, pbx, far, start=start),
        *change(voice(seconds if back is None else back, far, pbx, start=start, ssrc=2)),
        *dialog.bye(start + seconds),
    ]


def attempt(number, start, code, seconds=0.3):
    """A call to a trunk that is refused."""
    pbx, far = ends(number)
    return Dialog(f"call-{pbx.port}", pbx, far).invite(start, answer="", code=code, answered_after=seconds)


def moved(datagrams, seconds, *addresses):
    """Later by so long, and between these two addresses."""
    src, dst = addresses
    return [own._replace(time=own.time + seconds, src=src, dst=dst) for own in datagrams]


class Scraped:
    """What Prometheus would hold after so many minutes, from `monitors` that each see such traffic.

    Add what is expected of the rules, and then `check`.
    """

    def __init__(self, calls, minutes, *, monitors=1, step=10, tap="interface:eth0", audio=False, **settings):
        watch = Watch(*calls, ticks_per_second=10 / step, audio=audio, **settings)
        metrics, self._steps = Metrics(Settings(**settings)), round(minutes * 60 / step)
        self._series, self._monitors, self._step = defaultdict(dict), monitors, step
        self._alerts, self._queries = [], []
        for index in range(self._steps + 1):
            snapshot = watch.until(index * step)
            assert not (snapshot.failed_calls or snapshot.failed_streams)
            snapshot = replace(snapshot, taps={tap: snapshot.taps["test"]} if snapshot.taps else {})
            for name, labels, value in re.findall(
                r"^(callscope_\w+)(?:\{(.*)\})? (\S+)$", metrics.render(snapshot).decode(), re.MULTILINE
            ):
                if name in _QUERIES:
                    self._series[name, labels][index] = value

    def fires(self, seconds, alert, severity, *summaries):
        """Exactly these are firing then. Each is its labels and its summary, in which a figure is N."""
        runbook = {"runbook_url": f"docs/runbook.md#{alert.lower()}"}
        expected = [
            {"exp_labels": {"severity": severity, **labels}, "exp_annotations": {"summary": text, **runbook}}
            for labels, text in summaries
        ]
        self._alerts.append({"eval_time": f"{seconds}s", "alertname": alert, "exp_alerts": expected})

    def only(self, severity, *alerts):
        """In the whole run, each of these names and groups began to fire once, and no other did."""
        firing = f'count by (alertname, group) (ALERTS{{alertstate="firing", severity="{severity}"}} {{}})'
        starts = f"{firing.replace('{}', '')} unless {firing.replace('{}', f'offset {self._step}s')}"
        seconds = self._steps * self._step
        self._queries.append(
            {
                "expr": f"count_over_time(({starts})[{seconds}s:{self._step}s])",
                "eval_time": f"{seconds}s",
                "exp_samples": [
                    {"labels": f'{{alertname="{name}"' + f', group="{group}"' * bool(group) + "}", "value": 1}
                    for name, group in alerts
                ],
            }
        )

    def has_data(self, query):
        """At the end of the run, the query gives a number."""
        found = {"expr": f"count(({query}) >= 0) > bool 0", "exp_samples": [{"labels": "{}", "value": 1}]}
        self._queries.append({"eval_time": f"{self._steps * self._step}s", **found})

    def check(self, folder):
        require("promtool")
        series = [
            {"series": f'{name}{{instance="m{monitor}", {labels}}}', "values": self._values(values)}
            for monitor in range(self._monitors)
            for (name, labels), values in self._series.items()
        ]
        series.append({"series": 'up{job="callscope", instance="m0"}', "values": f"1x{self._steps}"})
        (folder / "rules.yml").write_text(re.sub(r"\{\{ \$value[^}]*\}\}", "N", RULES))
        test = {"input_series": series, "alert_rule_test": self._alerts, "promql_expr_test": self._queries}
        step = f"{self._step}s"
        whole = {
            "rule_files": ["rules.yml"],
            "evaluation_interval": step,
            "tests": [{"interval": step, **test}],
        }
        (folder / "test.yml").write_text(json.dumps(whole))
        done = subprocess.run(
            ["promtool", "test", "rules", folder / "test.yml"], capture_output=True, text=True
        )
        assert not done.returncode, done.stdout + done.stderr

    def _values(self, values):
        """Prometheus marks a series as stale at the first scrape that lacks it."""
        return " ".join(
            values.get(index, "stale" if index - 1 in values else "_") for index in range(self._steps + 1)
        )
