"""The `streamvcr` command. Each subcommand is a module, imported when it is asked for."""

from importlib import import_module
from typing import Any

import click

from streamvcr.cli.terminal import safe
from streamvcr.errors import CassetteFailure, StreamvcrError, UsageError

_SUBCOMMANDS = ["show", "check", "scrub", "convert", "serve"]


class _Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _SUBCOMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUBCOMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as problem:
            raise click.UsageError(safe(str(problem))) from None
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects.
        except (StreamvcrError, CassetteFailure, OSError) as problem:
            raise click.ClickException(safe(str(problem))) from None


@click.group(cls=_Subcommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pytest-streamvcr", message="streamvcr %(version)s")
def main() -> None:
    """Read, check, convert and serve recorded LLM streams.

    The exit status is 1 for secrets, damage and misses, and 2 for misuse.
    """
