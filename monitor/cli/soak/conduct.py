"""From the options of `soak` and `answer` to a test and its exit status."""

import asyncio
import math
from functools import partial
from typing import NoReturn

import typer

from monitor.cli._live import announced, shown
from monitor.cli._output import note, print_json
from monitor.cli.soak.account import account_of, registrar_of
from monitor.cli.soak.options import TestOptions
from monitor.cli.soak.verdict import print_verdict
from monitor.config import load_settings
from monitor.errors import InputError
from monitor.readers import naming
from monitor.settings import Address, Settings, parse_ports
from monitor.sip.offer import CODECS
from monitor.soak.plan import make_plan
from monitor.soak.report import STREAMS_FILE, prepare_report
from monitor.soak.roles import Answerer, Caller
from monitor.soak.run import Run, Test
from monitor.soak.verdict import EXIT_STATUSES

_DEFAULT_SECONDS = 60.0
_CODEC_ALIASES = {"G711": "PCMU", "G711U": "PCMU", "ULAW": "PCMU", "G711A": "PCMA", "ALAW": "PCMA"}


def conduct(
    role: Caller | Answerer,
    sip: Address | None,
    duration: float | None,
    options: TestOptions,
    **limits: float | None,
) -> NoReturn:
    """Run the test that a command's `options` describe, and exit with its verdict."""
    _refuse_conflicts(role, options)
    account = account_of(options)
    target = role.target if isinstance(role, Caller) else None
    registrar = registrar_of(account, target, options.tcp) if options.register else None
    with naming("--rtp-ports"):
        rtp_ports = parse_ports(options.rtp_ports) if options.rtp_ports else None
    plan = make_plan(vars(options) | limits, options.scenario, options.outage)
    if duration is None and target:
        duration = plan.seconds if options.scenario else _DEFAULT_SECONDS
    if duration and options.scenario and duration <= plan.seconds - plan.stages[-1].phase.seconds:
        raise InputError(
            f"--duration {duration:g} ends before the scenario's last phase; it takes {plan.seconds:g} s"
        )
    test = Test(
        role=role,
        plan=plan,
        seconds=duration or math.inf,
        account=account,
        server=account.proxy or target or registrar,
        registrar=registrar,
        sip=sip,
        rtp_ports=rtp_ports,
        codecs=_codecs(options.codec),
        needs_srtp=options.srtp,
        keeps_clips=options.clips,
        seed=options.seed,
        device=options.device,
        play_device=options.play_device,
        pid=options.pid,
        report=options.report,
    )
    doing = "Calling" if target else "Answering at"
    settings = _settings(options)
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


def _refuse_conflicts(role: Caller | Answerer, options: TestOptions) -> None:
    if options.clips and not options.report:
        raise InputError("--clips needs --report")
    if options.max_memory_growth is not None and not options.pid:
        raise InputError("--max-memory-growth needs --pid")
    if options.burst and not (options.loss or options.scenario):
        raise InputError("--burst needs --loss")
    if (options.device or options.play_device) and role.calls > 1:
        raise InputError("a sound device carries one call at a time, so --calls must be 1")
    hears_own_audio = options.device or (isinstance(role, Caller) and not options.play_device)
    if not hears_own_audio and (options.max_delay, options.max_delay_growth) != (None, None):
        raise InputError("delay is measured only on our own audio: from an echo that we call, or on --device")


def _codecs(name: str | None) -> tuple[str, ...]:
    known = {codec.name.upper(): codec.name for codec in CODECS.values()}
    if name is None:
        return tuple(known.values())
    key = name.strip().upper().replace(".", "").partition("/")[0]
    if not (codec := known.get(_CODEC_ALIASES.get(key, key))):
        raise InputError(f"--codec: test calls use {', '.join(known.values())}, not {name!r}")
    return (codec,)


def _settings(options: TestOptions) -> Settings:
    """Of the user's settings, those of scoring and serving apply. No other tap may add to the verdict."""
    reference, report = options.reference, options.report
    given = load_settings(
        options.config, listen=options.listen, model=options.model, references=reference and [reference]
    )
    return Settings(
        listen=given.listen,
        token=given.token,
        records=report and report / STREAMS_FILE,
        history=False,
        references=given.references,
        pair_legs=False,
        model=given.model,
        scale=given.scale,
        window_seconds=given.window_seconds,
        hop_seconds=given.hop_seconds,
        jitter_buffer_seconds=given.jitter_buffer_seconds,
        groups=given.groups,
    )
