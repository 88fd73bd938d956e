"""One agent on another interpreter, in a fleet with two on this one, for the scripts.

Usage: python -m tests.deploy.mixed_fleet PYTHON FOLDER MACHINE
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from harness.fleet import DEMO, Fleet, environment
from harness.traffic import direct_outputs, held_out

TOLERANCE = 1e-4


def compare(python, folder):
    """The largest differences from onnxruntime here: in the guest's member, and in the vote."""
    outputs = direct_outputs()
    patient = ["--patience-ms", 60_000, "--timeout-ms", 120_000]
    with Fleet(folder, DEMO / "pool", "--k", 3, *patient) as fleet:
        with (fleet.folder / "guest.log").open("wb") as log:
            fleet.processes["guest"] = subprocess.Popen(
                [python, "-m", "covey", "agent", "--state", fleet.folder / "guest"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment(COVEY_JOIN=fleet.token, COVEY_NAME="guest", COVEY_THREADS="1"),
            )
        fleet.add(2)
        guest = fleet.devices()["guest"]
        vote = []
        for row, picture in enumerate(held_out()[1]):
            answer = fleet.predict(picture)
            assert len(answer["voters"]) == 3 and guest["member"] in answer["voters"], answer
            given = np.array(answer["probabilities"])
            expected = {name: outputs[name][row].astype(float) for name in answer["voters"]}
            vote.append(np.abs(given - sum(expected.values()) / 3).max())
    return {
        "machine": guest["hardware"]["machine"],
        "member": guest["member"],
        "pictures": len(vote),
        "member_difference": 3 * max(vote),  # at most, were all of it the guest's
        "vote_difference": max(vote),
    }


if __name__ == "__main__":
    result = compare(sys.argv[1], Path(sys.argv[2]))
    print(json.dumps(result))
    if result["machine"] != sys.argv[3] or not result["member_difference"] <= TOLERANCE:
        sys.exit(f"The guest is not {sys.argv[3]}, or differs by more than {TOLERANCE}.")
