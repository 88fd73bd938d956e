"""The two pools, and the JPEG bodies sent to each."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from covey_core.inputs.specs import PictureSpec
from covey_core.pool import Pool
from covey_core.pool.transactions import new_pool
from covey_tasks import Classes
from harness.fleet import DEMO, ROOT
from harness.traffic import held_out

OUT = ROOT / "benchmarks" / "out"


def pool_of(size: str) -> Pool:
    if size == "small":
        return Pool.open(DEMO / "pool")
    if not (OUT / "pool-224").exists():
        _write_full_size_pool(OUT / "pool-224")
    return Pool.open(OUT / "pool-224")


def jpeg(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def bodies_for(spec: PictureSpec, kilobytes: int = 0) -> list[bytes]:
    """With `kilobytes`, each gets as much grain as makes it that large."""
    return [_grained(picture, 1000 * kilobytes) for picture in _pictures(spec)]


def _grained(picture: Image.Image, size: int) -> bytes:
    pixels, strength = np.asarray(picture), 0.0
    grain = np.random.default_rng(0).normal(size=pixels.shape)
    while len(body := jpeg(picture)) < size:
        strength += 0.5
        picture = Image.fromarray((pixels + strength * grain).clip(0, 255).astype(np.uint8))
    return body


def _pictures(spec: PictureSpec) -> list[Image.Image]:
    """64 of the demo's pictures at the members' size; for colour, three make one."""
    images = held_out()[0]
    layers = [images[i] if spec.channels == 1 else np.dstack(images[i : i + 3]) for i in range(64)]
    return [Image.fromarray(pixels).resize((spec.width, spec.height)) for pixels in layers]


def _write_full_size_pool(folder: Path) -> None:
    """Untrained networks take as long as trained ones, once batch norm has real statistics."""
    import torch
    from torchvision.models import mobilenet_v2

    from covey_export.onnx.from_torch import export
    from covey_export.training.pictures.network import Classifier

    spec = PictureSpec(224, 224)
    sample = np.array(_pictures(spec)[:8])
    with new_pool(folder, Classes(tuple("0123456789"))) as editor:
        for seed in range(5):
            torch.manual_seed(seed)
            model = Classifier(mobilenet_v2(num_classes=10), [0.5] * 3, [0.25] * 3)
            torch.optim.swa_utils.update_bn([torch.from_numpy(sample)], model)
            member = torch.nn.Sequential(model, torch.nn.Softmax(dim=1))
            editor.add_member(f"m{seed:02}", export(member, sample[:2]), spec)
