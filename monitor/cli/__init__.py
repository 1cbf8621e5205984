"""The `callscope` command.

Each module here whose name has no leading underscore is one subcommand, and defines `command`. It imports
NumPy, Numba and the rest of the product inside that function, so that `--help` stays quick.
"""

import io
import os
import pkgutil
import sys
from collections import defaultdict
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from monitor.errors import InputError


class _Command(TyperCommand):
    """Keeps the groups of options in plain help, which takes half as long to start as Rich's."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups = defaultdict(list)
        for parameter in self.get_params(ctx):
            title = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
            groups[title].append(parameter.get_help_record(ctx))
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(list(filter(None, records)))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"callscope {version('callscope')}")
        raise typer.Exit


def build_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"max_content_width": 120},
    )

    @app.callback()
    def callscope(
        version: Annotated[
            bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Print the version.")
        ] = False,
    ) -> None:
        """Listen to VoIP calls and say how they sound."""

    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            command = import_module(f"{__name__}.{module.name}").command
            app.command(module.name, cls=_Command, short_help=command.__doc__.splitlines()[0])(command)
    return app


def main() -> None:
    # The stream tables are large and mostly empty. In huge pages, their unused parts would take memory too.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    # Matrices here are small, and BLAS's waiting threads would take cores from the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may hold letters that the output's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_app()(prog_name="callscope")
    except (InputError, OSError) as error:  # Such as a full disk under standard output.
        from monitor.cli._output import note

        note(f"callscope: {error}")
        sys.exit(2)
