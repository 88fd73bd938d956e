"""How far a sound's texture lies from that of the nearest class.

Features that are learnt from a few classes tell little else apart, so these are fixed.
"""

import torch
from torch import Tensor, nn

_LAGS = (1, 4, 16)  # frames
_SHRINKAGE = 0.2
_LEAST_SPREAD = 0.01
_FLOOR = 0.05


def texture(spectra: Tensor) -> Tensor:
    """From levelled N×frames×bands, in wide bands: the shape of the spectrum, its peaks, how fast
    it changes, how tonal it is, and how sudden. Loud moments count most."""
    weights = (4 * spectra.amax(dim=2, keepdim=True)).softmax(dim=1)

    def while_loud(values: Tensor) -> Tensor:
        return (values * weights[:, : values.shape[1]]).sum(dim=1)

    wide = _bands(spectra, 4)
    changes = [while_loud((wide[:, lag:] - wide[:, :-lag]).abs()) for lag in _LAGS]
    steady = (spectra[:, :-3] + spectra[:, 1:-2] + spectra[:, 2:-1] + spectra[:, 3:]) / 4
    ridges = (2 * steady[..., 2:-2] - steady[..., 1:-3] - steady[..., 3:-1]).abs()
    jumps = (wide[:, 2:] - wide[:, :-2]).square()
    parts = [
        _bands(while_loud(spectra), 8),
        _bands(spectra.amax(dim=1) - spectra.mean(dim=1), 4),
        (torch.cat(changes, dim=1) + 0.005).log(),
        (_bands(while_loud(ridges), 4) + 0.01).log(),
        (jumps.square().mean(dim=1) / (jumps.mean(dim=1) + 1e-6).square() + 1).log(),
    ]
    return torch.cat(parts, dim=1)


class TextureDistance(nn.Module):
    """The least Mahalanobis distance to a class. Each has its own covariance, since a class that
    varies widely would otherwise excuse a novel sound that lies near a narrow one."""

    centres: Tensor
    whitening: Tensor

    def __init__(self, spectra: Tensor, labels: Tensor) -> None:
        super().__init__()
        values = torch.cat([texture(part) for part in torch.split(spectra, 256)]).double()
        classes = [values[labels == label] for label in sorted(set(labels.tolist()))]
        residuals = [each - each.mean(dim=0) for each in classes]
        pooled = torch.cat(residuals).square().mean(dim=0).clamp(min=_LEAST_SPREAD**2)
        whitening = []
        for each in residuals:
            own = each.T @ each / len(each)
            covariance = torch.lerp(own, torch.diag(own.diagonal() + pooled) / 2, _SHRINKAGE)
            whitening.append(torch.linalg.cholesky(covariance).inverse().T)
        self.register_buffer("centres", torch.stack([c.mean(dim=0) for c in classes]).float())
        self.register_buffer("whitening", torch.stack(whitening).float())

    def forward(self, spectra: Tensor) -> Tensor:
        offsets = (texture(spectra)[None] - self.centres[:, None]) @ self.whitening
        # Near 0, a bare root would magnify rounding, on which runtimes differ.
        return (offsets.square().mean(dim=2).amin(dim=0) + _FLOOR).sqrt()


def _bands(values: Tensor, count: int) -> Tensor:
    return torch.stack([part.mean(dim=-1) for part in values.chunk(count, dim=-1)], dim=-1)
