"""Run the README's commands as a new user would, in a clone of the last commit.

Of its `sh` blocks, the first installs covey and starts the demo, and the second is the test
command, which CI runs by itself. The third is pasted line by line, on a small data set.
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
                wait_for("/healthz" if " serve " in command else "/readyz")
            else:
                subprocess.run(["bash", "-ec", command], cwd=folder, env=variables, check=True)


def wait_for(path: str) -> None:
    deadline = time.monotonic() + 60
    while subprocess.run(
        ["curl", "-sf", f"http://127.0.0.1:8000{path}"], capture_output=True
    ).returncode:
        if time.monotonic() > deadline:
            sys.exit(f"{path} did not answer within a minute.")
        time.sleep(0.3)


def main() -> None:
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    if len(blocks) != 3 or blocks[1].strip() != "scripts/test.sh":
        sys.exit("The README's commands have changed; bring this script and .ci/run in line.")
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "covey")
        subprocess.run(["git", "clone", "-q", ROOT, clone], check=True)
        variables = os.environ | {"XDG_CONFIG_HOME": scratch, "COVEY_DATA_DIR": scratch}
        # One small backbone stands in for the six, which would take minutes.
        variables |= {"COVEY_BACKBONE": "timm/resnet18.a1_in1k", "COVEY_MEMBERS": "3"}
        demo(blocks[0], clone, variables)
        own_fleet(blocks[2], Path(scratch), variables)


if __name__ == "__main__":
    main()
