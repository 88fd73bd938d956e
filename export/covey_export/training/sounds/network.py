"""The multitask member of Hu and others (arXiv 1902.09238, section 4.3).

One convolutional encoder feeds a decoder, which rebuilds the spectrum, and a recurrent classifier.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from covey_export.onnx.log_mel import OWN
from covey_export.training.sounds.texture import TextureDistance

REBUILD_ERROR = "rebuild_error"
STEP = 8  # frames for each step of the recurrent layer
_DEPTH = 14.0  # how far below its peak a spectrum is kept, in natural logs of energy: 61 dB
_WIDTHS = (16, 32, 48, 64)
_STRIDES = ((2, 2), (2, 2), (1, 2), (2, 2))
_STATE = 48
_CODE = 4


def levelled(log_mel: Tensor) -> Tensor:
    """From -1 to 1 with the peak at 1, so that a microphone's gain does not matter."""
    below = log_mel - log_mel.amax(dim=(1, 2), keepdim=True)
    return below.clamp(min=-_DEPTH) * (2 / _DEPTH) + 1


class Network(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after, stride in zip((2, *_WIDTHS), _WIDTHS, _STRIDES, strict=False):
            convolution = nn.Conv2d(before, after, 3, stride, 1, bias=False)
            layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
        self.encoder = nn.Sequential(*layers)
        self.decoder = nn.Sequential(
            nn.Conv2d(_WIDTHS[-1], _CODE, 1),
            nn.Conv2d(_CODE, 32, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 32, 3, padding=1),
        )
        width = _WIDTHS[-1] * OWN.bands // 16
        self.recurrent = nn.GRU(width, _STATE, batch_first=True, bidirectional=True)
        self.norm = nn.BatchNorm1d(2 * (width + 2 * _STATE))
        self.classifier = nn.Sequential(nn.Dropout(0.3), nn.Linear(self.norm.num_features, classes))

    def forward(self, spectra: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From levelled N×frames×bands: logits, features, and the error in rebuilding each."""
        planes = torch.stack([spectra, 2 * (spectra - spectra.mean(dim=1, keepdim=True))], dim=3)
        code = self.encoder(planes.permute(0, 3, 1, 2))
        steps = code.permute(0, 2, 3, 1).flatten(2)
        steps = torch.cat([steps, self.recurrent(steps)[0]], dim=2)
        features = self.norm(torch.cat([steps.mean(dim=1), steps.amax(dim=1)], dim=1))
        # Each place in the code rebuilds its own 4×8 tile of the spectrum at half size.
        halved = functional.avg_pool2d(spectra[:, None], 2)
        tiles = halved.reshape(-1, code.shape[2], 4, code.shape[3], 8).permute(0, 2, 4, 1, 3)
        error = (self.decoder(code) - tiles.flatten(1, 2)).square().mean(dim=(1, 2, 3))
        return self.classifier(features), features, error


class Served(nn.Module):
    """The network as a member runs it, on a window's log-mel features."""

    def __init__(self, network: Network, log_mels: Tensor, labels: Tensor) -> None:
        """With what the network was trained on."""
        super().__init__()
        self.network, self.frames = network, log_mels.shape[1] // STEP * STEP
        self.distance = TextureDistance(levelled(log_mels[:, : self.frames]), labels)

    def forward(self, log_mel: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        spectra = levelled(log_mel[:, : self.frames])
        logits, features, error = self.network(spectra)
        return logits.softmax(dim=1), features, error[:, None], self.distance(spectra)[:, None]
