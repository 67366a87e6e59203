"""Handing a workflow step to the fork server. Every local job imports this, so it imports little."""

import json
import os
import socket
import sys
from contextlib import chdir

SERVER_VARIABLE = "HEPAD_FORK_SERVER"  # the environment variable that names the server's directory
SOCKET_NAME = "socket"  # used from within that directory, since a socket's path is limited to about 100 bytes
STANDARD_STREAMS = (0, 1, 2)


def forward_command(server_directory: str, arguments: list[str]) -> int:
    """Run `hepad arguments` in a fork of the server in `server_directory`, and return its exit status.

    The fork takes this process's standard streams, working directory and environment.
    """
    request = {"arguments": arguments, "directory": os.getcwd(), "environment": dict(os.environ)}  # noqa: PTH109
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            with chdir(server_directory):
                connection.connect(SOCKET_NAME)
            socket.send_fds(connection, [b"\0"], STANDARD_STREAMS)
            connection.sendall(json.dumps(request).encode() + b"\n")
            if status := connection.recv(1):
                return status[0]
        cause = "its process ended without an exit status"
    except OSError as error:
        cause = f"no fork server in {server_directory}: {error}"
    sys.stderr.write(f"Error: the step failed: {cause}\n")
    return 1
