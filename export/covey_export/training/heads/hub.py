"""Finding a timm or Hugging Face model's files, on this machine or on the hub."""

import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from textwrap import shorten

from covey_core.errors import BadInput, Unavailable

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
FILES = (CONFIG, PREPROCESSOR, *_WEIGHTS)
_LIBRARIES = ("torch", "timm", "transformers", "huggingface_hub")


def model_folder(location: str) -> Path:
    """The folder itself, or for a name its folder in Hugging Face's own cache."""
    path = Path(location)
    if path.is_dir() and not (path / CONFIG).is_file():
        raise BadInput(f"The folder has no {CONFIG}, as timm and transformers save with a model.")
    is_name = re.fullmatch(r"(hf[-_]hub:)?\w[\w.-]*(/\w[\w.-]*)?", location)
    if not path.is_dir() and (not is_name or path.suffix.lower() == ".onnx"):
        raise BadInput("There is no such file or folder.")
    if missing := [library for library in _LIBRARIES if find_spec(library) is None]:
        raise Unavailable(
            f"It needs the 'train' extra ({missing[0]} is missing). "
            'In a checkout of covey, run: pip install ".[train]"'
        )
    return path if path.is_dir() else _download(_repository(location.rpartition(":")[2]))


def _repository(name: str) -> str:
    if "/" in name:
        return name
    if "." in name:
        return f"timm/{name}"
    from timm import models

    settings = models.get_pretrained_cfg(name) if models.is_model(name) else None
    if settings is None or not settings.hf_hub_id:
        raise BadInput("It is no file or folder, and timm has no pretrained model of that name.")
    return str(settings.hf_hub_id)


def _download(repository: str) -> Path:
    import huggingface_hub as client
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, RemoteEntryNotFoundError

    try:
        if not isinstance(client.try_to_load_from_cache(repository, CONFIG), str):
            with suppress(HfHubHTTPError):  # without a network, a download would retry for 23 s
                client.get_hf_file_metadata(client.hf_hub_url(repository, CONFIG))
        config = Path(client.hf_hub_download(repository, CONFIG))
        try:
            client.hf_hub_download(repository, _WEIGHTS[0])
        except RemoteEntryNotFoundError:
            client.hf_hub_download(repository, _WEIGHTS[1])
        if not repository.startswith("timm/"):
            with suppress(EntryNotFoundError):
                client.hf_hub_download(repository, PREPROCESSOR)
    except Exception as error:  # the hub's client passes on its HTTP library's own errors
        cause = shorten(str(error.__cause__ or error).partition(" for url")[0], 120)
        raise Unavailable(
            f"It could not be downloaded ({cause}). "
            f"Fetch {repository} elsewhere, and give its folder as --backbone."
        ) from error
    return config.parent
