"""Converting a Hugging Face model of sound to ONNX: AST, Whisper, or wav2vec 2.0's family."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import TensorProto
from torch import Tensor, nn
from torch.nn import functional

from covey_core.arrays import FEATURES
from covey_core.errors import BadInput
from covey_core.inputs.specs import SoundSpec
from covey_export.importing.intake import prepared
from covey_export.importing.sounds import SoundIntake
from covey_export.onnx.from_torch import export
from covey_export.onnx.log_mel import AST, RATE, WHISPER, Mel
from covey_export.training.heads.hub import CONFIG, PREPROCESSOR


class _Encoder(nn.Module):
    """Of waveforms. Speech models' last layers keep little but words, so every layer counts."""

    mel: Mel | None = None

    def __init__(self, model: Any, settings: dict[str, Any], samples: int) -> None:
        super().__init__()
        self.model, self.settings = model, settings

    def forward(self, x: Tensor) -> Tensor:
        if self.settings.get("do_normalize", True):
            x = x - x.mean(dim=1, keepdim=True)
            x = x / (x.square().mean(dim=1, keepdim=True) + 1e-7).sqrt()
        return self.layers(x)

    def layers(self, x: Tensor) -> Tensor:
        states = self.model(x, output_hidden_states=True).hidden_states
        means = [functional.normalize(state.mean(dim=1)) for state in states]
        return torch.cat(means[:: math.ceil(len(means) / 5)], dim=1)


class _Whisper(_Encoder):
    """Its positions are cut to the window, which spares it 30 s of padding."""

    def __init__(self, model: Any, settings: dict[str, Any], samples: int) -> None:
        super().__init__(model.encoder, settings, samples)
        self.mel = replace(WHISPER, bands=model.config.num_mel_bins)
        places = self.model.config.max_source_positions = WHISPER.frames(samples) // 2
        kept = self.model.embed_positions.weight[:places]
        self.model.embed_positions = nn.Embedding.from_pretrained(kept)  # type: ignore[no-untyped-call]

    def forward(self, x: Tensor) -> Tensor:
        x = x[:, : 2 * self.model.config.max_source_positions] / math.log(10)
        x = torch.maximum(x, x.amax(dim=(1, 2), keepdim=True) - 8)
        return self.layers((x.transpose(1, 2) + 4) / 4)


class _Spectrogram(_Encoder):
    mel = AST

    def forward(self, x: Tensor) -> Tensor:
        x = functional.pad(x, (0, 0, 0, self.model.config.max_length - int(x.shape[1])))
        x = (x - self.settings.get("mean", -4.2677393)) / (2 * self.settings.get("std", 4.5689974))
        pooled: Tensor = self.model(x).pooler_output
        return pooled


_ENCODERS = {"audio-spectrogram-transformer": _Spectrogram, "whisper": _Whisper}
_ENCODERS |= dict.fromkeys(("wav2vec2", "hubert", "wavlm"), _Encoder)


def from_folder(folder: Path, window: SoundSpec) -> tuple[onnx.ModelProto, SoundIntake]:
    import transformers

    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        family = json.loads((folder / CONFIG).read_bytes()).get("model_type")
        stated = folder / PREPROCESSOR
        settings = json.loads(stated.read_bytes()) if stated.is_file() else {}
        if family not in _ENCODERS or settings.get("sampling_rate", RATE) != RATE:
            raise BadInput(
                f"It is a {family} model. For sounds, covey converts {', '.join(_ENCODERS)} at "
                "16 kHz. Export any other to ONNX.",
                "bad_model",
            )
        model = transformers.AutoModel.from_pretrained(
            folder, attn_implementation="eager", dtype=torch.float32
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise BadInput(f"It could not be loaded: {error}", "bad_model") from error
    encoder = _ENCODERS[family](model, settings, window.samples)
    mel = encoder.mel
    shape = (-1, mel.frames(window.samples), mel.bands) if mel else (-1, window.samples)
    intake = SoundIntake(window, shape, TensorProto.FLOAT, mel, f"as {family} takes it")
    data = export(encoder, prepared(intake, intake.trial()[:2]), FEATURES)
    return onnx.load_from_string(data), intake
