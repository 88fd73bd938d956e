"""What a member takes, for each kind of input. These records are part of the pool's format."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

Side = Annotated[int, Meta(ge=1, le=2048)]


class PictureSpec(Struct, frozen=True, tag="picture", tag_field="kind"):
    """How a picture becomes a member's input: uint8, height × width × channels, grey or RGB."""

    height: Side
    width: Side
    channels: Literal[1, 3] = 3
    resize: Literal["stretch", "crop", "pad", "stretch-crop", "pad-corner"] = "stretch"
    crop_fraction: Annotated[float, Meta(ge=0.1, le=1)] = 1.0
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos", "opencv"] = "bilinear"
    crop_rounding: Literal["even", "down"] = "even"  # of its offset, as torchvision or Hugging Face

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.height, self.width, self.channels)


class Column(Struct, frozen=True):
    """A numeric column, or with `categories` a text column sent as the category's index."""

    name: str
    categories: tuple[str, ...] | None = None


class TableSpec(Struct, frozen=True, tag="table", tag_field="kind"):
    """How a row becomes a member's input: float32, one value a column."""

    columns: tuple[Column, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.columns),)


class SoundSpec(Struct, frozen=True, tag="sound", tag_field="kind"):
    """How a window of sound becomes a member's input: float32, mono, from -1 to 1."""

    rate: Annotated[int, Meta(ge=4000, le=96_000)]
    samples: Annotated[int, Meta(ge=400, le=1_500_000)]

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.samples,)

    @property
    def seconds(self) -> float:
        return self.samples / self.rate


InputSpec: TypeAlias = PictureSpec | TableSpec | SoundSpec
