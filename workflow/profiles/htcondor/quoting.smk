"""Keeps names and paths with spaces intact on HTCondor.

The executor plugin (0.3.0) deletes the quotes from a job's command line, which HTCondor then splits at every
space. HTCondor's quoted syntax for `arguments` preserves them, but no setting of the plugin selects it.
"""

import shlex
import sys


def format_htcondor_arguments(command_line):
    """Return the POSIX shell words of `command_line` in the quoted syntax of `condor_submit`."""
    words = (word.replace("'", "''").replace('"', '""') for word in shlex.split(command_line))
    return '"' + " ".join(f"'{word}'" for word in words) + '"'


def quote_job_arguments(executor, command_line):
    # Without a shared file system, the plugin goes on to rewrite the paths in the unquoted string.
    if not executor.workflow.storage_settings.shared_fs_usage:
        return command_line.replace("'", "")
    return format_htcondor_arguments(command_line)


# Snakemake imports every installed plugin before it reads the workflow.
if htcondor_plugin := sys.modules.get("snakemake_executor_plugin_htcondor"):
    htcondor_plugin.Executor._sanitize_job_args = quote_job_arguments
