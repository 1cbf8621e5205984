"""Runs a test for `soak` or `answer`, and exits with its verdict."""

import asyncio
from functools import partial
from typing import NoReturn

import typer

from monitor.cli._live import announced, shown
from monitor.cli._output import note, print_json
from monitor.cli.soak.options import TestOptions
from monitor.cli.soak.setup import settings_of
from monitor.cli.soak.verdict import print_verdict
from monitor.settings import Settings
from monitor.soak.report import prepare_report
from monitor.soak.roles import Caller
from monitor.soak.run import Run
from monitor.soak.session import Test
from monitor.soak.verdict import EXIT_STATUSES


def conduct(test: Test, options: TestOptions) -> NoReturn:
    doing = "Calling" if isinstance(test.role, Caller) else "Answering at"
    settings = settings_of(options)
    any_port = settings.listen == Settings().listen and not options.listen  # Another test may have it.
    run = Run(test, settings, lambda whom: note(f"{doing} {whom}"))
    if test.report:
        prepare_report(test.report)
    verdict = asyncio.run(run.run(partial(announced if options.as_json else shown, any_port=any_port)))
    if options.as_json:
        print_json(verdict)
    else:
        print_verdict(verdict)
    if test.report:
        note(f"Report: {test.report / 'report.html'}")
    raise typer.Exit(EXIT_STATUSES[verdict.verdict])
