from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monitor.cli import _options


def command(
    file: Annotated[Path, Argument(metavar="FILE", help="The targets, in TOML.")],
    duration: _options.Duration = None,
    reference: Annotated[
        Path | None, Option(metavar="FILE", help="The prompt, instead of the built-in one.")
    ] = None,
    rtp_ports: Annotated[str | None, Option(metavar="LOW-HIGH", help="Take RTP ports from here.")] = None,
    listen: _options.Listen = None,
    model: _options.Model = None,
    config: _options.Config = None,
) -> None:
    """Call named targets on a schedule, and tell Prometheus whether each works."""
    import asyncio
    from datetime import UTC, datetime

    from monitor.cli._live import announced
    from monitor.cli._output import note, printable
    from monitor.cli.soak.options import TestOptions
    from monitor.cli.soak.setup import settings_of
    from monitor.cli.soak.targets import read_targets
    from monitor.soak.prober import Prober, reason_of
    from monitor.soak.verdict import Verdict

    def log(name: str, verdict: Verdict) -> None:
        outcome = f"fails with {reason}: {verdict.reasons[0]}" if (reason := reason_of(verdict)) else "passes"
        print(printable(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {name} {outcome}"), flush=True)

    shared = TestOptions(reference=reference, rtp_ports=rtp_ports, listen=listen, model=model, config=config)
    targets = read_targets(file, shared)
    prober = Prober(targets, settings_of(shared), log)
    note(f"Probing {len(targets)} target{'s' * (len(targets) > 1)}")
    asyncio.run(prober.run(announced, duration or None))
