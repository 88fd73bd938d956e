"""The kinds of input, by the tag that their specs carry."""

from collections.abc import Mapping
from typing import Any

import msgspec

from covey_core.inputs.base import InputKind
from covey_core.inputs.picture.kind import Pictures
from covey_core.inputs.row.kind import Rows
from covey_core.inputs.sound.kind import Sounds
from covey_core.inputs.specs import InputSpec

INPUT_KINDS: dict[str, InputKind[Any]] = {kind.tag: kind for kind in (Pictures(), Rows(), Sounds())}


def kind_of(spec: InputSpec) -> InputKind[Any]:
    return INPUT_KINDS[str(spec.__struct_config__.tag)]


def spec_of(record: Mapping[str, Any]) -> InputSpec:
    """The spec that a coordinator describes as JSON."""
    spec: InputSpec = msgspec.convert(record, InputSpec)  # type: ignore[arg-type,unused-ignore]
    return spec
