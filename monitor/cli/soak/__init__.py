from typing import Annotated, Any

from typer import Argument, Option

from monitor.cli.soak.options import MAX_CALLS, TestOptions, in_limits, in_sip, with_test_options


@with_test_options
def command(
    uri: Annotated[str, Argument(metavar="SIP_URI", help="Who echoes the audio: sip:echo@192.0.2.1:5060.")],
    calls: Annotated[int, Option(min=1, max=MAX_CALLS, metavar="N", help="Keep N calls up at a time.")] = 1,
    duration: Annotated[
        float | None,
        Option(
            min=0,
            metavar="S",
            help="The whole run. 0 runs until stopped.",
            show_default="60, or the scenario's",
        ),
    ] = None,
    call_duration: Annotated[
        float | None,
        Option(
            min=3,
            metavar="S",
            help="Hang up and call again after S.",
            show_default="60, or a longer scenario's",
        ),
    ] = None,
    rate: Annotated[float, Option(min=0.0001, metavar="N", help="Start at most N calls a second.")] = 20,
    answer_timeout: Annotated[
        float, in_sip("Give up on a call that is not answered by then.", "S", min=0.1)
    ] = 30,
    sip: Annotated[str | None, in_sip("Our own address. By default a free port.", "HOST:PORT")] = None,
    max_setup: Annotated[float | None, in_limits("The longest time from INVITE to answer.", "S")] = None,
    **options: Any,
) -> None:
    """Place test calls, play a prompt, score what comes back, and pass or fail.

    Exit status: 0 passed, 1 failed, 2 bad usage, 3 inconclusive because the tester could not keep pace.
    """
    from monitor.cli.soak.account import parse_uri
    from monitor.cli.soak.conduct import conduct
    from monitor.cli.soak.setup import make_test
    from monitor.soak.roles import Caller

    shared = TestOptions(**options)
    caller = Caller(
        target=parse_uri(uri, shared.tcp),
        calls=calls,
        rate=rate,
        call_seconds=call_duration or 0,
        answer_seconds=answer_timeout,
    )
    conduct(make_test(caller, sip, duration, shared, max_setup=max_setup), shared)
