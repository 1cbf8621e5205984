"""The page that shows calls: live from the API, or as a report with its calls inside. Either is one file."""

import base64
import hashlib
import json
from collections.abc import Iterable
from importlib.resources import files
from string import Template
from typing import Any

from monitor.export.calls import summary, worst_calls
from monitor.results import SATISFACTION, Stream
from monitor.verdict.policy import BAD_MOS


def live_page(whip: bool) -> str:
    return page("live.js", whip=whip)


def report_page(title: str, streams: Iterable[Stream]) -> str:
    return page("report.js", title=title, calls=[summary(call) for call in worst_calls(streams)])


def page(main_script: str, **data: Any) -> str:
    """The shared elements, charts and views, and a script of this folder that shows `data` with them."""
    style = _asset("page.css")
    script = "\n".join(map(_asset, ("elements.js", "charts.js", "views.js", main_script)))
    return Template(_asset("page.html")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        data=json.dumps({"satisfaction": SATISFACTION, "bad_mos": BAD_MOS, **data}).replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    """The form in which a content security policy admits one inline style or script, and no other."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
