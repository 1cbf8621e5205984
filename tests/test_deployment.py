"""The deployment files, checked by their own tools and against the program that they start."""

import json
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import kubernetes_validate
import numpy as np
import pytest
import typer.main
import yaml

from dashboards.generate import generated_files
from monitor.cli import build_app
from monitor.config import READERS, load_settings
from monitor.settings import Address, Settings
from tests.export.made import serving
from tests.harness import ROOT, fetch, require

DEPLOY = ROOT / "deploy"
PORT = Settings().listen.port


def load(path):
    return yaml.safe_load(path.read_text())


def parsed(arguments):
    """The options of a real subcommand. Raises if the command or an option does not exist."""
    name, *options = arguments
    return typer.main.get_command(build_app()).commands[name].make_context(name, options).params


def run(*command):
    require(command[0])
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def test_generated_files_are_current():
    for name, content in generated_files().items():
        assert (ROOT / name).read_text() == content, "run `make dashboards`"


def test_every_variable_is_a_setting():
    files = [ROOT / "docker-compose.yml", ROOT / "Dockerfile", *DEPLOY.rglob("*.*")]
    names = {name.lower() for file in files for name in re.findall(r"CALLSCOPE_(\w+)", file.read_text())}
    assert names and names <= set(READERS)


def test_compose_is_valid_private_and_wired_to_real_files_and_ports():
    run("docker-compose", "--profile", "capture", "config", "--quiet")
    services = load(ROOT / "docker-compose.yml")["services"]
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert "build" in service or re.search(r":v?\d+\.\d+(\.\d+|-bookworm)$", service["image"])
        assert all((ROOT / mount.split(":")[0]).exists() for mount in service["volumes"] if mount[0] == ".")
    demo, capture = (parsed(services[name]["command"])["listen"] for name in ("callscope", "capture"))
    [job] = load(DEPLOY / "prometheus/prometheus.yml")["scrape_configs"]
    assert job["static_configs"][0]["targets"] == [f"callscope:{Address.parse(demo).port}", capture]
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert (
        json.loads(re.search(r"^CMD (.*)", dockerfile, re.MULTILINE)[1]) == services["callscope"]["command"]
    )
    assert f"/usr/local/bin/{services['capture']['entrypoint'][0]}" in dockerfile
    assert f"EXPOSE {PORT}" in dockerfile


def test_kubernetes_manifests_fit_the_schema_and_the_program():
    folder = DEPLOY / "kubernetes"
    manifests = {
        item["kind"]: item
        for item in (load(folder / name) for name in load(folder / "kustomization.yaml")["resources"])
    }
    for kind in ("Namespace", "DaemonSet"):
        kubernetes_validate.validate(manifests[kind], "1.33", strict=True)
    assert manifests["PrometheusRule"]["spec"] == load(DEPLOY / "prometheus/rules.yml")

    pod, monitor = manifests["DaemonSet"]["spec"]["template"], manifests["PodMonitor"]["spec"]
    [container], [endpoint] = pod["spec"]["containers"], monitor["podMetricsEndpoints"]
    options = parsed(container["args"])
    assert container["ports"] == [{"name": endpoint["port"], "containerPort": PORT}]
    assert Address.parse(options["listen"].replace("$(HOST_IP)", "192.0.2.1")) == Address.parse(
        f"192.0.2.1:{PORT}"
    )
    assert monitor["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"], "add": ["NET_RAW"]}
    assert f"USER {pod['spec']['securityContext']['runAsUser']}" in (ROOT / "Dockerfile").read_text()
    config = Path(options["config"])
    assert config.parent.as_posix() in [mount["mountPath"] for mount in container["volumeMounts"]]
    assert load_settings(folder / config.name).interfaces
    with serving(token="needed for the page only") as server:
        for probe in (
            endpoint,
            container["livenessProbe"]["httpGet"],
            container["readinessProbe"]["httpGet"],
        ):
            assert fetch(server.url + probe["path"])


def test_the_systemd_unit_is_valid_and_runs_a_real_command(tmp_path):
    unit = (DEPLOY / "systemd/callscope.service").read_text()
    program, *arguments = shlex.split(re.search(r"ExecStart=(.*)", unit)[1])
    assert parsed(arguments)["config"]
    (copy := tmp_path / "callscope.service").write_text(unit.replace(program, sys.executable))
    run("systemd-analyze", "verify", copy)


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    files = [file for file in (ROOT / "monitor").rglob("*.*") if "__pycache__" not in file.parts]
    assert {file.relative_to(ROOT).as_posix() for file in files} <= set(zipfile.ZipFile(wheel).namelist())


def test_the_rules_pass_their_own_tests():
    run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    run("promtool", "test", "rules", DEPLOY / "prometheus/rules_test.yml")


def test_each_alert_is_tested_and_has_its_runbook():
    groups = load(DEPLOY / "prometheus/rules.yml")["groups"]
    alerts = {rule["alert"]: rule for group in groups for rule in group["rules"] if "alert" in rule}
    cases = [
        case
        for test in load(DEPLOY / "prometheus/rules_test.yml")["tests"]
        for case in test["alert_rule_test"]
    ]
    tested = {case["alertname"] for case in cases if case.get("exp_alerts")}
    for file in ROOT.glob("tests/alerts/test_*.py"):
        tested |= set(re.findall(r'"(Callscope\w+)"', file.read_text()))
    assert tested == set(alerts)
    assert set(re.findall(r"^## (\w+)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)) == set(alerts)
    assert all(
        rule["annotations"]["runbook_url"].endswith(f"#{name.lower()}") for name, rule in alerts.items()
    )


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("severity=page", "pager"),
        ("alertname=CallscopeTrafficCollapsed", "pager"),
        ("severity=info", "nobody"),
        ("alertname=CallscopeWatchdog", "watchdog"),
    ],
)
def test_alerts_reach_their_receivers(labels, receiver):
    config = f"--config.file={DEPLOY / 'prometheus/alertmanager.yml'}"
    assert run("amtool", "config", "routes", "test", config, labels).strip() == receiver


def ordinary_day(name, busiest, random):
    """A group's series, minute by minute: calls of about 3 minutes, of which 3% are bad, and few at night."""
    minutes = np.arange(1440)
    load = 0.3 + busiest * np.exp(-(((minutes - 780) / 230) ** 4))
    good, bad = np.zeros((2, len(minutes)), int)
    began_bad, ended = np.zeros((2, 2 * len(minutes)), int)
    for minute in np.repeat(minutes, random.poisson(load / 3)):
        is_bad, end = random.random() < 0.03, minute + random.geometric(1 / 3)
        (bad if is_bad else good)[minute:end] += 1
        began_bad[minute] += is_bad
        ended[end] += 1
    windows, packets = np.cumsum(good + bad) * 60, np.cumsum(good + bad) * 3000
    labels = f'instance="{name}", group="{name}"'
    series = {
        f'callscope_calls{{{labels}, quality="good"}}': good,
        f'callscope_calls{{{labels}, quality="bad"}}': bad,
        f'callscope_bad_calls_total{{{labels}, kind="dropouts"}}': np.cumsum(began_bad)[minutes],
        f'callscope_finished_calls_total{{{labels}, verdict="good"}}': np.cumsum(ended)[minutes],
        f'callscope_streams{{instance="{name}", state="scored"}}': good + bad,
        f'callscope_windows_total{{{labels}, cause="none"}}': np.cumsum(good) * 60,
        f'callscope_windows_total{{{labels}, cause="dropouts"}}': np.cumsum(bad) * 60,
        f"callscope_window_mos_count{{{labels}}}": windows,
        f"callscope_window_mos_sum{{{labels}}}": np.cumsum(good * 264 + bad * 150),
        f"callscope_packets_received_total{{{labels}}}": packets,
        f'callscope_tap_packets_total{{instance="{name}", tap="eth0"}}': packets * 2,
        f'up{{job="callscope", instance="{name}"}}': np.ones_like(good),
    }
    return [{"series": key, "values": " ".join(map(str, values))} for key, values in series.items()]


def test_an_ordinary_day_pages_nobody(tmp_path):
    random = np.random.default_rng(1)
    series = [item for size in (3, 8, 15, 40, 400) for item in ordinary_day(f"busiest-{size}", size, random)]
    fired = 'count by (alertname) (count_over_time(ALERTS{alertstate="firing", severity=~"page|none"}[1d]))'
    watchdog = {"labels": '{alertname="CallscopeWatchdog"}', "value": 1}
    check = {"expr": fired, "eval_time": "23h59m", "exp_samples": [watchdog]}
    day = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    test = {"rule_files": [str(DEPLOY / "prometheus/rules.yml")], "evaluation_interval": "1m", "tests": [day]}
    (file := tmp_path / "day.yml").write_text(json.dumps(test))
    run("promtool", "test", "rules", file)
