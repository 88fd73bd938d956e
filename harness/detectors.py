"""Toy detectors in each family's layout. They see red, green and blue patches on grey."""

import io
import json

import numpy as np
from onnx import TensorProto, helper
from PIL import Image, ImageDraw

from covey_export.onnx.building import Builder

NAMES = ["red", "green", "blue"]
COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


def scene(size, patches, form="PNG", **saving):
    """`patches` has the corners of at most one patch of each colour."""
    image, buffer = Image.new("RGB", size, (114,) * 3), io.BytesIO()
    for name, (left, top, right, bottom) in patches.items():
        ImageDraw.Draw(image).rectangle((left, top, right - 1, bottom - 1), COLOURS[name])
    image.save(buffer, form, **saving)
    return buffer.getvalue()


def scenes(count, seed=0):
    """Sizes and patches, which never touch."""
    generator = np.random.default_rng(seed)
    for _ in range(count):
        width, height = generator.choice([120, 150, 210], 2).tolist()
        patches = {}
        for place, name in enumerate(generator.permutation(NAMES)[: generator.integers(1, 4)]):
            left, top = place * width // 3 + 2, int(generator.integers(height // 2))
            patches[str(name)] = (left, top, left + width // 3 - 4, top + height // 2)
        yield (width, height), patches


def coco_folder(folder, count):
    folder.mkdir(parents=True)
    data = {"images": [], "annotations": []}
    data["categories"] = [{"id": name, "name": name} for name in NAMES]
    for number, (size, patches) in enumerate(scenes(count)):
        (folder / f"{number}.png").write_bytes(scene(size, patches))
        data["images"].append({"id": number, "file_name": f"{number}.png"})
        data["annotations"] += [
            {"image_id": number, "category_id": name, "bbox": [x, y, right - x, bottom - y]}
            for name, (x, y, right, bottom) in patches.items()
        ]
    (folder / "labels.json").write_text(json.dumps(data))
    return folder


def detector(family, side=64, names=NAMES, shift=0.0, named=True):
    """Each patch is found twice, so that suppression has work. `shift` moves boxes, in pixels."""
    b = Builder(helper.make_graph([], "", [], []))

    def floats(values):
        return b.constant(values, np.float32)

    def join(*parts, axis=1):
        return b.op("Concat", *parts, axis=axis)

    bright = {"yolox": 200, "detr": 1.5}.get(family, 0.8)
    x = b.op("Cast", b.op("Greater", "images", floats(bright)), to=TensorProto.FLOAT)
    channels = [NAMES.index(name.lower()) if name.lower() in NAMES else 0 for name in names]
    channels = [2 - c for c in channels] if family == "yolox" else channels
    x = b.op("Gather", b.op("Gather", x, b.constant(0)), b.constant(channels))
    lines = [b.op("ReduceMax", x, axes=[axis], keepdims=0) for axis in (1, 2)]
    sizes = b.op(
        "Add", join(*(b.op("MatMul", n, floats(np.ones((side, 1)))) for n in lines)), floats(1e-3)
    )
    places = floats(np.arange(side)[:, None] + 0.5 + shift)
    centres = b.op("Div", join(*(b.op("MatMul", line, places) for line in lines)), sizes)
    sure = b.op("Mul", b.op("ReduceMax", lines[0], axes=[1]), floats(0.9))
    count, cells = len(names), sum((side // stride) ** 2 for stride in (8, 16, 32))
    eye = floats(np.eye(count))

    def table(rows, length, width, scores, blank=side / 2):
        fainter = np.ones(width)
        fainter[scores] = 0.9
        rest = np.zeros((length - 2 * count, width))
        rest[:, :4] = blank
        return join(rows, b.op("Mul", rows, floats(fainter)), floats(rest), axis=0)

    if family == "yolov5":
        outputs = [table(join(centres, sizes, sure, eye), 3 * cells, 5 + count, 4)]
    elif family == "yolov8":
        rows = join(centres, sizes, b.op("Mul", sure, eye))
        outputs = [b.op("Transpose", table(rows, cells, 4 + count, slice(4, None)), perm=[1, 0])]
    elif family == "yolov10":
        half = b.op("Mul", sizes, floats(0.5))
        corners = [b.op(sign, centres, half) for sign in ("Sub", "Add")]
        rows = join(*corners, sure, floats(np.arange(count)[:, None]))
        outputs = [join(rows, floats(np.zeros((300 - count, 6))), axis=0)]
    elif family == "yolox":  # the first cells are those of stride 8, along the top
        own = floats([(column, 0) for column in range(count)])
        offsets = b.op("Sub", b.op("Div", centres, floats(8)), own)
        rows = join(offsets, b.op("Log", b.op("Div", sizes, floats(8))), sure, eye)
        outputs = [join(rows, floats(np.zeros((cells - count, 5 + count))), axis=0)]
    else:
        logits = b.op("Sub", b.op("Mul", b.op("Mul", sure, eye), floats(25)), floats(20))
        boxes = b.op("Clip", b.op("Div", join(centres, sizes), floats(side)), floats(0), floats(1))
        outputs = [join(logits, floats(np.zeros((count, 1)))), boxes]
    outputs = [
        b.op("Unsqueeze", value, b.constant([0]), output=name)
        for value, name in zip(outputs, ("output0", "boxes"), strict=False)
    ]
    describe = helper.make_tensor_value_info
    graph = helper.make_graph(
        b.nodes,
        family,
        [describe("images", TensorProto.FLOAT, [1, 3, side, side])],
        [describe(name, TensorProto.FLOAT, [1, "rows", "columns"]) for name in outputs],
        b.constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {"names": str(dict(enumerate(names)))} if named else {})
    return model.SerializeToString()


def pool_of(folder, request=None, **models):
    """Returns what `add_models` says."""
    from covey_export.importing.adding import add_models
    from covey_export.importing.intake import Request

    for name, model in models.items():
        (folder.parent / f"{name}.onnx").write_bytes(model)
    paths = [folder.parent / f"{name}.onnx" for name in models]
    return add_models(folder, paths, request or Request())
