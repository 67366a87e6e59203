"""Running hepad and Snakemake as a user would."""

import atexit
import json
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from click.testing import CliRunner
from pypdf import PdfReader

from hepad.cli import main
from hepad.runner.fork_server import provide_fork_server

ROOT = Path(__file__).parents[1]
TEST_CONFIG = ROOT / "config" / "test.yaml"


@cache
def start_fork_server():
    """Start one server for all later workflows of this process, whose jobs then import nothing."""
    exit_stack = ExitStack()
    exit_stack.enter_context(provide_fork_server())
    atexit.register(exit_stack.close)


def invoke_hepad(*arguments, ok=True):
    """Return the output of `hepad arguments`, run in this process. With `ok=None`, it may succeed or fail."""
    if arguments[0] in ("hunt", "unblind"):
        start_fork_server()
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert ok is None or result.exit_code == (0 if ok else 1), result.output
    return result.output


def run_tool(tool, *arguments, cwd=None, ok=True):
    """Return the output of `python -m tool arguments`, run in a new process."""
    start_fork_server()
    command = [sys.executable, "-m", tool, *map(str, arguments)]
    process = subprocess.run(command, cwd=cwd, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert (process.returncode == 0) == ok, process.stdout
    return process.stdout


def run_snakemake(directory, config, *arguments, ok=True):
    """Run the repository's workflow in `directory`, with `config` on top of the default one."""
    (directory / "override.json").write_text(json.dumps(config, default=str))
    options = "--snakefile", ROOT / "Snakefile", "--configfile", directory / "override.json"
    return run_tool("snakemake", *arguments, *options, cwd=directory, ok=ok)


def read_pages(path):
    return [" ".join(page.extract_text().split()) for page in PdfReader(path).pages]


def read_json(path):
    return json.loads(path.read_text())
