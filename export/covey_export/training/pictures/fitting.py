"""Training one member, with a checkpoint after every epoch."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from covey_core import arrays
from covey_core.arrays import Array
from covey_core.files import write_atomically
from covey_core.inputs.specs import PictureSpec
from covey_export.onnx.from_torch import export
from covey_export.training.pictures.network import Classifier, Member, build_network
from covey_export.training.pictures.pretrained import backbone_of, load_start, tail_of
from covey_export.training.pictures.recipes import Recipe

PICTURES, LABELS, FEATURES, START = "pictures.npy", "labels.npy", "features.npy", "start.weights"
_CHECKED_PICTURES = 16
_CHECKED_BYTES = 500_000
_TRAINED_BLOCKS_RATE = 0.2  # of the rate of the new head


@dataclass(frozen=True)
class Job:
    """One member's training. `folder` holds the run's data and its checkpoints."""

    folder: Path
    name: str
    seed: int
    recipe: Recipe
    spec: PictureSpec
    classes: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    fine_tuning: bool = False

    @property
    def result(self) -> Path:
        return self.folder / f"{self.name}.onnx"

    @property
    def checkpoint(self) -> Path:
        return self.folder / f"{self.name}.pt"


def class_weights(labels: torch.Tensor, classes: int) -> torch.Tensor:
    """Weights under which every class that occurs counts equally."""
    counts = torch.bincount(labels, minlength=classes)
    return len(labels) / ((counts > 0).sum() * counts.clamp(min=1))


class Learner:
    """The part of a member that is trained, with its optimiser."""

    def __init__(self, job: Job, labels: torch.Tensor, device: str, start: Any = None) -> None:
        recipe = job.recipe
        self._job, self._device = job, device
        torch.manual_seed(job.seed)
        self.model: nn.Module
        self.optimiser: torch.optim.Optimizer
        if start is None:
            network = build_network(recipe, job.spec, job.classes)
            self.model = self._placed(Classifier(network, job.mean, job.std))
            self.optimiser = torch.optim.SGD(
                [{"params": self.model.parameters(), "share": 1.0}],
                momentum=0.9,
                nesterov=True,
                weight_decay=recipe.weight_decay,
                foreach=True,
            )
        else:
            self.model = self._placed(tail := tail_of(start, job.classes))
            groups = [
                {"params": tail[0].parameters(), "share": _TRAINED_BLOCKS_RATE},
                {"params": tail[-1].parameters(), "share": 1.0},
            ]
            self.optimiser = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
        self._loss = nn.CrossEntropyLoss(class_weights(labels, job.classes).to(device))
        self.model.train()

    def step(self, inputs: Array, labels: torch.Tensor, rate: float) -> None:
        """Learn from one batch: pictures, or for fine-tuning their features, N×views×C×H×W."""
        batch = torch.from_numpy(inputs)
        if self._job.fine_tuning:
            batch = batch[torch.arange(len(batch)), torch.randint(batch.shape[1], (len(batch),))]
            batch = batch.to(torch.float32, memory_format=torch.channels_last)
        else:
            batch = augment(batch, self._job.recipe.shift)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["share"]
        self.optimiser.zero_grad()
        self._loss(self.model(batch.to(self._device)), labels.to(self._device)).backward()
        self.optimiser.step()

    def _placed(self, model: nn.Module) -> nn.Module:
        model.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return model


def fit_member(job: Job, device: str, report: Callable[[int], None]) -> None:
    """Train, export and write `job.result`. `report` gets the number of steps done so far."""
    recipe = job.recipe
    inputs = pictures = np.load(job.folder / PICTURES, mmap_mode="r")
    labels = torch.from_numpy(np.load(job.folder / LABELS))
    start = None
    if job.fine_tuning:
        inputs = np.load(job.folder / FEATURES, mmap_mode="r")
        start = load_start(job.folder / START)
    learner = Learner(job, labels, device, start)
    first_epoch = 0
    if job.checkpoint.exists():
        saved = torch.load(job.checkpoint, map_location=device, weights_only=True)
        learner.model.load_state_dict(saved["model"])
        learner.optimiser.load_state_dict(saved["optimiser"])
        first_epoch = saved["epochs"]

    per_epoch = len(labels) // recipe.batch
    for epoch in range(first_epoch, recipe.epochs):
        # Seeding each epoch makes a resumed run equal to an unbroken one.
        torch.manual_seed(job.seed * 100_003 + epoch + 1)
        batches = torch.randperm(len(labels))[: per_epoch * recipe.batch].view(per_epoch, -1)
        for step, rows in enumerate(batches, epoch * per_epoch):
            rate = recipe.rate_at(step, recipe.epochs * per_epoch)
            learner.step(inputs[rows.numpy()], labels[rows], rate)
            report(step + 1)
        state = {"model": learner.model.state_dict(), "optimiser": learner.optimiser.state_dict()}
        save_tensors(job.checkpoint, {**state, "epochs": epoch + 1})

    checked = np.array(
        pictures[: max(3, min(_CHECKED_PICTURES, _CHECKED_BYTES // pictures[0].size))]
    )
    if start is None:
        model = export(Member(learner.model), checked, "probabilities", arrays.FEATURES)
    else:  # the learner has tuned `start` in place
        model = export(backbone_of(start), checked, arrays.FEATURES)
    write_atomically(job.result, model)
    job.checkpoint.unlink()


def save_tensors(path: Path, tensors: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save(tensors, buffer)
    write_atomically(path, buffer.getvalue())


def augment(pixels: torch.Tensor, shift: float) -> torch.Tensor:
    """Shift each N×H×W×C picture at random, repeating its edge, and mirror half of them."""
    count, height, width, _ = pixels.shape

    def shifted(side: int) -> torch.Tensor:
        reach = int(side * shift)
        return (torch.arange(side) + torch.randint(-reach, reach + 1, (count, 1))).clamp(
            0, side - 1
        )

    rows, columns = shifted(height), shifted(width)
    columns = torch.where(torch.rand(count, 1) < 0.5, columns.flip(1), columns)
    return pixels[torch.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]]
