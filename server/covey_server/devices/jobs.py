"""One input for one device, and the form in which it travels and comes back."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Protocol

import numpy as np

from covey_core.arrays import MAIN, Outputs
from covey_core.inputs.kinds import kind_of
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_core.pool.manifest import Member
from covey_tasks import Task

_BATCH_ITEMS = 64
_BATCH_BYTES = 512 << 10  # each way


class Fault(Enum):
    """Why a job failed. The last two may be the input's doing."""

    DEVICE = 0
    INVALID = 1
    RAISED = 2


class Form:
    """What goes to a member, and what must come back.

    `owner` is the deployment that asks, and `reader` its task's, if it has one. `recipe` tells
    a device how to unpack a file.
    """

    def __init__(
        self,
        member: Member,
        task: Task,
        owner: str,
        reader: Callable[[Outputs], Outputs] | None = None,
        recipe: bytes = b"",
    ) -> None:
        self.member, self.sha256, self.owner = member, member.sha256, owner
        self.parts: Sequence[Form] = (self,)
        self._recipe = recipe
        self._dtype, self._input = kind_of(member.input).dtype, member.input.shape
        self._shapes = {MAIN: task.shape, **{extra.name: extra.shape for extra in member.extras}}
        self._valid, self._reader = task.valid, reader
        sent = np.dtype(self._dtype).itemsize * math.prod(self._input)
        self.reply_bytes = 4 * sum(map(math.prod, self._shapes.values()))
        self.largest_batch = max(1, min(_BATCH_ITEMS, _BATCH_BYTES // max(sent, self.reply_bytes)))

    def together_with(self, others: Sequence["Form"]) -> "Form":
        """The form in which one input goes to this member and to others on the same device."""
        form = copy.copy(self)
        form.parts = (self, *others)
        replies = _BATCH_BYTES // sum(part.reply_bytes for part in form.parts)
        form.largest_batch = max(1, min(replies, *(part.largest_batch for part in form.parts)))
        return form

    def batch(self, number: int, jobs: Sequence["Job"]) -> pb.ToAgent:
        message = pb.ToAgent()  # filled in place: each constructor would copy the pixels again
        batch = message.batch
        batch.id, batch.member, payloads = number, self.sha256, [job.payload for job in jobs]
        if jobs[0].packed:
            batch.files.recipe = self._recipe
            batch.files.data.extend(payloads)
        else:
            batch.input.dtype, batch.input.data = self._dtype, b"".join(payloads)
            batch.input.shape.extend((len(jobs), *self._input))
        for part in self.parts[1:]:
            batch.further.add(member=part.sha256, recipe=part._recipe if jobs[0].packed else b"")
        return message

    def read(self, reply: pb.Reply, count: int) -> list[Outputs | None]:
        """Each input's outputs, or None where they are invalid. Raises ValueError on bad shapes."""
        outputs = {}
        for name, shape in self._shapes.items():
            values = outputs[name] = protocol.from_tensor(
                reply.output if name == MAIN else reply.extras[name]
            )
            if values.shape != (count, *shape):
                raise ValueError(f"shape {values.shape[:4]}, not {(count, *shape)}")
        if self._reader:
            with np.errstate(all="ignore"):
                outputs = self._reader(outputs)
        named = outputs.items()
        return [
            {name: values[row] for name, values in named} if valid else None
            for row, valid in enumerate(self._valid(outputs).tolist())
        ]


class Asker(Protocol):
    def answered(self, job: "Job", outputs: Sequence[Outputs]) -> None:
        """With the outputs of each of the form's parts."""

    def failed(self, job: "Job", reason: str, fault: Fault) -> None: ...


class Job:
    __slots__ = (
        "alone",
        "asker",
        "form",
        "on_leave",
        "packed",
        "payload",
        "queued",
        "queued_at",
        "slots",
    )

    on_leave: Callable[["Job"], None]

    def __init__(
        self, asker: Asker, slots: Sequence[int], form: Form, payload: bytes, packed: bool = False
    ) -> None:
        self.asker: Asker | None = asker
        self.slots = slots  # the asker's, one for each of the form's parts
        self.form = form
        self.payload, self.packed = payload, packed
        self.queued = self.alone = False
        self.queued_at = time.monotonic()

    def abandon(self) -> None:
        """Nobody waits for it any more: skip it if it has not left."""
        self.asker, self.payload = None, b""
        if self.queued:
            self.queued = False
            self.on_leave(self)

    def fail(self, reason: str, fault: Fault = Fault.DEVICE) -> None:
        asker = self.asker
        self.abandon()
        if asker is not None:
            asker.failed(self, reason, fault)
