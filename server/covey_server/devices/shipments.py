"""What the coordinator needs to ship a member to a device, and to probe it there."""

from pathlib import Path

import numpy as np

from covey_core.errors import TooLarge
from covey_core.inputs.kinds import kind_of
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_core.pool import Pool
from covey_core.pool.manifest import Member, member_file
from covey_server.devices.jobs import Form
from covey_tasks import Task


class Shipment:
    """Making one reads files, so do that on a thread."""

    def __init__(self, pool: Pool, member: Member, task: Task, owner: str) -> None:
        self.member, self.form, self._folder = member, Form(member, task, owner), pool.folder
        if self.form.reply_bytes > protocol.LARGEST_MESSAGE // 4:
            raise TooLarge(
                f"{member.name} gives {self.form.reply_bytes:,} bytes for one input; the limit is "
                f"{protocol.LARGEST_MESSAGE // 4:,}. Remove it from the pool."
            )
        self.probe, self.expected = pool.probe(member)
        self._trial = kind_of(member.input).packer.trial(member.input)
        # Weights are held twice while they load. An agent that is short of memory measures it.
        self.memory = 2 * member.whole_size + 150 * self.probe[0].nbytes + (8 << 20)
        self.protocol = 2 if member.backbone or member.extras or member.one_at_a_time else 1
        # `protocol.deviation` has a unit of its own, which every version of the agent knows.
        share, unit = task.allowed_error(member, self.expected)
        unit /= max(1.0, float(np.abs(self.expected).max()))
        self._tolerance = share * unit
        self.loose_tolerance = max(share, protocol.ACCELERATOR_TOLERANCE) * unit

    def path(self, file: str) -> Path:
        return self._folder / member_file(file)

    def message(self) -> pb.Shipment:
        member, trial = self.member, self._trial
        return pb.Shipment(
            member=member.sha256,
            name=member.name,
            size=member.size,
            probe=protocol.to_tensor(self.probe),
            expected=protocol.to_tensor(self.expected),
            tolerance=self._tolerance,
            accelerator_tolerance=self.loose_tolerance,
            largest_batch=1 if member.one_at_a_time else self.form.largest_batch,
            backbone=member.backbone.sha256 if member.backbone else "",
            memory=self.memory,
            backbone_size=member.backbone.size if member.backbone else 0,
            trial=pb.Files(recipe=trial.recipe, data=trial.files) if trial else None,
            trial_sha256=trial.digest if trial else "",
        )
