"""The array types used throughout, and reading `.npz` files without ever unpickling."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from covey_core.errors import BadInput

Array: TypeAlias = NDArray[Any]

Outputs: TypeAlias = dict[str, Array]
"""What a member gives, by name. `MAIN` is its first output, whatever its graph calls that."""

MAIN, FEATURES = "output", "features"
OWN_DISTANCE = "own_distance"  # from what a member was trained on, if it measures that itself


def mean_over_windows(outputs: Outputs) -> Outputs:
    return {name: values.mean(axis=0) for name, values in outputs.items()}


def read_npz(
    path: Path, required: tuple[str, ...], optional: tuple[str, ...] = ()
) -> dict[str, Array]:
    """The named arrays of an `.npz` file; others in it are not read."""
    if not zipfile.is_zipfile(path):
        cause = "is not an .npz archive" if path.exists() else "does not exist"
        raise BadInput(f"{path} {cause}. Write it with numpy.savez, with {', '.join(required)}.")
    arrays = {}
    with np.load(path, allow_pickle=False) as archive:
        for name in required + optional:
            if name in archive.files:
                try:
                    arrays[name] = np.asarray(archive[name])
                except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
                    raise BadInput(
                        f"The array '{name}' in {path} cannot be read ({error}). "
                        "Save it as plain numbers or text: covey never unpickles."
                    ) from error
            elif name in required:
                found = ", ".join(archive.files) or "nothing"
                raise BadInput(f"{path} has no array '{name}'; it holds {found}.")
    return arrays


def npz_bytes(arrays: dict[str, Array]) -> bytes:
    """A compressed `.npz` archive of the arrays."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()
