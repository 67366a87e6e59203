"""`hepad config`."""

import click


@click.command("config")
def print_config_reference() -> None:
    """Print the reference of every config key."""
    from hepad.config import Config
    from hepad.core.reference import render_markdown

    click.echo(render_markdown(Config))
