"""How much memory members may take here, so that loading one never gets the agent killed.

Where memory is short, a member is first loaded by a child process, which the kernel kills before
any other. Run as a module, this file is that child.
"""

import asyncio
import ctypes
import re
import sys
from contextlib import suppress
from pathlib import Path

from covey_agent import hardware
from covey_core.errors import TooLarge
from covey_core.link import fleet_pb2 as pb

PLENTY = 1 << 50
_RESERVE = 48 << 20  # for batches, downloads and the rest of the system
_SURE_FROM = 1 << 30  # so much spare, beyond three times the estimate, needs no trial
_GROUPS = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def available() -> int:
    """The bytes that this process could still take: the system's, within its control group's."""
    rooms = [1024 * (_field("proc/meminfo", "MemAvailable:") or PLENTY)]
    for line in hardware.read(hardware.ROOT / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        for mount, limit, used, idle in (g for g in _GROUPS if g[0] == controllers):
            for level in (Path(group), *Path(group).parents):
                folder = f"sys/fs/cgroup/{mount}{level}"
                if most := _field(f"{folder}/{limit}", ""):
                    cached = _field(f"{folder}/memory.stat", idle)
                    rooms.append(most - _field(f"{folder}/{used}", "") + cached)
    return max(0, min(rooms) - _RESERVE)


async def needed(path: Path, shipment: pb.Shipment, room: int) -> int:
    """What the member takes: the coordinator's estimate if that leaves plenty, else a trial's."""
    if room > 3 * shipment.memory + _SURE_FROM:
        return shipment.memory
    if shipment.size + shipment.backbone_size > room:
        return shipment.size + shipment.backbone_size
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", __name__, str(path)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    try:
        printed, _ = await child.communicate(shipment.SerializeToString())
    finally:
        with suppress(ProcessLookupError):
            child.kill()
    if child.returncode == -9:
        return max(shipment.memory, room + _RESERVE)
    # Any other failure will show, with its cause, when the agent loads the member itself.
    return int(printed) if printed.strip().isdigit() else shipment.memory


def too_little(need: int, room: int) -> TooLarge:
    return TooLarge(f"it needs {need >> 20:,} MB of memory, and {room >> 20:,} MB are free")


def give_back() -> None:
    """glibc keeps the memory of an unloaded member unless it is asked."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def _field(name: str, key: str) -> int:
    found = re.search(rf"(?m)^{key}\s*(\d+)", hardware.read(hardware.ROOT / name))
    return int(found[1]) if found else 0


def _trial(path: Path) -> None:
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    import numpy as np

    from covey_core.link import protocol
    from covey_core.runner import Runner

    shipment = pb.Shipment.FromString(sys.stdin.buffer.read())
    probe, before = protocol.from_tensor(shipment.probe), _field("proc/self/status", "VmRSS:")
    backbone = path.with_stem(shipment.backbone) if shipment.backbone else None
    runner = Runner(path, backbone=backbone)
    for _ in range(2):  # the second run plans its memory anew
        runner.run(np.resize(probe, (2, *probe.shape[1:])), 1)
    print(1024 * (_field("proc/self/status", "VmHWM:") - before))


if __name__ == "__main__":
    _trial(Path(sys.argv[1]))
