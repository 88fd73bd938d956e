"""The exported file's resizing against serving's."""

from functools import cache

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import GraphProto, TensorProto, helper

from covey_core.inputs.picture.fitting import preprocess
from covey_core.inputs.specs import PictureSpec
from covey_export.onnx.building import Builder
from covey_export.onnx.graphs import OPSET, session_of
from covey_export.onnx.resizing import fitted

SPECS = st.builds(
    PictureSpec,
    st.sampled_from([14, 21]),
    st.just(14),
    st.sampled_from([1, 3]),
    st.sampled_from(["stretch", "crop", "pad", "stretch-crop", "pad-corner"]),
    st.sampled_from([1.0, 0.875, 0.7]),
    st.sampled_from(["bilinear", "bicubic", "lanczos", "opencv"]),
    st.sampled_from(["even", "down"]),
)


@cache
def session(spec):
    builder = Builder(GraphProto())
    found = helper.make_tensor_value_info(fitted(builder, "x", spec), TensorProto.UINT8, None)
    picture = helper.make_tensor_value_info("x", TensorProto.UINT8, ["height", "width", 3])
    graph = helper.make_graph(builder.nodes, "fit", [picture], [found], builder.constants)
    return session_of(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8)
    )


@settings(max_examples=80)
@given(SPECS, st.integers(1, 70), st.integers(1, 70))
def test_any_picture_is_fitted_as_serving_fits_it(spec, height, width):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    found = session(spec).run(None, {"x": pixels})[0][0].astype(int)
    differences = np.abs(found - preprocess(pixels, spec))
    assert differences.mean() < 2
    if height <= width and spec.interpolation != "opencv":
        assert not differences.any()


def test_the_nearest_pixel_is_pillows():
    pixels = np.random.default_rng(0).integers(0, 256, (37, 53, 3), np.uint8)
    spec = PictureSpec(15, 21, interpolation="nearest")
    assert np.array_equal(session(spec).run(None, {"x": pixels})[0][0], preprocess(pixels, spec))
