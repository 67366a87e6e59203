import runpy
import sys
from types import SimpleNamespace

import pytest
from commands import ROOT, run_tool


@pytest.fixture
def executor(monkeypatch):
    """A stand-in for the plugin's executor, after the workflow has patched its class."""

    class Executor:
        workflow = SimpleNamespace(storage_settings=SimpleNamespace(shared_fs_usage={"input-output"}))

    monkeypatch.setitem(sys.modules, "snakemake_executor_plugin_htcondor", SimpleNamespace(Executor=Executor))
    runpy.run_path(str(ROOT / "workflow" / "profiles" / "htcondor" / "quoting.smk"))
    return Executor()


def test_arguments_take_the_quoted_syntax_of_condor_submit(executor):
    """HTCondor 25.7's `condor_submit -dry-run` parses the expected string into these four arguments."""
    command_line = """-m 'features:dataset=my  box' "it's" 'x"y'"""
    assert (
        executor._sanitize_job_args(command_line) == """"'-m' 'features:dataset=my  box' 'it''s' 'x""y'\""""
    )


def test_without_a_shared_file_system_the_arguments_stay_unquoted(executor):
    executor.workflow.storage_settings.shared_fs_usage = set()
    assert executor._sanitize_job_args("--snakefile 'Snakefile'") == "--snakefile Snakefile"


def test_each_job_requests_its_time_under_the_names_that_the_plugin_reads(tmp_path):
    lines = [f"include: {str(ROOT / 'Snakefile')!r}", "print(get_resources(mb=100, minutes=30))"]
    (tmp_path / "Snakefile").write_text("\n".join(lines))
    (tmp_path / "farm.yaml").write_text("farm: {scale: 2}")
    output = run_tool("snakemake", "--list-rules", "--configfile", "farm.yaml", cwd=tmp_path)
    assert "'runtime': 60, 'allowed_execute_duration': 3600, 'classad_MaxRuntime': 3600" in output
