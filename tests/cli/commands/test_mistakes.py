"""A user's mistake gets one clear message and a non-zero exit."""

import socket
import subprocess
import sys

import pytest

from harness.fleet import DEMO, covey

SERVE = ["serve", DEMO / "pool", "--state", "{tmp}/state", "--port", 0, "--grpc-port", 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve", "{tmp}"], "is not a pool"),
        ([*SERVE, "--k", 9], "k is 9, but there are 8 members"),
        ([*SERVE, "--method", "best"], "no method 'best'"),
        ([*SERVE, "--port", "{busy}"], "is in use. Choose another with --port"),
        ([*SERVE, "--grpc-port", "{busy}"], "is in use. Choose another with --grpc-port"),
        (["demo", "--port", "{busy}"], "is in use"),
        (["agent", "--state", "{tmp}"], "no identity yet"),
        (["agent", "--state", "{tmp}", "--join", "hello"], "not a join token"),
        (["agent", "--state", "{tmp}", "--name", "two\nlines"], "printable"),
        (["token", "--state", "{tmp}"], "Start `covey serve` first"),
        (["status", "--url", "http://127.0.0.1:{closed}"], "Cannot reach a coordinator"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, arguments, message):
    with socket.create_server(("127.0.0.1", 0)) as busy, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        places = {"tmp": tmp_path, "busy": busy.getsockname()[1], "closed": closed.getsockname()[1]}
        done = covey(*(str(a).format(**places) for a in arguments), check=False)
    lines = [line for line in done.stderr.splitlines() if not line.startswith("Starting")]
    assert (done.returncode, done.stdout, len(lines)) == (1, "", 1), done.stderr
    assert message in lines[0]


@pytest.mark.parametrize(
    ("absent", "arguments", "extra"),
    [
        ("torch", ["train", "data.npz", "--out", "pool", "--recipe", "small"], "train"),
        ("fastapi", ["serve", "pool"], "server"),
        ("grpc", ["agent"], "agent"),
    ],
)
def test_a_missing_extra_is_named(absent, arguments, extra, tmp_path):
    code = f"import sys; sys.modules[{absent!r}] = None; from covey.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 1 and f'pip install ".[{extra}]"' in done.stderr
