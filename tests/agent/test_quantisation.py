import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey_agent.quantisation import suits_tensorrt
from harness.fleet import DEMO

onnx = pytest.importorskip("onnx")
helper = onnx.helper


def model(points, kind=np.int8, stored="raw", inside_a_branch=False, operator="QuantizeLinear"):
    point = onnx.numpy_helper.from_array(np.array(points).astype(kind), "zero")
    if stored == "numbers":
        point = helper.make_tensor("zero", point.data_type, [len(points)], points)
    inputs = ["x", "scale"] if stored == "absent" else ["x", "scale", "zero"]
    nodes = [helper.make_node(operator, inputs, ["q"])]
    if inside_a_branch:
        branch = helper.make_graph(nodes, "branch", [], [])
        nodes = [helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)]
    if stored == "node":
        nodes.insert(0, helper.make_node("Constant", [], ["zero"], value=point))
    graph = helper.make_graph(nodes, "g", [], [], [] if stored == "node" else [point])
    return helper.make_model(graph).SerializeToString()


@given(
    st.lists(st.sampled_from([0, 0, 0, 1, 127]), min_size=1, max_size=4),
    st.sampled_from([np.int8, np.uint8]),
    st.sampled_from(["raw", "numbers", "node"]),
    st.booleans(),
    st.sampled_from(["QuantizeLinear", "DequantizeLinear"]),
)
def test_only_int8_with_zero_points_of_0_suits(points, kind, stored, branch, operator):
    suits = suits_tensorrt(model(points, kind, stored, branch, operator))
    assert suits == (kind == np.int8 and not any(points))


@pytest.mark.parametrize("operator", ["QuantizeLinear", "DynamicQuantizeLinear", "QLinearConv"])
def test_what_is_uint8_without_saying_so_does_not_suit(operator):
    assert not suits_tensorrt(model([0], stored="absent", operator=operator))


def test_a_float_member_suits_whatever_its_texts_say():
    member = onnx.load(min((DEMO / "pool" / "members").iterdir()))
    member.doc_string = "DequantizeLinear"
    assert suits_tensorrt(member.SerializeToString())
