"""What the coordinator needs to ship and to probe a member."""

from dataclasses import dataclass
from pathlib import Path

from covey_core.arrays import Array
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_server.deployments.ranking import Choice
from covey_server.devices.batcher import Form, largest_batch


@dataclass(frozen=True)
class Entry:
    form: Form
    path: Path
    probe: Array
    expected: Array

    def shipment(self) -> pb.Shipment:
        member = self.form.member
        return pb.Shipment(
            member=member.sha256,
            name=member.name,
            size=member.size,
            probe=protocol.to_tensor(self.probe),
            expected=protocol.to_tensor(self.expected),
            tolerance=member.tolerance,
            largest_batch=largest_batch(self.probe[0].nbytes),
        )


def entries(choice: Choice) -> dict[str, Entry]:
    """Reads files, so call it on a thread."""
    pool = choice.pool
    return {
        m.sha256: Entry(choice.forms[m.sha256], pool.model_path(m), *pool.probe(m))
        for m in pool.members
    }
