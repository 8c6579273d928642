"""The `shapeproof` command."""

from __future__ import annotations

import gc
import importlib
import sys
from collections.abc import Sequence

import click

from . import __version__
from .errors import Error
from .reports.text import printable

_MODULES = {
    "check": "check",
    "shapes": "check",
    "guards": "check",
    "explain": "explain",
    "run": "run",
    "simplify": "rewrite",
    "harden": "rewrite",
    "guard-function": "rewrite",
    "ops": "ops",
}


class _Commands(click.Group):
    """Imports a command when it is run, since start-up is most of a small check's time."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f".commands.{_MODULES[cmd_name]}", __package__)
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Error as error:
            click.echo(printable(f"error: {error}"), err=True)
            raise SystemExit(2) from None
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            raise SystemExit(3) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="shapeproof")
def cli() -> None:
    """Exact shape guards for PyTorch graphs."""


def main(arguments: Sequence[str] | None = None) -> None:
    given = sys.argv[1:] if arguments is None else list(arguments)
    if given[:1] != ["run"]:
        # A graph is many small objects that all stay alive, so frequent collections find nothing.
        gc.set_threshold(200_000, 20, 100)
    cli(given, prog_name="shapeproof")
