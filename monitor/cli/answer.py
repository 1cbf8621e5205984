from typing import Annotated, Any

from typer import Option

from monitor.cli import _options
from monitor.cli.soak.options import MAX_CALLS, TestOptions, in_audio, with_test_options
from monitor.errors import InputError

_DEFAULT_CALLS = 50


@with_test_options
def command(
    sip: Annotated[
        str,
        Option(metavar="HOST:PORT", help="Listen here, on UDP and TCP. Or add ;transport=tls, ws or wss."),
    ] = "127.0.0.1:5060",
    allow: Annotated[
        list[str] | None, Option(metavar="NETWORK", help="Talk only to these. Required off loopback.")
    ] = None,
    calls: Annotated[
        int | None,
        Option(
            min=1,
            max=MAX_CALLS,
            metavar="N",
            help="Be busy beyond N calls.",
            show_default=str(_DEFAULT_CALLS),
        ),
    ] = None,
    duration: _options.Duration = None,
    play: Annotated[
        bool, in_audio("Play the prompt to callers, instead of their echo.", None, "--play")
    ] = False,
    **options: Any,
) -> None:
    """Answer a softphone's calls, score what it sends, and pass or fail.

    Exit status: 0 passed, 1 failed or no call came, 2 bad usage, 3 inconclusive.
    """
    from ipaddress import ip_network

    from monitor.cli.soak.conduct import conduct
    from monitor.cli.soak.setup import make_test, parse_own_address
    from monitor.export.server import is_loopback
    from monitor.readers import naming, several
    from monitor.soak.roles import Answerer

    shared, address = TestOptions(**options), parse_own_address(sip)[0]
    with naming("--allow"):
        networks = several(lambda text: ip_network(text.strip(), strict=False))(",".join(allow or []))
    if not networks and not is_loopback(address.host):
        raise InputError(f"to answer on {address}, say who may call: --allow NETWORK, such as 192.0.2.0/24")
    if shared.drift and not (play or shared.device):
        raise InputError("an echo follows the caller's clock, so --drift needs --play")
    calls = calls or (1 if shared.device or shared.play_device else _DEFAULT_CALLS)
    conduct(make_test(Answerer(calls=calls, networks=networks, plays=play), sip, duration, shared), shared)
