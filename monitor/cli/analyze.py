from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monitor.cli import _options as shared
from monitor.cli._startup import import_quickly


def command(
    capture: Annotated[
        Path,
        Argument(help="A pcap or pcapng file, - for a pipe of one, a call recording, or a folder of those."),
    ],
    calls: Annotated[
        bool, Option("--calls", help="Show each call with its verdict, in place of each stream.")
    ] = False,
    reference: shared.References = None,
    payload: shared.Payloads = None,
    srtp_key: shared.SrtpKeys = None,
    model: shared.Model = None,
    scale: shared.ScaleName = None,
    no_audio: shared.NoAudio = False,
    records: shared.Records = None,
    report: Annotated[
        Path | None, Option(metavar="DIR", help="Write index.html there, with each call's timeline.")
    ] = None,
    save_audio: Annotated[
        Path | None, Option(metavar="DIR", help="Write what each listener heard there, as WAV files.")
    ] = None,
    keep_evidence: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write a pcap of each bad call there, or of those that --cut finds."),
    ] = None,
    cut: Annotated[
        str | None,
        Option(metavar="TEXT", help="Write the pcap and audio of each call with this number or Call-ID."),
    ] = None,
    config: shared.Config = None,
    as_json: shared.Json = False,
) -> None:
    """Score every stream in a packet capture or a recording, or judge every call."""
    import_quickly()
    from monitor.cli._analysis import analyze
    from monitor.config import load_settings

    settings = load_settings(
        config,
        references=reference,
        payloads=payload,
        srtp_keys=srtp_key,
        model=model,
        scale=scale,
        audio=False if no_audio else None,
    )
    # Only the flag asks for records: the configured file is the live monitor's.
    analyze(
        capture,
        settings,
        records=records,
        report=report,
        audio_folder=save_audio,
        evidence_folder=keep_evidence or (Path() if cut else None),
        cut=cut,
        as_json=as_json,
        by_call=calls,
    )
