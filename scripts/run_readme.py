"""Run the README's commands as a new user would, in a clone of the last commit.

Its `sh` blocks start a coordinator with no pool, start the demo, run the tests (which CI does by
itself) and serve a user's own photos. The last is pasted line by line, on a small data set.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]


@contextmanager
def running(
    script: str, folder: Path, variables: dict[str, str]
) -> Iterator[subprocess.Popen[str]]:
    """A shell in the background, which gets Ctrl-C at the end."""
    command = ["bash", "-ec", script]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    with subprocess.Popen(
        command,
        cwd=folder,
        env=variables,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            yield shell
        finally:
            if shell.poll() is None:
                os.killpg(shell.pid, signal.SIGINT)


def first_run(script: str, clone: Path, variables: dict[str, str]) -> None:
    with running(script, clone, variables):
        wait_for("/healthz", 600)
        for command in ("create gate --classes open,closed", "status", "undeploy gate"):
            subprocess.run(["covey", *command.split()], env=variables, check=True)


def demo(script: str, clone: Path, variables: dict[str, str]) -> None:
    with running(script, clone, variables) as shell:
        for line in shell.stdout or ():
            print(line, end="")
            if line.strip().startswith("curl "):
                answer = json.loads(subprocess.check_output(line, shell=True))
                print(f"The curl line gives: {answer['label']}")
                return
    sys.exit("The demo ended without printing its curl line.")


def own_fleet(script: str, folder: Path, variables: dict[str, str]) -> None:
    with np.load(ROOT / "cli" / "covey" / "demo_data" / "held_out.npz") as data:
        for row, (pixels, label) in enumerate(
            zip(data["images"][:160], data["labels"], strict=False)
        ):
            path = folder / ("photos" if row < 120 else "test-photos") / str(label) / f"{row}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)
    Image.fromarray(pixels).save(folder / "photo.jpg")
    with ExitStack() as background:
        for line in script.splitlines():
            command = line.partition(" #")[0].strip()
            print(f"$ {command}", flush=True)
            if command.endswith("&"):
                background.enter_context(running(command[:-1], folder, variables))
                wait_for("/readyz")
            else:
                subprocess.run(["bash", "-ec", command], cwd=folder, env=variables, check=True)


def wait_for(path: str, seconds: int = 60) -> None:
    deadline = time.monotonic() + seconds
    while subprocess.run(
        ["curl", "-sf", f"http://127.0.0.1:8000{path}"], capture_output=True
    ).returncode:
        if time.monotonic() > deadline:
            sys.exit(f"{path} did not answer within {seconds} s.")
        time.sleep(0.3)


def main() -> None:
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    if len(blocks) != 4 or blocks[2].strip() != "scripts/test.sh":
        sys.exit("The README's commands have changed; bring this script and .ci/run in line.")
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "covey")
        subprocess.run(["git", "clone", "-q", ROOT, clone], check=True)
        variables = os.environ | {"XDG_CONFIG_HOME": scratch, "COVEY_DATA_DIR": scratch}
        variables["PATH"] = f"{clone / '.venv' / 'bin'}{os.pathsep}{variables['PATH']}"  # no torch
        # The smallest backbone stands in for all three, which would take a minute.
        variables |= {"COVEY_BACKBONE": "mobilenetv2", "COVEY_MEMBERS": "3"}
        first_run(blocks[0], clone, variables)
        demo(blocks[1], clone, variables)
        own_fleet(blocks[3], Path(scratch), variables)


if __name__ == "__main__":
    main()
