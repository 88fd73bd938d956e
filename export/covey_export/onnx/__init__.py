"""Reading, writing and quantising ONNX graphs."""
