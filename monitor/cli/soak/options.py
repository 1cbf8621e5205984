"""The options that `soak` and `answer` share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from monitor.cli import _options as shared

MAX_CALLS = 5000


def _in_panel(panel: str) -> Any:
    return lambda help, metavar=None, *names, **more: Option(
        *names, help=help, metavar=metavar, rich_help_panel=panel, **more
    )


in_sip, in_audio, in_impairments, in_limits, in_output = map(
    _in_panel, ("SIP", "Audio", "Impairments of what is sent", "Limits", "Output")
)


@dataclass(frozen=True, kw_only=True)
class TestOptions:
    listen: shared.Listen = None
    model: shared.Model = None
    config: shared.Config = None

    user: Annotated[str | None, in_sip("The account to call or register as.", "NAME[@DOMAIN]")] = None
    password_file: Annotated[Path | None, in_sip("Its password. Or set CALLSCOPE_SIP_PASSWORD.", "FILE")] = (
        None
    )
    auth_user: Annotated[
        str | None, in_sip("The name that goes with the password, if not the user's.", "NAME")
    ] = None
    register: Annotated[bool, in_sip("Register the account.", None, "--register")] = False
    proxy: Annotated[
        str | None, in_sip("Send every request through this proxy, or WebSocket URL.", "HOST:PORT")
    ] = None
    tcp: Annotated[
        bool, in_sip("Send requests over TCP, as ;transport=tcp in a URI does.", None, "--tcp")
    ] = False
    ca_file: Annotated[
        Path | None, in_sip("Trust these authorities for TLS, and not the system's.", "FILE")
    ] = None
    cert_file: Annotated[Path | None, in_sip("Our certificate, to listen for TLS at --sip.", "FILE")] = None
    key_file: Annotated[Path | None, in_sip("Its private key, if that is in another file.", "FILE")] = None
    rtp_ports: Annotated[
        str | None, in_sip("Take RTP ports from here, not from any free range.", "LOW-HIGH")
    ] = None

    codec: Annotated[
        str | None, in_audio("Only PCMU, PCMA, G722 or opus. By default the far end picks.", "NAME")
    ] = None
    srtp: Annotated[bool, in_audio("Require SRTP, with SDES keys.", None, "--srtp")] = False
    dtls: Annotated[bool, in_audio("Require DTLS-SRTP, with ICE if the far end has it.", None, "--dtls")] = (
        False
    )
    reference: Annotated[Path | None, in_audio("The prompt, instead of the built-in one.", "FILE")] = None
    device: Annotated[str | None, in_audio("Score the softphone's speaker on this sound input.", "NAME")] = (
        None
    )
    play_device: Annotated[
        str | None, in_audio("Play the prompt to its microphone on this sound output.", "NAME")
    ] = None

    loss: Annotated[float | None, in_impairments("Drop this share of the packets.", "PERCENT")] = None
    burst: Annotated[float | None, in_impairments("Drop them in runs of this mean length.", "PACKETS")] = None
    jitter: Annotated[float | None, in_impairments("Delay each packet by up to this much.", "MS")] = None
    reorder: Annotated[float | None, in_impairments("Let this share be overtaken.", "PERCENT")] = None
    duplicate: Annotated[float | None, in_impairments("Send this share twice.", "PERCENT")] = None
    outage: Annotated[
        str | None, in_impairments("Send nothing for S seconds in each PERIOD.", "S/PERIOD")
    ] = None
    drift: Annotated[
        float | None, in_impairments("Run the sending clock fast, or slow if negative.", "PPM")
    ] = None
    scenario: Annotated[
        Path | None, in_impairments("Timed phases of impairments, or a script's steps, in TOML.", "FILE")
    ] = None
    seed: Annotated[int, in_impairments("The same seed gives the same impairments.", "N", min=0)] = 0

    min_mos: Annotated[float | None, in_limits("The lowest mean MOS.", "X", show_default="4.0")] = None
    min_mos_p5: Annotated[
        float | None, in_limits("The lowest 5th percentile.", "X", show_default="0.5 under --min-mos")
    ] = None
    min_call_mos: Annotated[
        float | None, in_limits("The lowest mean of any one call.", "X", show_default="0.5 under --min-mos")
    ] = None
    max_dead_air: Annotated[float | None, in_limits("The longest dead air.", "S", show_default="1")] = None
    max_delay: Annotated[float | None, in_limits("The most audio delay, at its 95th percentile.", "S")] = None
    max_failed_calls: Annotated[
        int | None, in_limits("The most calls that may fail.", "N", show_default="0")
    ] = None
    max_dropped_calls: Annotated[
        int | None, in_limits("The most that may be dropped.", "N", show_default="0")
    ] = None
    max_bad_calls: Annotated[
        int | None, in_limits("The most that may have a bad finding.", "N", show_default="0")
    ] = None
    min_scored: Annotated[
        float | None, in_limits("The least of the sent speech to be scored.", "PERCENT", show_default="90")
    ] = None
    max_mos_decline: Annotated[float | None, in_limits("The most that MOS may fall over the run.", "X")] = (
        None
    )
    max_delay_growth: Annotated[
        float | None,
        in_limits(
            "The most that delay may grow in a call, and over the run.", "S", show_default="0.3 in a call"
        ),
    ] = None
    max_memory_growth: Annotated[
        float | None, in_limits("The most that the memory of --pid may grow.", "MB")
    ] = None
    pid: Annotated[
        int | None, in_limits("The softphone's process, whose memory is followed.", "PID", "--pid", min=1)
    ] = None

    report: Annotated[
        Path | None, in_output("Keep JSON, JUnit XML and an HTML report up to date here.", "DIR")
    ] = None
    clips: Annotated[
        bool, in_output("Put the audio of the worst moments in the report.", None, "--clips")
    ] = False
    as_json: Annotated[bool, in_output("Print the verdict as one line of JSON.", None, "--json")] = False


def with_test_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `TestOptions` in place of the command's `**options`."""
    *own, _ = inspect.signature(command).parameters.values()
    command.__signature__ = inspect.Signature([*own, *inspect.signature(TestOptions).parameters.values()])  # type: ignore[attr-defined]
    command.__annotations__ |= TestOptions.__annotations__
    return command
