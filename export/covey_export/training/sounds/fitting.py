"""Training one multitask member, under the loss weights of Kendall, Gal and Cipolla."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from covey_core.arrays import Array
from covey_export.training.sounds.network import STEP, Network, levelled

_BATCH = 32
_CROP = 96  # frames
_RATE = 4e-3


@dataclass(frozen=True)
class Trained:
    """`weights` are those of rebuilding and of naming at the end, scaled to sum to 1."""

    network: Network
    weights: tuple[float, float]


def steps_for(clips: int, epochs: int) -> int:
    return max(3, epochs * max(clips, _BATCH) // _BATCH)


def fit(
    log_mels: Array,
    labels: Array,
    classes: int,
    epochs: int,
    seed: int,
    weights: tuple[float, float] | None = None,
    stepped: Callable[[], object] = lambda: None,
) -> Trained:
    """`weights` fixes those of rebuilding and naming; without it they are learnt."""
    torch.manual_seed(seed)
    spectra, targets = levelled(torch.from_numpy(log_mels)), torch.from_numpy(labels).long()
    network = Network(classes).to(memory_format=torch.channels_last)
    log_variances = torch.zeros(2, requires_grad=True)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    optimiser.add_param_group({"params": [log_variances], "weight_decay": 0})
    steps = steps_for(len(labels), epochs)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [_RATE, 5 * _RATE], steps + 1)
    chances = 1 / torch.bincount(targets)[targets].float().sqrt()
    loudness = (4 * spectra.amax(dim=2)).exp()
    for _ in range(steps):
        rows = torch.multinomial(chances, _BATCH, replacement=True)
        views, wanted = _mixed(
            _views(spectra, rows, loudness), functional.one_hot(targets[rows], classes).float()
        )
        logits, _, error = network(views)
        losses = torch.stack([error.mean(), functional.cross_entropy(logits, wanted)])
        # A Gaussian likelihood for the spectrum, and a tempered softmax for the name.
        learnt = (-log_variances).exp() * torch.tensor([0.5, 1.0])
        used = learnt if weights is None else torch.tensor(weights)
        optimiser.zero_grad()
        torch.autograd.backward((used * losses).sum() + log_variances.sum() / 2)
        optimiser.step()
        schedule.step()
        stepped()
    rebuilding, naming = (used / used.sum()).tolist()
    return Trained(network.eval(), (rebuilding, naming))


def _views(spectra: Tensor, rows: Tensor, loudness: Tensor) -> Tensor:
    """A crop around a loud moment of each, at another speed, pitch and tone, with a band masked."""
    count, (_, frames, bands) = len(rows), spectra.shape
    crop = min(_CROP, frames - frames % STEP)

    def spread(most: float, *shape: int) -> Tensor:
        return most * (2 * torch.rand(count, *shape) - 1)

    centres = torch.multinomial(loudness[rows], 1) + spread(0.4 * crop, 1)
    times = centres + (torch.arange(crop) - crop / 2) * spread(0.2, 1).exp()
    views = spectra[rows[:, None], times.round().long() % frames]
    notes = (torch.arange(bands) + spread(3.5, 1).round().long()).clamp(0, bands - 1)
    views = views.gather(2, notes[:, None].expand(-1, crop, -1))
    tone = functional.interpolate(spread(0.2, 1, 4), bands, mode="linear")
    views = torch.where(views > -1, views + tone, views)
    views = (views + 1 - views.amax(dim=(1, 2), keepdim=True)).clamp(min=-1)
    masked = (torch.arange(bands) - bands * torch.rand(count, 1, 1)).abs() < spread(6, 1, 1)
    return torch.where(masked, views.mean(dim=(1, 2), keepdim=True), views)


def _mixed(views: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Mixup, mostly mild."""
    shares = 0.5 * torch.rand(len(views), 1) ** 3
    views = torch.lerp(views, views.roll(1, 0), shares[:, None])
    return views, torch.lerp(targets, targets.roll(1, 0), shares)
