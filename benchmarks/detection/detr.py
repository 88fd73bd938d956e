"""Export facebook/detr-resnet-50, and record what transformers finds in each picture.

    python -m benchmarks.detection.detr FOLDER PICTURES

detr.json has, for each file's name, rows of corners as shares of the picture, score and class.
"""

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoImageProcessor, DetrForObjectDetection

NAME, HEIGHT, WIDTH = "facebook/detr-resnet-50", 480, 640


@torch.no_grad()
def main(folder, pictures):
    model = DetrForObjectDetection.from_pretrained(NAME).eval()
    model.config.save_pretrained(folder)
    example = torch.rand(1, 3, HEIGHT, WIDTH)
    torch.onnx.export(model, example, folder / "detr.onnx", opset_version=17, dynamo=False)
    processor = AutoImageProcessor.from_pretrained(NAME, size={"height": HEIGHT, "width": WIDTH})
    rows = {}
    for path in sorted(pictures.iterdir()):
        outputs = model(**processor(Image.open(path).convert("RGB"), return_tensors="pt"))
        (found,) = processor.post_process_object_detection(outputs, 0.001, [(1, 1)])
        parts = (found[key].tolist() for key in ("boxes", "scores", "labels"))
        rows[path.name] = [
            [*box, score, model.config.id2label[label]]
            for box, score, label in zip(*parts, strict=True)
        ]
    (folder / "detr.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
