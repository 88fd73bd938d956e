"""The public data sets that DATA may name, kept as `.npz` files once they are downloaded."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from covey_core.arrays import npz_bytes
from covey_core.errors import Unavailable
from covey_core.files import write_atomically

_IN_TORCHVISION = {"cifar10": "CIFAR10", "cifar100": "CIFAR100", "fashion-mnist": "FashionMNIST"}


def cache_folder() -> Path:
    return Path(os.environ.get("COVEY_DATA_DIR") or Path.home() / ".cache" / "covey")


def locate(data: str, *, test: bool = False) -> Path:
    """DATA as a path. For a named set, `test` picks its test part in place of its training part."""
    name = data.lower()
    if Path(data).exists() or name not in _IN_TORCHVISION:
        return Path(data)
    path = cache_folder() / f"{name}-{'test' if test else 'train'}.npz"
    if not path.exists():
        _download(name, test, path)
    return path


def _download(name: str, test: bool, path: Path) -> None:
    from torchvision import datasets

    try:
        with redirect_stdout(sys.stderr):
            load = getattr(datasets, _IN_TORCHVISION[name])
            source = load(str(path.parent), train=not test, download=True)
    except (OSError, RuntimeError) as error:
        raise Unavailable(
            f"{name} could not be downloaded into {path.parent} ({' '.join(str(error).split())}). "
            "Check the network, or give the pictures as an .npz file."
        ) from error
    arrays = {"images": source.data, "labels": source.targets, "classes": source.classes}
    write_atomically(path, npz_bytes({key: np.asarray(value) for key, value in arrays.items()}))
