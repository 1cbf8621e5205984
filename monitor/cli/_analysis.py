"""The run behind `callscope analyze`: a capture's streams or calls go to the screen and to files."""

import atexit
import logging
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from operator import itemgetter
from pathlib import Path

from monitor.cli._calls import call_row, call_table
from monitor.cli._cut import Choice, cut_calls
from monitor.cli._output import Cell, compile_notice, err, note, out, print_json
from monitor.cli._streams import stream_table
from monitor.errors import InputError
from monitor.export.page import report_page
from monitor.export.recordings import Recordings
from monitor.export.records import RecordFile, private
from monitor.results import Call, Stream
from monitor.settings import Settings
from monitor.taps.recording import recordings_at
from monitor.taps.replay import examine

_MAX_REPORTED_WARNINGS = 20


def analyze(
    capture: Path,
    settings: Settings,
    *,
    records: Path | None,
    report: Path | None,
    audio_folder: Path | None,
    evidence_folder: Path | None,
    cut: str | None,
    as_json: bool,
    by_call: bool,
) -> None:
    if audio_folder and not settings.audio:
        raise InputError("--save-audio needs the audio that --no-audio leaves undecoded")
    choice = Choice(capture, cut) if evidence_folder else None
    for folder in filter(None, (report, audio_folder, evidence_folder)):
        with _writing(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    record_file = RecordFile(records) if records else None
    recordings = Recordings(audio_folder) if audio_folder else None

    if str(capture) == "-":
        _end_input_on_signal()

    kept: list[Stream] = []
    reported: list[Call] = []
    rows: list[tuple[datetime, list[Cell]]] = []
    with (
        compile_notice(),
        _warnings() as warnings,
        _progress(capture, quiet=as_json and out.is_terminal) as advance,
    ):
        on_audio = recordings.add if recordings else None
        for progress in examine(capture, settings, on_audio=on_audio, on_progress=advance):
            if as_json:
                for record in progress.calls if by_call else progress.finished:
                    print_json(record)
            elif by_call:
                rows += ((call.started_at, call_row(call)) for call in progress.calls)
            if record_file and progress.finished:
                with _writing(record_file.path):
                    record_file.write(progress.finished)
            if not (as_json or by_call):
                kept += (replace(stream, timeline=()) for stream in progress.finished)
            if report:
                reported += progress.calls
            if choice:
                choice.add(progress.calls)

    if rows:
        out.print(call_table(row for _, row in sorted(rows, key=itemgetter(0))))
    elif not (as_json or by_call):
        _print_table(kept)
    if report:
        with (
            _writing(page := report / "index.html"),
            open(page, "w", encoding="utf-8", opener=private) as file,
        ):
            file.write(report_page(capture.name, reported, warnings))
        note(f"Report: {page}")
    if recordings:
        note(f"Audio: {len(recordings.files)} files in {audio_folder}")
    if choice and evidence_folder:
        with _writing(evidence_folder):
            cut_calls(capture, choice.calls(), evidence_folder, settings if cut and settings.audio else None)


def _end_input_on_signal() -> None:
    """Ctrl-C is how a pipe from tcpdump is ended, so the first one only cuts the input short."""

    def end_input(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, end_input)
    # A signal that comes just before a read does not interrupt it, and its handler would wait for more input.
    if hasattr(signal, "setitimer"):
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 1, 1)
        atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)


def _print_table(streams: Sequence[Stream]) -> None:
    if streams:
        out.print(stream_table(sorted(streams, key=lambda stream: stream.started_at)))


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """The first warnings that the terminal shows meanwhile, each once."""
    warnings: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if len(warnings) < _MAX_REPORTED_WARNINGS and record.getMessage() not in warnings:
                warnings.append(record.getMessage())

    log, collector = logging.getLogger("monitor"), Collector(logging.WARNING)
    log.addHandler(collector)
    try:
        yield warnings
    finally:
        log.removeHandler(collector)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _progress(capture: Path, quiet: bool) -> Iterator[Callable[[int], None] | None]:
    """A bar on a terminal, which is told how many bytes have been read."""
    if quiet or not err.is_terminal:
        yield None
        return
    from rich.progress import Progress

    with Progress(console=err, transient=True, redirect_stdout=False) as bar:
        sizes = (file.stat().st_size for file in recordings_at(capture) or [capture] if file.is_file())
        task = bar.add_task("Reading", total=sum(sizes) or None)
        yield lambda position: bar.update(task, completed=position)
