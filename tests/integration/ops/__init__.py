"""Each op's results and refusals, checked against Paddle, ONNX Runtime or NumPy."""
