"""From the options of `soak`, `answer` and `probe` to a test."""

import math
import re
import ssl
from dataclasses import replace

from monitor.cli.soak.account import PASSWORD_VARIABLE, account_of, registrar_of
from monitor.cli.soak.options import TestOptions
from monitor.config import load_settings
from monitor.errors import InputError
from monitor.readers import naming
from monitor.settings import Address, Settings, parse_ports
from monitor.sip.offer import CODECS
from monitor.sip.tls import client_context, server_context
from monitor.sip.uri import TRANSPORTS
from monitor.soak.plan import Plan, make_plan
from monitor.soak.report import STREAMS_FILE
from monitor.soak.roles import Answerer, Caller
from monitor.soak.session import Test

_DEFAULT_SECONDS = 60.0
_CODEC_ALIASES = {"G711": "PCMU", "G711U": "PCMU", "ULAW": "PCMU", "G711A": "PCMA", "ALAW": "PCMA"}


def parse_own_address(text: str) -> tuple[Address, str]:
    """`HOST:PORT[;transport=NAME]`, perhaps after `sip:` or `sips:`. Returns the transport too."""
    match = re.fullmatch(
        r"(?:sip(s?):(?=.*:))?(.*?)(?:;transport=(.*))?", text.strip(), re.IGNORECASE | re.DOTALL
    )
    assert match
    transport = (match[3] or "udp").lower()
    if transport not in TRANSPORTS:
        raise InputError(f"--sip: the transport must be one of {', '.join(TRANSPORTS)}")
    return Address.parse_one(match[2]), ("wss" if "ws" in transport else "tls") if match[1] else transport


def make_test(
    role: Caller | Answerer,
    sip: str | None,
    duration: float | None,
    options: TestOptions,
    password_variable: str = PASSWORD_VARIABLE,
    **limits: float | None,
) -> Test:
    """A caller's `call_seconds` may be 0, for the default."""
    _refuse_conflicts(role, options)
    target = role.target if isinstance(role, Caller) else None
    account = account_of(options, target, password_variable)
    registrar = registrar_of(options, account, target) if options.register else None
    address, transport = parse_own_address(sip) if sip else (None, "udp")
    with naming("--rtp-ports"):
        rtp_ports = parse_ports(options.rtp_ports) if options.rtp_ports else None
    plan = make_plan(vars(options) | limits, options.scenario, options.outage)
    if duration and plan.seconds < math.inf and duration < plan.least_seconds:
        raise InputError(
            f"--duration {duration:g} is too short for the scenario's last phase; it takes {plan.seconds:g} s"
        )
    if plan.steps and (options.device or (options.max_delay, options.max_delay_growth) != (None, None)):
        raise InputError(
            "a scenario with steps listens to RTP and measures no delay: drop --device and --max-delay"
        )
    if isinstance(role, Caller):
        role, duration = _with_defaults(role, duration, plan)
    return Test(
        role=role,
        plan=plan,
        seconds=duration or math.inf,
        account=account,
        server=account.proxy or target or registrar,
        registrar=registrar,
        sip=address,
        transport=transport,
        identity=_identity(options, transport),
        trust=client_context(options.ca_file) if options.ca_file else None,
        rtp_ports=rtp_ports,
        codecs=_codecs(options.codec),
        encryption="dtls" if options.dtls else "sdes" if options.srtp else None,
        keeps_clips=options.clips,
        seed=options.seed,
        device=options.device,
        play_device=options.play_device,
        pid=options.pid,
        report=options.report,
    )


def settings_of(options: TestOptions) -> Settings:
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


def _with_defaults(caller: Caller, duration: float | None, plan: Plan) -> tuple[Caller, float]:
    """One call spans a scenario, so that no phase falls between two."""
    if plan.steps:
        return replace(
            caller, call_seconds=math.inf, repeats=caller.repeats and duration is not None
        ), duration or 0
    whole = plan.seconds if plan.seconds < math.inf else _DEFAULT_SECONDS
    usual = max(whole, _DEFAULT_SECONDS) if caller.repeats else whole
    caller = replace(caller, call_seconds=caller.call_seconds or usual)
    return caller, whole if duration is None else duration


def _identity(options: TestOptions, transport: str) -> ssl.SSLContext | None:
    if (transport in ("tls", "wss")) != bool(options.cert_file) or (
        options.key_file and not options.cert_file
    ):
        raise InputError(
            "--cert-file goes with ;transport=tls or ;transport=wss in --sip, and each needs the other"
        )
    return server_context(options.cert_file, options.key_file) if options.cert_file else None


def _refuse_conflicts(role: Caller | Answerer, options: TestOptions) -> None:
    if options.srtp and options.dtls:
        raise InputError("--srtp is for SDES keys and --dtls for DTLS-SRTP: choose one")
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
