"""A run's folder of results: JSON, JUnit XML and one HTML page."""

import base64
import os
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from monitor.errors import InputError
from monitor.export.page import page
from monitor.export.records import plain, private, to_json
from monitor.results import Call
from monitor.soak.clips import Clip, Topic
from monitor.soak.verdict import UNFINISHED, Verdict
from monitor.soak.windows import WINDOWS_FILE, WindowRow, append_windows

STREAMS_FILE = "streams.jsonl"


def prepare_report(folder: Path) -> None:
    """Make the folder, and remove what an earlier run left, which must not be taken for this one's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("verdict.json", "junit.xml", "report.html"):
            (folder / name).unlink(missing_ok=True)
        for name in (STREAMS_FILE, WINDOWS_FILE):
            _replace(folder / name, "")
    except OSError as error:
        raise InputError(f"cannot write a report in {folder}: {error.strerror}") from None


def write_report(
    folder: Path,
    verdict: Verdict,
    calls: Sequence[Call],
    clips: Sequence[tuple[Topic, Clip]],
    rows: Sequence[WindowRow],
) -> None:
    """Raises `OSError`. Each file is replaced whole, so a kill leaves the last results readable."""
    append_windows(folder, rows)
    _replace(folder / "verdict.json", to_json(verdict) + "\n")
    _replace(folder / "junit.xml", junit(verdict))
    sounds = [
        {
            "part": part,
            "check": name,
            "mos": clip.mos,
            "cause": clip.cause,
            "seconds": clip.seconds,
            "wav": base64.b64encode(clip.wav).decode(),
        }
        for (part, name), clip in clips
    ]
    _replace(
        folder / "report.html", page("verdict.js", verdict=plain(verdict), calls=plain(calls), clips=sounds)
    )


def junit(verdict: Verdict) -> str:
    """A test case for each check. A run that is unfinished or inconclusive is an error."""
    suite = Element(
        "testsuite", name=_xml(f"callscope {verdict.target}"), time=f"{verdict.duration_seconds:.1f}"
    )
    is_conclusive = verdict.verdict != "inconclusive" or verdict.reasons[0] == UNFINISHED
    for check in verdict.checks:
        case = SubElement(suite, "testcase", classname="callscope", name=_xml(check.title))
        if not check.passed:
            outcome = SubElement(case, "failure" if is_conclusive else "skipped", message=_xml(str(check)))
            outcome.text = "\n".join(map(_xml, verdict.reasons))
    case = SubElement(suite, "testcase", classname="callscope", name="conclusive")
    if not is_conclusive or not verdict.finished:
        SubElement(case, "error", message=verdict.reasons[0])
    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    suite.attrib.update({name: str(len(list(suite.iter(tag)))) for name, tag in counted.items()})
    suites = Element("testsuites")
    suites.append(suite)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(suites, "unicode") + "\n"


def _xml(text: str) -> str:
    """XML has no way to hold most control characters."""
    return "".join(filter(str.isprintable, text))


def _replace(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with open(partial, "w", encoding="utf-8", opener=private) as file:
        file.write(text)
    os.replace(partial, path)
