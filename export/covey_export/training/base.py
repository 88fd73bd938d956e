"""What the pipeline's steps hand each other, and what a kind of input supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from covey_core.arrays import Array, Outputs
from covey_core.datasets.labelled import Inputs, Skipped
from covey_core.errors import BadInput
from covey_core.inputs.specs import InputSpec, TableSpec
from covey_core.pool.editor import FLOAT_TOLERANCE
from covey_core.pool.manifest import Suggestion
from covey_core.pool.samples import Samples, Unlabelled
from covey_export.training.heads.backbones import BackboneFile, Source, sources_for
from covey_tasks import Task

Say = Callable[[str], None]


@dataclass(frozen=True)
class TrainingOptions:
    """The flags of `covey train`."""

    out: Path
    members: int | None = None
    backbone: tuple[str, ...] = ()
    recipe: str | None = None
    epochs: int | None = None
    seed: int = 0
    pretrained: bool | None = None
    weights: Path | None = None
    target: str | None = None
    task: str | None = None
    ignore: tuple[str, ...] = ()
    unlabelled: Path | None = None

    @property
    def names_networks(self) -> bool:
        """Whether a flag is given that only whole networks use."""
        return bool(self.recipe or self.epochs or self.weights) or self.pretrained is not None

    def dropped_in(self, other: "TrainingOptions") -> list[str]:
        """The flags that are given here, and that the other options lack."""
        names = [n for n, v in vars(self).items() if v not in (None, (), getattr(other, n))]
        return [f"--no-{n}" if getattr(self, n) is False else f"--{n}" for n in names]

    def check(self) -> None:
        """Refuse flags that contradict each other."""
        if (self.pretrained or self.weights) and (self.recipe or self.pretrained is False):
            raise BadInput(
                "--pretrained and --weights start from a trained network, while --recipe and "
                "--no-pretrained train from scratch. Give only one kind."
            )
        if self.backbone and self.names_networks:
            raise BadInput(
                "--backbone fits heads, while --recipe, --weights, --epochs, --pretrained and "
                "--no-pretrained make networks of covey's own. Give only one kind."
            )
        if self.members and self.members < len(set(self.backbone)):
            raise BadInput(
                f"--members is {self.members}, but each of the {len(set(self.backbone))} "
                "backbones gives a member. Raise it, or leave it out."
            )


@dataclass(frozen=True)
class TrainingData:
    """`labels` are as the task stores them, and `used` counts the inputs of each class."""

    task: Task
    inputs: Inputs
    labels: Array
    used: Mapping[str, int] = field(default_factory=dict)
    skipped: Sequence[Skipped] = ()
    columns: TableSpec | None = None
    names: Array | None = None
    unlabelled: Inputs = ()

    def names_of(self, rows: Array) -> Array | None:
        return None if self.names is None else self.names[rows]


@dataclass(frozen=True)
class NewMember:
    """The arguments of `PoolEditor.add_member`."""

    name: str
    model: bytes
    spec: InputSpec
    origin: str
    tolerance: float = FLOAT_TOLERANCE
    backbone: Path | None = None
    scores: Outputs | None = None
    training_features: Array | None = None


@dataclass(frozen=True)
class Fit:
    """Fitted members, and the samples to score them on. Samples with folds trained them too."""

    recipe: str
    samples: Samples
    members: Iterable[NewMember]
    suggested: Suggestion | None = None
    unlabelled: Unlabelled | None = None
    warnings: Sequence[str] = ()


class Trainer(ABC):
    """How one kind of input is read and fitted. Only `fit_networks` may need torch."""

    default_backbones: Sequence[Source] = ()
    quantises = False  # whether `covey pool quantize` suits its members

    @abstractmethod
    def holds(self, data: Path, options: TrainingOptions) -> bool:
        """Whether DATA is of this kind."""

    @abstractmethod
    def applicable(self, options: TrainingOptions) -> tuple[TrainingOptions, str]:
        """The options less those that mean nothing for this kind, and a name for what it trains."""

    @abstractmethod
    def load(self, data: Path, options: TrainingOptions, say: Say) -> TrainingData: ...

    def fits_heads(self, options: TrainingOptions) -> bool:
        """Whether the options ask for heads on backbones, and not for whole networks."""
        return False

    def sources(self, options: TrainingOptions) -> Sequence[Source]:
        return sources_for(options.backbone) or self.default_backbones

    def backbone(self, source: Source, inputs: Inputs, say: Say) -> BackboneFile:
        """Raises a `CoveyError` that says why, if it cannot be had."""
        raise NotImplementedError

    @abstractmethod
    def fit_networks(
        self, data: TrainingData, options: TrainingOptions, say: Say
    ) -> AbstractContextManager[Fit]:
        """Its checkpoints are kept until the block has written the pool."""
