"""hepad's workflow. The repository's Snakefile includes it, and `hepad hunt` runs it from the package."""

import atexit
from contextlib import ExitStack

from hepad.runner.fork_server import provide_fork_server


include: "rules/common.smk"
include: "profiles/htcondor/quoting.smk"
include: "rules/data.smk"
include: "rules/hunt.smk"
include: "rules/unblinding.smk"
include: "rules/review.smk"
include: "rules/studies.smk"
include: "rules/novelty.smk"


report: "report/workflow.rst"


onstart:
    if not (workflow.non_local_exec or workflow.remote_exec or IN_CONDA):
        exit_stack = ExitStack()
        exit_stack.enter_context(provide_fork_server())
        atexit.register(exit_stack.close)
    check_datasets(list(workflow.dag.needrun_jobs()))
    # Snakemake puts a job's wildcards on the batch system's command line, where a shell would read them.
    unsafe = {job.wildcards.get("dataset", "") for job in workflow.dag.needrun_jobs()}
    if workflow.non_local_exec and (unsafe := [name for name in unsafe if re.search(r"[^\w .+-]", name)]):
        sys.exit(f"Error: {unsafe[0]}: on a farm, a data set's name takes letters, digits, spaces and _ . + -")


rule all:
    default_target: True
    input:
        f"{RESULTS}/bb1_bumphunt.pdf",
