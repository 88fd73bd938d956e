"""AP by pycocotools, from rows as `covey_selector.boxes` has them."""

import io
from contextlib import redirect_stdout

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def coco_ap(found, truths):
    def listed(pictures):
        rows = ((n, *row) for n, boxes in enumerate(pictures) for row in boxes.tolist())
        for n, x, y, right, bottom, score, label in rows:
            box = [x, y, right - x, bottom - y]
            yield {"image_id": n, "category_id": int(label), "bbox": box, "score": score}

    labels = [
        {**box, "id": n, "iscrowd": int(box["score"]), "area": box["bbox"][2] * box["bbox"][3]}
        for n, box in enumerate(listed(truths), 1)
    ]
    with redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {
            "info": {},
            "images": [{"id": n} for n in range(len(truths))],
            "categories": [{"id": n} for n in {box["category_id"] for box in labels}],
            "annotations": labels,
        }
        truth.createIndex()
        run = COCOeval(truth, truth.loadRes(list(listed(found))), "bbox")
        run.evaluate(), run.accumulate(), run.summarize()
    return float(run.stats[0])
