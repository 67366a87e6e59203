"""The `hepad` command. Each subcommand imports what it needs when it runs, so that `--help` is instant."""

from typing import Any

import click

from hepad import __version__
from hepad.cli.analysis import hunt_files, unblind_hunt, write_features
from hepad.cli.novelty import novelty
from hepad.cli.reference import print_config_reference
from hepad.cli.retrain import retrain
from hepad.cli.review import confirm_excess, set_limits, validate_files
from hepad.cli.simulate import simulate
from hepad.cli.spectrum import bumphunt
from hepad.cli.steps import run_fork_server, run_step
from hepad.core.errors import InputError


class _CommandGroup(click.Group):
    """Reports bad input and system errors in one line, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from None


_COMMANDS = [
    *(write_features, hunt_files, unblind_hunt, bumphunt, validate_files, set_limits, confirm_excess),
    *(novelty, simulate, retrain, print_config_reference, run_step, run_fork_server),
]


@click.group(cls=_CommandGroup, commands=_COMMANDS)
@click.version_option(__version__)
def main() -> None:
    """Search collider data for new particles without knowing what to look for."""
