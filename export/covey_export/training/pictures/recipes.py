"""The training recipes: every choice but the data and the seed."""

import math
from dataclasses import dataclass, replace

Stage = tuple[int, int, int, int]
"""Expansion, channels, blocks and stride, as torchvision's MobileNetV2 takes them."""


@dataclass(frozen=True)
class Recipe:
    name: str
    stages: tuple[Stage, ...] | None  # None: the standard network
    head_channels: int
    largest_side: int
    epochs: int
    batch: int
    learning_rate: float
    weight_decay: float
    shift: float  # the largest random shift, as a share of the side
    drops: tuple[float, ...] = ()  # shares of the run at which the rate falls to a fifth
    fewest_steps: int = 0
    smallest_side: int = 16

    def fitted(self, pictures: int, epochs: int | None) -> "Recipe":
        """The recipe for so many pictures: few of them need smaller batches and more epochs."""
        batch = min(self.batch, max(8, pictures // 16), pictures)
        needed = math.ceil(self.fewest_steps / (pictures // batch))
        rate = self.learning_rate * math.sqrt(batch / self.batch)
        return replace(
            self, batch=batch, learning_rate=rate, epochs=epochs or max(self.epochs, needed)
        )

    def rate_at(self, step: int, steps: int) -> float:
        """A linear warm-up, then the paper's drops or a straight line down to zero."""
        warm_up = max(1.0, steps / self.epochs if self.drops else 0.15 * steps)
        if step < warm_up:
            return self.learning_rate * min(1.0, (step + 1) / warm_up)
        if self.drops:
            return self.learning_rate * 0.2 ** sum(step >= drop * steps for drop in self.drops)
        return self.learning_rate * (steps - step) / (steps - warm_up)


RECIPES = {
    "small": Recipe(
        name="small",
        stages=((1, 16, 1, 1), (3, 24, 2, 2), (3, 48, 2, 2), (3, 64, 1, 1)),
        head_channels=192,
        largest_side=64,
        epochs=8,
        batch=64,
        learning_rate=0.12,
        weight_decay=5e-4,
        shift=1 / 16,
        fewest_steps=500,
    ),
    "paper": Recipe(
        name="paper",
        stages=None,
        head_channels=1280,
        largest_side=224,
        epochs=200,
        batch=256,
        learning_rate=0.1,
        weight_decay=5e-4,
        shift=1 / 8,
        drops=(0.3, 0.6, 0.8),
    ),
}

FINE_TUNING = Recipe(
    name="pretrained",
    stages=None,
    head_channels=1280,
    smallest_side=96,
    largest_side=224,
    epochs=8,
    batch=32,
    learning_rate=2e-3,
    weight_decay=0.05,
    shift=0,
    fewest_steps=80,
)
"""For AdamW, on the last blocks and the head of a network that was trained before."""
