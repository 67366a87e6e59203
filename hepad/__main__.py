import os
import sys

from hepad.runner.fork_client import SERVER_VARIABLE, forward_command

if sys.argv[1:2] == ["step"] and SERVER_VARIABLE in os.environ:
    sys.exit(forward_command(os.environ[SERVER_VARIABLE], sys.argv[1:]))

from hepad.cli import main

main(prog_name="hepad")
