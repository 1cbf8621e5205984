from monitor.cli import _options as shared


def command(
    listen: shared.Listen = None,
    records: shared.Records = None,
    duration: shared.Duration = None,
    as_json: shared.Json = False,
) -> None:
    """Judge simulated calls: some good, and others with loss, echo, a silent side or a faulty relay."""
    import asyncio
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from monitor.cli._live import shown
    from monitor.cli._output import note
    from monitor.config import load_settings
    from monitor.settings import Settings
    from monitor.synth.demo import GROUPS, Demo

    async def run(demo: Demo, settings: Settings) -> None:
        async with shown(settings, as_json=as_json, references=demo.references) as monitor:
            monitor.add_tap(demo)
            note("These calls are simulated. Scores come in about 6 seconds, and findings in about 20.")
            await monitor.wait(duration)

    # Of the user's settings only those of the outputs apply: no real tap, prompt or history is touched.
    given = load_settings(listen=listen)
    with TemporaryDirectory(prefix="callscope-") as folder:
        history = Path(folder) / "history.sqlite"
        settings = Settings(
            listen=given.listen, token=given.token, records=records, history_file=history, groups=GROUPS
        )
        asyncio.run(run(Demo(), settings))
