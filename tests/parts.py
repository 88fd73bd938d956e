"""What several of these test files need."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from covey_core.inputs.specs import PictureSpec
from covey_core.pool.transactions import new_pool
from covey_tasks import Classes

API_KEY = "the-key-of-this-test"
KEY = {"authorization": f"Bearer {API_KEY}"}
MARKUP = "<img src=x onerror=alert(1)>"


@contextmanager
def web_server(respond, context=None):
    """Yields its HOST:PORT. `respond(request)` gives the status, the headers and the body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
            status, headers, body = respond(self)
            self.send_response(status)
            for name, value in {"content-length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:  # for HTTPS
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def bounds_model(width):
    """Twice the first of two columns, less and plus `width`."""
    constants = {"w": [[2, 2], [0, 0]], "b": [-width, width]}
    graph = helper.make_graph(
        [helper.make_node("Gemm", ["input", "w", "b"], ["bounds"])],
        "bounds",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["n", 2])],
        [helper.make_tensor_value_info("bounds", TensorProto.FLOAT, ["n", 2])],
        [numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


def onnx_bytes(nodes, source, outputs, **constants):
    """A graph from `source`, which is a name, an element type and a shape, to float outputs."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(*source)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


FLATTEN = [
    helper.make_node("Cast", ["pixels"], ["values"], to=TensorProto.FLOAT),
    helper.make_node("Flatten", ["values"], ["flat"]),
]
CLASSIFY = [
    helper.make_node("MatMul", ["flat", "w"], ["logits"]),
    helper.make_node("Softmax", ["logits"], ["probabilities"]),
]


def wide_pool(folder, classes, members=1):
    """Unscored members that take 2×2 grey pictures."""
    with new_pool(folder, Classes(tuple(map(str, range(classes))))) as editor:
        for seed in range(members):
            w = np.random.default_rng(seed).normal(0, 0.01, (4, classes))
            source = ("pixels", TensorProto.UINT8, ["n", 2, 2, 1])
            model = onnx_bytes(FLATTEN + CLASSIFY, source, ["probabilities"], w=w)
            editor.add_member(f"m{seed}", model, PictureSpec(2, 2, 1))
    return folder
