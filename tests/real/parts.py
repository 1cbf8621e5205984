"""Real softphones and monitoring servers, each started through the `spawn` fixture."""

import json
import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

from tests.harness import fetch, fetch_json, require, wait_for

BARESIP_MODULES = ("g711", "g722", "opus", "amr", "gsm", "srtp", "aufile", "aubridge")
PASSWORD = {"CALLSCOPE_SIP_PASSWORD": "open sesame"}
# It asks everyone for the password, sends a call to a number on to that port, and others to who registered.
KAMAILIO = """#!KAMAILIO
listen=127.0.0.1:LISTEN
children=1
tcp_children=1
auto_aliases=no
dns=no
rev_dns=no
MODULES
request_route {
  if (has_totag()) { if (loose_route() || t_check_trans()) t_relay(); exit; }
  if (is_method("CANCEL")) { if (t_check_trans()) t_relay(); exit; }
  if (!pv_auth_check("test", "open sesame", "0", "0")) { auth_challenge("test", "1"); exit; }
  consume_credentials();
  if (is_method("REGISTER")) { save("location"); exit; }
  if ($rU == "busy") { sl_send_reply("486", "Busy Here"); exit; }
  if ($rU =~ "^[0-9]+$") { $ru = "sip:phone@127.0.0.1:" + $rU; }
  else if (!lookup("location")) { sl_send_reply("404", "Not Found"); exit; }
  record_route();
  t_relay();
}
"""


def _go_first():
    """A softphone that a busy machine holds up really does damage calls, so it runs ahead of other work.

    One with a sound device does not: that keeps the sound server and the device's other users waiting.
    """
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(1))


def baresip(
    spawn,
    port,
    *,
    dial=None,
    play=None,
    codec="PCMU/8000/1",
    account="",
    config=(),
    seconds=600,
    echo=True,
    env=None,
    host="127.0.0.1",
    address=None,
):
    """A softphone at sip:phone@127.0.0.1:`port`. It echoes callers or, with `dial`, calls and plays a WAV.

    The WAV must have the codec's rate and channels. `account` adds parameters such as `;mediaenc=srtp-mand`,
    and `config` adds lines, which win over the defaults. baresip also takes `port` + 1.
    Without `echo` it lets calls ring, unless `account` has `;answermode=auto`.
    """
    require("baresip")
    folder = Path(tempfile.mkdtemp(prefix="baresip-", dir=spawn.folder))
    lines = [
        "module_path /usr/lib/baresip/modules",
        *config,
        "rtp_ports 24000-24999",  # Its own default takes any port from 1024 up, also those that tests name.
        "statmode_default off",
        f"net_interface {host}",
        f"sip_listen {host}:{port}",
        *(f"module {name}.so" for name in BARESIP_MODULES),
        "module_tmp account.so",
        f"audio_source aufile,{play}" if play else "audio_source aubridge,echo",
        f"audio_player aubridge,{'sink' if play else 'echo'}",
        "audio_alert aubridge,alert",
        f"module_app {'echo' if echo and not dial else 'menu'}.so",
    ]
    (folder / "config").write_text("\n".join(lines) + "\n")
    address = address or f"<sip:phone@{host}:{port}>;regint=0"
    (folder / "accounts").write_text(f"{address};audio_codecs={codec}{account}\n")
    dialling = ("-e", f"/dial {dial}") if dial else ()
    command = "stdbuf", "-oL", "baresip", "-4", "-f", folder, "-t", seconds, *dialling
    phone = spawn(*command, env=env, preexec_fn=None if "module alsa.so" in config else _go_first)
    phone.wait_for_output("baresip is ready", 30)
    return phone


def proxy(spawn, port=5060):
    require("kamailio", "ss")
    modules = ("tm", "sl", "rr", "pv", "textops", "siputils", "auth", "usrloc", "registrar")
    loading = "\n".join(f'loadmodule "{name}.so"' for name in modules)
    config = spawn.folder / "kamailio.cfg"
    config.write_text(KAMAILIO.replace("MODULES", loading).replace("LISTEN", str(port)))
    spawn("kamailio", "-f", config, "-DD", "-E", "-Y", spawn.folder, "-m", 32)
    wait_for(lambda: f":{port}" in subprocess.check_output(["ss", "-ltn"], text=True))


class Prometheus:
    """A Prometheus on `port`, with a configuration file or one that scrapes `targets` twice a second."""

    def __init__(self, spawn, *targets, config=None, port=9090):
        require("prometheus")
        folder = Path(tempfile.mkdtemp(prefix="prometheus-", dir=spawn.folder))
        if config is None:
            config = folder / "prometheus.yml"
            job = {"job_name": "callscope", "static_configs": [{"targets": targets}]}
            config.write_text(json.dumps({"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}))
        self.url = f"http://127.0.0.1:{port}"
        spawn(
            "prometheus",
            f"--config.file={config}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{port}",
        )
        wait_for(lambda: fetch(f"{self.url}/-/ready"), 60)

    def query(self, expression):
        """The series of an instant query, as (labels, value)."""
        answer = fetch_json(f"{self.url}/api/v1/query?{urlencode({'query': expression})}")
        return [(series["metric"], float(series["value"][1])) for series in answer["data"]["result"]]

    def values(self, expression):
        return [value for _, value in self.query(expression)]
