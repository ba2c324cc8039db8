"""A student made ready to ship: ONNX, latency, int8 and the rules of its hardware."""
