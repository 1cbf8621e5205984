from pathlib import Path
from typing import Annotated

from typer import Option

from monitor.cli import _options as shared
from monitor.errors import InputError


def command(
    udp: Annotated[
        list[str] | None,
        Option(metavar="HOST:PORT", help="Receive RTP on this port, or on each of HOST:LOW-HIGH."),
    ] = None,
    interface: Annotated[
        list[str] | None, Option(metavar="NAME", help="Capture every call on this interface, or on `any`.")
    ] = None,
    expression: Annotated[
        str | None, Option("--filter", metavar="EXPRESSION", help="Capture only this, in tcpdump's syntax.")
    ] = None,
    device: Annotated[
        list[str] | None, Option(metavar="NAME", help="Listen to this microphone or loopback device.")
    ] = None,
    play_device: Annotated[
        str | None, Option(metavar="NAME", help="Play the first prompt into this device, over and over.")
    ] = None,
    whip: Annotated[
        bool, Option("--whip", help="Accept WebRTC senders at /whip, and serve one at /send.")
    ] = False,
    hep: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Receive SIP and RTCP by HEP, on UDP and TCP.")
    ] = None,
    siprec: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Be a SIPREC recording server, on UDP and TCP.")
    ] = None,
    siprec_tls: Annotated[str | None, Option(metavar="HOST:PORT", help="The same on TLS.")] = None,
    cert_file: Annotated[
        Path | None, Option(metavar="FILE", help="The certificate and private key for --siprec-tls.")
    ] = None,
    audiosocket: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Accept Asterisk's AudioSocket connections.")
    ] = None,
    media_streams: Annotated[
        bool, Option("--media-streams", help="Accept a voice platform's WebSocket of audio at /media.")
    ] = False,
    allow: Annotated[
        list[str] | None, Option(metavar="NETWORK", help="Serve these senders, such as 192.0.2.0/24.")
    ] = None,
    reference: shared.References = None,
    payload: shared.Payloads = None,
    srtp_key: shared.SrtpKeys = None,
    model: shared.Model = None,
    scale: shared.ScaleName = None,
    no_audio: shared.NoAudio = False,
    listen: shared.Listen = None,
    hep_out: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Send each call's verdict to Homer, by HEP.")
    ] = None,
    records: shared.Records = None,
    no_history: Annotated[bool, Option("--no-history", help="Keep no history of finished calls.")] = False,
    keep_evidence: Annotated[
        Path | None,
        Option(metavar="DIR", help="Save a pcap of each bad call there. It holds the call's audio."),
    ] = None,
    config: shared.Config = None,
    duration: shared.Duration = None,
    as_json: shared.Json = False,
) -> None:
    """Score live calls, and serve Prometheus metrics and a live page.

    Give one tap or several. With --json, each stream is printed as it ends.
    """
    import asyncio

    from monitor.config import load_settings

    settings = load_settings(
        config,
        udp=udp,
        interfaces=interface,
        filter=expression,
        devices=device,
        play_device=play_device,
        whip=whip or None,
        hep=hep,
        hep_out=hep_out,
        siprec=siprec,
        siprec_tls=siprec_tls,
        cert_file=cert_file,
        audiosocket=audiosocket,
        media_streams=media_streams or None,
        allow=allow,
        references=reference,
        payloads=payload,
        srtp_keys=srtp_key,
        model=model,
        scale=scale,
        audio=False if no_audio else None,
        listen=listen,
        records=records,
        keep_evidence=keep_evidence,
        history=False if no_history else None,
    )
    listeners = (
        settings.whip,
        settings.hep,
        settings.siprec,
        settings.siprec_tls,
        settings.audiosocket,
        settings.media_streams,
    )
    if not (settings.udp or settings.interfaces or settings.devices or any(listeners)):
        raise InputError(
            "nothing to watch: give --interface, --udp, --device or another tap, or try `callscope demo`"
        )
    if settings.filter and not settings.interfaces:
        raise InputError("a filter applies only to --interface")

    from monitor.audio.prompt import load_references
    from monitor.cli._live import shown
    from monitor.taps.device import PromptPlayer

    player = None
    if settings.play_device:
        player = PromptPlayer(
            settings.play_device, next(iter(load_references(settings.references[:1]).values()))
        )

    async def watch() -> None:
        async with shown(settings, as_json=as_json) as monitor:
            if player:
                monitor.start(player.run())
            await monitor.wait(duration)

    asyncio.run(watch())
