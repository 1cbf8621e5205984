"""How `score` prints its results."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from monitor.api import RecordingScore
from monitor.cli._output import Cell, mos_cell, out, print_json, table
from monitor.errors import InputError
from monitor.export.records import plain
from monitor.lab.scoring import Files, Judge

_DIMENSIONS = ("noisiness", "discontinuity", "coloration", "loudness")


def print_score(files: Files, score: RecordingScore, as_json: bool) -> None:
    if as_json:
        print_json({"degraded": files.degraded, **plain(score), "reference": files.reference})
        return
    rows: list[tuple[str, Cell]] = [
        ("MOS", _verdict(score)),
        ("Lowest window", mos_cell(score.mos_min)),
        ("Cause", score.cause),
        *((name.capitalize(), mos_cell(getattr(score, name))) for name in _DIMENSIONS),
        ("Speech (sig)", mos_cell(score.sig)),
        ("Background (bak)", mos_cell(score.bak)),
        ("Overall (ovrl)", mos_cell(score.ovrl)),
        ("NSIM", _rounded(score.nsim)),
        ("Delay", None if score.delay_seconds is None else f"{round(score.delay_seconds * 1000)} ms"),
        ("Channel", score.channel and str(score.channel)),
        ("Reference's channel", score.reference_channel and str(score.reference_channel)),
        ("Reference covered", _percent(score.coverage_ratio)),
        ("Scale", score.scale),
        ("Method", score.method),
        ("Model", score.model),
    ]
    out.print(table(["Score", ""], [row for row in rows if row[1] is not None]))
    if measures := [(name, _rounded(value)) for name, value in score.measures.items() if value is not None]:
        out.print(table(["Measure", ""], measures))


def print_batch(judge: Judge, manifest: Path, as_json: bool) -> None:
    from monitor.cli._batch import Batch
    from monitor.lab.manifest import read_manifest

    batch = Batch(show_progress=not (as_json and out.is_terminal))  # There the lines show the progress.
    rows = read_manifest(manifest, ["degraded"])
    lines: list[list[Cell]] = []
    for row, result in zip(rows, batch.run(judge.score_row, rows), strict=True):
        reference, degraded = (row.cells.get(column) or None for column in ("reference", "degraded"))
        if as_json:
            print_json({"degraded": degraded, **_record(result), "reference": reference})
        elif isinstance(result, InputError):
            lines.append([degraded, "error", *[None] * 5])
        else:
            how: list[Cell] = [result.method, result.scale, result.channel, _percent(result.coverage_ratio)]
            lines.append([degraded, _verdict(result), result.cause, *how])
    if lines:
        out.print(table(["File", "MOS", "Cause", "Method", "Scale", "Channel", "Covered"], lines))
    batch.finish()


def _record(result: RecordingScore | InputError) -> dict[str, Any]:
    """Every row has the same keys, so that the lines load as a table."""
    if isinstance(result, InputError):
        return {**dict.fromkeys(field.name for field in fields(RecordingScore)), "error": str(result)}
    return {**plain(result), "error": None}


def _verdict(score: RecordingScore) -> Cell:
    return mos_cell(score.mos, words=True) or f"none: {score.state}"


def _percent(ratio: float | None) -> Cell:
    return None if ratio is None else f"{ratio:.0%}"


def _rounded(value: float | None) -> Cell:
    return None if value is None else f"{value:.0f}" if abs(value) >= 1000 else f"{value:.3g}"
