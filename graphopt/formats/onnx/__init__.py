"""ONNX, as binary protobuf and in its text syntax."""
