"""Finding a timm or Hugging Face model's files, on this machine or on the hub."""

import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from textwrap import shorten
from typing import NamedTuple

from covey_core.errors import BadInput, Unavailable
from covey_core.files import sha256_file

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
SAFETENSORS, _PICKLED = "model.safetensors", "pytorch_model.bin"
FILES = (CONFIG, PREPROCESSOR, SAFETENSORS, _PICKLED)
MOBILENET = "timm/mobilenetv2_100.ra_in1k"
AUDIOSET = "MIT/ast-finetuned-audioset-10-10-0.4593"


class Pin(NamedTuple):
    """A repository's commit, and the SHA-256 of its safetensors."""

    revision: str
    sha256: str


PINS = {
    MOBILENET: Pin(
        "5afa12513b048c79b9147a5d210e9bdc50035481",
        "55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e",
    ),
    "facebook/dinov2-small": Pin(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "facebook/dinov2-base": Pin(
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
    AUDIOSET: Pin(
        "f826b80d28226b62986cc218e5cec390b1096902",
        "ae0c1e2ad4e1381d851fa9bf298ba13ebc9c5a914cdee2dbe427a6583869924d",
    ),
}


def model_folder(location: str) -> Path:
    """The folder itself, or for a name its folder in Hugging Face's own cache."""
    path = Path(location)
    if path.is_dir():
        if not (path / CONFIG).is_file():
            raise BadInput(
                f"The folder has no {CONFIG}, as timm and transformers save with a model."
            )
        return path
    is_name = re.fullmatch(r"(hf[-_]hub:)?\w[\w.-]*(/\w[\w.-]*)?", location)
    if not is_name or path.suffix.lower() == ".onnx":
        raise BadInput("There is no such file or folder.")
    repository = _repository(location.rpartition(":")[2])
    pin = PINS.get(repository)
    if pin is None:
        require_torch()  # before a download that would be of no use
    revision = pin.revision if pin else None
    folder = _cached(repository, revision) or _download(repository, revision)
    weights = folder / SAFETENSORS
    if pin and weights.is_file() and sha256_file(weights) != pin.sha256:
        raise Unavailable(
            f"Its weights do not have the hash that covey expects. Delete {weights.resolve()} to "
            "download them anew."
        )
    return folder


def require_torch() -> None:
    if missing := [name for name in ("torch", "timm", "transformers") if find_spec(name) is None]:
        raise Unavailable(
            f"It needs the 'train' extra ({missing[0]} is missing). "
            'In a checkout of covey, run: pip install ".[train]"'
        )


def _repository(name: str) -> str:
    if "/" in name:
        return name
    if "." in name:
        return f"timm/{name}"
    require_torch()
    from timm import models

    settings = models.get_pretrained_cfg(name) if models.is_model(name) else None
    if settings is None or not settings.hf_hub_id:
        raise BadInput("It is no file or folder, and timm has no pretrained model of that name.")
    return str(settings.hf_hub_id)


def _cached(repository: str, revision: str | None) -> Path | None:
    """A model whose weights are here, in either form, needs no network."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(repository, CONFIG, revision=revision)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    return folder if any((folder / name).is_file() for name in (SAFETENSORS, _PICKLED)) else None


def _download(repository: str, revision: str | None) -> Path:
    import huggingface_hub as client
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, RemoteEntryNotFoundError

    def fetch(name: str) -> Path:
        return Path(client.hf_hub_download(repository, name, revision=revision))

    try:
        with suppress(HfHubHTTPError):  # without a network, a download would retry for 23 s
            client.get_hf_file_metadata(client.hf_hub_url(repository, CONFIG))
        folder = fetch(CONFIG).parent
        if not repository.startswith("timm/"):
            with suppress(EntryNotFoundError):
                fetch(PREPROCESSOR)
        try:  # the weights come last, since they mark a model as whole
            fetch(SAFETENSORS)
        except RemoteEntryNotFoundError:
            fetch(_PICKLED)
    except Exception as error:  # the hub's client passes on its HTTP library's own errors
        cause = shorten(str(error.__cause__ or error).partition(" for url")[0], 120)
        raise Unavailable(
            f"It could not be downloaded ({cause}). "
            f"Fetch {repository} elsewhere, and give its folder as --backbone."
        ) from error
    return folder
