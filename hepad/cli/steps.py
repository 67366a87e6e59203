"""`hepad step`, which the workflow's rules call, and the fork server that runs it for local jobs."""

import json
import logging
import time
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from hepad.cli import options
from hepad.core.errors import ErrorRecord

logger = logging.getLogger("hepad")


@click.command("step", hidden=True)
@click.argument("name")
@click.option(
    "--settings", type=json.loads, required=True, help="The part of the config that the step needs."
)
@click.option("--files", type=json.loads, required=True, help="The rule's input, output and wildcards.")
@click.option("--threads", type=options.COUNT, default=1)
@click.option("--log", type=options.PATH, required=True)
def run_step(name: str, settings: dict[str, Any], files: dict[str, Any], threads: int, log: Path) -> None:
    """Run NAME, a module:function of hepad.steps. A failure is also recorded beside the log."""
    from hepad.core.files import save_record
    from hepad.steps import Job

    options.skip_numba_extensions()
    logger.addHandler(logging.FileHandler(log, "w"))
    logger.setLevel(logging.INFO)
    logger.info("%s\n%s\n%s", name, json.dumps(settings), json.dumps(files))
    error_path, start = log.with_suffix(".error.json"), time.perf_counter()
    error_path.unlink(missing_ok=True)
    try:
        resolve_name(f"hepad.steps.{name}")(Job.validate_config(settings | files | {"threads": threads}))
    except Exception as error:
        save_record(ErrorRecord.from_exception(error, log), error_path)
        logger.exception("%s failed", name)
        raise
    logger.info("done in %.1f s", time.perf_counter() - start)


@click.command("fork-server", hidden=True)
@click.argument("parent_pid", type=int)
@click.pass_context
def run_fork_server(context: click.Context, parent_pid: int) -> None:
    """Run the `hepad step` commands of a workflow, until the process PARENT_PID has exited."""
    from hepad.runner.fork_server import serve_commands

    def run_command(arguments: list[str]) -> int:
        try:
            context.find_root().command.main(arguments, prog_name="hepad")
        except SystemExit as exit_request:  # how click always returns
            return 1 if exit_request.code else 0

    options.skip_numba_extensions()
    serve_commands(run_command, parent_pid)
