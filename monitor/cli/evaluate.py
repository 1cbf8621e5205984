from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monitor.cli._options import AudioMode, Json, Mapping, ScaleName
from monitor.cli._startup import import_quickly
from monitor.errors import InputError


def command(
    manifests: Annotated[list[Path], Argument(help="CSV files of audio and listeners' ratings, one a test.")],
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="default|visqol|FILE", help="A model to judge. Repeatable."),
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="NAME", help="A column of another model's scores to judge. Repeatable."),
    ] = None,
    ratings: Annotated[
        list[str] | None,
        Option(
            "--rating", metavar="NAME", help="The scale to judge, if not mos: noisiness, sig... Repeatable."
        ),
    ] = None,
    scale: ScaleName = None,
    mapping: Mapping = None,
    audio: AudioMode = False,
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="Draw scatter plots.")] = None,
    as_json: Json = False,
) -> None:
    """Judge models against listeners' ratings, after ITU-T P.1401."""
    import_quickly()
    from monitor.cli._agreement import print_agreement
    from monitor.cli._batch import Batch
    from monitor.export.plots import check_plot_path, save_scatter_plots
    from monitor.lab.listening import read_test
    from monitor.lab.manifest import column_name
    from monitor.lab.scoring import choose_judges
    from monitor.quality.cognition import RATINGS

    ratings = [column_name(rating) for rating in ratings or ["mos"]]
    columns = columns or []
    judges = choose_judges(
        models or ([] if columns else ["default"]), scale, mapping, audio, scale_by_rate=True
    )
    if unknown := [rating for rating in ratings if judges and rating not in RATINGS]:
        raise InputError(f"--rating {unknown[0]}: the models rate {', '.join(RATINGS)}")
    if plot:
        check_plot_path(plot)
    batch, numeric = Batch(), [*ratings, *columns]
    tests = [
        read_test(path, numeric + ["degraded"] * bool(judges), numeric, batch.reject) for path in manifests
    ]
    comparisons = []
    for test in tests:
        scores = {judge.model: list(batch.run(judge.score_row, test.rows)) for judge in judges}
        comparisons += test.compare_all(ratings, scores, columns)
    if not comparisons:
        raise InputError("there is nothing to compare")
    print_agreement(comparisons, as_json)
    if plot:
        save_scatter_plots(plot, [comparison.scatter() for comparison in comparisons])
    batch.finish()
