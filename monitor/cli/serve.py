from monitor.cli import _options as shared


def command(
    listen: shared.Listen = None, config: shared.Config = None, duration: shared.Duration = None
) -> None:
    """Serve the page and the API over a call history, with no tap."""
    import asyncio

    from monitor.cli._output import note
    from monitor.config import load_settings
    from monitor.errors import InputError
    from monitor.export.server import is_loopback
    from monitor.run.history_server import serve

    settings = load_settings(config, listen=listen)
    if not (settings.token or is_loopback(settings.listen.host)):
        raise InputError("the history names callers, so off loopback it needs a token: set CALLSCOPE_TOKEN")
    asyncio.run(serve(settings, duration, lambda url: note(f"Past calls: {url}/")))
