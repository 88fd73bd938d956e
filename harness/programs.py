"""Other programs, which a test or a benchmark starts."""

import shutil
import socket

import pytest


def program(*names):
    """The path of the first of these that is installed; or the test is skipped."""
    found = (shutil.which(name) or shutil.which(name, path="/usr/sbin") for name in names)
    return next(filter(None, found), None) or pytest.skip(f"{names[0]} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
