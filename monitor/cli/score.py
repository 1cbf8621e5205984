from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monitor.cli._options import AudioMode, Json, Mapping, ScaleName
from monitor.cli._startup import import_quickly
from monitor.errors import InputError
from monitor.readers import as_number, naming


def command(
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[REFERENCE] DEGRADED", help="The original audio, and what became of it."),
    ] = None,
    batch: Annotated[
        Path | None, Option(metavar="MANIFEST.csv", help="Score each row's `reference` and `degraded`.")
    ] = None,
    model: Annotated[
        str, Option(metavar="default|visqol|FILE", help="The model. `callscope fit` makes a FILE.")
    ] = "default",
    scale: ScaleName = None,
    channel: Annotated[
        str | None,
        Option(metavar="N|left|right", help="The degraded file's channel to score, counted from 1."),
    ] = None,
    mapping: Mapping = None,
    audio: AudioMode = False,
    unprocessed: Annotated[
        Path | None, Option(metavar="FILE", help="The noisy input of a noise suppressor, for its SNR gain.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the spectrograms, the NSIM and the scores.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score audio files."""
    if batch and (files or unprocessed or plot):
        raise InputError("--batch takes its files from the manifest, and draws no --plot")
    if not batch and not 1 <= len(files or ()) <= 2:
        raise InputError("give REFERENCE and DEGRADED, or DEGRADED alone, or --batch MANIFEST.csv")
    import_quickly()
    from monitor.cli._output import compile_notice
    from monitor.cli._scores import print_batch, print_score
    from monitor.lab.picture import score_and_plot
    from monitor.lab.scoring import Files, choose_judges
    from monitor.quality.scorer import compile_kernels

    (judge,) = choose_judges([model], scale, mapping, audio, channel=_channel_number(channel))
    if batch:
        print_batch(judge, batch, as_json)
    elif files:
        named = Files(files[0] if len(files) == 2 else None, files[-1], unprocessed)
        # The next recording may need kernels that this one does not.
        with compile_notice(then=None if model == "visqol" else compile_kernels):
            score = score_and_plot(judge, named, plot) if plot else judge.score(named)
        print_score(named, score, as_json)


def _channel_number(text: str | None) -> int | None:
    if text is None:
        return None
    with naming("--channel"):
        return {"left": 1, "right": 2}.get(text.lower()) or int(as_number(int, 1, 1024)(text))
