"""A test's verdict in a terminal."""

from rich.text import Text

from monitor.cli._output import mos_cell, out, printable, table
from monitor.soak.verdict import Verdict

_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}


def print_verdict(verdict: Verdict) -> None:
    rows = [
        (
            check.title,
            mos_cell(check.value) if check.name in ("mos", "mos_p5", "call_mos") else check.value,
            f"{check.bound} {check.limit:g}",
            Text("pass", "green")
            if check.passed
            else Text(" ".join(filter(None, ["fail", check.cause])), "red"),
        )
        for check in verdict.checks
    ]
    out.print(table(("Check", "Measured", "Limit", "Result"), rows))
    if verdict.steps:
        steps = [
            (
                step.title,
                f"{step.passed} of {step.runs}",
                step.response_seconds,
                step.longest_response_seconds,
                step.echo_level_db,
            )
            for step in verdict.steps
        ]
        out.print(table(("Step", "Passed", "Response, s", "Longest, s", "Echo, dB"), steps))
    facts = [
        f"{verdict.duration_seconds:.0f} s",
        f"{verdict.calls.answered} of {verdict.calls.total} calls answered",
    ]
    facts += verdict.codecs
    for label, seconds in (
        ("longest set-up", verdict.setup_seconds),
        ("first audio after", verdict.first_audio_seconds if verdict.steps else None),
        ("audio delay", verdict.delay_seconds),
    ):
        facts += [] if seconds is None else [f"{label} {seconds * 1000:.0f} ms"]
    if verdict.clock_drift_ppm is not None:
        facts.append(f"clock drift {verdict.clock_drift_ppm:+.0f} ppm")
    out.print(printable(", ".join(facts)), soft_wrap=True)
    out.print(verdict.verdict.upper(), style=f"bold {_COLOURS[verdict.verdict]}")
    for reason in verdict.reasons:
        out.print(f"  {printable(reason)}", soft_wrap=True)
