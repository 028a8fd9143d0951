"""The `objbayes` command. Each subcommand is `command` in a module of `cli.commands`."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import click

import objbayes
from objbayes.cli import commands
from objbayes.errors import ObjbayesError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ObjbayesError as error:
            raise click.ClickException(str(error)) from None
        except MemoryError:
            raise click.ClickException("Out of memory. Use fewer rows or draws.") from None
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:  # such as a full disk behind standard output
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(objbayes.__version__, prog_name="objbayes")
def main() -> None:
    """Intervals you can trust from little data, under priors derived from the model."""
