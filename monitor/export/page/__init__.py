"""The page that shows calls: live from the API, or as a report with its calls inside. Either is one file."""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template
from typing import Any

from monitor.export.records import plain
from monitor.results import SATISFACTION, Call
from monitor.verdict.policy import BAD_MOS

_LIBRARIES = ("vendor/preact.js", "vendor/preact-hooks.js", "vendor/htm.js")
_CREDIT = "// Preact (MIT licence) and htm (Apache 2.0 licence), by Jason Miller and contributors.\n"
_VIEWS = ("words.js", "frame.js", "charts.js", "list.js", "path.js", "timeline.js", "details.js", "call.js")
_WORST_FIRST = ("bad", "failed", "poor", "good", "unscored")


def live_page(*, live: bool, history: bool, whip: bool, evidence: bool) -> str:
    """The options say what the server has to show."""
    scripts = "requests.js", "evidence.js", "history.js", "live.js"
    return page(*scripts, live=live, history=history, whip=whip, evidence=evidence)


def report_page(title: str, calls: Iterable[Call], warnings: Sequence[str] = ()) -> str:
    return page("report.js", title=title, calls=plain(sorted(calls, key=call_rank)), warnings=warnings)


def call_rank(call: Call) -> tuple[int, float]:
    """Lower is worse."""
    return _WORST_FIRST.index(call.verdict), call.mos or call.network_mos or 0.0


def page(*scripts: str, **data: Any) -> str:
    """The shared views, and scripts of this folder that show `data` with them. They all share one scope."""
    parts = {
        "style": _asset("page.css"),
        "libraries": _CREDIT + "\n".join(map(_asset, _LIBRARIES)),
        "script": "\n".join(map(_asset, (*_VIEWS, *scripts))),
    }
    return Template(_asset("page.html")).substitute(
        parts | {f"{name}_hash": _hash(text) for name, text in parts.items()},
        data=json.dumps({"satisfaction": SATISFACTION, "bad_mos": BAD_MOS, **data}).replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    """The form in which a content security policy admits one inline style or script, and no other."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
